package eager

import (
	"fmt"
	"sort"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// ReduceSequences combines the tokens of each sequence: x [packs, tokens, width] gives [packs, sequences, width].
//
// A pack is sequences of any lengths, laid end to end with no padding between them. Its row of the
// offsets, int32 [packs, sequences+1], rises from 0: sequence i is its tokens offsets[i] to offsets[i+1]-1.
// Tokens after the last offset belong to none. A sequence with no tokens gives zeros.
func (c *Context) ReduceSequences(x, offsets *Tensor, how Pooling) *Tensor {
	return c.apply(reduceSequencesOp{How: how}, x, offsets)
}

// SpreadSequences gives each token its sequence's row of y [packs, sequences, width], and zeros to those of no
// sequence. The result has the shape of like.
func (c *Context) SpreadSequences(y, offsets, like *Tensor) *Tensor {
	return c.apply(spreadSequencesOp{How: PoolSum}, y, offsets, like)
}

// Pooling is what [Context.ReduceSequences] makes of a sequence's tokens.
type Pooling uint8

// The poolings.
const (
	PoolSum Pooling = iota
	PoolMax
	PoolFirst
	PoolLast
)

// of returns the tokens that the pooling reads, in a sequence of the tokens lo to hi-1.
func (how Pooling) of(lo, hi int) (first, end int) {
	switch how {
	case PoolFirst:
		return lo, min(lo+1, hi)
	case PoolLast:
		return max(hi-1, lo), hi
	}
	return lo, hi
}

var _ = register(reduceSequencesOp{}, spreadSequencesOp{})

// pack is the offsets of one pack.
type pack []int32

// checkOffsets checks the spec of the offsets of x [packs, tokens, ...].
func checkOffsets(offsets, x Spec) error {
	if offsets.DType != Int32 {
		return fmt.Errorf("%w: the offsets are int32, not %v", ErrDType, offsets.DType)
	}
	if !array.Compatible(offsets.Shape, []int{x.Shape[0], -1}) || offsets.Shape[1] == 0 {
		return fmt.Errorf("%w: the offsets must be [%d packs, sequences+1], not %v",
			ErrShape, x.Shape[0], offsets.Shape)
	}
	return nil
}

// packOf returns the offsets of a pack of so many tokens, once it has checked them.
func packOf(offsets Buffer, index, tokens int) (pack, error) {
	p := pack(Data[int32](offsets)[index*offsets.Shape[1]:][:offsets.Shape[1]])
	for i, offset := range p {
		if i == 0 && offset != 0 || i > 0 && offset < p[i-1] || int(offset) > tokens {
			return nil, fmt.Errorf("%w: offset %d is %d, and offsets rise from 0 to at most the %d tokens",
				ErrValue, i, offset, tokens)
		}
	}
	return p, nil
}

func (p pack) sequences() int { return len(p) - 1 }

// tokens returns the first token of a sequence, and the one after its last.
func (p pack) tokens(sequence int) (lo, hi int) { return int(p[sequence]), int(p[sequence+1]) }

// end returns the first token that belongs to no sequence.
func (p pack) end() int { return int(p[len(p)-1]) }

// at returns the sequence that has a token, or else the number of sequences.
func (p pack) at(token int) int {
	return sort.Search(p.sequences(), func(i int) bool { return int(p[i+1]) > token })
}

// runs walks a range of units that come in runs of one length.
type runs struct {
	index, lo, hi int // the run, and the part of it that is in the range
	length        int
	next, end     int
}

func runsOf(env *Env, length int) runs {
	lo, hi := op.Range(env)
	return runs{length: length, next: lo, end: hi}
}

func (r *runs) advance() bool {
	if r.next >= r.end {
		return false
	}
	r.index, r.lo = r.next/r.length, r.next%r.length
	r.hi = min(r.length, r.lo+r.end-r.next)
	r.next += r.hi - r.lo
	return true
}

// onPacks is embedded by an op whose tensors all have a row for each pack. Bad offsets make it fail.
type onPacks struct{}

func (onPacks) Traits() op.Traits { return op.Traits{Fallible: true} }

func (onPacks) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return eachSample(in, out, input, axis)
}

func checkTokens(x Spec) error {
	if len(x.Shape) != 3 {
		return fmt.Errorf("%w: it takes [packs, tokens, width], not %v", ErrShape, x.Shape)
	}
	return nil
}

// reduceSequencesOp takes (x, offsets).
type reduceSequencesOp struct {
	onPacks
	How Pooling `json:"how"`
}

func (reduceSequencesOp) Name() string { return "ReduceSequences" }

