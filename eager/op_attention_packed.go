package eager

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/internal/runtime/philox"
)

// AttentionOptions configures [Context.PackedAttention].
type AttentionOptions struct {
	Causal bool    // a token sees none after it
	Window int     // unless it is 0, a token sees only those fewer than so many places away
	Scale  float64 // of the scores; 0 for 1/√depth
	// Bias, if set, is [heads, 2n-1] for sequences of up to n tokens. The score of token i for token j
	// gains Bias[head, n-1+i-j].
	Bias *Tensor
	// Dropout is the rate at which weights are dropped. It needs a Key and Places as for [Context.DropoutAt].
	Dropout     float64
	Key, Places *Tensor
}

// PackedAttention is attention within each of some sequences that lie end to end, as for
// [Context.ReduceSequences]. It takes q [packs, tokens, heads, depth], and k and v [packs, tokens, keyHeads, depth],
// each of whose heads serves heads/keyHeads consecutive heads of q. The result has the shape of q, with zeros for the
// tokens of no sequence. A sequence gets the same bits wherever it lies. There is a first derivative, in reverse mode.
func (c *Context) PackedAttention(q, k, v, offsets *Tensor, o AttentionOptions) *Tensor {
	in := []*Tensor{q, k, v, offsets}
	if o.Bias != nil {
		in = append(in, o.Bias)
	}
	if o.Dropout != 0 {
		in = append(in, o.Key, o.Places)
	}
	return c.apply(packedAttentionOp{o.Causal, o.Window, o.Scale, o.Bias != nil, o.Dropout}, in...)
}

var _ = register(packedAttentionOp{}, packedAttentionGradOp{})

// tokenBlock is how many tokens of one head make a unit of work. Where the sequences begin is known only
// as the op runs, so a unit computes the strips, or in the gradient the sequences, that begin in it.
const tokenBlock = 16

func blocksOf(tokens int) int { return (tokens + tokenBlock - 1) / tokenBlock }

// packedAttentionOp takes (q, k, v, offsets), then the bias if it has one, then the key and places of dropout.
type packedAttentionOp struct {
	Causal  bool    `json:"causal"`
	Window  int     `json:"window"`
	Scale   float64 `json:"scale"`
	Biased  bool    `json:"biased"`
	Dropout float64 `json:"dropout"`
}

const biasInput = 4

func (packedAttentionOp) Name() string      { return "PackedAttention" }
func (packedAttentionOp) Traits() op.Traits { return op.Traits{Fallible: true} }

// inputs returns how many inputs the op takes.
func (o packedAttentionOp) inputs() int {
	count := biasInput
	if o.Biased {
		count++
	}
	if o.Dropout != 0 {
		count += 2
	}
	return count
}

// checkHeads checks (q, k, v, offsets).
func checkHeads(in []Spec) error {
	if err := floatTypes.checkAll(in[:3], 3); err != nil {
		return err
	}
	q, k := in[0].Shape, in[1].Shape
	if len(q) != 4 || !array.Compatible(k, array.WithDim(q, 2, -1)) || !array.Compatible(in[2].Shape, k) {
		return fmt.Errorf("%w: q is [packs, tokens, heads, depth], and k and v differ from it only in their heads",
			ErrShape)
	}
	if q[2] == 0 || k[2] == 0 || q[3] == 0 || min(q[2], k[2]) > 0 && q[2]%k[2] != 0 {
		return fmt.Errorf("%w: %d heads of keys do not divide %d of queries, or the depth is 0", ErrShape, k[2], q[2])
	}
	return checkOffsets(in[3], in[0])
}

func checkReach(window int, scale float64) error {
	if window < 0 || math.IsNaN(scale) || math.IsInf(scale, 0) {
		return fmt.Errorf("%w: the window is %d and the scale %v", ErrValue, window, scale)
	}
	return nil
}

func (o packedAttentionOp) Infer(in []Spec) ([]Spec, error) {
	if err := floatTypes.checkFirst(in, o.inputs()); err != nil {
		return nil, err
	}
	if err := cmp.Or(checkHeads(in), checkReach(o.Window, o.Scale)); err != nil {
		return nil, err
	}
	if o.Biased {
		bias := in[biasInput]
		fits := bias.DType == in[0].DType && array.Compatible(bias.Shape, []int{in[0].Shape[2], -1})
		if !fits || bias.Shape[1]%2 == 0 {
			return nil, fmt.Errorf("%w: the bias must be %v[heads, 2n-1], not %v", ErrShape, in[0].DType, bias)
		}
	}
	if o.Dropout != 0 {
		return in[:1], checkDropout(o.Dropout, in[len(in)-2], in[len(in)-1], in[0].Shape[:2])
	}
	return in[:1], nil
}

