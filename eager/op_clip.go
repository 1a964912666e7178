package eager

import (
	"fmt"
	"math"

	"github.com/pdev/pdev/internal/runtime/loop"
	"github.com/pdev/pdev/kernels"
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
	return c.atMost(c.atLeast(x, nearest(x.DType(), least)), nearest(x.DType(), greatest))
}

// atLeast is Maximum with all of a tie's gradient for a.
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
