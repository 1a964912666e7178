package eager

import (
	"github.com/pdev/pdev/internal/kernels"

	"github.com/pdev/pdev/internal/runtime/loop"
)

// Tan returns the tangent of x radians.
func (c *Context) Tan(x *Tensor) *Tensor { return c.apply(mathOp(mathTan), x) }

// Asin returns the arcsine, in radians.
func (c *Context) Asin(x *Tensor) *Tensor { return c.apply(mathOp(mathAsin), x) }

// Acos returns the arccosine, in radians.
func (c *Context) Acos(x *Tensor) *Tensor { return c.apply(mathOp(mathAcos), x) }

// Atan returns the arctangent, in radians.
func (c *Context) Atan(x *Tensor) *Tensor { return c.apply(mathOp(mathAtan), x) }

// Sinh returns the hyperbolic sine.
func (c *Context) Sinh(x *Tensor) *Tensor { return c.apply(mathOp(mathSinh), x) }

// Cosh returns the hyperbolic cosine.
func (c *Context) Cosh(x *Tensor) *Tensor { return c.apply(mathOp(mathCosh), x) }

// Asinh returns the inverse hyperbolic sine.
func (c *Context) Asinh(x *Tensor) *Tensor { return c.apply(mathOp(mathAsinh), x) }

// Acosh returns the inverse hyperbolic cosine.
func (c *Context) Acosh(x *Tensor) *Tensor { return c.apply(mathOp(mathAcosh), x) }

// Atanh returns the inverse hyperbolic tangent.
func (c *Context) Atanh(x *Tensor) *Tensor { return c.apply(mathOp(mathAtanh), x) }

// Expm1 returns eˣ - 1, accurately for small x too.
func (c *Context) Expm1(x *Tensor) *Tensor { return c.apply(mathOp(mathExpm1), x) }

// Round rounds floats to the nearest whole number, and halves to the even one. It has no gradient.
func (c *Context) Round(x *Tensor) *Tensor { return c.apply(mathOp(mathRound), x) }

// mathRule is an index into mathFunctions.
type mathRule uint8

const (
	mathTan mathRule = iota
	mathAsin
	mathAcos
	mathAtan
	mathSinh
	mathCosh
	mathAsinh
	mathAcosh
	mathAtanh
	mathExpm1
	mathRound
)

var mathFunctions = [...]struct {
	name   string
	kernel kernels.UnaryOp
}{
	mathTan:   {name: "Tan"},
	mathAsin:  {"Asin", kernels.Asin},
	mathAcos:  {"Acos", kernels.Acos},
	mathAtan:  {"Atan", kernels.Atan},
	mathSinh:  {"Sinh", kernels.Sinh},
	mathCosh:  {"Cosh", kernels.Cosh},
	mathAsinh: {"Asinh", kernels.Asinh},
	mathAcosh: {"Acosh", kernels.Acosh},
	mathAtanh: {"Atanh", kernels.Atanh},
	mathExpm1: {"Expm1", kernels.Expm1},
	mathRound: {"Round", kernels.Round},
}

func mathOp(rule mathRule) Op { return unaryOp[mathRule]{rule} }

var _ = func() struct{} {
	for rule := range mathFunctions {
		register(mathOp(mathRule(rule)))
	}
	return struct{}{}
}()

func (r mathRule) about() about {
	return about{mathFunctions[r].name, floatTypes, costScalar}
}

func (r mathRule) eval(env *Env, in, out []Buffer) {
	if r == mathTan {
		loop.MapTan(env, in, out[0])
	} else {
		loop.MapUnary(env, mathFunctions[r].kernel, in, out)
	}
}

func (r mathRule) chain(c *Context, g, x, y *Tensor) *Tensor {
	// As a product, 1 - x² keeps its digits near ±1.
	oneLessSquare := func() *Tensor { return c.Mul(c.AddScalar(c.Neg(x), 1), c.AddScalar(x, 1)) }
	switch r {
	case mathTan:
		return c.Mul(g, c.AddScalar(c.Square(y), 1))
	case mathAsin:
		return c.Mul(g, c.Rsqrt(oneLessSquare()))
	case mathAcos:
		return c.Neg(c.Mul(g, c.Rsqrt(oneLessSquare())))
	case mathAtan:
		return c.Div(g, c.AddScalar(c.Square(x), 1))
	case mathSinh:
		return c.Mul(g, c.Cosh(x))
	case mathCosh:
		return c.Mul(g, c.Sinh(x))
	case mathAsinh:
		return c.Div(g, c.Cosh(y))
	case mathAcosh:
		return c.Div(g, c.Sinh(y))
	case mathAtanh:
		return c.Div(g, oneLessSquare())
	case mathExpm1:
		return c.Mul(g, c.Exp(x))
	}
	return nil
}
