package kernels

import "math"

// sumLeaf is the longest run that is summed directly; longer ones are halved.
// Each SIMD lane then adds at most 256 numbers in a row.
const sumLeaf = 4096

// half splits n > sumLeaf on a multiple of sumLeaf.
func half(n int) int { return roundUp(n/2, sumLeaf) }

// Sum returns the sum of x, computed pairwise.
func Sum[T Float](s *Set, x []T) T {
	if len(x) <= sumLeaf {
		return tableOf[T](s).sum(x)
	}
	h := half(len(x))
	return Sum(s, x[:h]) + Sum(s, x[h:])
}

// Dot returns the sum of x[i]·y[i], computed pairwise. The lengths must be equal.
func Dot[T Float](s *Set, x, y []T) T {
	require(len(x) == len(y), "Dot: the lengths differ")
	if len(x) <= sumLeaf {
		return tableOf[T](s).dot(x, y)
	}
	h := half(len(x))
	return Dot(s, x[:h], y[:h]) + Dot(s, x[h:], y[h:])
}

// Product returns the product of x, computed pairwise.
func Product[T Float](s *Set, x []T) T {
	if len(x) <= sumLeaf {
		return tableOf[T](s).product(x)
	}
	h := half(len(x))
	return Product(s, x[:h]) * Product(s, x[h:])
}

// Max returns the greatest element of x: NaN if any is, and -Inf if x is empty.
func Max[T Float](s *Set, x []T) T {
	f, best := tableOf[T](s).max, T(math.Inf(-1))
	for i := 0; i < len(x); i += span {
		best = max(best, f(x[i:min(i+span, len(x))]))
	}
	return best
}

// Min returns the least element of x: NaN if any is, and +Inf if x is empty.
func Min[T Float](s *Set, x []T) T {
	f, best := tableOf[T](s).min, T(math.Inf(1))
	for i := 0; i < len(x); i += span {
		best = min(best, f(x[i:min(i+span, len(x))]))
	}
	return best
}

// SumRows adds up the rows of x, so that dst[j] is the sum of column j, as for
// the gradient of a bias. dst has x.Cols elements.
func SumRows[T Float](s *Set, w *Workspace, dst []T, x Matrix[T]) {
	require(x.valid() && len(dst) == x.Cols, "SumRows: the sizes do not match")
	if x.Rows == 0 {
		clear(dst)
		return
	}
	if x.Transposed {
		for j := range dst {
			dst[j] = Sum(s, x.Data[j*x.Stride:][:x.Rows])
		}
		return
	}
	// Blocks of rows are summed in T, and the blocks in float64.
	const height, width = 256, 512
	t := tableOf[T](s)
	for j := 0; j < x.Cols; j += width {
		part := dst[j:min(j+width, x.Cols)]
		if x.Rows <= height {
			t.sumColumns(part, x.Data[j:], x.Rows, x.Stride)
			continue
		}
		totals := scratchOf[T](w).totals.take(len(part))
		clear(totals)
		for i := 0; i < x.Rows; i += height {
			t.sumColumns(part, x.Data[i*x.Stride+j:], min(height, x.Rows-i), x.Stride)
			t.accumulate(totals, part)
		}
		t.round(part, totals)
	}
}

func sumGo[T Float](x []T) T {
	var sum float64
	for _, v := range x {
		sum += float64(v)
	}
	return T(sum)
}

func dotGo[T Float](x, y []T) T {
	var sum float64
	for i, v := range x {
		sum += float64(v) * float64(y[i])
	}
	return T(sum)
}

func productGo[T Float](x []T) T {
	result := T(1)
	for ; len(x) >= 8; x = x[8:] { // a single chain would wait for each multiplication
		result *= x[0] * x[1] * (x[2] * x[3]) * (x[4] * x[5] * (x[6] * x[7]))
	}
	for _, v := range x {
		result *= v
	}
	return result
}

func maxGo[T Float](x []T) T {
	best := T(math.Inf(-1))
	for _, v := range x {
		best = max(best, v)
	}
	return best
}

func minGo[T Float](x []T) T {
	best := T(math.Inf(1))
	for _, v := range x {
		best = min(best, v)
	}
	return best
}

func sumColumnsGo[T Float](dst, x []T, rows, stride int) {
	clear(dst)
	for i := range rows {
		addGo(dst, dst, x[i*stride:][:len(dst)])
	}
}

func productColumnsGo[T Float](dst, x []T, rows, stride int) {
	copy(dst, x)
	for i := 1; i < rows; i++ {
		for j, v := range x[i*stride:][:len(dst)] {
			dst[j] *= v
		}
	}
}
