package eager

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/loop"
	"github.com/pdev/pdev/internal/runtime/op"
)

// reshaped returns the one output that has the first input's dtype and this shape.
func reshaped(in []Spec, shape []int) []Spec {
	if slices.Equal(in[0].Shape, shape) {
		return in[:1]
	}
	return []Spec{{DType: in[0].DType, Shape: shape}}
}

// reshaping is embedded by an op that changes only the shape, and so copies nothing.
type reshaping struct{ sameElements }

func (reshaping) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return firstGradient(a, func() *Tensor { return c.ReshapeLike(upstream[0], a.In[0]) })
}

func (reshaping) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	if tangents[0] == nil {
		return []*Tensor{nil}
	}
	return []*Tensor{c.ReshapeLike(tangents[0], a.Out[0])}
}

// Reshape returns the elements of x in another shape. One size may be -1, for
// whatever is left, which on a parallel tensor can differ between components.
func (c *Context) Reshape(x *Tensor, shape ...int) *Tensor {
	return c.apply(reshapeOp{Shape: slices.Clone(shape)}, x)
}

type reshapeOp struct {
	reshaping
	Shape []int `json:"shape"`
}

var _ = register(reshapeOp{})

func (reshapeOp) Name() string { return "Reshape" }

func (o reshapeOp) Infer(in []Spec) ([]Spec, error) {
	if err := allTypes.checkAll(in, 1); err != nil {
		return nil, err
	}
	if err := array.Check(Spec{DType: in[0].DType, Shape: o.Shape}); err != nil {
		return nil, err
	}
	shape, size := o.Shape, in[0].Size()
	if free := slices.Index(shape, array.Unknown); free >= 0 {
		before, _, after := array.Around(shape, free)
		switch {
		case after < 0:
			return nil, fmt.Errorf("%w: %v has more than one -1", ErrShape, shape)
		case before*after == 0:
			return nil, fmt.Errorf("%w: the -1 in %v could be any size", ErrShape, shape)
		case size >= 0:
			shape = array.WithDim(shape, free, size/(before*after))
		}
	}
	if !canReshape(in[0].Shape, shape) {
		return nil, fmt.Errorf("%w: the elements do not fill the shape %v", ErrShape, o.Shape)
	}
	return reshaped(in, shape), nil
}

// canReshape reports whether two shapes can have equally many elements.
func canReshape(from, to []int) bool {
	if array.Size(to) < 0 {
		from, to = to, from
	}
	size, known := array.Size(to), 1
	if size < 0 || array.Size(from) >= 0 {
		return size < 0 || size == array.Size(from)
	}
	for _, n := range from {
		if n != array.Unknown {
			known *= n
		}
	}
	return size == 0 || known > 0 && size%known == 0
}

// ReshapeLike is [Context.Reshape] to the shape of like, on each device.
func (c *Context) ReshapeLike(x, like *Tensor) *Tensor { return c.apply(reshapeLikeOp{}, x, like) }

type reshapeLikeOp struct{ reshaping }

var _ = register(reshapeLikeOp{})

// secondIsShape is the traits of an op that reads only the shape of its second input.
func secondIsShape() op.Traits { return op.Traits{ShapeOnly: 1 << 1} }

func (reshapeLikeOp) Name() string      { return "ReshapeLike" }
func (reshapeLikeOp) Traits() op.Traits { return secondIsShape() }

func (reshapeLikeOp) Infer(in []Spec) ([]Spec, error) {
	if err := allTypes.checkFirst(in, 2); err != nil {
		return nil, err
	}
	if !canReshape(in[0].Shape, in[1].Shape) {
		return nil, fmt.Errorf("%w: the numbers of elements differ", ErrShape)
	}
	return reshaped(in, in[1].Shape), nil
}

// Flatten merges the axes of x, from the given one on, into one. Unlike a Reshape
// with -1, it works when there are no rows.
func (c *Context) Flatten(x *Tensor, from int) *Tensor { return c.apply(flattenOp{From: from}, x) }

