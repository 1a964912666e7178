package eager

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/loop"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Reduction is a way to combine elements, for [Context.Reduce].
type Reduction uint8

// The reductions, each as the method of that name computes it.
const (
	ReduceSum Reduction = iota
	ReduceMean
	ReduceMax
	ReduceMin
	ReduceLogSumExp
	ReduceProd
	ReduceNorm
)

// Sum adds up x along the axes, or along all if none is given. Floats are added
// in blocks or pairwise, so that long sums stay accurate; integers wrap around.
// Like every reduction here, it covers all of a split tensor, and works within each
// component of a parallel one.
func (c *Context) Sum(x *Tensor, axes ...int) *Tensor { return c.Reduce(x, ReduceSum, false, axes...) }

// Mean averages floats along the axes, or along all. The mean of nothing is NaN.
func (c *Context) Mean(x *Tensor, axes ...int) *Tensor {
	return c.Reduce(x, ReduceMean, false, axes...)
}

// Max returns the greatest elements along the axes, or along all: NaN if one is,
// and an error if such an axis is empty. Ties share the gradient equally.
func (c *Context) Max(x *Tensor, axes ...int) *Tensor { return c.Reduce(x, ReduceMax, false, axes...) }

// Min is [Context.Max] for the least elements.
func (c *Context) Min(x *Tensor, axes ...int) *Tensor { return c.Reduce(x, ReduceMin, false, axes...) }

// LogSumExp returns log Σ eˣ along the axes, or along all, without overflow.
func (c *Context) LogSumExp(x *Tensor, axes ...int) *Tensor {
	return c.Reduce(x, ReduceLogSumExp, false, axes...)
}

// Prod multiplies the elements along the axes, or along all. The product of nothing is 1. Where a
// factor is zero, only its first derivatives are exact.
func (c *Context) Prod(x *Tensor, axes ...int) *Tensor {
	return c.Reduce(x, ReduceProd, false, axes...)
}

// Norm returns the Euclidean norm of floats along the axes, or along all. Its gradient at zero is zero.
func (c *Context) Norm(x *Tensor, axes ...int) *Tensor {
	return c.Reduce(x, ReduceNorm, false, axes...)
}

// Reduce combines the elements of x along the axes, or along all if none is given.
// With keepDims those axes stay, with size 1, so that the result broadcasts to x.
func (c *Context) Reduce(x *Tensor, kind Reduction, keepDims bool, axes ...int) *Tensor {
	over := reducedAxes{Axes: slices.Clone(axes), KeepDims: keepDims}
	switch kind {
	case ReduceSum, ReduceMean:
		return c.apply(sumOp{over, kind == ReduceMean}, x)
	case ReduceMax, ReduceMin:
		return c.apply(extremeOp{over, kind == ReduceMin}, x)
	case ReduceLogSumExp:
		shift := c.apply(shiftOp{reducedAxes{Axes: over.Axes, KeepDims: true}}, x)
		rest := c.Log(c.apply(sumOp{reducedAxes: over}, c.Exp(c.Sub(x, shift))))
		return c.Add(rest, c.ReshapeLike(shift, rest))
	case ReduceProd:
		return c.apply(prodOp{over}, x)
	case ReduceNorm:
		if !x.DType().IsFloat() {
			return c.refuse("Norm", floatTypes.refuse(x.DType()), x)
		}
		squares, zero := c.apply(sumOp{reducedAxes: over}, c.Square(x)), constantLike(x, 0)
		isZero := c.Equal(squares, zero) // where the root's slope is infinite
		return c.Where(isZero, zero, c.Sqrt(c.Where(isZero, constantLike(x, 1), squares)))
	}
	return c.refuse("Reduce", fmt.Errorf("%w: %d is not a Reduction", ErrValue, kind), x)
}

// reducedAxes is the attributes of a reduction.
type reducedAxes struct {
	Axes     []int `json:"axes"`
	KeepDims bool  `json:"keepDims"`
}

func (reducedAxes) Traits() op.Traits           { return op.Traits{} }
func (reducedAxes) Work(in, out []Spec) op.Work { return reductionWork(in[0], out[0]) }

func reductionWork(in, out Spec) op.Work {
	return op.Work{Units: out.Size(), Grain: 16, Cost: in.Size() + out.Size(), InOrder: true, WritesInOrder: true}
}

