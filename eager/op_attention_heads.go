package eager

import (
	"fmt"
	"math"
	"slices"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// headLayout reads a tensor [batch, time, Parts·Heads·depth] as Parts tensors [batch,
// Heads, time, depth]. Its two ops convert between those forms for the composite form,
// which Reshape cannot do when several sizes are unknown.
type headLayout struct {
	Parts int `json:"parts"`
	Heads int `json:"heads"`
}

var _ = register(splitHeadsOp{}, joinHeadsOp{})

func (c *Context) splitHeads(l headLayout, x *Tensor) []*Tensor {
	return c.applyMany(splitHeadsOp{l}, l.Parts, x)
}

func (c *Context) joinHeads(l headLayout, parts ...*Tensor) *Tensor {
	return c.apply(joinHeadsOp{l}, parts...)
}

func (headLayout) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return eachSample(in, out, input, axis)
}

func (l headLayout) check() error {
	if l.Heads < 1 || l.Heads > math.MaxInt32 {
		return fmt.Errorf("%w: the number of heads is %d", ErrValue, l.Heads)
	}
	if l.Parts != 1 && l.Parts != 3 {
		return fmt.Errorf("%w: the number of parts is %d", ErrValue, l.Parts)
	}
	return nil
}

// depth checks one packed input, and returns the depth of its heads.
func (l headLayout) depth(in []Spec) (int, error) {
	if err := l.check(); err != nil {
		return 0, err
	}
	if err := floatTypes.checkAll(in, 1); err != nil {
		return 0, err
	}
	switch x := in[0].Shape; {
	case len(x) != 3 || max(x[2], 0)%(l.Parts*l.Heads) != 0:
		return 0, fmt.Errorf("%w: the input must be [batch, time, %d·width], with a width that %d heads divide, not %v",
			ErrShape, l.Parts, l.Heads, x)
	case x[2] == array.Unknown:
		return array.Unknown, nil
	default:
		return x[2] / (l.Parts * l.Heads), nil
	}
}

// width is the inverse of depth.
func (l headLayout) width(depth int) int { return max(l.Parts*l.Heads*depth, array.Unknown) }

// packedHead returns one part (q, k or v) of head n, in a tensor that is not empty. Heads are numbered
// through the whole batch.
func packedHead[T kernels.Float](l headLayout, b Buffer, part, n int) kernels.Matrix[T] {
	time, stride := b.Shape[1], b.Shape[2]
	depth := stride / (l.Parts * l.Heads)
	first := n/l.Heads*time*stride + (part*l.Heads+n%l.Heads)*depth
	return kernels.Matrix[T]{Data: Data[T](b)[first:], Rows: time, Cols: depth, Stride: stride}
}

// move copies a packed tensor into its parts, or back.
func (l headLayout) move(env *Env, packed Buffer, parts []Buffer, split bool) error {
	array.ByFloat(packed.DType, moveHeads[float32], moveHeads[float64])(l, env, packed, parts, split)
	return nil
}

func moveHeads[T kernels.Float](l headLayout, env *Env, packed Buffer, parts []Buffer, split bool) {
	for n := 0; array.Len(packed) > 0 && n < packed.Shape[0]*l.Heads; n++ {
		for i, part := range parts {
			dst, src := packedHead[T](l, packed, i, n), headMatrix[T](part, n)
			if split {
				dst, src = src, dst
			}
			kernels.Transpose(env.Kernels, dst, src.T())
		}
	}
}

type splitHeadsOp struct{ headLayout }

func (splitHeadsOp) Name() string      { return "SplitHeads" }
func (splitHeadsOp) Traits() op.Traits { return op.Traits{} }

func (o splitHeadsOp) Infer(in []Spec) ([]Spec, error) {
	depth, err := o.depth(in)
	if err != nil {
		return nil, err
	}
	x := in[0]
	return slices.Repeat([]Spec{{DType: x.DType, Shape: []int{x.Shape[0], o.Heads, x.Shape[1], depth}}}, o.Parts), nil
}

func (o splitHeadsOp) Eval(env *Env, in, out []Buffer) error { return o.move(env, in[0], out, true) }

func (o splitHeadsOp) VJP(c *Context, _ Application, upstream []*Tensor) []*Tensor {
	return []*Tensor{c.joinHeads(o.headLayout, upstream...)}
}

func (o splitHeadsOp) JVP(c *Context, _ Application, tangents []*Tensor) []*Tensor {
	return c.splitHeads(o.headLayout, tangents[0])
}

type joinHeadsOp struct{ headLayout }

func (joinHeadsOp) Name() string      { return "JoinHeads" }
func (joinHeadsOp) Traits() op.Traits { return op.Traits{} }

func (o joinHeadsOp) Infer(in []Spec) ([]Spec, error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	if err := floatTypes.checkAll(in, o.Parts); err != nil {
		return nil, err
	}
	x := in[0].Shape
	for _, part := range in {
		if len(x) != 4 || !array.Compatible(part.Shape, []int{x[0], o.Heads, x[2], x[3]}) {
			return nil, fmt.Errorf("%w: the parts must all be [batch, %d, time, depth], not %v and %v",
				ErrShape, o.Heads, x, part.Shape)
		}
	}
	return []Spec{{DType: in[0].DType, Shape: []int{x[0], x[2], o.width(x[3])}}}, nil
}

func (o joinHeadsOp) Eval(env *Env, in, out []Buffer) error { return o.move(env, out[0], in, false) }

func (o joinHeadsOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return neededOnly(a, c.splitHeads(o.headLayout, upstream[0]))
}

func (o joinHeadsOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return []*Tensor{c.joinHeads(o.headLayout, c.zeroFilled(tangents, a.In)...)}
}

// zeroFilled returns the tangents of some tensors, with zeros in place of nil.
func (c *Context) zeroFilled(tangents, of []*Tensor) []*Tensor {
	filled := slices.Clone(tangents[:len(of)])
	for i, tangent := range filled {
		if tangent == nil {
			filled[i] = c.ZerosLike(of[i])
		}
	}
	return filled
}