// Along cuts the packs. The gradient has the same inputs first.
func (o packedAttentionOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	var whole []int
	if o.Biased {
		whole = append(whole, biasInput)
	}
	if o.Dropout != 0 {
		whole = append(whole, o.inputs()-2)
	}
	a, ok := op.SameAxis(in, out, input, axis, whole...)
	return a, ok && axis == 0
}

// work has a unit for each block of tokens in each of so many heads.
func (packedAttentionOp) work(in []Spec, heads, products int) op.Work {
	const perQuery = 200 // most of the cost of a short sequence
	q := in[0].Shape
	keys := q[1] / max(in[3].Shape[1]-1, 1)
	cost := q[0] * q[1] * q[2] * (products*perQuery + keys*(8+products*q[3]/6))
	return op.Work{Units: q[0] * heads * blocksOf(q[1]), Cost: cost, InOrder: true}
}

func (o packedAttentionOp) Work(in, _ []Spec) op.Work { return o.work(in, in[0].Shape[2], 2) }

func (o packedAttentionOp) Eval(env *Env, in, out []Buffer) error {
	return array.ByFloat(out[0].DType, evalPackedAttention[float32], evalPackedAttention[float64])(o, env, in, &out[0])
}

// headOf returns one head of the tokens lo to hi-1 of a pack of x [packs, tokens, heads, depth].
func headOf[T kernels.Float](x *Buffer, pack, head, lo, hi int) kernels.Matrix[T] {
	depth, stride := x.Shape[3], x.Shape[2]*x.Shape[3]
	if lo >= hi {
		return kernels.Matrix[T]{Cols: depth, Stride: stride}
	}
	data := Data[T](*x)[(pack*x.Shape[1]+lo)*stride+head*depth:]
	return kernels.Matrix[T]{Data: data, Rows: hi - lo, Cols: depth, Stride: stride}
}

func clearRows[T kernels.Float](m kernels.Matrix[T]) {
	for i := range m.Rows {
		clear(m.Data[i*m.Stride:][:m.Cols])
	}
}

// sequenceHead returns one head of the sequence that is the tokens lo to hi-1 of a pack.
func sequenceHead[T kernels.Float](o packedAttentionOp, in []Buffer, pack, head, lo, hi int) (kernels.Head[T], error) {
	keyHead := head / (in[0].Shape[2] / in[1].Shape[2])
	h := kernels.Head[T]{
		Q: headOf[T](&in[0], pack, head, lo, hi),
		K: headOf[T](&in[1], pack, keyHead, lo, hi), V: headOf[T](&in[2], pack, keyHead, lo, hi),
		Causal: o.Causal, Window: o.Window, Scale: T(o.Scale),
	}
	if o.Biased {
		size := in[biasInput].Shape[1]
		if hi-lo > size/2+1 {
			return h, fmt.Errorf("%w: a sequence has %d tokens, and the bias is for %d", ErrValue, hi-lo, size/2+1)
		}
		h.Bias = Data[T](in[biasInput])[head*size:][:size]
	}
	if o.Dropout != 0 {
		key, place := Data[int64](in[o.inputs()-2]), Data[int32](in[o.inputs()-1])[pack*in[0].Shape[1]+lo]
		h.Dropout = kernels.Dropout{
			Rate: o.Dropout,
			Key:  philox.Key{uint64(key[0]), uint64(key[1])},
			Head: uint64(uint32(place))<<32 | uint64(head),
		}
	}
	return h, nil
}

func evalPackedAttention[T kernels.Float](o packedAttentionOp, env *Env, in []Buffer, out *Buffer) error {
	tokens, heads := out.Shape[1], out.Shape[2]
	for r := runsOf(env, blocksOf(tokens)); r.advance(); {
		index, head, first, end := r.index/heads, r.index%heads, r.lo*tokenBlock, min(r.hi*tokenBlock, tokens)
		p, err := packOf(in[3], index, tokens)
		if err != nil {
			return err
		}
		for sequence := p.at(first); sequence < p.sequences() && int(p[sequence]) < end; sequence++ {
			lo, hi := p.tokens(sequence)
			if lo == hi {
				continue
			}
			h, err := sequenceHead[T](o, in, index, head, lo, hi)
			if err != nil {
				return err
			}
			result := headOf[T](out, index, head, lo, hi)
			kernels.AttentionPart(env.Kernels, env.Workspace, result, h, max(first-lo, 0), min(end, hi)-lo)
		}
		clearRows(headOf[T](out, index, head, max(first, p.end()), end))
	}
	return nil
}

