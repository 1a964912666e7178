package eager

import (
	"fmt"
	"math"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/loop"
	"github.com/pdev/pdev/internal/runtime/op"
)

// StridedSlice is Python's x[start:end:step] along the axis. A negative place counts from the end, and one
// beyond an end stands for that end, so [math.MaxInt] and [math.MinInt] leave a side open. A negative step
// goes backwards.
func (c *Context) StridedSlice(x *Tensor, axis, start, end, step int) *Tensor {
	return c.apply(pathOp[stride]{axis, stride{start, end, step}}, x)
}

// Flip reverses x along the axes, or along all if none is given.
func (c *Context) Flip(x *Tensor, axes ...int) *Tensor {
	set, err := loop.AxesOf(axes, max(x.Rank(), 0))
	if err != nil {
		return c.refuse("Flip", err, x)
	}
	for axis := range x.Rank() {
		if set.Has(axis) {
			x = c.apply(pathOp[stride]{axis, backwards}, x)
		}
	}
	return x
}

// PadMode is where [Context.PadWith] takes its margins from.
type PadMode uint8

// The modes, each with what it makes of 1 2 3 and margins of two.
const (
	PadReflect   = PadMode(loop.Reflect)   // 3 2 1 2 3 2 1
	PadReplicate = PadMode(loop.Replicate) // 1 1 1 2 3 3 3
	PadCircular  = PadMode(loop.Circular)  // 2 3 1 2 3 1 2
)

// PadWith is [Context.Pad] with margins of x's own elements. They may be longer than the axis.
func (c *Context) PadWith(x *Tensor, axis, before, after int, mode PadMode) *Tensor {
	return c.apply(pathOp[border]{axis, border{before, after, mode}}, x)
}

// PadValue is [Context.Pad] with margins of v.
func (c *Context) PadValue(x *Tensor, axis, before, after int, v float64) *Tensor {
	fill := constantLike(x, v)
	if fill.Err() != nil {
		return c.refuse("PadValue", nil, fill)
	}
	margin := func(size int) *Tensor { return c.BroadcastLike(fill, c.Pad(c.Slice(x, axis, 0, 0), axis, size, 0)) }
	return c.Concat(axis, margin(before), x, margin(after))
}

// route says which places of an axis an op copies.
type route interface {
	names() [2]string // of the op and its gradient
	// path returns the places for an axis of n, and how many they are, which is unknown if n is.
	path(n int) (loop.Path, int, error)
}

type stride struct {
	Start int `json:"start"`
	End   int `json:"end"`
	Step  int `json:"step"`
}

var backwards = stride{-1, math.MinInt, -1}

func (stride) names() [2]string { return [2]string{"StridedSlice", "StridedSliceGrad"} }

func (s stride) path(n int) (loop.Path, int, error) {
	switch {
	case s.Step == 0:
		return loop.Path{}, 0, fmt.Errorf("%w: the step cannot be 0", ErrValue)
	case n <= 0:
		return loop.Path{}, n, nil
	}
	step, sign := min(max(s.Step, -n), n), 1
	if step < 0 {
		sign = -1
	}
	clamp := func(place int) int {
		if place < 0 {
			place += n
		}
		return min(max(place, min(sign, 0)), n+min(sign, 0))
	}
	length := max(sign*(clamp(s.End)-clamp(s.Start)), 0)
	return loop.Path{First: clamp(s.Start), Step: step}, (length + sign*step - 1) / (sign * step), nil
}

type border struct {
	Before int     `json:"before"`
	After  int     `json:"after"`
	Mode   PadMode `json:"mode"`
}

func (border) names() [2]string { return [2]string{"PadWith", "PadWithGrad"} }

func (b border) path(n int) (p loop.Path, m int, err error) {
	switch {
	case b.Mode > PadCircular:
		err = fmt.Errorf("%w: %d is not a PadMode", ErrValue, b.Mode)
	case b.Before < 0 || b.After < 0:
		err = fmt.Errorf("%w: the padding %d, %d is negative; use Slice", ErrShape, b.Before, b.After)
	case b.Before > math.MaxInt-b.After-max(n, 0):
		err = fmt.Errorf("%w: the padding %d, %d overflows", ErrTooLarge, b.Before, b.After)
	case n == 0 && b.Before+b.After > 0:
		err = errEmptyAxis
	case n == array.Unknown:
		return p, n, nil
	}
	return loop.Path{First: -b.Before, Step: 1, Border: loop.Border(b.Mode)}, b.Before + n + b.After, err
}

type pathOp[R route] struct {
	Axis  int `json:"axis"`
	Route R   `json:"route"`
}