func (r reducedAxes) infer(in []Spec, takes dtypeClass) ([]Spec, error) {
	if err := takes.checkAll(in, 1); err != nil {
		return nil, err
	}
	axes, err := loop.AxesOf(r.Axes, len(in[0].Shape))
	return reshaped(in, axes.Remove(in[0].Shape, r.KeepDims)), err
}

// of returns the axes for a shape. Infer has already checked them.
func (r reducedAxes) of(shape []int) loop.Axes {
	axes, _ := loop.AxesOf(r.Axes, len(shape))
	return axes
}

// along returns what becomes of an axis of x. It is either reduced, or moves forward past the axes that are.
func (r reducedAxes) along(x Spec, axis int) op.Along {
	axes := r.of(x.Shape)
	if axes.Has(axis) {
		return op.Axes(1, axis, op.Whole)
	}
	return op.Axes(1, axis, len(axes.Remove(x.Shape[:axis], r.KeepDims)))
}

// sumOp is Sum or Mean.
type sumOp struct {
	reducedAxes
	mean bool
}

var _ = register(sumOp{}, sumOp{mean: true})

func (o sumOp) Name() string {
	if o.mean {
		return "Mean"
	}
	return "Sum"
}

func (o sumOp) Infer(in []Spec) ([]Spec, error) {
	if o.mean {
		return o.infer(in, floatTypes)
	}
	return o.infer(in, numberTypes)
}

func (o sumOp) Along(in, _ []Spec, _, axis int) (op.Along, bool) {
	a := o.along(in[0], axis)
	if o.mean && a.Folds() {
		a.Part, a.Then = sumOp{reducedAxes: o.reducedAxes}, divideOp{count: o.of(in[0].Shape).Count(in[0].Shape)}
	}
	return a, true
}

func (o sumOp) Eval(env *Env, in, out []Buffer) error {
	axes := o.of(in[0].Shape)
	loop.Reduce(env, kernels.Add, out[0], in[0], axes)
	if o.mean {
		loop.Divide(env, out[0], axes.Count(in[0].Shape))
	}
	return nil
}

func (o sumOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return []*Tensor{c.apply(sumGradOp{sumOp: o}, upstream[0], a.In[0])}
}

func (o sumOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return c.linearJVP(o, a, tangents)
}

// divideOp turns the sum of all parts into their mean.
type divideOp struct {
	scalarLoop
	count int
}

func (divideOp) Name() string                    { return "Divide" }
func (divideOp) Infer(in []Spec) ([]Spec, error) { return in, nil }

func (o divideOp) Eval(env *Env, in, out []Buffer) error {
	copy(array.Bytes(loop.Part(env, out[0])), array.Bytes(loop.Part(env, in[0])))
	loop.Divide(env, out[0], o.count)
	return nil
}

// sumGradOp takes (g, x), and repeats g along the axes of x that were summed. For
// a mean it divides by their size.
type sumGradOp struct {
	sumOp
	count int // that size, if x is only a part
}

var _ = register(sumGradOp{}, sumGradOp{sumOp: sumOp{mean: true}})

func (o sumGradOp) Name() string             { return o.sumOp.Name() + "Grad" }
func (sumGradOp) Traits() op.Traits          { return secondIsShape() }
func (sumGradOp) Work(_, out []Spec) op.Work { return elementWork(out[0], costAdd) }

func (o sumGradOp) Infer(in []Spec) ([]Spec, error) {
	if err := floatTypes.checkAll(in, 2); err != nil {
		return nil, err
	}
	sum, err := o.sumOp.Infer(in[1:])
	if err != nil {
		return nil, err
	}
	return in[1:], checkUpstream(in[0], sum[0])
}

func (o sumGradOp) Along(in, _ []Spec, input, axis int) (op.Along, bool) {
	for own := range in[1].Shape {
		if inSum := o.along(in[1], own).Out[0]; input == 0 && inSum == axis || input == 1 && own == axis {
			a := op.Axes(2, inSum, own, own)
			if o.mean && o.count == 0 && inSum == op.Whole {
				a.Part = sumGradOp{o.sumOp, o.of(in[1].Shape).Count(in[1].Shape)}
			}
			return a, true
		}
	}
	return op.Along{}, false
}

