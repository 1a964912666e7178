package eager

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/loop"
	"github.com/pdev/pdev/internal/runtime/op"
)

// TakeAlong is PyTorch's gather: each index picks one element along the axis. Along axis 1, element [i, j]
// of the result is x[i, indices[i, j]]. The indices have the rank of x, and on no other axis are they longer.
// One that is negative or too great is an error.
func (c *Context) TakeAlong(x, indices *Tensor, axis int) *Tensor {
	if short := shortAxis(x, indices, axis); short >= 0 {
		return c.TakeAlong(c.Slice(x, short, 0, indices.spec().Shape[short]), indices, axis)
	}
	return c.apply(takeOp{eachElement{axis}}, x, c.widened(indices))
}

// PutAlong is PyTorch's scatter: it returns x with each update combined, in order, with the element that
// [Context.TakeAlong] would pick for its index. The updates have the shape of the indices.
func (c *Context) PutAlong(x, indices, updates *Tensor, axis int, how Combination) *Tensor {
	if err := how.check(); err != nil {
		return c.refuse("PutAlong", err, x, indices, updates)
	}
	if short := shortAxis(x, indices, axis); short >= 0 {
		parts := c.Split(x, short, indices.spec().Shape[short], -1)
		return c.Concat(short, c.PutAlong(parts[0], indices, updates, axis, how), parts[1])
	}
	const longSum = 1 << 14 // from which on a running sum in float32 may lose half of its digits
	m, _ := sizeAlong(indices, axis)
	if n, _ := sizeAlong(x, axis); m > max(longSum, 2*n) && how == CombineAdd &&
		x.DType() == Float32 && updates.DType() == Float32 {
		return c.Cast(c.PutAlong(c.Cast(x, Float64), indices, c.Cast(updates, Float64), axis, how), Float32)
	}
	return c.apply(putOp{eachElement{axis}, how}, x, c.widened(indices), updates)
}

// shortAxis returns another axis than the given one on which the indices are shorter than x, or -1.
func shortAxis(x, indices *Tensor, axis int) int {
	long, short := x.spec().Shape, indices.spec().Shape
	for i := 0; i < len(long) && len(long) == len(short); i++ {
		if i != axis && i != axis+len(long) && short[i] >= 0 && short[i] < long[i] {
			return i
		}
	}
	return -1
}

// widened returns integers as int64, and anything else as it is, for the op to refuse.
func (c *Context) widened(indices *Tensor) *Tensor {
	if dtype := indices.DType(); dtype.IsInteger() && dtype != Int64 {
		return c.Cast(indices, Int64)
	}
	return indices
}

// eachElement is the attribute of an op that takes (x, indices), with an index for each element that it moves.
type eachElement struct {
	Axis int `json:"axis"`
}

func (eachElement) Traits() op.Traits { return op.Traits{Fallible: true} }

func (o eachElement) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return besideAxis(o.Axis, in, out, input, axis)
}

func (o eachElement) check(in []Spec, count int, takes dtypeClass) error {
	axis, err := inferAxis(in, count, takes, o.Axis)
	switch {
	case err != nil:
		return err
	case in[1].DType != Int64:
		return fmt.Errorf("%w: indices must be integers, not %v", ErrDType, in[1].DType)
	case !array.Compatible(array.WithDim(in[0].Shape, axis, array.Unknown), in[1].Shape):
		return fmt.Errorf("%w: the indices need the rank of x, and can be longer only on axis %d", ErrShape, axis)
	}
	return nil
}

type takeOp struct{ eachElement }

var _ = func() struct{} {
	for how := range CombineMin + 1 {
		register(putOp{how: how})
	}
	return register(takeOp{})
}()

func (takeOp) Name() string               { return "TakeAlong" }
func (takeOp) Work(_, out []Spec) op.Work { return elementWork(out[0], costScalar) }

func (o takeOp) Infer(in []Spec) ([]Spec, error) {
	if err := o.check(in, 2, allTypes); err != nil {
		return nil, err
	}
	return reshaped(in, in[1].Shape), nil
}

func (o takeOp) Eval(env *Env, in, out []Buffer) error {
	return loop.TakeAlong(env, out[0], in[0], in[1], o.Axis)
}

func (o takeOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return []*Tensor{c.PutAlong(c.ZerosLike(a.In[0]), a.In[1], upstream[0], o.Axis, CombineAdd), nil}
}

func (o takeOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return c.linearJVP(o, a, tangents)
}

// putOp takes (x, indices, updates).
type putOp struct {
	eachElement
	how Combination
}

