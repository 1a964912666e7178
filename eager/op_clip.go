package eager

import (
	"fmt"
	"math"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/loop"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Maximum returns the greater operand, or NaN if either is. Equal operands share
// the gradient.
func (c *Context) Maximum(a, b *Tensor) *Tensor {
	return c.applyBinary(kernels.Maximum, binaryOp[maximumRule]{}, a, b)
}

type maximumRule struct{}

var _ = register(binaryOp[maximumRule]{})

func (maximumRule) about() about                                  { return about{"Maximum", numberTypes, costAdd} }
func (maximumRule) eval(env *Env, in, out []Buffer)               { loop.MapBinary(env, kernels.Maximum, in, out) }
func (maximumRule) chainA(c *Context, g, a, b, _ *Tensor) *Tensor { return c.unlessLess(g, a, b) }
func (maximumRule) chainB(c *Context, g, a, b, _ *Tensor) *Tensor { return c.unlessLess(g, b, a) }

// Minimum returns the lesser operand, or NaN if either is. Equal operands share
// the gradient.
func (c *Context) Minimum(a, b *Tensor) *Tensor {
	return c.applyBinary(kernels.Minimum, binaryOp[minimumRule]{}, a, b)
}

type minimumRule struct{}

var _ = register(binaryOp[minimumRule]{})

func (minimumRule) about() about                                  { return about{"Minimum", numberTypes, costAdd} }
func (minimumRule) eval(env *Env, in, out []Buffer)               { loop.MapBinary(env, kernels.Minimum, in, out) }
func (minimumRule) chainA(c *Context, g, a, b, _ *Tensor) *Tensor { return c.unlessLess(g, b, a) }
func (minimumRule) chainB(c *Context, g, a, b, _ *Tensor) *Tensor { return c.unlessLess(g, a, b) }

// unlessLess returns 0 where a < b, g/2 where they are equal, and else g.
func (c *Context) unlessLess(g, a, b *Tensor) *Tensor {
	return c.Where(c.Less(a, b), constantLike(g, 0), c.Where(c.Equal(a, b), c.Scale(g, 0.5), g))
}

// Clip limits x to [lo, hi], either of which may be infinite. The gradient passes
// where x is within the limits, or on one.
func (c *Context) Clip(x *Tensor, lo, hi float64) *Tensor {
	if err := x.Err(); err != nil {
		return Fail(err)
	}
	least, greatest := lo, hi
	empty := math.IsNaN(lo) || math.IsNaN(hi)
	if x.DType().IsInteger() {
		first, beyond := loop.Limits(x.DType())
		least, greatest = math.Ceil(lo), math.Floor(hi)
		empty = empty || least >= beyond || greatest < first
	}
	if empty || least > greatest {
		return c.refuse("Clip", fmt.Errorf("%w: no %v lies between %v and %v", ErrValue, x.DType(), lo, hi), x)
	}
	if x.DType().IsFloat() {
		return c.apply(clipOp{}, x, nearest(x.DType(), lo), nearest(x.DType(), hi))
	}
	return c.atMost(c.atLeast(x, nearest(x.DType(), least)), nearest(x.DType(), greatest))
}

var _ = register(clipOp{}, clipGradOp{})

// clipping is embedded by an elementwise op on floats whose last two inputs are constant limits.
type clipping struct{}

func (clipping) Traits() op.Traits          { return op.Traits{Elementwise: true} }
func (clipping) Work(_, out []Spec) op.Work { return elementWork(out[0], costAdd) }

func (clipping) infer(in []Spec, operands int) ([]Spec, error) {
	if err := floatTypes.checkAll(in, operands+2); err != nil {
		return nil, err
	}
	if len(in[operands].Shape)+len(in[operands+1].Shape) > 0 {
		return nil, fmt.Errorf("%w: the limits must be scalars", ErrShape)
	}
	return in[operands-1 : operands], checkUpstream(in[0], in[operands-1])
}

// clipOp takes (x, lo, hi).
type clipOp struct{ clipping }

func (clipOp) Name() string                      { return "Clip" }
func (o clipOp) Infer(in []Spec) ([]Spec, error) { return o.infer(in, 1) }

func (clipOp) Eval(env *Env, in, out []Buffer) error {
	array.ByFloat(out[0].DType, evalClip[float32], evalClip[float64])(env, in, out[0])
	return nil
}

func evalClip[T kernels.Float](env *Env, in []Buffer, out Buffer) {
	loop.Map(env, in[:1], out, func(dst Buffer, x loop.Operands) {
		kernels.Clip(env.Kernels, Data[T](dst), Data[T](x[0]), Data[T](in[1])[0], Data[T](in[2])[0])
	})
}

func (clipOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return firstGradient(a, func() *Tensor { return c.apply(clipGradOp{}, upstream[0], a.In[0], a.In[1], a.In[2]) })
}

func (clipOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return c.linearJVP(clipGradOp{}, Application{In: append([]*Tensor{nil}, a.In...), Out: a.Out}, tangents)
}

// clipGradOp takes (g, x, lo, hi), and gives g where x is within the limits, and else 0.
type clipGradOp struct{ clipping }

func (clipGradOp) Name() string                      { return "ClipGrad" }
func (o clipGradOp) Infer(in []Spec) ([]Spec, error) { return o.infer(in, 2) }

func (clipGradOp) Eval(env *Env, in, out []Buffer) error {
	array.ByFloat(out[0].DType, evalClipGrad[float32], evalClipGrad[float64])(env, in, out[0])
	return nil
}

func evalClipGrad[T kernels.Float](env *Env, in []Buffer, out Buffer) {
	loop.Map(env, in[:2], out, func(dst Buffer, operands loop.Operands) {
		to, g, x := Data[T](dst), Data[T](operands[0]), Data[T](operands[1])
		// In a plan, g or x may be a single number that stands for all elements.
		for i, n := 0, min(len(g), len(x)); i < len(to); i += n {
			kernels.ClipGrad(env.Kernels, to[i:][:n], g[i%len(g):][:n], x[i%len(x):][:n],
				Data[T](in[2])[0], Data[T](in[3])[0])
		}
	})
}

func (o clipGradOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return firstGradient(a, func() *Tensor { return c.apply(o, upstream[0], a.In[1], a.In[2], a.In[3]) })
}

func (o clipGradOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return c.linearJVP(o, a, tangents)
}

// atLeast is Maximum with all of a tie's gradient for a. It and atMost clip integers, and
// floats in the functions that the first release saved.
func (c *Context) atLeast(a, b *Tensor) *Tensor { return c.apply(binaryOp[clipBelowRule]{}, a, b) }

type clipBelowRule struct{}

var _ = register(binaryOp[clipBelowRule]{})

func (clipBelowRule) about() about                    { return about{"ClipBelow", numberTypes, costAdd} }
func (clipBelowRule) eval(env *Env, in, out []Buffer) { loop.MapBinary(env, kernels.Maximum, in, out) }
func (clipBelowRule) chainA(c *Context, g, a, b, _ *Tensor) *Tensor {
	return c.Where(c.GreaterEqual(a, b), g, constantLike(g, 0))
}
func (clipBelowRule) chainB(c *Context, g, a, b, _ *Tensor) *Tensor {
	return c.Where(c.Less(a, b), g, constantLike(g, 0))
}

// atMost is Minimum with all of a tie's gradient for a.
func (c *Context) atMost(a, b *Tensor) *Tensor { return c.apply(binaryOp[clipAboveRule]{}, a, b) }

type clipAboveRule struct{}

var _ = register(binaryOp[clipAboveRule]{})

func (clipAboveRule) about() about                    { return about{"ClipAbove", numberTypes, costAdd} }
func (clipAboveRule) eval(env *Env, in, out []Buffer) { loop.MapBinary(env, kernels.Minimum, in, out) }
func (clipAboveRule) chainA(c *Context, g, a, b, _ *Tensor) *Tensor {
	return c.Where(c.LessEqual(a, b), g, constantLike(g, 0))
}
func (clipAboveRule) chainB(c *Context, g, a, b, _ *Tensor) *Tensor {
	return c.Where(c.Greater(a, b), g, constantLike(g, 0))
}