func (o packedAttentionOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	grads := make([]*Tensor, len(a.In))
	out := c.Apply(packedAttentionGradOp(o), append(slices.Clone(a.In), upstream[0])...)
	if out[0].Err() != nil {
		return slices.Repeat(out[:1], len(a.In))
	}
	copy(grads, out[:3])
	if o.Biased && a.Needed[biasInput] {
		grads[biasInput] = c.Sum(out[3], 0, 1)
	}
	return grads
}

// packedAttentionGradOp takes the inputs of packedAttentionOp and then g. It gives the gradients for q, k and v,
// and that for the bias in parts, as [packs, blocks, heads, 2n-1].
type packedAttentionGradOp packedAttentionOp

func (packedAttentionGradOp) Name() string      { return "PackedAttentionGrad" }
func (packedAttentionGradOp) Traits() op.Traits { return op.Traits{Fallible: true} }

func (o packedAttentionGradOp) Infer(in []Spec) ([]Spec, error) {
	last := packedAttentionOp(o).inputs()
	if err := floatTypes.checkFirst(in, last+1); err != nil {
		return nil, err
	}
	if _, err := packedAttentionOp(o).Infer(in[:last]); err != nil {
		return nil, err
	}
	out := in[:3:3]
	if o.Biased {
		blocks := -1
		if tokens := in[0].Shape[1]; tokens >= 0 {
			blocks = blocksOf(tokens)
		}
		shape := append([]int{in[0].Shape[0], blocks}, in[biasInput].Shape...)
		out = append(out, Spec{DType: in[0].DType, Shape: shape})
	}
	return out, cmp.Or(floatTypes.checkAll([]Spec{in[0], in[last]}, 2), checkUpstream(in[last], in[0]))
}

func (o packedAttentionGradOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return packedAttentionOp(o).Along(in, out, input, axis)
}

// Work is by the heads of the keys, whose gradients are sums over the heads that share them.
func (o packedAttentionGradOp) Work(in, _ []Spec) op.Work {
	return packedAttentionOp(o).work(in, in[1].Shape[2], 5)
}

func (o packedAttentionGradOp) Eval(env *Env, in, out []Buffer) error {
	eval := array.ByFloat(out[0].DType, evalPackedAttentionGrad[float32], evalPackedAttentionGrad[float64])
	return eval(packedAttentionOp(o), env, in, out)
}

func evalPackedAttentionGrad[T kernels.Float](o packedAttentionOp, env *Env, in, out []Buffer) error {
	tokens, heads, keyHeads := in[0].Shape[1], in[0].Shape[2], in[1].Shape[2]
	group := heads / keyHeads
	for r := runsOf(env, blocksOf(tokens)); r.advance(); {
		index, keyHead, first, end := r.index/keyHeads, r.index%keyHeads, r.lo*tokenBlock, min(r.hi*tokenBlock, tokens)
		p, err := packOf(in[3], index, tokens)
		if err != nil {
			return err
		}
		biasGrad := func(block, head int) []T {
			if !o.Biased {
				return nil
			}
			return Data[T](out[3])[((index*r.length+block)*heads+head)*out[3].Shape[3]:][:out[3].Shape[3]]
		}
		for head := keyHead * group; head < (keyHead+1)*group; head++ {
			for block := r.lo; block < r.hi; block++ {
				clear(biasGrad(block, head))
			}
			clearRows(headOf[T](&out[0], index, head, max(first, p.end()), end))
		}
		clearRows(headOf[T](&out[1], index, keyHead, max(first, p.end()), end))
		clearRows(headOf[T](&out[2], index, keyHead, max(first, p.end()), end))
		for sequence := p.at(first); sequence < p.sequences() && int(p[sequence]) < end; sequence++ {
			lo, hi := p.tokens(sequence)
			for head := keyHead * group; head < (keyHead+1)*group && first <= lo && lo < hi; head++ {
				h, err := sequenceHead[T](o, in, index, head, lo, hi)
				if err != nil {
					return err
				}
				kernels.AttentionGradOf(env.Kernels, env.Workspace, kernels.HeadGrad[T]{
					Q: headOf[T](&out[0], index, head, lo, hi),
					K: headOf[T](&out[1], index, keyHead, lo, hi), V: headOf[T](&out[2], index, keyHead, lo, hi),
					SharesKeys: head > keyHead*group, Bias: biasGrad(lo/tokenBlock, head),
				}, headOf[T](&in[len(in)-1], index, head, lo, hi), h)
			}
		}
	}
	return nil
}
