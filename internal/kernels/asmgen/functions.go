package main

import "math"

const (
	signBit      = 1 << 31
	mantissaBits = 23
	// Adding rounder to a float32 of moderate size rounds it to an integer, which
	// then also stands in the low bits.
	rounder = 3 << 22

	geluLinear = 2 * math.Sqrt2 / math.SqrtPi
	geluCubic  = geluLinear * 0.044715
)

func neg(f *fn, x vec) vec  { return f.Xor(x, f.Bits(signBit)) }
func abs(f *fn, x vec) vec  { return f.And(x, f.Bits(signBit-1)) }
func relu(f *fn, x vec) vec { return f.AtLeast(x, f.Const(0)) }

func clamp(f *fn, x vec, lo, hi float64) vec { return f.AtMost(f.AtLeast(x, f.Const(lo)), f.Const(hi)) }

// withSign gives a value that is not negative the sign of x.
func withSign(f *fn, magnitude, x vec) vec { return f.Or(magnitude, f.And(x, f.Bits(signBit))) }

// splitExp writes x as n·ln 2 + r with |r| <= ln 2 / 2, and returns r and 2^(n+shift).
func splitExp(f *fn, x vec, shift float64) (r, power vec) {
	biased := rounder + 127 + shift
	t := f.FMA(x, f.Const(math.Log2E), f.Const(biased))
	r = subtractMultiple(f, x, f.Sub(t, f.Const(biased)), math.Ln2, 2)
	return r, f.ShiftLeft(t, mantissaBits)
}

// expTail is (exp(r) - 1 - r)/r² for the r of splitExp.
func expTail() []float64 {
	return fit(func(r float64) float64 {
		sum, term := 0.0, 0.5
		for i := 3.0; i < 20; i++ {
			sum, term = sum+term, term*r/i
		}
		return sum
	}, -math.Ln2/2, math.Ln2/2, 4)
}

// exp is 2·exp(r) times 2^(n-1), a power that is finite wherever the result is,
// and is zero below x = -87. So no result is subnormal, which would be slow.
func exp(f *fn, x vec) vec { return expOfClamped(f, clamp(f, x, -87.3, 89)) }

// expOfNegative is exp for x <= 0.
func expOfNegative(f *fn, x vec) vec { return expOfClamped(f, f.AtLeast(x, f.Const(-87.3))) }

func expOfClamped(f *fn, x vec) vec {
	c := []float64{2, 2}
	for _, term := range expTail() {
		c = append(c, 2*term)
	}
	r, power := splitExp(f, x, -1)
	return f.Mul(horner(f, r, c), power)
}

// tanh is e/(e + 2) with e = exp(2|x|) - 1, which stays accurate near zero.
func tanh(f *fn, x vec) vec {
	a := f.AtMost(abs(f, x), f.Const(10))
	r, power := splitExp(f, f.Add(a, a), 0)
	small := f.Mul(horner(f, r, append([]float64{1}, expTail()...)), r)
	e := f.FMA(small, power, f.Sub(power, f.Const(1)))
	return withSign(f, f.Div(e, f.Add(e, f.Const(2))), x)
}

func onePlusExp(f *fn, x vec) vec { return f.Add(exp(f, x), f.Const(1)) }

func sigmoid(f *fn, x vec) vec {
	d := onePlusExp(f, neg(f, x))
	return f.Div(f.Const(1), d)
}

func silu(f *fn, x vec) vec { return f.Div(x, onePlusExp(f, neg(f, x))) }

func geluDivisor(f *fn, x vec) vec {
	return onePlusExp(f, f.Mul(x, horner(f, f.Mul(x, x), []float64{-geluLinear, -geluCubic})))
}

func gelu(f *fn, x vec) vec { return f.Div(x, geluDivisor(f, x)) }

func geluGrad(f *fn, g, x vec) vec {
	x = clamp(f, x, -11, 11) // the slope is 0 or 1 beyond
	d := geluDivisor(f, x)
	s := f.Div(f.Const(1), d)
	inner := f.Mul(x, horner(f, f.Mul(x, x), []float64{geluLinear, 3 * geluCubic}))
	return f.Mul(g, f.FMA(f.FNMA(s, s, s), inner, s))
}

