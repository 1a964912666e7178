package eager

import (
	"math"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/loop"
)

// Relu returns max(x, 0). Its derivative at 0 is 0.
func (c *Context) Relu(x *Tensor) *Tensor { return c.applyUnary(kernels.Relu, unaryOp[reluRule]{}, x) }

type reluRule struct{}

var _ = register(unaryOp[reluRule]{})

func (reluRule) about() about                              { return about{"Relu", numberTypes, costAdd} }
func (reluRule) eval(env *Env, in, out []Buffer)           { loop.MapUnary(env, kernels.Relu, in, out) }
func (reluRule) chain(c *Context, g, _, y *Tensor) *Tensor { return c.reluGrad(g, y) }

// reluGrad is the gradient of Relu. It takes the output y, so that a product
// which has absorbed the Relu need not keep its input.
func (c *Context) reluGrad(g, y *Tensor) *Tensor { return c.apply(binaryOp[reluGradRule]{}, g, y) }

type reluGradRule struct{}

var _ = register(binaryOp[reluGradRule]{})

func (reluGradRule) about() about                                  { return about{"ReluGrad", floatTypes, costAdd} }
func (reluGradRule) eval(env *Env, in, out []Buffer)               { loop.MapBinary(env, kernels.ReluGrad, in, out) }
func (reluGradRule) chainA(c *Context, u, _, y, _ *Tensor) *Tensor { return c.reluGrad(u, y) }
func (reluGradRule) chainB(_ *Context, _, _, _, _ *Tensor) *Tensor { return nil }

// Tanh returns the hyperbolic tangent.
func (c *Context) Tanh(x *Tensor) *Tensor { return c.applyUnary(kernels.Tanh, unaryOp[tanhRule]{}, x) }

type tanhRule struct{}

var _ = register(unaryOp[tanhRule]{})

func (tanhRule) about() about                              { return about{"Tanh", floatTypes, costExp} }
func (tanhRule) eval(env *Env, in, out []Buffer)           { loop.MapUnary(env, kernels.Tanh, in, out) }
func (tanhRule) chain(c *Context, g, _, y *Tensor) *Tensor { return c.tanhGrad(g, y) }

// tanhGrad returns g·(1 - y²).
func (c *Context) tanhGrad(g, y *Tensor) *Tensor { return c.apply(binaryOp[tanhGradRule]{}, g, y) }

type tanhGradRule struct{}

var _ = register(binaryOp[tanhGradRule]{})

func (tanhGradRule) about() about                                  { return about{"TanhGrad", floatTypes, costAdd} }
func (tanhGradRule) eval(env *Env, in, out []Buffer)               { loop.MapBinary(env, kernels.TanhGrad, in, out) }
func (tanhGradRule) chainA(c *Context, u, _, y, _ *Tensor) *Tensor { return c.tanhGrad(u, y) }
func (tanhGradRule) chainB(c *Context, u, g, y, _ *Tensor) *Tensor {
	return c.Mul(u, c.Scale(c.Mul(g, y), -2))
}

// Sigmoid returns 1/(1 + e⁻ˣ).
func (c *Context) Sigmoid(x *Tensor) *Tensor {
	return c.applyUnary(kernels.Sigmoid, unaryOp[sigmoidRule]{}, x)
}

type sigmoidRule struct{}

var _ = register(unaryOp[sigmoidRule]{})

func (sigmoidRule) about() about                              { return about{"Sigmoid", floatTypes, costExp} }
func (sigmoidRule) eval(env *Env, in, out []Buffer)           { loop.MapUnary(env, kernels.Sigmoid, in, out) }
func (sigmoidRule) chain(c *Context, g, _, y *Tensor) *Tensor { return c.sigmoidGrad(g, y) }

// sigmoidGrad returns g·y·(1 - y).
func (c *Context) sigmoidGrad(g, y *Tensor) *Tensor {
	return c.apply(binaryOp[sigmoidGradRule]{}, g, y)
}

type sigmoidGradRule struct{}

var _ = register(binaryOp[sigmoidGradRule]{})

func (sigmoidGradRule) about() about { return about{"SigmoidGrad", floatTypes, costAdd} }
func (sigmoidGradRule) eval(env *Env, in, out []Buffer) {
	loop.MapBinary(env, kernels.SigmoidGrad, in, out)
}
func (sigmoidGradRule) chainA(c *Context, u, _, y, _ *Tensor) *Tensor { return c.sigmoidGrad(u, y) }
func (sigmoidGradRule) chainB(c *Context, u, g, y, _ *Tensor) *Tensor {
	return c.Mul(c.Mul(u, g), c.AddScalar(c.Scale(y, -2), 1))
}

// Silu returns x·sigmoid(x).
func (c *Context) Silu(x *Tensor) *Tensor { return c.applyUnary(kernels.Silu, unaryOp[siluRule]{}, x) }

type siluRule struct{}

var _ = register(unaryOp[siluRule]{})

func (siluRule) about() about                              { return about{"Silu", floatTypes, costExp} }
func (siluRule) eval(env *Env, in, out []Buffer)           { loop.MapUnary(env, kernels.Silu, in, out) }
func (siluRule) chain(c *Context, g, x, _ *Tensor) *Tensor { return c.siluGrad(g, x) }

// siluGrad returns g times the slope of Silu at x.
func (c *Context) siluGrad(g, x *Tensor) *Tensor { return c.apply(binaryOp[siluGradRule]{}, g, x) }

type siluGradRule struct{}

var _ = register(binaryOp[siluGradRule]{})

