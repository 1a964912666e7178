package main

import (
	"math"
	"slices"
)

// fit returns the coefficients, lowest first, of the polynomial that meets
// exact at the Chebyshev nodes of [lo, hi]. That is close to the best fit.
func fit(exact func(float64) float64, lo, hi float64, degree int) []float64 {
	n := degree + 1
	x, newton := make([]float64, n), make([]float64, n)
	for i := range x {
		x[i] = (lo+hi)/2 + (hi-lo)/2*math.Cos(math.Pi*(float64(i)+0.5)/float64(n))
		newton[i] = exact(x[i])
	}
	for order := 1; order < n; order++ {
		for i := n - 1; i >= order; i-- {
			newton[i] = (newton[i] - newton[i-1]) / (x[i] - x[i-order])
		}
	}
	var c []float64
	for i := n - 1; i >= 0; i-- { // c = c·(x - x[i]) + newton[i]
		c = slices.Insert(c, 0, newton[i])
		for j := range len(c) - 1 {
			c[j] -= x[i] * c[j+1]
		}
	}
	return c
}

// horner evaluates a polynomial, given its coefficients from the lowest.
func horner(f *fn, x vec, c []float64) vec {
	p := f.Const(c[len(c)-1])
	for _, next := range slices.Backward(c[:len(c)-1]) {
		p = f.FMA(p, x, f.Const(next))
	}
	return p
}

// subtractMultiple returns x - n·c, with c taken as a sum of several float32s.
func subtractMultiple(f *fn, x, n vec, c float64, parts int) vec {
	for range parts {
		x = f.FNMA(n, f.Const(c), x)
		c -= float64(float32(c))
	}
	return x
}
