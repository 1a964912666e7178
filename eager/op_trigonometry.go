package eager

import (
	"math"

	"github.com/pdev/pdev/internal/runtime/loop"
)

// The functions in this file have no SIMD kernel. They are computed in float64, by package math.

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
	name string
	f    func(float64) float64
}{
	mathTan: {"Tan", math.Tan}, mathAsin: {"Asin", math.Asin}, mathAcos: {"Acos", math.Acos}, mathAtan: {"Atan", math.Atan},
	mathSinh: {"Sinh", math.Sinh}, mathCosh: {"Cosh", math.Cosh},
	mathAsinh: {"Asinh", math.Asinh}, mathAcosh: {"Acosh", math.Acosh}, mathAtanh: {"Atanh", math.Atanh},
	mathExpm1: {"Expm1", math.Expm1}, mathRound: {"Round", math.RoundToEven},
}

func mathOp(rule mathRule) Op { return unaryOp[mathRule]{rule} }

var _ = func() struct{} {
	for rule := range mathFunctions {
		register(mathOp(mathRule(rule)))
	}
	return struct{}{}
}()

func (r mathRule) about() about {
	return about{mathFunctions[r].name, floatTypes, 2 * costScalar}
}

func (r mathRule) eval(env *Env, in, out []Buffer) {
	f := mathFunctions[r].f
	loop.Map(env, in, out[0], func(dst Buffer, x loop.Operands) {
		singles, doubles := Data[float32](dst), Data[float64](dst)
		for i, v := range Data[float32](x[0]) {
			singles[i] = float32(f(float64(v)))
		}
		for i, v := range Data[float64](x[0]) {
			doubles[i] = f(v)
		}
	})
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