func (o putOp) Name() string {
	return [...]string{
		CombineSet: "PutAlong", CombineAdd: "PutAlongAdd", CombineMul: "PutAlongMul",
		CombineMax: "PutAlongMax", CombineMin: "PutAlongMin",
	}[o.how]
}

func (o putOp) Infer(in []Spec) ([]Spec, error) {
	takes := numberTypes
	if o.how == CombineSet {
		takes = allTypes
	}
	switch err := o.check(in, 3, takes); {
	case err != nil:
		return nil, err
	case in[2].DType != in[0].DType:
		return nil, fmt.Errorf("%w: the updates must be %v, not %v", ErrDType, in[0].DType, in[2].DType)
	case !array.Compatible(in[2].Shape, in[1].Shape):
		return nil, fmt.Errorf("%w: the updates must have the shape of the indices", ErrShape)
	}
	return in[:1], nil
}

// Work counts the lines along the axis.
func (o putOp) Work(in, out []Spec) op.Work {
	outer, _, inner := array.Around(out[0].Shape, o.Axis)
	cost := out[0].Size() + costScalar*in[2].Size()
	return op.Work{Units: outer * inner, Grain: min(inner, 16), Cost: cost, InOrder: true}
}

func (o putOp) Eval(env *Env, in, out []Buffer) error {
	return loop.PutAlong(env, loop.Combination(o.how), out[0], in[0], in[1], in[2], o.Axis)
}

func (o putOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	indices := a.In[1]
	s := scattering{
		pick: func(t *Tensor) *Tensor { return c.TakeAlong(t, indices, o.Axis) },
		put:  func(x, updates *Tensor, how Combination) *Tensor { return c.PutAlong(x, indices, updates, o.Axis, how) },
	}
	s.stays = func() *Tensor { // the updates are numbered, and each looks for its own number
		numbers := c.CumSum(c.BroadcastLike(Scalar[int32](1), indices), o.Axis)
		return c.Equal(s.pick(s.put(c.BroadcastLike(Scalar[int32](0), a.In[0]), numbers, CombineSet)), numbers)
	}
	return s.vjp(c, a, upstream[0], o.how)
}

// Index is NumPy's x[i, j] for integer tensors, one for each of the first axes, which broadcast against each
// other. In the result their shape takes the place of those axes. An index that is negative or too great is an error.
func (c *Context) Index(x *Tensor, indices ...*Tensor) *Tensor {
	rows, places := c.ravel("Index", x, indices)
	return c.Gather(rows, places, 0)
}

// IndexPut returns x with the updates combined, in order, with what [Context.Index] would pick. They
// broadcast to the shape of that.
func (c *Context) IndexPut(x, updates *Tensor, how Combination, indices ...*Tensor) *Tensor {
	rows, places := c.ravel("IndexPut", x, indices)
	if err := cmp.Or(places.Err(), how.check()); err != nil {
		return c.refuse("IndexPut", err, x, places, updates)
	}
	if shape := slices.Concat(places.spec().Shape, rows.spec().Shape[1:]); array.Size(shape) >= 0 {
		updates = c.BroadcastTo(updates, shape...)
	}
	if x.DType() == Bool && updates.DType() == Bool {
		rows = c.Cast(c.scatter(c.Cast(rows, Int32), places, c.Cast(updates, Int32), 0, how), Bool)
	} else {
		rows = c.scatter(rows, places, updates, 0, how)
	}
	return c.ReshapeLike(rows, x)
}

// ravel merges the axes of x that have indices, and returns the places in that one axis.
func (c *Context) ravel(name string, x *Tensor, indices []*Tensor) (rows, places *Tensor) {
	shape, count := x.spec().Shape, len(indices)
	switch {
	case count < 1 || count > len(shape):
		return x, c.refuse(name, fmt.Errorf("%w: it has indices for %d axes", ErrShape, count), x)
	case count == 1:
		return x, indices[0]
	case array.Size(shape) < 0:
		return x, c.refuse(name, fmt.Errorf("%w: the sizes of x are not known, or differ between devices; "+
			"use TakeAlong", ErrShape), x)
	}
	for axis, at := range indices {
		// A table of offsets also checks each index, before it is mixed with the others.
		offsets := c.Scale(c.Range(Int64, 0, float64(shape[axis]), 1), float64(array.Size(shape[axis+1:count])))
		places = c.sumOf(places, c.Gather(offsets, at, 0))
	}
	if rows = c.Reshape(x, slices.Concat([]int{array.Size(shape[:count])}, shape[count:])...); rows.Err() != nil {
		return rows, rows
	}
	return rows, places
}
