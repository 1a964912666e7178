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
		"GeluExact": "Gelu", "StopGradient": "Identity",
	}
	for _, name := range []string{
		"Add", "Sub", "Mul", "Div", "Pow", "Neg", "Abs", "Sign", "Round", "Sqrt", "Exp", "Log", "Erf",
		"Sin", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh",
		"Clip", "Relu", "Sigmoid", "Softplus", "Equal", "Less", "Greater", "And", "Or", "Xor", "Not",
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
	"Log1p":    func(n *operation) string { return n.op("Log", n.op("Add", n.x(0), n.number(1))) },
	"Expm1":    func(n *operation) string { return n.op("Sub", n.op("Exp", n.x(0)), n.number(1)) },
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
	"Mod": func(n *operation) string {
		return n.op("Sub", n.x(0), n.op("Mul", n.x(1), n.op("Floor", n.op("Div", n.all()...))))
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
		return n.op("Sub", n.op("Softplus", n.x(0)), n.op("Mul", n.all()...))
	},
})

// isFinite uses that x - x is 0 only for a finite x.
func (n *operation) isFinite(x string) string { return n.op("Equal", n.op("Sub", x, x), n.number(0)) }
