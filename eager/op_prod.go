package eager

import (
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/loop"
	"github.com/pdev/pdev/internal/runtime/op"
)

type prodOp struct{ reducedAxes }

var _ = register(prodOp{})

func (prodOp) Name() string                      { return "Prod" }
func (o prodOp) Infer(in []Spec) ([]Spec, error) { return o.infer(in, numberTypes) }

func (o prodOp) Along(in, _ []Spec, _, axis int) (op.Along, bool) {
	a := o.along(in[0], axis)
	return a, !a.Folds()
}

func (o prodOp) Eval(env *Env, in, out []Buffer) error {
	loop.Reduce(env, kernels.Mul, out[0], in[0], o.of(in[0].Shape))
	return nil
}

func (o prodOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	x, kept := a.In[0], reducedAxes{Axes: o.Axes, KeepDims: true}
	isZero := c.Equal(x, constantLike(x, 0))
	factors, ownZero := c.Where(isZero, constantLike(x, 1), x), c.Cast(isZero, x.DType())
	product := c.apply(prodOp{kept}, factors)
	product = c.Mul(c.ReshapeLike(upstream[0], product), product)
	alone := c.Equal(c.apply(sumOp{reducedAxes: kept}, ownZero), ownZero)
	return []*Tensor{c.Where(alone, c.Div(product, factors), constantLike(x, 0))}
}

// A factor's derivative is the product of the others, so zeros are counted and not divided by.

func (c *Context) isZero(x *Tensor) *Tensor { return c.Cast(c.Equal(x, constantLike(x, 0)), x.DType()) }

func (c *Context) orOne(x *Tensor) *Tensor {
	return c.Where(c.Equal(x, constantLike(x, 0)), constantLike(x, 1), x)
}

// otherFactors is given how many of all the factors are zero, and the product of the rest.
func (c *Context) otherFactors(x, zeros, product *Tensor) *Tensor {
	return c.Where(c.Equal(zeros, c.isZero(x)), c.Div(product, c.orOne(x)), constantLike(x, 0))
}