// logOfNormal is log(x) + extra for a positive normal x = 2^e·m. With m near 1,
// log(m) is twice the inverse tanh of s = (m-1)/(m+1).
func logOfNormal(f *fn, x, extra vec) vec {
	e := f.ShiftRight(f.SubBits(x, f.Const(math.Sqrt2/2)), mantissaBits)
	m := f.SubBits(x, f.ShiftLeft(e, mantissaBits))
	s := f.Div(f.Sub(m, f.Const(1)), f.Add(m, f.Const(1)))
	y := f.FMA(s, horner(f, f.Mul(s, s), []float64{2, 2. / 3, 2. / 5, 2. / 7, 2. / 9}), extra)
	return f.FMA(f.ToFloat(e), f.Const(math.Ln2), y)
}

// logEdges corrects a logarithm y of x where x is not positive and finite.
func logEdges(f *fn, y, x vec) vec {
	y = f.Select(f.Less(x, f.Const(math.Inf(1))), y, x)
	y = f.Select(f.Less(x, f.Const(0)), f.Bits(0x7fc00000), y)
	return f.Select(f.Equal(x, f.Const(0)), f.Const(math.Inf(-1)), y)
}

func log(f *fn, x vec) vec {
	subnormal := f.Less(x, f.Const(0x1p-126))
	scaled := f.Select(subnormal, f.Mul(x, f.Const(0x1p23)), x)
	return logEdges(f, logOfNormal(f, scaled, f.Select(subnormal, f.Const(-23*math.Ln2), f.Const(0))), x)
}

// logOfSum is log(1 + x), given that sum as rounded. It adds back the rounding.
func logOfSum(f *fn, sum, x vec) vec {
	return logOfNormal(f, sum, f.Div(f.Sub(x, f.Sub(sum, f.Const(1))), sum))
}

func log1p(f *fn, x vec) vec {
	sum := f.Add(x, f.Const(1))
	return logEdges(f, logOfSum(f, sum, x), sum)
}

func softplus(f *fn, x vec) vec {
	e := expOfNegative(f, f.Or(x, f.Bits(signBit)))
	return f.Add(logOfSum(f, f.Add(e, f.Const(1)), e), relu(f, x))
}

// erfcLimit is where erfc has fallen to 0 in float32.
const erfcLimit = 10

// erfc takes a >= 0.
func erfc(f *fn, a vec) vec {
	a = f.AtMost(a, f.Const(erfcLimit))
	smooth := scaledErfc(f, a)
	return f.Mul(expOfNegative(f, neg(f, f.Mul(a, a))), smooth)
}

// scaledErfc is erfc(a)·exp(a²) from 0 to erfcLimit: a smooth function of t = 1/(a + 2),
// whose polynomial is centred to keep its coefficients small.
func scaledErfc(f *fn, a vec) vec {
	const limit, centre = erfcLimit, 0.25
	c := fit(func(u float64) float64 {
		a := 1/(u+centre) - 2
		return math.Erfc(a) * math.Exp(a*a) * (a + 2)
	}, 1./(limit+2)-centre, 1./2-centre, 9)
	t := f.Div(f.Const(1), f.Add(a, f.Const(2)))
	return f.Mul(horner(f, f.Sub(t, f.Const(centre)), c), t)
}

func erf(f *fn, x vec) vec {
	c := fit(func(z float64) float64 { return math.Erf(math.Sqrt(z)) / math.Sqrt(z) }, 0, 1, 6)
	a := abs(f, x)
	rest := erfc(f, a)
	far := f.Sub(f.Const(1), rest)
	near := f.Mul(a, horner(f, f.Mul(a, a), c))
	return withSign(f, f.Select(f.Less(a, f.Const(1)), near, far), x)
}

func geluExact(f *fn, x vec) vec {
	tail := f.Mul(erfc(f, f.Mul(abs(f, x), f.Const(1/math.Sqrt2))), f.Const(0.5))
	return f.Mul(x, f.Select(f.Less(x, f.Const(0)), tail, f.Sub(f.Const(1), tail)))
}