var _ = register(pathOp[stride]{}, pathOp[border]{}, pathGradOp[stride]{}, pathGradOp[border]{}, triangleOp{})

func (o pathOp[R]) Name() string               { return o.Route.names()[0] }
func (pathOp[R]) Traits() op.Traits            { return op.Traits{} }
func (o pathOp[R]) Work(_, out []Spec) op.Work { return sliceWork(out[0], o.Axis, 2*costAdd) }

// sliceWork has a unit for each place of the result along an axis, and along those before it.
func sliceWork(out Spec, axis, cost int) op.Work {
	outer, n, inner := array.Around(out.Shape, axis)
	return op.Work{
		Units: outer * n, Grain: max(1, 64/max(inner, 1)), Cost: cost * out.Size(), InOrder: true, WritesInOrder: true,
	}
}

func (o pathOp[R]) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return besideAxis(o.Axis, in, out, input, axis)
}

func (o pathOp[R]) Infer(in []Spec) ([]Spec, error) {
	axis, err := inferAxis(in, 1, allTypes, o.Axis)
	if err != nil {
		return nil, err
	}
	_, m, err := o.Route.path(in[0].Shape[axis])
	return reshaped(in, array.WithDim(in[0].Shape, axis, m)), err
}

// pathOver returns the path over x, which Infer has accepted.
func (o pathOp[R]) pathOver(x Buffer) loop.Path {
	_, n, _ := array.Around(x.Shape, o.Axis)
	p, _, _ := o.Route.path(n)
	return p
}

func (o pathOp[R]) Eval(env *Env, in, out []Buffer) error {
	o.pathOver(in[0]).Follow(env, out[0], in[0], o.Axis)
	return nil
}

func (o pathOp[R]) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	if any(o.Route) == any(backwards) {
		return []*Tensor{c.apply(o, upstream[0])}
	}
	return []*Tensor{c.apply(pathGradOp[R]{o}, upstream[0], a.In[0])}
}

func (o pathOp[R]) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return c.linearJVP(o, a, tangents)
}

// pathGradOp takes (g, x), and adds each slice of g to the place in x that it came from.
type pathGradOp[R route] struct{ pathOp[R] }

func (o pathGradOp[R]) Name() string    { return o.Route.names()[1] }
func (pathGradOp[R]) Traits() op.Traits { return secondIsShape() }

func (o pathGradOp[R]) Infer(in []Spec) ([]Spec, error) {
	if err := floatTypes.checkAll(in, 2); err != nil {
		return nil, err
	}
	y, err := o.pathOp.Infer(in[1:])
	if err != nil {
		return nil, err
	}
	return in[1:], checkUpstream(in[0], y[0])
}

func (o pathGradOp[R]) Eval(env *Env, in, out []Buffer) error {
	o.pathOver(out[0]).Retrace(env, out[0], in[0], o.Axis)
	return nil
}

func (o pathGradOp[R]) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return firstGradient(a, func() *Tensor { return c.apply(o.pathOp, upstream[0]) })
}

func (o pathGradOp[R]) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return c.linearJVP(o, a, tangents)
}

// Triu keeps the elements of the matrices in the last two axes that lie on and above a diagonal, and
// gives 0 for the rest. The main diagonal is 0, and those above it are positive.
func (c *Context) Triu(x *Tensor, diagonal int) *Tensor {
	return c.apply(triangleOp{diagonal, true}, x)
}

// Tril is [Context.Triu] for the elements on and below the diagonal.
func (c *Context) Tril(x *Tensor, diagonal int) *Tensor {
	return c.apply(triangleOp{diagonal, false}, x)
}

type triangleOp struct {
	Diagonal int  `json:"diagonal"`
	Upper    bool `json:"upper"`
}

func (triangleOp) Name() string               { return "Triangle" }
func (triangleOp) Traits() op.Traits          { return op.Traits{} }
func (triangleOp) Work(_, out []Spec) op.Work { return sliceWork(out[0], -2, costAdd) }

func (triangleOp) Infer(in []Spec) ([]Spec, error) {
	_, err := inferAxis(in, 1, allTypes, -2)
	return in, err
}

func (triangleOp) Along(in, _ []Spec, _, axis int) (op.Along, bool) {
	return op.Axes(1, axis, axis), axis < len(in[0].Shape)-2
}

func (o triangleOp) Eval(env *Env, in, out []Buffer) error {
	loop.Triangle(env, out[0], in[0], o.Diagonal, o.Upper)
	return nil
}

func (o triangleOp) VJP(c *Context, _ Application, upstream []*Tensor) []*Tensor {
	return []*Tensor{c.apply(o, upstream[0])}
}

func (o triangleOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return c.linearJVP(o, a, tangents)
}
