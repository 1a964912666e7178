package eager

import (
	"math"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/loop"
)

// Neg returns -x.
func (c *Context) Neg(x *Tensor) *Tensor { return c.applyUnary(kernels.Neg, unaryOp[negRule]{}, x) }

type negRule struct{}

var _ = register(unaryOp[negRule]{})

func (negRule) about() about                              { return about{"Neg", numberTypes, costAdd} }
func (negRule) eval(env *Env, in, out []Buffer)           { loop.MapUnary(env, kernels.Neg, in, out) }
func (negRule) chain(c *Context, g, _, _ *Tensor) *Tensor { return c.Neg(g) }

// Abs returns |x|. Its derivative at 0 is 0.
func (c *Context) Abs(x *Tensor) *Tensor { return c.applyUnary(kernels.Abs, unaryOp[absRule]{}, x) }

type absRule struct{}

var _ = register(unaryOp[absRule]{})

func (absRule) about() about                              { return about{"Abs", numberTypes, costAdd} }
func (absRule) eval(env *Env, in, out []Buffer)           { loop.MapUnary(env, kernels.Abs, in, out) }
func (absRule) chain(c *Context, g, x, _ *Tensor) *Tensor { return c.Mul(g, c.Sign(x)) }

// Sign returns -1, 0 or 1, and NaN for NaN. It has no gradient.
func (c *Context) Sign(x *Tensor) *Tensor { return c.apply(unaryOp[signRule]{}, x) }

type signRule struct{}

var _ = register(unaryOp[signRule]{})

func (signRule) about() about                              { return about{"Sign", numberTypes, costAdd} }
func (signRule) eval(env *Env, in, out []Buffer)           { loop.MapUnary(env, kernels.Sign, in, out) }
func (signRule) chain(_ *Context, _, _, _ *Tensor) *Tensor { return nil }

// Floor rounds down. It has no gradient.
func (c *Context) Floor(x *Tensor) *Tensor { return c.apply(unaryOp[floorRule]{}, x) }

type floorRule struct{}

var _ = register(unaryOp[floorRule]{})

func (floorRule) about() about                              { return about{"Floor", numberTypes, costAdd} }
func (floorRule) eval(env *Env, in, out []Buffer)           { loop.MapUnary(env, kernels.Floor, in, out) }
func (floorRule) chain(_ *Context, _, _, _ *Tensor) *Tensor { return nil }

// Square returns x².
func (c *Context) Square(x *Tensor) *Tensor {
	return c.applyUnary(kernels.Square, unaryOp[squareRule]{}, x)
}

type squareRule struct{}

var _ = register(unaryOp[squareRule]{})

func (squareRule) about() about                              { return about{"Square", numberTypes, costAdd} }
func (squareRule) eval(env *Env, in, out []Buffer)           { loop.MapUnary(env, kernels.Square, in, out) }
func (squareRule) chain(c *Context, g, x, _ *Tensor) *Tensor { return c.Mul(g, c.Add(x, x)) }

// Sqrt returns √x.
func (c *Context) Sqrt(x *Tensor) *Tensor { return c.applyUnary(kernels.Sqrt, unaryOp[sqrtRule]{}, x) }

type sqrtRule struct{}

var _ = register(unaryOp[sqrtRule]{})

func (sqrtRule) about() about                              { return about{"Sqrt", floatTypes, costExp} }
func (sqrtRule) eval(env *Env, in, out []Buffer)           { loop.MapUnary(env, kernels.Sqrt, in, out) }
func (sqrtRule) chain(c *Context, g, _, y *Tensor) *Tensor { return c.Div(g, c.Add(y, y)) }

// Rsqrt returns 1/√x.
func (c *Context) Rsqrt(x *Tensor) *Tensor {
	return c.applyUnary(kernels.Rsqrt, unaryOp[rsqrtRule]{}, x)
}

type rsqrtRule struct{}

var _ = register(unaryOp[rsqrtRule]{})

