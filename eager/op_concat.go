package eager

import (
	"fmt"
	"math"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/loop"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Concat joins tensors along an axis. Their other sizes must be equal.
func (c *Context) Concat(axis int, xs ...*Tensor) *Tensor {
	return c.apply(concatOp{alongAxis{axis}}, xs...)
}

// Stack joins tensors of one shape along a new axis.
func (c *Context) Stack(axis int, xs ...*Tensor) *Tensor {
	for i, x := range xs {
		if !array.Compatible(x.spec().Shape, xs[0].spec().Shape) {
			return c.refuse("Stack", fmt.Errorf("%w: input %d differs from the first", ErrShape, i), xs...)
		}
	}
	layers := make([]*Tensor, len(xs))
	for i, x := range xs {
		layers[i] = c.ExpandDims(x, axis)
	}
	return c.Concat(axis, layers...)
}

type concatOp struct{ alongAxis }

var _ = register(concatOp{})

func (concatOp) Name() string { return "Concat" }

func (o concatOp) Infer(in []Spec) ([]Spec, error) {
	if len(in) == 0 {
		return nil, fmt.Errorf("%w: there is nothing to join", ErrShape)
	}
	if err := allTypes.checkAll(in, len(in)); err != nil {
		return nil, err
	}
	axis, err := array.Axis(o.Axis, len(in[0].Shape))
	if err != nil {
		return nil, err
	}
	shape, sizes := array.WithDim(in[0].Shape, axis, array.Unknown), make([]int, len(in))
	for i, s := range in {
		if !array.Compatible(shape, s.Shape) {
			return nil, fmt.Errorf("%w: input %d, %v, does not fit those before it, except along axis %d",
				ErrShape, i, s, axis)
		}
		for k, n := range s.Shape {
			shape[k] = max(shape[k], n)
		}
		shape[axis], sizes[i] = array.Unknown, s.Shape[axis]
	}
	total, unknown, err := totalSize(sizes)
	if unknown == 0 {
		shape[axis] = total
	}
	return reshaped(in, shape), err
}

// totalSize adds up the known sizes, and counts the others.
func totalSize(sizes []int) (total, unknown int, err error) {
	for _, n := range sizes {
		switch {
		case n == array.Unknown:
			unknown++
		case n < 0:
			return 0, 0, fmt.Errorf("%w: the size %d is negative", ErrShape, n)
		case n > math.MaxInt-total:
			return 0, 0, fmt.Errorf("%w: the sum of the sizes overflows", ErrTooLarge)
		default:
			total += n
		}
	}
	return total, unknown, nil
}

func (o concatOp) Eval(env *Env, in, out []Buffer) error {
	start := 0
	for _, part := range in {
		loop.Insert(env, out[0], part, o.Axis, start)
		start += o.length(part.Spec)
	}
	return nil
}

func (o alongAxis) length(s Spec) int {
	_, n, _ := array.Around(s.Shape, o.Axis)
	return n
}

func (o concatOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return c.applyMany(concatGradOp{splitting(o)}, len(a.In), slices.Concat(upstream[:1], a.In)...)
}

func (o concatOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return []*Tensor{c.concatOrZeros(o.Axis, tangents, a.In)}
}

// concatOrZeros joins derivatives, of which a nil one is zeros like its tensor.
func (c *Context) concatOrZeros(axis int, parts, like []*Tensor) *Tensor {
	parts = slices.Clone(parts)
	for i, part := range parts {
		if part == nil {
			parts[i] = c.ZerosLike(like[i])
		}
	}
	return c.Concat(axis, parts...)
}

// splitting is embedded by an op whose outputs are consecutive parts of its first input.
type splitting struct{ alongAxis }

func (o splitting) View(in, out []Spec, output int) (input, offset int, ok bool) {
	start := 0
	for _, s := range out[:output] {
		start += o.length(s)
	}
	input, offset, ok = o.window(in[0], start)
	return input, offset, ok && in[0].Size() >= 0
}

func (o splitting) Eval(env *Env, in, out []Buffer) error {
	start := 0
	for _, part := range out {
		loop.Extract(env, part, in[0], o.Axis, start)
		start += o.length(part.Spec)
	}
	return nil
}

func (o splitting) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return firstGradient(a, func() *Tensor { return c.concatOrZeros(o.Axis, upstream, a.Out) })
}

// Split cuts x along the axis into parts of the given sizes, of which one may be
// -1, for what is left. On the first axis it copies nothing. On failure every
// part carries the error.
func (c *Context) Split(x *Tensor, axis int, sizes ...int) []*Tensor {
	return c.applyMany(splitOp{splitting{alongAxis{axis}}, slices.Clone(sizes)}, len(sizes), x)
}

type splitOp struct {
	splitting
	Sizes []int `json:"sizes"`
}

var _ = register(splitOp{})

func (splitOp) Name() string { return "Split" }

func (o splitOp) Infer(in []Spec) ([]Spec, error) {
	axis, err := inferAxis(in, 1, allTypes, o.Axis)
	if err != nil {
		return nil, err
	}
	total, unknown, err := totalSize(o.Sizes)
	if err != nil {
		return nil, err
	}
	n := in[0].Shape[axis]
	if len(o.Sizes) == 0 || unknown > 1 || n >= 0 && (total > n || total < n && unknown == 0) {
		return nil, fmt.Errorf("%w: the sizes %v do not divide up axis %d", ErrShape, o.Sizes, axis)
	}
	out := make([]Spec, len(o.Sizes))
	for i, size := range o.Sizes {
		if size == array.Unknown && n >= 0 {
			size = n - total
		}
		out[i] = Spec{DType: in[0].DType, Shape: array.WithDim(in[0].Shape, axis, size)}
	}
	return out, nil
}

func (o splitOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return c.linearJVP(o, a, tangents)
}

// concatGradOp takes g and the tensors that were joined, and splits g into their shapes.
type concatGradOp struct{ splitting }

var _ = register(concatGradOp{})

func (concatGradOp) Name() string      { return "ConcatGrad" }
func (concatGradOp) Traits() op.Traits { return op.Traits{ShapeOnly: math.MaxUint8 &^ 1} }

func (o concatGradOp) Infer(in []Spec) ([]Spec, error) {
	if err := floatTypes.checkAll(in, max(len(in), 2)); err != nil {
		return nil, err
	}
	whole, err := concatOp(o.splitting).Infer(in[1:])
	if err != nil {
		return nil, err
	}
	return in[1:], checkUpstream(in[0], whole[0])
}

func (o concatGradOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return c.linearJVP(o, a, tangents)
}
