package eager

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/loop"
	"github.com/pdev/pdev/internal/runtime/op"
)

func checkIndexType(indices Spec) error {
	if !indices.DType.IsInteger() {
		return fmt.Errorf("%w: indices must be integers, not %v", ErrDType, indices.DType)
	}
	return nil
}

// Gather picks slices of x along the axis, as an embedding does along axis 0. In
// the result, the shape of indices takes the place of that axis. An index that is
// negative or too great is an error. A stored dtype gives float32.
func (c *Context) Gather(x, indices *Tensor, axis int) *Tensor {
	if x.DType().IsStored() {
		return c.apply(storedGatherOp{axis}, x, indices)
	}
	return c.apply(gatherOp{axis}, x, indices)
}

type gatherOp struct {
	Axis int `json:"axis"`
}

var _ = register(gatherOp{})

func (gatherOp) Name() string      { return "Gather" }
func (gatherOp) Traits() op.Traits { return op.Traits{Fallible: true} }

func (o gatherOp) Infer(in []Spec) ([]Spec, error) {
	axis, err := inferAxis(in, 2, allTypes, o.Axis)
	if err != nil {
		return nil, err
	}
	shape := in[0].Shape
	return reshaped(in, slices.Concat(shape[:axis], in[1].Shape, shape[axis+1:])), checkIndexType(in[1])
}

func (o gatherOp) Along(in, _ []Spec, input, axis int) (op.Along, bool) {
	own, _ := array.Axis(o.Axis, len(in[0].Shape))
	switch {
	case input == 1:
		return op.Axes(2, op.Whole, axis, own+axis), true
	case axis > own:
		return op.Axes(2, axis, op.Whole, axis-1+len(in[1].Shape)), true
	}
	return op.Axes(2, axis, op.Whole, axis), axis < own
}

func (o gatherOp) Work(in, out []Spec) op.Work {
	outer, _, _ := array.Around(in[0].Shape, o.Axis)
	units := outer * in[1].Size()
	return op.Work{Units: units, Cost: out[0].Size() + units*costScalar, InOrder: true, WritesInOrder: true}
}

func (o gatherOp) Eval(env *Env, in, out []Buffer) error {
	return loop.Gather(env, out[0], in[0], in[1], o.Axis)
}

func (o gatherOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return []*Tensor{c.apply(scatterOp{Axis: o.Axis, ontoZeros: true}, a.In[0], a.In[1], upstream[0]), nil}
}

func (o gatherOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return c.linearJVP(o, a, tangents)
}

// Selects lets a tape collect the gradients of many lookups in one table.
func (o gatherOp) Selects(a Application) bool {
	return o.Axis == 0 && a.In[0].value().Layout() == nil && a.In[0].value().Size() > 0 && a.Out[0].value().Size() >= 0
}

func (gatherOp) PlacesWith(other Op) bool {
	_, ok := other.(gatherOp)
	return ok
}

// PlaceAll treats them as one lookup.
func (gatherOp) PlaceAll(c *Context, _ []Op, in [][]*Tensor, upstream []*Tensor) *Tensor {
	table, indices, updates := in[0][0], in[0][1], upstream[0]
	if len(in) > 1 {
		allIndices, allUpdates := make([]*Tensor, len(in)), make([]*Tensor, len(in))
		for i := range in {
			allIndices[i] = c.Flatten(c.Cast(in[i][1], Int64), 0)
			allUpdates[i] = c.Reshape(upstream[i], array.WithDim(table.spec().Shape, 0, -1)...)
		}
		indices, updates = c.Concat(0, allIndices...), c.Concat(0, allUpdates...)
	}
	return c.apply(scatterOp{ontoZeros: true}, table, indices, updates)
}

// ScatterAdd returns x with each slice of updates added where its index points
// along the axis. Updates has the shape of [Context.Gather](x, indices, axis).
// Slices with equal indices are added in order, in blocks that keep a long sum accurate.
func (c *Context) ScatterAdd(x, indices, updates *Tensor, axis int) *Tensor {
	return c.apply(scatterOp{Axis: axis}, x, indices, updates)
}

// scatterOp is ScatterAdd, or the gradient of Gather, which takes only x's shape.
type scatterOp struct {
	Axis      int `json:"axis"`
	ontoZeros bool
}

var _ = register(scatterOp{}, scatterOp{ontoZeros: true})