type flattenOp struct {
	reshaping
	From int `json:"from"`
}

var _ = register(flattenOp{})

func (flattenOp) Name() string { return "Flatten" }

func (o flattenOp) Infer(in []Spec) ([]Spec, error) {
	if err := allTypes.checkAll(in, 1); err != nil {
		return nil, err
	}
	shape, from := in[0].Shape, o.From
	if from != len(shape) { // merging no axes gives one of size 1
		var err error
		from, err = array.Axis(from, len(shape))
		if err != nil {
			return nil, err
		}
	}
	return reshaped(in, append(shape[:from:from], array.Size(shape[from:]))), nil
}

// mergeRows reshapes [..., d] to [rows, d].
func (c *Context) mergeRows(x *Tensor) *Tensor {
	if x.Rank() == 2 {
		return x
	}
	return c.apply(mergeRowsOp{}, x)
}

type mergeRowsOp struct{ reshaping }

var _ = register(mergeRowsOp{})

func (mergeRowsOp) Name() string { return "MergeRows" }

func (mergeRowsOp) Infer(in []Spec) ([]Spec, error) {
	if _, err := inferAxis(in, 1, allTypes, -1); err != nil {
		return nil, err
	}
	rows, cols, _ := array.Around(in[0].Shape, -1)
	return reshaped(in, []int{rows, cols}), nil
}

// inferAxis checks the count of inputs, and resolves an axis of the first.
func inferAxis(in []Spec, count int, takes dtypeClass, axis int) (int, error) {
	if err := takes.checkFirst(in, count); err != nil {
		return 0, err
	}
	return array.Axis(axis, len(in[0].Shape))
}

// Squeeze removes axes of size 1: those given, or else all. A parallel tensor
// needs them given if a component may have one row.
func (c *Context) Squeeze(x *Tensor, axes ...int) *Tensor {
	return c.apply(squeezeOp{Axes: slices.Clone(axes)}, x)
}

type squeezeOp struct {
	reshaping
	Axes []int `json:"axes"`
}

var _ = register(squeezeOp{})

func (squeezeOp) Name() string { return "Squeeze" }

func (o squeezeOp) Infer(in []Spec) ([]Spec, error) {
	if err := allTypes.checkAll(in, 1); err != nil {
		return nil, err
	}
	shape := in[0].Shape
	if len(o.Axes) == 0 {
		if in[0].Size() < 0 {
			return nil, fmt.Errorf("%w: an unknown size may or may not be 1; name the axes", ErrShape)
		}
		return reshaped(in, loop.Stretched(shape, shape).Remove(shape, false)), nil
	}
	axes, err := loop.AxesOf(o.Axes, len(shape))
	if err != nil {
		return nil, err
	}
	for axis, n := range shape {
		if axes.Has(axis) && n != 1 && n != array.Unknown {
			return nil, fmt.Errorf("%w: axis %d has size %d, not 1", ErrShape, axis, n)
		}
	}
	return reshaped(in, axes.Remove(shape, false)), nil
}

// ExpandDims inserts an axis of size 1, which has the given number in the result.
func (c *Context) ExpandDims(x *Tensor, axis int) *Tensor {
	return c.apply(expandDimsOp{Axis: axis}, x)
}

type expandDimsOp struct {
	reshaping
	Axis int `json:"axis"`
}

var _ = register(expandDimsOp{})

func (expandDimsOp) Name() string { return "ExpandDims" }

func (o expandDimsOp) Infer(in []Spec) ([]Spec, error) {
	if err := allTypes.checkAll(in, 1); err != nil {
		return nil, err
	}
	shape := in[0].Shape
	axis, err := array.Axis(o.Axis, len(shape)+1)
	if err != nil {
		return nil, err
	}
	return reshaped(in, slices.Concat(shape[:axis], []int{1}, shape[axis:])), nil
}
