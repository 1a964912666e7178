package main

import "math"

// trigonometry describes the inverse and hyperbolic functions.
func trigonometry(g *generator) {
	g.unary("Expm1", func(f *fn, x vec) vec { return f.Mul(quarterExpm1(f, x), f.Const(4)) })
	g.unary("Sinh", sinh)
	g.unary("Cosh", cosh)
	g.unary("Asinh", asinh)
	g.unary("Acosh", acosh)
	g.unary("Atanh", atanh)
	g.unary("Asin", asin)
	g.unary("Acos", acos)
	g.unary("Atan", atan)
}

// quarterExpm1 is (exp(x) - 1)/4, which is finite wherever a hyperbolic function is.
func quarterExpm1(f *fn, x vec) vec {
	r, power := splitExp(f, clamp(f, x, -20, 89.6), -2)
	small := f.Mul(horner(f, r, append([]float64{1}, expTail()...)), r)
	return f.FMA(small, power, f.Sub(power, f.Const(0.25)))
}

func sinh(f *fn, x vec) vec {
	q := quarterExpm1(f, abs(f, x))
	half := f.Add(q, q)
	return withSign(f, f.Add(half, f.Div(q, f.Add(half, f.Const(0.5)))), x)
}

func cosh(f *fn, x vec) vec {
	half := f.FMA(quarterExpm1(f, abs(f, x)), f.Const(2), f.Const(0.5))
	return f.Add(half, f.Div(f.Const(0.25), half))
}

// logOfTwice returns log1p(rest), where 1 + rest is a plus a root that tends to a. For
// a large a, whose square may have overflowed, that is log(2a).
func logOfTwice(f *fn, a, rest vec) vec {
	const large = 1 << 26
	y := log1p(f, f.Select(f.Less(a, f.Const(large)), rest, a))
	return f.Select(f.Less(a, f.Const(large)), y, f.Add(y, f.Const(math.Ln2)))
}

func asinh(f *fn, x vec) vec {
	a := abs(f, x)
	rest := f.FMA(a, f.Div(a, f.Add(f.Sqrt(f.FMA(a, a, f.Const(1))), f.Const(1))), a)
	return withSign(f, logOfTwice(f, a, rest), x)
}

func acosh(f *fn, x vec) vec {
	t := f.Sub(x, f.Const(1))
	return logOfTwice(f, x, f.FMA(f.Sqrt(t), f.Sqrt(f.Add(x, f.Const(1))), t))
}

func atanh(f *fn, x vec) vec {
	a := abs(f, x)
	return withSign(f, f.Mul(log1p(f, f.Div(f.Add(a, a), f.Sub(f.Const(1), a))), f.Const(0.5)), x)
}

// angle returns the arctangent of a/b, neither of which is negative.
func angle(f *fn, a, b vec) vec {
	c := fit(func(z float64) float64 { return (math.Atan(math.Sqrt(z))/math.Sqrt(z) - 1) / z }, 0, 1, 9)
	steep := f.Less(b, a)
	t := f.Div(f.Select(steep, b, a), f.Select(steep, a, b))
	z := f.Mul(t, t)
	y := f.FMA(f.Mul(horner(f, z, c), z), t, t)
	return f.Select(steep, f.Sub(f.Const(math.Pi/2), y), y)
}

func atan(f *fn, x vec) vec { return withSign(f, angle(f, abs(f, x), f.Const(1)), x) }

func asin(f *fn, x vec) vec {
	return withSign(f, angle(f, abs(f, x), f.Sqrt(f.FNMA(x, x, f.Const(1)))), x)
}

func acos(f *fn, x vec) vec {
	half := angle(f, f.Sqrt(f.Sub(f.Const(1), x)), f.Sqrt(f.Add(f.Const(1), x)))
	return f.Add(half, half)
}
