package eager

import (
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/loop"
	"github.com/pdev/pdev/internal/runtime/op"
)

// eachLine is the attribute of an op that walks each line along an axis, in order.
type eachLine struct {
	Axis int `json:"axis"`
}

func (eachLine) Traits() op.Traits { return op.Traits{} }

func (o eachLine) Work(in, _ []Spec) op.Work {
	outer, n, inner := array.Around(in[0].Shape, o.Axis)
	return op.Work{Units: outer * inner, Grain: 16, Cost: in[0].Size() * costScalar, InOrder: linesFollowRows(outer, n)}
}

// linesFollowRows reports whether each line of n elements lies in one row. Along the leading
// axis, a line crosses them all.
func linesFollowRows(outer, n int) bool { return outer > 1 || n == 1 }

// ArgMax returns, as int64, the place of the greatest element along the axis: the
// first of equals, with NaN as the greatest. An empty axis is an error.
func (c *Context) ArgMax(x *Tensor, axis int) *Tensor { return c.apply(argMaxOp{eachLine{axis}}, x) }

// ArgMin is [Context.ArgMax] for the least element, with NaN as the least.
func (c *Context) ArgMin(x *Tensor, axis int) *Tensor {
	switch dtype := x.DType(); {
	case dtype == Bool:
		return c.ArgMax(c.Not(x), axis)
	case dtype.IsInteger(): // -x-1 reverses the order of all integers, where -x does not
		return c.ArgMax(c.Sub(c.Neg(x), constantLike(x, 1)), axis)
	}
	return c.ArgMax(c.Neg(x), axis)
}

type argMaxOp struct{ eachLine }

var _ = register(argMaxOp{})

func (argMaxOp) Name() string { return "ArgMax" }

func (o argMaxOp) Infer(in []Spec) ([]Spec, error) {
	axis, err := inferAxis(in, 1, allTypes, o.Axis)
	if err != nil {
		return nil, err
	}
	shape := in[0].Shape
	if shape[axis] == 0 {
		return nil, errEmptyAxis
	}
	return []Spec{{DType: Int64, Shape: slices.Concat(shape[:axis], shape[axis+1:])}}, nil
}

func (o argMaxOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	a := reducedAxes{Axes: []int{o.Axis}}.along(in[0], axis)
	return a, !a.Folds()
}

func (o argMaxOp) Eval(env *Env, in, out []Buffer) error {
	loop.ArgMax(env, out[0], in[0], o.Axis)
	return nil
}

// CumSum returns the running sums along the axis, each with its own element.
func (c *Context) CumSum(x *Tensor, axis int) *Tensor {
	return c.apply(cumSumOp{eachLine: eachLine{axis}}, x)
}

type cumSumOp struct {
	eachLine
	Reverse bool `json:"reverse"`
}

var _ = register(cumSumOp{})

func (cumSumOp) Name() string { return "CumSum" }

func (o cumSumOp) Infer(in []Spec) ([]Spec, error) {
	_, err := inferAxis(in, 1, numberTypes, o.Axis)
	return in, err
}

func (o cumSumOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return besideAxis(o.Axis, in, out, input, axis)
}

func (o cumSumOp) Eval(env *Env, in, out []Buffer) error {
	loop.CumSum(env, out[0], in[0], o.Axis, o.Reverse)
	return nil
}

func (o cumSumOp) VJP(c *Context, _ Application, upstream []*Tensor) []*Tensor {
	return []*Tensor{c.apply(cumSumOp{o.eachLine, !o.Reverse}, upstream[0])}
}

func (o cumSumOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return c.linearJVP(o, a, tangents)
}
