package eager

import (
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

var _ = register(
	combineOp{how: combineSet}, combineOp{how: combineMul},
	combineOp{how: combineMax}, combineOp{how: combineMin},
)

func (o combineOp) Name() string                    { return string(o.how) }
func (combineOp) Traits() op.Traits                 { return op.Traits{Fallible: true} }
func (o combineOp) Infer(in []Spec) ([]Spec, error) { return scatterOp{Axis: o.Axis}.Infer(in) }

func (o combineOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return scatterOp{Axis: o.Axis}.Along(in, out, input, axis)
}

// Work has a unit for each index of the axes before the scattered one.
func (o combineOp) Work(in, out []Spec) op.Work {
	outer, _, _ := array.Around(out[0].Shape, o.Axis)
	return op.Work{Units: outer, Cost: out[0].Size() + in[2].Size(), InOrder: true}
}

func (o combineOp) Eval(env *Env, in, out []Buffer) error {
	_, n, _ := array.Around(out[0].Shape, o.Axis)
	places, err := loop.Indices(env, in[1], 1, 0, array.Len(in[1]), n)
	if err != nil {
		return err
	}
	eval := array.ByNumber(out[0].DType, combineSlices[float32], combineSlices[float64],
		combineSlices[int32], combineSlices[int64], combineSlices[uint8])
	eval(o, env, out[0], in[0], places, in[2])
	return nil
}

func combineSlices[T array.Number](o combineOp, env *Env, out, x Buffer, places []int64, updates Buffer) {
	_, n, inner := array.Around(out.Shape, o.Axis)
	lo, hi := op.Range(env)
	copy(Data[T](out)[lo*n*inner:hi*n*inner], Data[T](x)[lo*n*inner:])
	for k := lo; k < hi; k++ {
		dst, src := Data[T](out)[k*n*inner:], Data[T](updates)[k*len(places)*inner:]
		switch {
		case o.how == combineSet && inner == 1:
			for j, place := range places {
				dst[place] = src[j]
			}
		case o.how == combineSet:
			for j, place := range places {
				copy(dst[int(place)*inner:], src[j*inner:][:inner])
			}
		default:
			for j, place := range places {
				combine(o.how, dst[int(place)*inner:], src[j*inner:][:inner])
			}
		}
	}
}

func combine[T array.Number](how combination, to, from []T) {
	switch how {
	case combineMul:
		for i, v := range from {
			to[i] *= v
		}
	case combineMax:
		for i, v := range from {
			to[i] = max(to[i], v)
		}
	default:
		for i, v := range from {
			to[i] = min(to[i], v)
		}
	}
}

// stays reports, for each index, whether no later one is equal. It broadcasts against the updates.
func (o combineOp) stays(c *Context, x, indices *Tensor) *Tensor {
	axis, _ := array.Axis(o.Axis, x.Rank())
	places := c.ExpandDims(c.ZerosLike(x), 0) // so that there is an axis to reduce
	others := []int{0}
	for i := range x.Rank() {
		if i != axis {
			others = append(others, i+1)
		}
	}
	places = c.Cast(c.StopGradient(c.Sum(places, others...)), Int64)
	ones := c.OnesLike(c.Cast(indices, Int64))
	numbers := c.ReshapeLike(c.CumSum(c.Flatten(ones, 0), 0), ones)
	last := c.Equal(c.Gather(c.ScatterSet(places, indices, numbers, 0), indices, 0), numbers)
	for range x.Rank() - 1 - axis {
		last = c.ExpandDims(last, -1)
	}
	return last
}

func (o combineOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	x, indices, updates, g := a.In[0], a.In[1], a.In[2], upstream[0]
	zero, one := constantLike(g, 0), constantLike(g, 1)
	pick := func(t *Tensor) *Tensor { return c.Gather(t, indices, o.Axis) }
	switch o.how {
	case combineSet:
		dx := c.apply(o, g, indices, c.ZerosLike(updates))
		return []*Tensor{dx, nil, c.Where(o.stays(c, x, indices), pick(g), zero)}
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