func (rsqrtRule) about() about                    { return about{"Rsqrt", floatTypes, costExp} }
func (rsqrtRule) eval(env *Env, in, out []Buffer) { loop.MapUnary(env, kernels.Rsqrt, in, out) }
func (rsqrtRule) chain(c *Context, g, _, y *Tensor) *Tensor {
	return c.Mul(c.Scale(g, -0.5), c.Mul(y, c.Square(y)))
}

// Exp returns eˣ.
func (c *Context) Exp(x *Tensor) *Tensor { return c.applyUnary(kernels.Exp, unaryOp[expRule]{}, x) }

type expRule struct{}

var _ = register(unaryOp[expRule]{})

func (expRule) about() about                              { return about{"Exp", floatTypes, costExp} }
func (expRule) eval(env *Env, in, out []Buffer)           { loop.MapUnary(env, kernels.Exp, in, out) }
func (expRule) chain(c *Context, g, _, y *Tensor) *Tensor { return c.Mul(g, y) }

// Log returns the natural logarithm.
func (c *Context) Log(x *Tensor) *Tensor { return c.applyUnary(kernels.Log, unaryOp[logRule]{}, x) }

type logRule struct{}

var _ = register(unaryOp[logRule]{})

func (logRule) about() about                              { return about{"Log", floatTypes, costExp} }
func (logRule) eval(env *Env, in, out []Buffer)           { loop.MapUnary(env, kernels.Log, in, out) }
func (logRule) chain(c *Context, g, x, _ *Tensor) *Tensor { return c.Div(g, x) }

// Log1p returns log(1 + x), accurately for small x too.
func (c *Context) Log1p(x *Tensor) *Tensor {
	return c.applyUnary(kernels.Log1p, unaryOp[log1pRule]{}, x)
}

type log1pRule struct{}

var _ = register(unaryOp[log1pRule]{})

func (log1pRule) about() about                              { return about{"Log1p", floatTypes, costExp} }
func (log1pRule) eval(env *Env, in, out []Buffer)           { loop.MapUnary(env, kernels.Log1p, in, out) }
func (log1pRule) chain(c *Context, g, x, _ *Tensor) *Tensor { return c.Div(g, c.AddScalar(x, 1)) }

// Sin returns the sine of x radians.
func (c *Context) Sin(x *Tensor) *Tensor { return c.applyUnary(kernels.Sin, unaryOp[sinRule]{}, x) }

type sinRule struct{}

var _ = register(unaryOp[sinRule]{})

func (sinRule) about() about                              { return about{"Sin", floatTypes, costExp} }
func (sinRule) eval(env *Env, in, out []Buffer)           { loop.MapUnary(env, kernels.Sin, in, out) }
func (sinRule) chain(c *Context, g, x, _ *Tensor) *Tensor { return c.Mul(g, c.Cos(x)) }

// Cos returns the cosine of x radians.
func (c *Context) Cos(x *Tensor) *Tensor { return c.applyUnary(kernels.Cos, unaryOp[cosRule]{}, x) }

type cosRule struct{}

var _ = register(unaryOp[cosRule]{})

func (cosRule) about() about                              { return about{"Cos", floatTypes, costExp} }
func (cosRule) eval(env *Env, in, out []Buffer)           { loop.MapUnary(env, kernels.Cos, in, out) }
func (cosRule) chain(c *Context, g, x, _ *Tensor) *Tensor { return c.Neg(c.Mul(g, c.Sin(x))) }

// Erf returns the error function.
func (c *Context) Erf(x *Tensor) *Tensor { return c.applyUnary(kernels.Erf, unaryOp[erfRule]{}, x) }

type erfRule struct{}

var _ = register(unaryOp[erfRule]{})

func (erfRule) about() about                    { return about{"Erf", floatTypes, costExp} }
func (erfRule) eval(env *Env, in, out []Buffer) { loop.MapUnary(env, kernels.Erf, in, out) }
func (erfRule) chain(c *Context, g, x, _ *Tensor) *Tensor {
	return c.Mul(g, c.Scale(c.Exp(c.Neg(c.Square(x))), 2/math.SqrtPi))
}
