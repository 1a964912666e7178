package kernels

import "math"

// bfloat16Of returns the bits of x, rounded to nearest even, as the upper half of a float32's.
func bfloat16Of[T Float](x T) uint32 {
	const sign, exponent, quiet, upper = 1 << 31, 0xff << 23, 1 << 22, 0xffff << 16
	bits := math.Float32bits(float32(x))
	switch {
	case x != x:
		return bits&upper | quiet
	case bits&exponent == 0:
		return bits & sign
	}
	return (bits + 0x7fff + bits>>16&1) & upper
}

// pairOf puts the first of two numbers in the lower half.
func pairOf[T Float](first, second T) T {
	return T(math.Float32frombits(bfloat16Of(first)>>16 | bfloat16Of(second)))
}

func unpair[T Float](pair T) (first, second float64) {
	bits := math.Float32bits(float32(pair))
	return float64(math.Float32frombits(bits << 16)), float64(math.Float32frombits(bits &^ 0xffff))
}

func roundRowsGo[T Float](dst, x []T, rows, cols, dstStride, xStride int) {
	for i := range rows {
		for j, v := range x[i*xStride:][:cols] {
			dst[i*dstStride+j] = T(math.Float32frombits(bfloat16Of(v)))
		}
	}
}

func pairColumnsGo[T Float](dst, x []T, rows, cols, pairs, dstStride, xStride int) {
	for i := range rows {
		for j := range pairs {
			var second T
			if 2*j+1 < cols {
				second = x[i*xStride+2*j+1]
			}
			dst[i*dstStride+j] = pairOf(x[i*xStride+2*j], second)
		}
	}
}

func pairRowsGo[T Float](dst, x, y []T, rows, cols, dstStride, xStride int) {
	for i := range rows {
		for j, first := range x[i*xStride:][:cols] {
			var second T
			if len(y) > 0 {
				second = y[i*xStride+j]
			}
			dst[i*dstStride+j] = pairOf(first, second)
		}
	}
}

// pairPanelGo is the portable micro-kernel for pairs. As x86's instruction does, it adds the
// second product first, and makes a subnormal sum zero.
func pairPanelGo[T Float](p *panel[T]) {
	add := func(sum float32, product float64) float32 {
		sum = float32(float64(sum) + product)
		if sum > -0x1p-126 && sum < 0x1p-126 {
			return sum * 0
		}
		return sum
	}
	for i := range p.m {
		for j := range p.n {
			var sum float32
			for _, g := range p.segments {
				for q := range p.k {
					a0, a1 := unpair(p.a[g.a+i*p.aStride+q*p.aStep])
					b0, b1 := unpair(p.b[g.b+q*p.bStride+j])
					sum = add(add(sum, a1*b1), a0*b0)
				}
			}
			p.store(i, j, T(sum))
		}
	}
}