func (o reduceSequencesOp) Infer(in []Spec) ([]Spec, error) {
	if o.How > PoolLast {
		return nil, fmt.Errorf("%w: there is no pooling %d", ErrValue, o.How)
	}
	if err := floatTypes.checkFirst(in, 2); err != nil {
		return nil, err
	}
	if err := checkTokens(in[0]); err != nil {
		return nil, err
	}
	if err := checkOffsets(in[1], in[0]); err != nil {
		return nil, err
	}
	return []Spec{{DType: in[0].DType, Shape: array.WithDim(in[0].Shape, 1, max(in[1].Shape[1]-1, -1))}}, nil
}

func (reduceSequencesOp) Work(in, out []Spec) op.Work {
	return op.Work{Units: out[0].Shape[0] * out[0].Shape[1], Cost: in[0].Size() + out[0].Size(), InOrder: true}
}

func (o reduceSequencesOp) Eval(env *Env, in, out []Buffer) error {
	return array.ByFloat(out[0].DType, reduceSequences[float32], reduceSequences[float64])(o, env, in, out[0])
}

func reduceSequences[T kernels.Float](o reduceSequencesOp, env *Env, in []Buffer, out Buffer) error {
	tokens, width := in[0].Shape[1], in[0].Shape[2]
	for r := runsOf(env, out.Shape[1]); r.advance(); {
		p, err := packOf(in[1], r.index, tokens)
		if err != nil {
			return err
		}
		for sequence := r.lo; sequence < r.hi && width > 0; sequence++ {
			lo, hi := o.How.of(p.tokens(sequence))
			dst := Data[T](out)[(r.index*r.length+sequence)*width:][:width]
			x := Data[T](in[0])[(r.index*tokens+lo)*width:]
			if o.How == PoolSum || lo == hi {
				kernels.SumRows(env.Kernels, env.Workspace, dst, kernels.Dense(x, hi-lo, width))
				continue
			}
			copy(dst, x)
			for i := 1; i < hi-lo; i++ {
				kernels.Binary(env.Kernels, kernels.Maximum, dst, dst, x[i*width:][:width])
			}
		}
	}
	return nil
}

func (o reduceSequencesOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	x, offsets, g := a.In[0], a.In[1], upstream[0]
	if o.How != PoolMax {
		return []*Tensor{c.apply(spreadSequencesOp(o), g, offsets, x), nil}
	}
	spread := func(y *Tensor) *Tensor { return c.apply(spreadSequencesOp{How: PoolSum}, y, offsets, x) }
	// Tokens that tie share the gradient.
	greatest := c.Cast(c.Equal(x, spread(a.Out[0])), x.DType())
	ties := c.Maximum(c.ReduceSequences(greatest, offsets, PoolSum), Constant(x.DType(), 1))
	return []*Tensor{c.Mul(spread(c.Div(g, ties)), greatest), nil}
}

// spreadSequencesOp takes (y, offsets, like x), and gives each token that counts its sequence's row of y.
type spreadSequencesOp reduceSequencesOp

func (spreadSequencesOp) Name() string      { return "SpreadSequences" }
func (spreadSequencesOp) Traits() op.Traits { return op.Traits{Fallible: true, ShapeOnly: 1 << 2} }

func (o spreadSequencesOp) Infer(in []Spec) ([]Spec, error) {
	if err := floatTypes.checkFirst(in, 3); err != nil {
		return nil, err
	}
	reduced, err := reduceSequencesOp(o).Infer([]Spec{in[2], in[1]})
	if err != nil {
		return nil, err
	}
	return []Spec{{DType: in[0].DType, Shape: in[2].Shape}}, checkUpstream(in[0], reduced[0])
}

func (spreadSequencesOp) Work(_, out []Spec) op.Work {
	return op.Work{Units: out[0].Shape[0] * out[0].Shape[1], Cost: out[0].Size(), InOrder: true}
}

func (o spreadSequencesOp) Eval(env *Env, in, out []Buffer) error {
	size := out[0].Shape[2] * out[0].DType.Size()
	for r := runsOf(env, out[0].Shape[1]); r.advance(); {
		p, err := packOf(in[1], r.index, r.length)
		if err != nil {
			return err
		}
		for token := r.lo; token < r.hi; token++ {
			dst := array.Bytes(out[0])[(r.index*r.length+token)*size:][:size]
			clear(dst)
			if sequence := p.at(token); sequence < p.sequences() {
				if lo, hi := o.How.of(p.tokens(sequence)); lo <= token && token < hi {
					copy(dst, array.Bytes(in[0])[(r.index*p.sequences()+sequence)*size:])
				}
			}
		}
	}
	return nil
}

func (o spreadSequencesOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return []*Tensor{c.apply(reduceSequencesOp(o), upstream[0], a.In[1]), nil, nil}
}
