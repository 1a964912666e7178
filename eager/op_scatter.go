package eager

import (
	"fmt"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/loop"
	"github.com/pdev/pdev/internal/runtime/op"
)

// ScatterSet is [Context.ScatterAdd] where each slice of updates replaces that of x.
// Of slices with equal indices, the last stays.
func (c *Context) ScatterSet(x, indices, updates *Tensor, axis int) *Tensor {
	return c.apply(combineOp{axis, combineSet}, x, indices, updates)
}

// ScatterMul is [Context.ScatterAdd] with products in place of sums. Where a factor
// is zero, only its first derivatives are exact.
func (c *Context) ScatterMul(x, indices, updates *Tensor, axis int) *Tensor {
	return c.apply(combineOp{axis, combineMul}, x, indices, updates)
}

// ScatterMax is [Context.ScatterAdd] that keeps the greatest element. Ties share the gradient.
func (c *Context) ScatterMax(x, indices, updates *Tensor, axis int) *Tensor {
	return c.apply(combineOp{axis, combineMax}, x, indices, updates)
}

// ScatterMin is [Context.ScatterMax] for the least element.
func (c *Context) ScatterMin(x, indices, updates *Tensor, axis int) *Tensor {
	return c.apply(combineOp{axis, combineMin}, x, indices, updates)
}

// combination is how an update meets the element that it lands on. It is also the op's name.
type combination string

const (
	combineSet combination = "ScatterSet"
	combineMul combination = "ScatterMul"
	combineMax combination = "ScatterMax"
	combineMin combination = "ScatterMin"
)

// combineOp is a scatter that is not linear in the way that ScatterAdd is.
type combineOp struct {
	Axis int `json:"axis"`
	how  combination
}

var _ = register(combineOp{how: combineSet}, combineOp{how: combineMul}, combineOp{how: combineMax}, combineOp{how: combineMin})

func (o combineOp) Name() string                    { return string(o.how) }
func (combineOp) Traits() op.Traits                 { return op.Traits{Fallible: true} }
func (o combineOp) Infer(in []Spec) ([]Spec, error) { return scatterOp{Axis: o.Axis}.Infer(in) }

func (o combineOp) Eval(env *Env, in, out []Buffer) error {
	_, n, _ := array.Around(out[0].Shape, o.Axis)
	places := Data[int64](in[1])
	if count := array.Len(in[1]); in[1].DType != Int64 && count > 0 {
		wide := array.Run(op.Scratch(env, count*8), Int64, count)
		loop.Cast(env.Kernels, wide, in[1])
		places = Data[int64](wide)
	}
	for i, index := range places {
		if index < 0 || index >= int64(n) {
			return fmt.Errorf("%w: index %d at position %d is outside [0, %d)", ErrValue, index, i, n)
		}
	}
	copy(array.Bytes(out[0]), array.Bytes(in[0]))
	switch out[0].DType {
	case Float32:
		combineSlices[float32](o, out[0], places, in[2])
	case Float64:
		combineSlices[float64](o, out[0], places, in[2])
	case Int32:
		combineSlices[int32](o, out[0], places, in[2])
	case Int64:
		combineSlices[int64](o, out[0], places, in[2])
	case Uint8:
		combineSlices[uint8](o, out[0], places, in[2])
	}
	return nil
}

func combineSlices[T array.Number](o combineOp, out Buffer, places []int64, updates Buffer) {
	outer, n, inner := array.Around(out.Shape, o.Axis)
	dst, src := Data[T](out), Data[T](updates)
	for slice := range outer * len(places) {
		to := dst[(slice/len(places)*n+int(places[slice%len(places)]))*inner:][:inner]
		from := src[slice*inner:][:inner]
		switch o.how {
		case combineSet:
			copy(to, from)
		case combineMul:
			for i, v := range from {
				to[i] *= v
			}
		case combineMax:
			for i, v := range from {
				to[i] = max(to[i], v)
			}
		case combineMin:
			for i, v := range from {
				to[i] = min(to[i], v)
			}
		}
	}
}

func (o combineOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	x, indices, updates, g := a.In[0], a.In[1], a.In[2], upstream[0]
	zero, one := constantLike(g, 0), constantLike(g, 1)
	pick := func(t *Tensor) *Tensor { return c.Gather(t, indices, o.Axis) }
	switch o.how {
	case combineSet:
		// Each update gets a number of its own, to see which were overwritten.
		ones := c.OnesLike(c.Cast(updates, Int64))
		numbers := c.ReshapeLike(c.CumSum(c.Flatten(ones, 0), 0), ones)
		stayed := c.apply(o, c.ZerosLike(c.Cast(x, Int64)), indices, numbers)
		return []*Tensor{c.Where(c.Equal(stayed, constantLike(stayed, 0)), g, zero), nil, c.Where(c.Equal(pick(stayed), numbers), pick(g), zero)}
	case combineMul:
		// A factor's derivative is the product of the others, so zeros are counted and not divided by.
		isZero := func(t *Tensor) *Tensor { return c.Cast(c.Equal(t, zero), g.DType()) }
		orOne := func(t *Tensor) *Tensor { return c.Where(c.Equal(t, zero), one, t) }
		zeros := c.ScatterAdd(isZero(x), indices, isZero(updates), o.Axis)
		product := c.Mul(g, c.apply(o, orOne(x), indices, orOne(updates)))
		others := func(t, zeros, product *Tensor) *Tensor {
			return c.Where(c.Equal(zeros, isZero(t)), c.Div(product, orOne(t)), zero)
		}
		return []*Tensor{others(x, zeros, product), nil, others(updates, pick(zeros), pick(product))}
	}
	xWon, updateWon := c.Cast(c.Equal(x, a.Out[0]), g.DType()), c.Cast(c.Equal(updates, pick(a.Out[0])), g.DType())
	share := c.Div(g, c.ScatterAdd(xWon, indices, updateWon, o.Axis))
	return []*Tensor{c.Mul(xWon, share), nil, c.Mul(updateWon, pick(share))}
}
