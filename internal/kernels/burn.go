package kernels

// BurnFMA runs float32 multiply-adds on registers alone, for some tens of
// microseconds, and returns how many floating-point operations that was. Timing
// repeated calls measures the ceiling of one core on this set.
func BurnFMA(s *Set) (flops int) { return s.f32.burn(4096) }

func burnGo[T Float](rounds int) (flops int) {
	var a, b, c, d, e, f, g, h, i, j, k, l T = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12
	x := 1 / T(rounds+1)
	for range rounds {
		a, b, c, d, e, f = a*x+x, b*x+x, c*x+x, d*x+x, e*x+x, f*x+x
		g, h, i, j, k, l = g*x+x, h*x+x, i*x+x, j*x+x, k*x+x, l*x+x
	}
	if a+b+c+d+e+f+g+h+i+j+k+l < 0 { // never true, but it keeps the compiler from dropping the loop
		return 0
	}
	return 2 * 12 * rounds
}
