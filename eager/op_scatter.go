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
	return c.apply(combineOp{axis, CombineSet}, x, indices, updates)
}

// ScatterMul is [Context.ScatterAdd] with products in place of sums. Where a factor
// is zero, only its first derivatives are exact.
func (c *Context) ScatterMul(x, indices, updates *Tensor, axis int) *Tensor {
	return c.apply(combineOp{axis, CombineMul}, x, indices, updates)
}

// ScatterMax is [Context.ScatterAdd] that keeps the greatest element. Ties share the gradient.
func (c *Context) ScatterMax(x, indices, updates *Tensor, axis int) *Tensor {
	return c.apply(combineOp{axis, CombineMax}, x, indices, updates)
}

// ScatterMin is [Context.ScatterMax] for the least element.
func (c *Context) ScatterMin(x, indices, updates *Tensor, axis int) *Tensor {
	return c.apply(combineOp{axis, CombineMin}, x, indices, updates)
}

// Combination is how an update meets the element that it lands on.
type Combination uint8

// The combinations, each as the Scatter of that name has it.
const (
	CombineSet = Combination(loop.CombineSet)
	CombineAdd = Combination(loop.CombineAdd)
	CombineMul = Combination(loop.CombineMul)
	CombineMax = Combination(loop.CombineMax)
	CombineMin = Combination(loop.CombineMin)
)

func (how Combination) check() error {
	if how > CombineMin {
		return fmt.Errorf("%w: %d is not a Combination", ErrValue, how)
	}
	return nil
}

// scatter is the Scatter of a combination.
func (c *Context) scatter(x, indices, updates *Tensor, axis int, how Combination) *Tensor {
	if how == CombineAdd {
		return c.ScatterAdd(x, indices, updates, axis)
	}
	return c.apply(combineOp{axis, how}, x, indices, updates)
}

// combineOp is a scatter that is not linear in the way that ScatterAdd is.
type combineOp struct {
	Axis int `json:"axis"`
	how  Combination
}

var _ = register(
	combineOp{how: CombineSet}, combineOp{how: CombineMul},
	combineOp{how: CombineMax}, combineOp{how: CombineMin},
)

func (o combineOp) Name() string {
	return [...]string{
		CombineSet: "ScatterSet", CombineMul: "ScatterMul", CombineMax: "ScatterMax", CombineMin: "ScatterMin",
	}[o.how]
}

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
	to, from := Data[T](out), Data[T](updates)
	copy(to[lo*n*inner:hi*n*inner], Data[T](x)[lo*n*inner:])
	for k := lo; k < hi; k++ {
		dst, src := to[k*n*inner:], from[k*len(places)*inner:]
		switch {
		case o.how == CombineSet && inner == 1:
			for j, place := range places {
				dst[place] = src[j]
			}
		case o.how == CombineSet:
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

func combine[T array.Number](how Combination, to, from []T) {
	switch how {
	case CombineMul:
		for i, v := range from {
			to[i] *= v
		}
	case CombineMax:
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
	indices := a.In[1]
	return scattering{
		pick:  func(t *Tensor) *Tensor { return c.Gather(t, indices, o.Axis) },
		put:   func(x, updates *Tensor, how Combination) *Tensor { return c.scatter(x, indices, updates, o.Axis, how) },
		stays: func() *Tensor { return o.stays(c, a.In[0], indices) },
	}.vjp(c, a, upstream[0], o.how)
}

// scattering is what the derivative of a combination needs to know of its indices.
type scattering struct {
	pick  func(t *Tensor) *Tensor // the elements that the updates land on
	put   func(x, updates *Tensor, how Combination) *Tensor
	stays func() *Tensor // which updates no later one replaces
}

// vjp is that of an op that takes (x, indices, updates).
func (s scattering) vjp(c *Context, a Application, g *Tensor, how Combination) []*Tensor {
	x, updates := a.In[0], a.In[2]
	switch how {
	case CombineAdd:
		return neededOnly(a, []*Tensor{g, nil, s.pick(g)})
	case CombineSet:
		grads := firstGradient(a, func() *Tensor { return s.put(g, c.ZerosLike(updates), how) })
		if a.Needed[2] {
			grads[2] = c.Where(s.stays(), s.pick(g), constantLike(g, 0))
		}
		return grads
	case CombineMul:
		zeros := s.put(c.isZero(x), c.isZero(updates), CombineAdd)
		product := c.Mul(g, s.put(c.orOne(x), c.orOne(updates), how))
		return []*Tensor{c.otherFactors(x, zeros, product), nil,
			c.otherFactors(updates, s.pick(zeros), s.pick(product))}
	}
	xWon, updateWon := c.Cast(c.Equal(x, a.Out[0]), g.DType()), c.Cast(c.Equal(updates, s.pick(a.Out[0])), g.DType())
	share := c.Div(g, s.put(xWon, updateWon, CombineAdd))
	return []*Tensor{c.Mul(xWon, share), nil, c.Mul(updateWon, s.pick(share))}
}