func (siluGradRule) about() about                                  { return about{"SiluGrad", floatTypes, costExp} }
func (siluGradRule) eval(env *Env, in, out []Buffer)               { loop.MapBinary(env, kernels.SiluGrad, in, out) }
func (siluGradRule) chainA(c *Context, u, _, x, _ *Tensor) *Tensor { return c.siluGrad(u, x) }
func (siluGradRule) chainB(c *Context, u, g, x, _ *Tensor) *Tensor {
	// With s = sigmoid(x), the second derivative is s(1-s)·(2 + x·(1-2s)).
	s := c.Sigmoid(x)
	return c.Mul(c.sigmoidGrad(c.Mul(u, g), s), c.AddScalar(c.Mul(x, c.AddScalar(c.Scale(s, -2), 1)), 2))
}

// Softplus returns log(1 + eˣ), without overflow.
func (c *Context) Softplus(x *Tensor) *Tensor {
	return c.applyUnary(kernels.Softplus, unaryOp[softplusRule]{}, x)
}

type softplusRule struct{}

var _ = register(unaryOp[softplusRule]{})

func (softplusRule) about() about                              { return about{"Softplus", floatTypes, costExp} }
func (softplusRule) eval(env *Env, in, out []Buffer)           { loop.MapUnary(env, kernels.Softplus, in, out) }
func (softplusRule) chain(c *Context, g, x, _ *Tensor) *Tensor { return c.Mul(g, c.Sigmoid(x)) }

// Gelu returns the tanh approximation of [Context.GeluExact].
func (c *Context) Gelu(x *Tensor) *Tensor { return c.applyUnary(kernels.Gelu, unaryOp[geluRule]{}, x) }

type geluRule struct{}

var _ = register(unaryOp[geluRule]{})

func (geluRule) about() about                              { return about{"Gelu", floatTypes, costExp} }
func (geluRule) eval(env *Env, in, out []Buffer)           { loop.MapUnary(env, kernels.Gelu, in, out) }
func (geluRule) chain(c *Context, g, x, _ *Tensor) *Tensor { return c.geluGrad(g, x) }

// geluGrad returns g times the slope of Gelu at x.
func (c *Context) geluGrad(g, x *Tensor) *Tensor { return c.apply(binaryOp[geluGradRule]{}, g, x) }

type geluGradRule struct{}

var _ = register(binaryOp[geluGradRule]{})

func (geluGradRule) about() about                                  { return about{"GeluGrad", floatTypes, costExp} }
func (geluGradRule) eval(env *Env, in, out []Buffer)               { loop.MapBinary(env, kernels.GeluGrad, in, out) }
func (geluGradRule) chainA(c *Context, u, _, x, _ *Tensor) *Tensor { return c.geluGrad(u, x) }
func (geluGradRule) chainB(c *Context, u, g, x, _ *Tensor) *Tensor {
	// Gelu is x·s, where s = sigmoid(p) and p = linear·x + cubic·x³. Its second
	// derivative is s(1-s)·(2p′ + x·p″ + x·p′²·(1-2s)).
	const linear = 2 * math.Sqrt2 / math.SqrtPi
	const cubic = linear * 0.044715
	x = c.Clip(x, -100, 100) // it is 0 beyond, and powers could overflow
	square := c.Square(x)
	s := c.Sigmoid(c.Mul(x, c.AddScalar(c.Scale(square, cubic), linear)))
	slope := c.AddScalar(c.Scale(square, 3*cubic), linear)
	bend := c.Mul(c.Mul(x, c.Square(slope)), c.AddScalar(c.Scale(s, -2), 1))
	factor := c.Add(c.AddScalar(c.Scale(square, 12*cubic), 2*linear), bend)
	return c.Mul(c.Mul(u, g), c.sigmoidGrad(factor, s))
}

// GeluExact returns x·Φ(x), where Φ is the standard normal distribution function.
func (c *Context) GeluExact(x *Tensor) *Tensor {
	return c.applyUnary(kernels.GeluExact, unaryOp[geluExactRule]{}, x)
}

type geluExactRule struct{}

var _ = register(unaryOp[geluExactRule]{})

func (geluExactRule) about() about                              { return about{"GeluExact", floatTypes, costExp} }
func (geluExactRule) eval(env *Env, in, out []Buffer)           { loop.MapUnary(env, kernels.GeluExact, in, out) }
func (geluExactRule) chain(c *Context, g, x, _ *Tensor) *Tensor { return c.geluExactGrad(g, x) }

// geluExactGrad returns g times the slope of GeluExact at x.
func (c *Context) geluExactGrad(g, x *Tensor) *Tensor {
	return c.apply(binaryOp[geluExactGradRule]{}, g, x)
}

type geluExactGradRule struct{}

var _ = register(binaryOp[geluExactGradRule]{})

func (geluExactGradRule) about() about { return about{"GeluExactGrad", floatTypes, costExp} }
func (geluExactGradRule) eval(env *Env, in, out []Buffer) {
	loop.MapBinary(env, kernels.GeluExactGrad, in, out)
}
func (geluExactGradRule) chainA(c *Context, u, _, x, _ *Tensor) *Tensor { return c.geluExactGrad(u, x) }
func (geluExactGradRule) chainB(c *Context, u, g, x, _ *Tensor) *Tensor {
	// The second derivative is the normal density times 2 - x².
	square := c.Square(c.Clip(x, -100, 100)) // it is 0 beyond, and the square could overflow
	density := c.Scale(c.Exp(c.Scale(square, -0.5)), 1/(math.Sqrt2*math.SqrtPi))
	return c.Mul(c.Mul(u, g), c.Mul(density, c.AddScalar(c.Neg(square), 2)))
}
