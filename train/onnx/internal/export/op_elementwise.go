package export

import (
	"math"

	"github.com/pdev/pdev/eager"
)

// The ops that are one of ONNX's, with the same inputs.
var _ = func() struct{} {
	renamed := map[string]string{
		"BiasAdd": "Add", "Maximum": "Max", "Minimum": "Min", "ClipBelow": "Max", "ClipAbove": "Min",
		"LessEqual": "LessOrEqual", "GreaterEqual": "GreaterOrEqual", "IntegerMod": "Mod", "IntegerPow": "Pow",
		"IntegerDivTrunc": "Div", "GeluExact": "Gelu", "StopGradient": "Identity",
	}
	for _, name := range []string{
		"Add", "Sub", "Mul", "Div", "Pow", "Neg", "Abs", "Sign", "Round", "Sqrt", "Exp", "Log", "Erf",
		"Sin", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh",
		"Clip", "Relu", "Sigmoid", "Softplus", "Equal", "Less", "Greater", "And", "Or", "Xor", "Not",
		"Ceil", "Selu", "HardSwish", "Mish",
	} {
		renamed[name] = name
	}
	for ours, theirs := range renamed {
		translations[ours] = func(n *operation) []string { return n.add(theirs, n.all(), 1) }
	}
	return struct{}{}
}()

var _ = define(map[string]func(n *operation) string{
	"Square":   func(n *operation) string { return n.op("Mul", n.x(0), n.x(0)) },
	"Rsqrt":    func(n *operation) string { return n.op("Reciprocal", n.op("Sqrt", n.x(0))) },
	"Log1p":    func(n *operation) string { return n.log1p(n.x(0)) },
	"Expm1":    func(n *operation) string { return n.expm1(n.x(0)) },
	"Silu":     func(n *operation) string { return n.op("Mul", n.x(0), n.op("Sigmoid", n.x(0))) },
	"Gelu":     func(n *operation) string { return n.with("Gelu", "approximate", "tanh", n.x(0)) },
	"NotEqual": func(n *operation) string { return n.op("Not", n.op("Equal", n.all()...)) },
	"Cast":     func(n *operation) string { return n.cast(n.x(0), n.out[0].DType()) },
	"IsFinite": func(n *operation) string { return n.isFinite(n.x(0)) },
	"Cos": func(n *operation) string {
		if n.in[0].DType() == eager.Float64 { // as rotary positions are, and for which ONNX Runtime has only the sine
			return n.op("Sin", n.op("Add", n.x(0), n.number(math.Pi/2)))
		}
		return n.op("Cos", n.x(0))
	},
	"Mod": func(n *operation) string { // ONNX's is exact, but has the sign of the dividend
		rest, zero := n.with("Mod", "fmod", true, n.all()...), n.number(0)
		opposed := n.op("Less", n.op("Mul", n.op("Sign", rest), n.op("Sign", n.x(1))), zero)
		return n.op("Where", opposed, n.op("Add", rest, n.x(1)), rest)
	},
	"IntegerFmod": func(n *operation) string { return n.with("Mod", "fmod", true, n.all()...) },
	"HardSigmoid": func(n *operation) string { return n.with("HardSigmoid", "alpha", 1.0/6, n.x(0)) },
	"Elu": func(n *operation) string {
		if setting[float64](n, "rate") != 1 {
			return n.with("Celu", "alpha", setting[float64](n, "alpha"), n.x(0))
		}
		return n.with("Elu", "alpha", setting[float64](n, "alpha"), n.x(0))
	},
	"PRelu": func(n *operation) string {
		if n.in[0] == n.in[1] {
			return n.op("PRelu", n.x(0), n.x(2))
		}
		return n.op("Where", n.op("Greater", n.x(1), n.number(0)), n.x(0), n.op("Mul", n.x(0), n.x(2)))
	},
	"IntegerDiv": func(n *operation) string { // ONNX's rounds towards zero
		return n.op("Div", n.op("Sub", n.x(0), n.op("Mod", n.all()...)), n.x(1))
	},
	"Floor": func(n *operation) string {
		if !n.in[0].DType().IsFloat() {
			return n.x(0)
		}
		return n.op("Floor", n.x(0))
	},
	"Where": func(n *operation) string {
		if n.out[0].DType() == eager.Bool { // which ONNX Runtime's Where does not take
			return n.op("Or", n.op("And", n.x(0), n.x(1)), n.op("And", n.op("Not", n.x(0)), n.x(2)))
		}
		return n.op("Where", n.all()...)
	},
	"SigmoidCrossEntropy": func(n *operation) string {
		// Softplus(x) - x·y would lose the small loss of a large logit.
		small := n.log1p(n.op("Exp", n.op("Neg", n.op("Abs", n.x(0)))))
		return n.op("Add", n.op("Sub", n.op("Relu", n.x(0)), n.op("Mul", n.all()...)), small)
	},
})

// isFinite uses that x - x is 0 only for a finite x.
func (n *operation) isFinite(x string) string { return n.op("Equal", n.op("Sub", x, x), n.number(0)) }

// log1p corrects the logarithm of 1 + x for what that sum has rounded away.
func (n *operation) log1p(x string) string {
	one := n.number(1)
	sum := n.op("Add", x, one)
	kept := n.op("Sub", sum, one)
	lost, exact := n.op("Equal", sum, one), n.op("Equal", kept, x)
	plain := n.op("Or", lost, exact)
	ratio := n.op("Div", n.op("Where", plain, one, x), n.op("Where", plain, one, kept))
	return n.op("Where", lost, x, n.op("Mul", n.op("Log", sum), ratio))
}

// expm1 corrects exp(x) - 1 in the same way, where x is small.
func (n *operation) expm1(x string) string {
	one, two := n.number(1), n.number(2)
	power := n.op("Exp", x)
	lost, small := n.op("Equal", power, one), n.op("Less", n.op("Abs", x), one)
	plain := n.op("Or", lost, n.op("Not", small))
	ratio := n.op("Where", plain, one, n.op("Div", x, n.op("Log", n.op("Where", plain, two, power))))
	return n.op("Where", lost, x, n.op("Mul", n.op("Sub", power, one), ratio))
}
