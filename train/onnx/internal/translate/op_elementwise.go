package translate

import (
	"math"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
)

type (
	unaryFunc  = func(n *call, x *eager.Tensor) *eager.Tensor
	binaryFunc = func(n *call, a, b *eager.Tensor) *eager.Tensor
)

func unary(f unaryFunc) func(*call) *value {
	return func(n *call) *value { return n.in[0].with(f(n, n.in[0].t)) }
}

// folded combines any number of operands, from the left.
func folded(f binaryFunc) func(*call) *value {
	return func(n *call) *value {
		result := n.in[0]
		for _, v := range n.in[1:] {
			result = n.binary(func(a, b *eager.Tensor) *eager.Tensor { return f(n, a, b) }, result, v)
		}
		return result
	}
}

var _ = func() struct{} {
	for op, f := range map[string]unaryFunc{
		"Abs": (*call).Abs, "Neg": (*call).Neg, "Sign": (*call).Sign, "Floor": (*call).Floor, "Round": (*call).Round,
		"Sqrt": (*call).Sqrt, "Exp": (*call).Exp, "Log": (*call).Log, "Erf": (*call).Erf,
		"Sin": (*call).Sin, "Cos": (*call).Cos, "Tan": (*call).Tan, "Asin": (*call).Asin, "Acos": (*call).Acos,
		"Atan": (*call).Atan, "Sinh": (*call).Sinh, "Cosh": (*call).Cosh, "Tanh": (*call).Tanh, "Asinh": (*call).Asinh,
		"Acosh": (*call).Acosh, "Atanh": (*call).Atanh,
		"Ceil":       (*call).Ceil,
		"Reciprocal": func(n *call, x *eager.Tensor) *eager.Tensor { return n.Div(like(x, 1), x) },
	} {
		define(op, 1, "x", "", unary(f))
	}
	for op, f := range map[string]binaryFunc{
		"Equal": (*call).Equal, "Less": (*call).Less, "LessOrEqual": (*call).LessEqual, "Greater": (*call).Greater,
		"GreaterOrEqual": (*call).GreaterEqual, "And": (*call).And, "Or": (*call).Or, "Xor": (*call).Xor,
	} {
		define(op, 1, "kk", "", folded(f))
	}
	return struct{}{}
}()

var (
	_ = define("Add", 1, "xx", "", folded((*call).Add))
	_ = define("Sub", 1, "xx", "", folded((*call).Sub))
	_ = define("Mul", 1, "xx", "", folded((*call).Mul))
	_ = define("Div", 1, "xx", "", folded((*call).divide))
	_ = define("Mod", 10, "xk", "fmod:int", folded(remainder))
	_ = define("Pow", 1, "xk", "", power)
	_ = define("Sum", 1, "x*", "", folded((*call).Add))
	_ = define("Max", 1, "x*", "", folded((*call).Maximum))
	_ = define("Min", 1, "x*", "", folded((*call).Minimum))
	_ = define("Mean", 1, "x*", "", mean)
	_ = define("Not", 1, "k", "", unary((*call).Not))
	_ = define("IsNaN", 9, "k", "", unary((*call).IsNaN))
	_ = define("IsInf", 10, "k", "detect_negative:int detect_positive:int", unary(isInf))
	_ = define("Where", 9, "kxx", "", where)
	_ = define("Clip", 1, "x?kk", "min:float max:float", clip)
	_ = define("Identity", 1, "m", "", func(n *call) *value { return n.in[0] })
	_ = define("Cast", 6, "m", "to:dtype! saturate:int round_mode:string", func(n *call) *value {
		return n.converted(n.in[0], n.dtype("to", 0))
	})
	_ = define("CastLike", 15, "ml", "saturate:int round_mode:string", func(n *call) *value {
		return n.converted(n.in[0], n.in[1].dtype())
	})
)

func (n *call) dtype(name string, otherwise eager.DType) eager.DType {
	if !n.has(name) {
		return otherwise
	}
	return onnxfile.Type(n.integer(name, 0)).DType()
}

func (n *call) converted(v *value, dtype eager.DType) *value {
	if v.dtype() == dtype {
		return v
	}
	return v.with(n.Cast(v.t, dtype))
}

// divide rounds integers towards zero, where Div rounds them down.
func (n *call) divide(a, b *eager.Tensor) *eager.Tensor {
	if a.DType().IsFloat() {
		return n.Div(a, b)
	}
	return n.DivTrunc(a, b)
}

// remainder has the sign of the divisor or, with fmod, of the dividend.
func remainder(n *call, a, b *eager.Tensor) *eager.Tensor {
	if !n.flag("fmod") {
		return n.Mod(a, b)
	}
	return n.Fmod(a, b)
}

func power(n *call) *value {
	x, exponent := n.in[0], n.in[1]
	if by, ok := exponent.scalar(); ok && exponent.rank() <= x.rank() && x.dtype().IsFloat() {
		switch by { // each is many times faster than Pow
		case 1:
			return x
		case 2:
			return x.with(n.Square(x.t))
		case 3:
			return x.with(n.Mul(n.Square(x.t), x.t))
		case 0.5:
			return x.with(n.Sqrt(x.t))
		case -0.5:
			return x.with(n.Rsqrt(x.t))
		}
	}
	dtype := x.dtype()
	if !dtype.IsFloat() && exponent.dtype().IsFloat() {
		dtype = eager.Float64
	}
	return n.converted(n.binary(n.Pow, n.converted(x, dtype), n.converted(exponent, dtype)), x.dtype())
}

func mean(n *call) *value {
	sum := folded((*call).Add)(n)
	return sum.with(n.Div(sum.t, like(sum.t, float64(len(n.in)))))
}

func isInf(n *call, x *eager.Tensor) *eager.Tensor {
	is := func(attribute string, sign int) *eager.Tensor {
		return n.And(n.Equal(x, like(x, math.Inf(sign))), eager.Scalar(n.integer(attribute, 1) != 0))
	}
	return n.Or(is("detect_negative", -1), is("detect_positive", 1))
}

func where(n *call) *value {
	return n.elementwise(func(t []*eager.Tensor) *eager.Tensor { return n.Where(t[0], t[1], t[2]) }, n.in...)
}

func clip(n *call) *value {
	x, limits := n.in[0], [2]float64{math.Inf(-1), math.Inf(1)}
	bounds, fixed := [2]*value{n.input(1), n.input(2)}, x.dtype().IsFloat()
	for i, name := range []string{"min", "max"} {
		if n.has(name) {
			bounds[i] = known(like(x.t, n.number(name, 0)))
		}
		if bounds[i] != nil {
			var ok bool
			limits[i], ok = bounds[i].scalar()
			fixed = fixed && ok
		}
	}
	if fixed && limits[0] <= limits[1] {
		return x.with(n.Clip(x.t, limits[0], limits[1]))
	}
	if bounds[0] != nil {
		x = n.binary(n.Maximum, x, bounds[0].reshaped())
	}
	if bounds[1] != nil {
		x = n.binary(n.Minimum, x, bounds[1].reshaped())
	}
	return x
}
