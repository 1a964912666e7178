package nn

import (
	"math"

	"github.com/pdev/pdev/eager"
)

// MultiheadAttention is attention over sequences [batch, time, width], with the
// parameters of PyTorch's layer of that name.
type MultiheadAttention struct {
	InProjWeight *Parameter // [3*width, width]: queries, keys, values
	InProjBias   *Parameter // [3*width], or nil for none
	OutProj      *Linear
	Heads        int
	// Causal lets a position attend only to itself and to earlier ones.
	Causal bool
}

// NewMultiheadAttention returns a layer that is not causal. The heads divide the width.
func NewMultiheadAttention(init *Initializer, width, heads int) *MultiheadAttention {
	weight := init.Uniform(math.Sqrt(6/float64(4*width)), 3*width, width) // Xavier's bound
	if heads < 1 || width%heads != 0 {
		weight = misshapen("MultiheadAttention: %d heads do not divide a width of %d", heads, width)
	}
	return &MultiheadAttention{
		InProjWeight: NewParameter("in_proj_weight", weight),
		InProjBias:   NewParameter("in_proj_bias", init.Fill(0, 3*width)),
		OutProj: &Linear{
			Weight: init.fanIn("weight", width, width, width), Bias: NewParameter("bias", init.Fill(0, width)),
		},
		Heads: heads,
	}
}

// Forward implements [Module]: x attends to itself.
func (l *MultiheadAttention) Forward(p *Pass, x *eager.Tensor) (output *eager.Tensor) {
	defer p.gave(l, &output)
	qkv := (&Linear{Weight: l.InProjWeight, Bias: l.InProjBias}).Forward(p, x)
	return l.OutProj.Forward(p, p.SelfAttention(qkv, l.Heads, l.Causal))
}

// Attend lets x attend to memory, which may be x. The mask is nil, or one for
// [eager.Context.Attention] that broadcasts to [batch, heads, time, memory's time]:
// a mask for padding is bool [batch, 1, 1, memory's time], true where there is none.
func (l *MultiheadAttention) Attend(p *Pass, x, memory, mask *eager.Tensor) (output *eager.Tensor) {
	defer p.gave(l, &output)
	weight := l.InProjWeight.Value(p)
	if err := firstError(x, memory, weight); err != nil {
		return p.fail(err)
	}
	if x.Rank() != 3 || memory.Rank() != 3 || x.Shape()[1] < 1 || memory.Shape()[1] < 1 {
		return p.misshapen("MultiheadAttention takes [batch, time, width] with one time on all devices, not %v and %v",
			x.Shape(), memory.Shape())
	}
	width := weight.Shape()[0] / 3
	if l.Heads < 1 || width%l.Heads != 0 {
		return p.misshapen("MultiheadAttention: %d heads do not divide a width of %d", l.Heads, width)
	}
	project := func(t *eager.Tensor, part int) *eager.Tensor {
		y := p.MatMulT(t, p.Slice(weight, 0, part*width, (part+1)*width), false, true)
		if l.InProjBias != nil {
			y = p.Add(y, p.Slice(l.InProjBias.Value(p), 0, part*width, (part+1)*width))
		}
		return splitHeads(p, y, l.Heads)
	}
	heads := p.Attention(project(x, 0), project(memory, 1), project(memory, 2), mask, l.Causal)
	return l.OutProj.Forward(p, joinHeads(p, heads))
}

// splitHeads turns [batch, time, heads·depth] into [batch, heads, time, depth].
func splitHeads(p *Pass, x *eager.Tensor, heads int) *eager.Tensor {
	if x.Err() != nil {
		return x
	}
	return p.Transpose(p.Reshape(x, -1, x.Shape()[1], heads, x.Shape()[2]/heads), 0, 2, 1, 3)
}

// joinHeads is the inverse of splitHeads.
func joinHeads(p *Pass, x *eager.Tensor) *eager.Tensor {
	return p.Flatten(p.Transpose(x, 0, 2, 1, 3), 2)
}