func (o scatterOp) Name() string {
	if o.ontoZeros {
		return "GatherGrad"
	}
	return "ScatterAdd"
}

func (o scatterOp) Traits() op.Traits {
	if o.ontoZeros {
		return op.Traits{Fallible: true, ShapeOnly: 1 << 0}
	}
	return op.Traits{Fallible: true}
}

func (o scatterOp) Infer(in []Spec) ([]Spec, error) {
	if err := numberTypes.checkFirst(in, 3); err != nil {
		return nil, err
	}
	picked, err := gatherOp{o.Axis}.Infer(in[:2])
	switch {
	case err != nil:
		return nil, err
	case in[2].DType != in[0].DType:
		return nil, fmt.Errorf("%w: the updates must be %v, not %v", ErrDType, in[0].DType, in[2].DType)
	case !array.Compatible(in[2].Shape, picked[0].Shape):
		return nil, fmt.Errorf("%w: the updates must have the shape %v", ErrShape, picked[0].Shape)
	}
	return in[:1], nil
}

// Along follows Gather's rule, with the updates for its result.
func (o scatterOp) Along(in, _ []Spec, input, axis int) (op.Along, bool) {
	for operand, s := range in[:2] {
		for own := range s.Shape {
			picks, ok := gatherOp{o.Axis}.Along(in, nil, operand, own)
			if a := op.Axes(3, picks.In[0], picks.In[1], picks.Out[0], picks.In[0]); ok && a.In[input] == axis {
				return a, o.ontoZeros || !a.Folds() // each part would add x again
			}
		}
	}
	return op.Along{}, false
}

func (o scatterOp) Work(in, out []Spec) op.Work {
	outer, n, _ := array.Around(out[0].Shape, o.Axis)
	return op.Work{Units: outer * n, Cost: out[0].Size() + in[2].Size(), InOrder: true, WritesInOrder: true}
}

func (o scatterOp) Eval(env *Env, in, out []Buffer) error {
	base := in[0]
	if o.ontoZeros {
		base = Buffer{}
	}
	return loop.ScatterAdd(env, out[0], base, in[1], in[2], o.Axis)
}

func (o scatterOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	grads := make([]*Tensor, 3)
	if a.Needed[0] && !o.ontoZeros {
		grads[0] = upstream[0]
	}
	if a.Needed[2] {
		grads[2] = c.Gather(upstream[0], a.In[1], o.Axis)
	}
	return grads
}

func (o scatterOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	base, updates := tangents[0], tangents[2]
	if o.ontoZeros {
		base = nil
	}
	switch {
	case updates == nil:
		return []*Tensor{base}
	case base == nil:
		return []*Tensor{c.apply(scatterOp{Axis: o.Axis, ontoZeros: true}, a.In[0], a.In[1], updates)}
	}
	return []*Tensor{c.apply(o, base, a.In[1], updates)}
}

// OneHot adds a last axis of size depth, with 1 at each index and 0 elsewhere. An
// index outside [0, depth) is an error.
func (c *Context) OneHot(indices *Tensor, depth int, dtype DType) *Tensor {
	return c.apply(oneHotOp{depth, dtype}, indices)
}

type oneHotOp struct {
	Depth int   `json:"depth"`
	DType DType `json:"dtype"`
}

var _ = register(oneHotOp{})

func (oneHotOp) Name() string      { return "OneHot" }
func (oneHotOp) Traits() op.Traits { return op.Traits{Fallible: true} }

func (o oneHotOp) Infer(in []Spec) ([]Spec, error) {
	if err := integerTypes.checkAll(in, 1); err != nil {
		return nil, err
	}
	if o.Depth < 0 {
		return nil, fmt.Errorf("%w: the depth %d is negative", ErrShape, o.Depth)
	}
	return []Spec{{DType: o.DType, Shape: append(slices.Clip(in[0].Shape), o.Depth)}}, allTypes.check(o.DType)
}

func (oneHotOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return op.SameAxis(in, out, input, axis)
}

func (oneHotOp) Work(in, out []Spec) op.Work {
	return op.Work{Units: in[0].Size(), Cost: out[0].Size(), InOrder: true, WritesInOrder: true}
}

func (o oneHotOp) Eval(env *Env, in, out []Buffer) error {
	return loop.OneHot(env, out[0], in[0], o.Depth)
}
