package everyday

import (
	"math"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
)

const (
	llamaTokens  = 8192
	llamaContext = 256
	llamaWidth   = 256
	llamaWide    = 688
	llamaBlocks  = 4
	llamaDepth   = llamaWidth / LlamaHeads
)

// The heads of a [Llama]'s queries, and those of its keys and values.
const (
	LlamaHeads    = 8
	LlamaKeyHeads = 2
)

// Llama is a decoder with rotary positions, grouped queries, SwiGLU and a tied head.
type Llama struct {
	Token  *nn.Embedding
	Norm   *nn.RMSNorm
	Blocks []*DecoderBlock
	// Attend is a block's attention, from its normalized input through its projection O.
	Attend func(p *nn.Pass, b *DecoderBlock, x *eager.Tensor) *eager.Tensor
}

// DecoderBlock is one block of a [Llama].
type DecoderBlock struct {
	Q, K, V, O     *nn.Linear
	Gate, Up, Down *nn.Linear
	Norm1, Norm2   *nn.RMSNorm
}

// NewLlama returns the model with its attention written out in ops.
func NewLlama(init *nn.Initializer) *Llama {
	const d, keys = llamaWidth, LlamaKeyHeads * llamaDepth
	linear := func(in, out int) *nn.Linear { return &nn.Linear{Weight: nn.NewLinear(init, in, out).Weight} }
	m := &Llama{
		Token:  &nn.Embedding{Weight: nn.NewParameter("weight", init.Normal(0.02, llamaTokens, d))},
		Norm:   nn.NewRMSNorm(init, d),
		Attend: newRotary().attend,
	}
	for range llamaBlocks {
		m.Blocks = append(m.Blocks, &DecoderBlock{
			Q: linear(d, d), K: linear(d, keys), V: linear(d, keys), O: linear(d, d),
			Gate: linear(d, llamaWide), Up: linear(d, llamaWide), Down: linear(llamaWide, d),
			Norm1: nn.NewRMSNorm(init, d), Norm2: nn.NewRMSNorm(init, d),
		})
	}
	return m
}

// Cost implements [Model]. Causal attention counts half of its square.
func (*Llama) Cost() Cost {
	const block = 2*llamaWidth + 2*LlamaKeyHeads*llamaDepth + 3*llamaWide + llamaContext
	return Cost{Rest: llamaContext * llamaWidth * (llamaBlocks*block + llamaTokens)}
}

// Logits implements [Model].
func (m *Llama) Logits(p *nn.Pass, in []*eager.Tensor) *eager.Tensor {
	x := m.Token.Forward(p, in[0])
	for _, b := range m.Blocks {
		x = p.Add(x, m.Attend(p, b, b.Norm1.Forward(p, x)))
		h := b.Norm2.Forward(p, x)
		x = p.Add(x, b.Down.Forward(p, p.Mul(p.Silu(b.Gate.Forward(p, h)), b.Up.Forward(p, h))))
	}
	return p.MatMulT(m.Norm.Forward(p, x), m.Token.Weight.Value(p), false, true)
}

// rotary holds the cosines and sines [time, depth] of each position's angles.
type rotary struct{ cos, sin *eager.Tensor }

func newRotary() rotary {
	var cos, sin []float32
	for position := range llamaContext {
		for i := range llamaDepth {
			s, c := math.Sincos(float64(position) * math.Pow(1e4, -float64(i%(llamaDepth/2))/(llamaDepth/2)))
			cos, sin = append(cos, float32(c)), append(sin, float32(s))
		}
	}
	return rotary{eager.FromSlice(cos, llamaContext, llamaDepth), eager.FromSlice(sin, llamaContext, llamaDepth)}
}

func (r rotary) rotate(p *nn.Pass, x *eager.Tensor) *eager.Tensor {
	turned := p.Concat(3, p.Neg(p.Slice(x, 3, llamaDepth/2, llamaDepth)), p.Slice(x, 3, 0, llamaDepth/2))
	return p.Add(p.Mul(x, r.cos), p.Mul(turned, r.sin))
}

func (r rotary) attend(p *nn.Pass, b *DecoderBlock, x *eager.Tensor) *eager.Tensor {
	project := func(l *nn.Linear, heads int) *eager.Tensor {
		return splitHeads(p, l.Forward(p, x), llamaContext, heads, llamaDepth)
	}
	repeat := func(t *eager.Tensor) *eager.Tensor {
		t = p.BroadcastTo(p.ExpandDims(t, 2), -1, LlamaKeyHeads, LlamaHeads/LlamaKeyHeads, llamaContext, llamaDepth)
		return p.Reshape(t, -1, LlamaHeads, llamaContext, llamaDepth)
	}
	q, k, v := r.rotate(p, project(b.Q, LlamaHeads)), r.rotate(p, project(b.K, LlamaKeyHeads)), project(b.V, LlamaKeyHeads)
	return b.O.Forward(p, joinHeads(p, p.Attention(q, repeat(k), repeat(v), nil, true)))
}
