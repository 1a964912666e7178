package eager

import (
	"fmt"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/loop"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Add returns a + b. Like every elementwise op, it broadcasts as NumPy does, and
// takes operands of one dtype. Integers wrap around.
func (c *Context) Add(a, b *Tensor) *Tensor {
	return c.applyBinary(kernels.Add, binaryOp[addRule]{}, a, b)
}

type addRule struct{}

var _ = register(binaryOp[addRule]{})

func (addRule) about() about                                  { return about{"Add", numberTypes, costAdd} }
func (addRule) eval(env *Env, in, out []Buffer)               { loop.MapBinary(env, kernels.Add, in, out) }
func (addRule) chainA(_ *Context, g, _, _, _ *Tensor) *Tensor { return g }
func (addRule) chainB(_ *Context, g, _, _, _ *Tensor) *Tensor { return g }

// BiasAdd is [Context.Add] for a vector b that must fit the last axis of a.
func (c *Context) BiasAdd(a, b *Tensor) *Tensor { return c.apply(biasAddOp{}, a, b) }

type biasAddOp struct{ binaryOp[addRule] }

var _ = register(biasAddOp{})

func (biasAddOp) Name() string { return "BiasAdd" }

func (biasAddOp) Infer(in []Spec) ([]Spec, error) {
	if err := numberTypes.checkAll(in, 2); err != nil {
		return nil, err
	}
	if x, bias := in[0].Shape, in[1].Shape; len(x) == 0 || !array.Compatible(x[len(x)-1:], bias) {
		return nil, fmt.Errorf("%w: the bias must be a vector as long as the last axis", ErrShape)
	}
	return in[:1], nil
}

// Sub returns a - b.
func (c *Context) Sub(a, b *Tensor) *Tensor {
	return c.applyBinary(kernels.Sub, binaryOp[subRule]{}, a, b)
}

type subRule struct{}

var _ = register(binaryOp[subRule]{})

func (subRule) about() about                                  { return about{"Sub", numberTypes, costAdd} }
func (subRule) eval(env *Env, in, out []Buffer)               { loop.MapBinary(env, kernels.Sub, in, out) }
func (subRule) chainA(_ *Context, g, _, _, _ *Tensor) *Tensor { return g }
func (subRule) chainB(c *Context, g, _, _, _ *Tensor) *Tensor { return c.Neg(g) }

// Mul returns a · b, element by element.
func (c *Context) Mul(a, b *Tensor) *Tensor {
	return c.applyBinary(kernels.Mul, binaryOp[mulRule]{}, a, b)
}

type mulRule struct{}

var _ = register(binaryOp[mulRule]{})

func (mulRule) about() about                                  { return about{"Mul", numberTypes, costAdd} }
func (mulRule) eval(env *Env, in, out []Buffer)               { loop.MapBinary(env, kernels.Mul, in, out) }
func (mulRule) chainA(c *Context, g, _, b, _ *Tensor) *Tensor { return c.Mul(g, b) }
func (mulRule) chainB(c *Context, g, a, _, _ *Tensor) *Tensor { return c.Mul(g, a) }

// Div returns a / b. Integers are rounded down, as by Python's //, and dividing
// one by zero is an error.
func (c *Context) Div(a, b *Tensor) *Tensor {
	if a.DType().IsInteger() {
		return c.apply(integerOp{loop.Quotient}, a, b)
	}
	return c.applyBinary(kernels.Div, binaryOp[divRule]{}, a, b)
}

type divRule struct{}

var _ = register(binaryOp[divRule]{})

func (divRule) about() about                                  { return about{"Div", floatTypes, costAdd} }
func (divRule) eval(env *Env, in, out []Buffer)               { loop.MapBinary(env, kernels.Div, in, out) }
func (divRule) chainA(c *Context, g, _, b, _ *Tensor) *Tensor { return c.Div(g, b) }
func (divRule) chainB(c *Context, g, _, b, y *Tensor) *Tensor { return c.Neg(c.Mul(g, c.Div(y, b))) }

// Mod returns a - b·⌊a/b⌋, which has the sign of b. An integer b of zero is an error.
func (c *Context) Mod(a, b *Tensor) *Tensor {
	if a.DType().IsInteger() {
		return c.apply(integerOp{loop.Remainder}, a, b)
	}
	return c.apply(binaryOp[modRule]{}, a, b)
}

type modRule struct{}

var _ = register(binaryOp[modRule]{})

func (modRule) about() about                                  { return about{"Mod", floatTypes, costScalar} }
func (modRule) eval(env *Env, in, out []Buffer)               { loop.MapBinary(env, kernels.Mod, in, out) }
func (modRule) chainA(_ *Context, g, _, _, _ *Tensor) *Tensor { return g }
func (modRule) chainB(c *Context, g, a, b, y *Tensor) *Tensor {
	// Unlike ⌊a/b⌋, this is the quotient that y belongs to even if a/b rounds up.
	quotient := c.Floor(c.AddScalar(c.Div(c.Sub(a, y), b), 0.5))
	return c.Neg(c.Mul(g, quotient))
}

// DivTrunc returns a / b for integers, rounded towards zero as in Go.
func (c *Context) DivTrunc(a, b *Tensor) *Tensor {
	return c.apply(integerOp{loop.TruncatedQuotient}, a, b)
}

// Fmod returns the remainder of a / b that has the sign of a, as Go's % and math.Mod do.
func (c *Context) Fmod(a, b *Tensor) *Tensor {
	if a.DType().IsInteger() {
		return c.apply(integerOp{loop.TruncatedRemainder}, a, b)
	}
	sign := c.Where(c.Less(a, constantLike(a, 0)), constantLike(a, -1), constantLike(a, 1)) // Sign is 0 at 0
	return c.Mul(sign, c.Mod(c.Mul(sign, a), c.Abs(b)))
}

// Pow returns aᵇ. A negative integer exponent is an error.
func (c *Context) Pow(a, b *Tensor) *Tensor {
	if a.DType().IsInteger() {
		return c.apply(integerOp{loop.Power}, a, b)
	}
	return c.applyBinary(kernels.Pow, binaryOp[powRule]{}, a, b)
}

type powRule struct{}

var _ = register(binaryOp[powRule]{})

func (powRule) about() about                    { return about{"Pow", floatTypes, costScalar} }
func (powRule) eval(env *Env, in, out []Buffer) { loop.MapBinary(env, kernels.Pow, in, out) }
func (powRule) chainA(c *Context, g, a, b, _ *Tensor) *Tensor {
	if power, known := b.number(); !known || power == 0 {
		zero := constantLike(a, 0)
		a = c.Where(c.And(c.Equal(a, zero), c.Equal(b, zero)), constantLike(a, 1), a) // a⁰ is flat at 0 too
	}
	return c.Mul(g, c.Mul(b, c.Pow(a, c.AddScalar(b, -1))))
}
func (powRule) chainB(c *Context, g, a, b, y *Tensor) *Tensor {
	zero := constantLike(a, 0)
	base := c.Where(c.And(c.Equal(a, zero), c.GreaterEqual(b, zero)), constantLike(a, 1), a) // 0ᵇ is flat
	return c.Mul(g, c.Mul(y, c.Log(base)))
}

// integerOp is Div, Mod or Pow for integers. It is an op of its own because it can fail, and
// the compiler fuses only ops that cannot.
type integerOp struct{ f loop.Partial }

var _ = register(integerOp{loop.Quotient}, integerOp{loop.Remainder}, integerOp{loop.Power},
	integerOp{loop.TruncatedQuotient}, integerOp{loop.TruncatedRemainder})

func (o integerOp) Name() string {
	return [...]string{
		loop.Quotient: "IntegerDiv", loop.Remainder: "IntegerMod", loop.Power: "IntegerPow",
		loop.TruncatedQuotient: "IntegerDivTrunc", loop.TruncatedRemainder: "IntegerFmod",
	}[o.f]
}

func (integerOp) Traits() op.Traits               { return op.Traits{Fallible: true} }
func (integerOp) Infer(in []Spec) ([]Spec, error) { return inferPair(in, integerTypes) }

func (integerOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return op.Broadcasting(in, out, input, axis)
}

func (integerOp) Work(_, out []Spec) op.Work {
	work := elementWork(out[0], costScalar)
	work.InOrder = false // every range checks all of b
	return work
}

func (o integerOp) Eval(env *Env, in, out []Buffer) error {
	if err := o.f.Check(in[1]); err != nil {
		return err
	}
	loop.Map(env, in, out[0], func(dst Buffer, x loop.Operands) { o.f.Apply(dst, x[0], x[1]) })
	return nil
}

// Scale returns x · f. For integers, f must be a value of their dtype.
func (c *Context) Scale(x *Tensor, f float64) *Tensor { return c.Mul(x, constantLike(x, f)) }

// AddScalar returns x + f. For integers, f must be a value of their dtype.
func (c *Context) AddScalar(x *Tensor, f float64) *Tensor { return c.Add(x, constantLike(x, f)) }

// sumOf adds up the terms that are not nil. It is nil if all are.
func (c *Context) sumOf(terms ...*Tensor) *Tensor {
	var sum *Tensor
	for _, term := range terms {
		if sum == nil {
			sum = term
		} else if term != nil {
			sum = c.Add(sum, term)
		}
	}
	return sum
}