// sine returns the function sin(x + quarters·π/2). It returns a huge x as it is,
// for the caller to finish, since reducing it takes more digits of π.
func sine(quarters uint32) func(*fn, vec) vec {
	const limit, reach = 65536, 0.64 // reach is a little over (π/4)²
	sin := fit(func(z float64) float64 { return (math.Sin(math.Sqrt(z))/math.Sqrt(z) - 1) / z }, 0, reach, 3)
	cos := fit(func(z float64) float64 { return (math.Cos(math.Sqrt(z)) - 1) / z }, 0, reach, 3)
	return func(f *fn, x vec) vec {
		t := f.FMA(x, f.Const(2/math.Pi), f.Const(rounder))
		r := subtractMultiple(f, x, f.Sub(t, f.Const(rounder)), math.Pi/2, 3)
		z := f.Mul(r, r)
		s := f.Mul(horner(f, z, append([]float64{1}, sin...)), r)
		c := horner(f, z, append([]float64{1}, cos...))
		quadrant := f.AddBits(t, f.Bits(quarters))
		even := f.Equal(f.ToFloat(f.And(quadrant, f.Bits(1))), f.Const(0))
		y := f.Xor(f.Select(even, s, c), f.And(f.ShiftLeft(quadrant, 30), f.Bits(signBit)))
		return f.Select(f.Less(abs(f, x), f.Const(limit)), y, x)
	}
}

func siluGrad(f *fn, g, x vec) vec {
	d := onePlusExp(f, neg(f, x))
	s := f.Div(f.Const(1), d)
	return f.Mul(g, f.FMA(f.FNMA(s, s, s), x, s))
}

// geluExactGrad is g·(Φ(x) + x·φ(x)). Both terms have the factor exp(-x²/2).
func geluExactGrad(f *fn, g, x vec) vec {
	a := f.AtMost(f.Mul(abs(f, x), f.Const(1/math.Sqrt2)), f.Const(erfcLimit))
	bell := expOfNegative(f, neg(f, f.Mul(a, a)))
	atNegative := f.Mul(bell, f.FNMA(a, f.Const(1/math.SqrtPi), f.Mul(scaledErfc(f, a), f.Const(0.5))))
	return f.Mul(g, f.Select(f.Less(x, f.Const(0)), atNegative, f.Sub(f.Const(1), atNegative)))
}

func sign(f *fn, x vec) vec {
	return f.Select(f.Less(f.Const(0), abs(f, x)), withSign(f, f.Const(1), x), f.Add(x, f.Const(0)))
}

// round adds 2²³, from where on every float32 is whole.
func round(f *fn, x vec) vec {
	a, whole := abs(f, x), f.Const(1<<mantissaBits)
	return f.Select(f.Less(a, whole), withSign(f, f.Sub(f.Add(a, whole), whole), x), x)
}

func floor(f *fn, x vec) vec {
	r := round(f, x)
	return f.Select(f.Less(x, r), f.Sub(r, f.Const(1)), r)
}

// cube adds back the rounding error of the square, where the result is finite.
func cube(f *fn, x vec) vec {
	square := f.Mul(x, x)
	plain := f.Mul(square, x)
	exact := f.FMA(square, x, neg(f, f.Mul(f.FNMA(x, x, square), x)))
	return withSign(f, abs(f, f.Select(f.Less(abs(f, exact), f.Const(math.Inf(1))), exact, plain)), x)
}

// inverseSquare is 1/x² correctly rounded, or NaN where it is not sure.
func inverseSquare(f *fn, x vec) vec {
	r := f.Div(f.Const(1), x)
	square, lost := f.Mul(r, r), f.FNMA(r, x, f.Const(1)) // 1/x is r·(1 + lost)
	rest := f.FMA(f.Add(lost, lost), square, f.FMA(r, r, neg(f, square)))
	doubt := f.Mul(square, f.Const(0x1p-43))
	low, high := f.Add(square, f.Sub(rest, doubt)), f.Add(square, f.Add(rest, doubt))
	sure := f.Select(f.Equal(low, high), low, f.Const(math.NaN()))
	return f.Select(f.Less(f.Const(0x1p-80), square), sure, f.Const(math.NaN())) // below, the rest underflows
}
