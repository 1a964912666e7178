package main

import (
	"math"

	"github.com/pdev/pdev/internal/kernels/asmgen/simd"
)

// powers describes routines that give a correctly rounded result, or NaN where they are not sure.
func powers(g *generator) {
	describe := func(name string, formula func(f *fn, a, b vec) vec) {
		g.routine(name, "(dst, a, b []float32)", func(f *fn) {
			sweep(f, "dst a b", func(e elements) { e.store("dst", formula(f, e.load("a"), e.load("b"))) })
		})
	}
	describe("quickPow", quickPow)
	describe("quickMod", quickMod)
}

func onlyIf(f *fn, sure simd.Mask, x vec) vec { return f.Select(sure, x, f.Bits(0x7fc00000)) }

// quickMod takes the product off in one rounding. A quotient that has been rounded up to an
// integer is one too great, which shows in the remainder's sign.
func quickMod(f *fn, a, b vec) vec {
	quotient := floor(f, f.Div(a, b))
	r := f.FNMA(quotient, b, a)
	r = f.Select(f.Less(f.Xor(r, f.And(b, f.Bits(signBit))), f.Const(0)), f.Add(r, b), r)
	r = f.Select(f.Equal(r, f.Const(0)), f.And(a, f.Bits(signBit)), r)
	return onlyIf(f, f.Less(abs(f, quotient), f.Const(1<<22)), r)
}

// A number of twice the precision is a sum of two floats, hi and lo.

// exactProduct returns a·b and its rounding error.
func exactProduct(f *fn, a, b vec) (hi, lo vec) {
	hi = f.Mul(a, b)
	return hi, f.FMA(a, b, neg(f, hi))
}

// exactSum returns large + small and its rounding error. large is the greater in size, or zero.
func exactSum(f *fn, large, small vec) (hi, lo vec) {
	hi = f.Add(large, small)
	return hi, f.Sub(small, f.Sub(hi, large))
}

// ln2Hi has so few bits that its product with an exponent is exact.
const ln2Hi = 45426. / 65536

// exactLog is logOfNormal to about 2⁻³⁴ of the result.
func exactLog(f *fn, x vec) (hi, lo vec) {
	e := f.ShiftRight(f.SubBits(x, f.Const(math.Sqrt2/2)), mantissaBits)
	m := f.SubBits(x, f.ShiftLeft(e, mantissaBits))
	above, below := f.Sub(m, f.Const(1)), f.Add(m, f.Const(1))
	s := f.Div(above, below)
	lo = f.Div(f.FNMA(s, f.Sub(m, f.Sub(below, f.Const(1))), f.FNMA(s, below, above)), below) // of s

	square, squareLo := exactProduct(f, s, s)
	lo = f.Mul(lo, horner(f, square, []float64{2, 2, 2}))
	cube, cubeLo := exactProduct(f, square, s)
	lo = f.FMA(f.FMA(squareLo, s, cubeLo), f.Const(2./3), lo)
	term, termLo := exactProduct(f, cube, f.Const(2./3))
	lo = f.FMA(cube, f.Const(2./3-float64(float32(2./3))), f.Add(lo, termLo))
	hi, rest := exactSum(f, f.Add(s, s), term)
	lo = f.FMA(f.Mul(cube, square), horner(f, square, []float64{2. / 5, 2. / 7, 2. / 9, 2. / 11, 2. / 13}),
		f.Add(lo, rest))

	e = f.ToFloat(e)
	hi, rest = exactSum(f, f.Mul(e, f.Const(ln2Hi)), hi)
	return hi, f.Add(lo, f.FMA(e, f.Const(math.Ln2-ln2Hi), rest))
}

// quickPow is exp(b·log a) in twice the precision. It rounds both ends of the result's margin of
// error, which agree in all but a few cases of a hundred.
func quickPow(f *fn, a, b vec) vec {
	a = onlyIf(f, f.LessEqual(f.Const(0x1p-126), a), a)
	b = f.Add(b, f.Mul(a, f.Const(0))) // NaN unless a is normal and finite
	log, logLo := exactLog(f, a)
	y, yLo := exactProduct(f, b, log)
	yLo = f.FMA(b, logLo, yLo)
	y = onlyIf(f, f.Less(abs(f, y), f.Const(86)), y)
	doubt := f.FMA(abs(f, y), f.Const(0x1.8p-32), f.Const(0x1p-40))

	const biased = rounder + 127
	t := f.FMA(y, f.Const(math.Log2E), f.Const(biased))
	n := f.Sub(t, f.Const(biased))
	y, yLo = f.FNMA(n, f.Const(ln2Hi), y), f.FNMA(n, f.Const(math.Ln2-ln2Hi), yLo)
	r := f.Add(y, yLo)
	taken := f.Sub(r, y) // either term may be the greater
	rLo := f.Add(f.Sub(y, f.Sub(r, taken)), f.Sub(yLo, taken))

	square, lo := exactProduct(f, r, r)
	tail := f.Mul(f.Mul(square, r), horner(f, r, []float64{
		1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320, 1. / 362880,
	}))
	hi, rest := exactSum(f, r, f.Mul(square, f.Const(0.5)))
	lo = f.FMA(lo, f.Const(0.5), rest)
	hi, rest = exactSum(f, f.Const(1), hi)
	lo = f.Add(f.FMA(rLo, f.Add(hi, tail), f.Add(lo, rest)), tail)
	doubt = f.FMA(abs(f, tail), f.Const(0x1p-21), doubt)

	least := f.Add(hi, f.Sub(lo, doubt))
	return onlyIf(f, f.Equal(least, f.Add(hi, f.Add(lo, doubt))), f.Mul(least, f.ShiftLeft(t, mantissaBits)))
}