// checkUpstream requires a gradient to fit the output that it belongs to.
func checkUpstream(g, out Spec) error {
	if !array.Compatible(g.Shape, out.Shape) {
		return fmt.Errorf("%w: the gradient must have the shape %v, not %v", ErrShape, out.Shape, g.Shape)
	}
	return nil
}

func (o sumGradOp) Eval(env *Env, in, out []Buffer) error {
	var v loop.View
	axes := o.of(out[0].Shape)
	v.Repeat(out[0].Shape, axes)
	first, _ := op.Range(env)
	v.Copy(env.Kernels, loop.Part(env, out[0]), in[0], first)
	if o.mean {
		loop.Divide(env, out[0], cmp.Or(o.count, axes.Count(out[0].Shape)))
	}
	return nil
}

func (o sumGradOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return firstGradient(a, func() *Tensor { return c.apply(o.sumOp, upstream[0]) })
}

func (o sumGradOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return c.linearJVP(o, a, tangents)
}

// extremeOp is Max or Min.
type extremeOp struct {
	reducedAxes
	least bool
}

var _ = register(extremeOp{}, extremeOp{least: true})

func (o extremeOp) Name() string {
	if o.least {
		return "Min"
	}
	return "Max"
}

func (o extremeOp) Infer(in []Spec) ([]Spec, error) {
	out, err := o.infer(in, allTypes)
	if err == nil && o.of(in[0].Shape).Count(in[0].Shape) == 0 {
		err = errEmptyAxis
	}
	return out, err
}

var errEmptyAxis = fmt.Errorf("%w: an empty axis has no element to choose", ErrShape)

func (o extremeOp) Along(in, _ []Spec, _, axis int) (op.Along, bool) {
	a := o.along(in[0], axis)
	a.Fold = collective.Max
	if o.least {
		a.Fold = collective.Min
	}
	return a, !a.Folds() || in[0].DType != Bool
}

func (o extremeOp) Eval(env *Env, in, out []Buffer) error {
	f := kernels.Maximum
	if o.least {
		f = kernels.Minimum
	}
	loop.Reduce(env, f, out[0], in[0], o.of(in[0].Shape))
	return nil
}

// ties returns which elements equal their extreme, and how many each extreme has.
func (o extremeOp) ties(c *Context, a Application) (chosen, count *Tensor) {
	x, sum := a.In[0], sumOp{reducedAxes: o.reducedAxes}
	chosen = c.Equal(x, c.apply(sumGradOp{sumOp: sum}, a.Out[0], x))
	return chosen, c.apply(sum, c.Cast(chosen, x.DType()))
}

func (o extremeOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	chosen, count := o.ties(c, a)
	share := c.apply(sumGradOp{sumOp: sumOp{reducedAxes: o.reducedAxes}}, c.Div(upstream[0], count), a.In[0])
	// A product, unlike Where, lets the gradient of a NaN be NaN.
	return []*Tensor{c.Mul(share, c.Cast(chosen, share.DType()))}
}

func (o extremeOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	chosen, count := o.ties(c, a)
	picked := c.Where(chosen, tangents[0], constantLike(count, 0))
	return []*Tensor{c.Div(c.apply(sumOp{reducedAxes: o.reducedAxes}, picked), count)}
}

// shiftOp is what LogSumExp takes from the exponents and adds to the result: the
// maximum where that is finite, and else 0. Any value gives the same function,
// so it has no gradient.
type shiftOp struct{ reducedAxes }

var _ = register(shiftOp{})

func (shiftOp) Name() string                                   { return "LogSumExpShift" }
func (shiftOp) StopsGradient()                                 {}
func (o shiftOp) Infer(in []Spec) ([]Spec, error)              { return o.infer(in, floatTypes) }
func (shiftOp) VJP(*Context, Application, []*Tensor) []*Tensor { return []*Tensor{nil} }
func (shiftOp) JVP(*Context, Application, []*Tensor) []*Tensor { return []*Tensor{nil} }

func (o shiftOp) Along(in, _ []Spec, _, axis int) (op.Along, bool) {
	a := o.along(in[0], axis)
	return a, !a.Folds()
}

func (o shiftOp) Eval(env *Env, in, out []Buffer) error {
	loop.Reduce(env, kernels.Maximum, out[0], in[0], o.of(in[0].Shape))
	loop.ZeroNonFinite(loop.Part(env, out[0]))
	return nil
}
