package kernels

// Transpose stores the transpose of x in dst, which is x.Cols × x.Rows and not
// itself Transposed.
func Transpose[T Float](s *Set, dst, x Matrix[T]) {
	require(dst.valid() && x.valid(), "Transpose: a matrix does not fit its slice")
	require(dst.Rows == x.Cols && dst.Cols == x.Rows && !dst.Transposed, "Transpose: dst has the wrong shape")
	if x.Transposed {
		if dst.Rows > 0 && dst.Cols > 0 {
			tableOf[T](s).copyMatrix(dst.Data, x.Data, dst.Rows, dst.Cols, dst.Stride, x.Stride)
		}
		return
	}
	if x.Rows == 1 && dst.Stride == 1 || x.Cols == 1 && x.Stride == 1 { // a row and a column lie alike
		copy(dst.Data[:x.Rows*x.Cols], x.Data)
		return
	}
	const side = 64 // a block of each matrix stays in the L1 cache
	t, height, width := tableOf[T](s), side, side
	if min(x.Rows, x.Cols) == 2 {
		height, width = span, span
	}
	for i := 0; i < x.Rows; i += height {
		for j := 0; j < x.Cols; j += width {
			t.transposeBlock(dst.Data[j*dst.Stride+i:], x.Data[i*x.Stride+j:],
				min(height, x.Rows-i), min(width, x.Cols-j), dst.Stride, x.Stride)
		}
	}
}

// transposeBlock is transposeGo at full speed, for up to some 32,000 elements.
func (t *table[T]) transposeBlock(dst, x []T, rows, cols, dstStride, xStride int) {
	for _, f := range t.transposers {
		if rows >= f.height && cols >= 4 {
			f.cover(dst, x, rows, cols, dstStride, xStride)
			return
		}
	}
	switch {
	case cols == 2 && xStride == 2 && rows >= maxLanes:
		for _, v := range wholeVectorsOver(rows) {
			t.unzip(dst[v.lo:v.hi], dst[dstStride+v.lo:dstStride+v.hi], x[2*v.lo:2*v.hi])
		}
	case rows == 2 && dstStride == 2 && cols >= maxLanes:
		for _, v := range wholeVectorsOver(cols) {
			t.zip(dst[2*v.lo:2*v.hi], x[v.lo:v.hi], x[xStride+v.lo:xStride+v.hi])
		}
	default:
		transposeGo(dst, x, rows, cols, dstStride, xStride)
	}
}

// wholeVectorsOver covers n elements, which are a vector or more, with runs that may overlap.
func wholeVectorsOver(n int) [2]interval {
	return [2]interval{{0, n &^ (maxLanes - 1)}, {n - maxLanes, n}}
}

func unzipGo[T Float](even, odd, x []T) {
	for i := range even {
		even[i], odd[i] = x[2*i], x[2*i+1]
	}
}

func zipGo[T Float](dst, even, odd []T) {
	for i := range even {
		dst[2*i], dst[2*i+1] = even[i], odd[i]
	}
}

// cover does ragged edges as whole blocks that overlap their neighbours.
func (f transposer[T]) cover(dst, x []T, rows, cols, dstStride, xStride int) {
	high := f.height
	_, _ = dst[(cols-1)*dstStride+rows-1], x[(rows-1)*xStride+cols-1]
	r, c := rows&-high, cols&-4
	i, j := rows-high, cols-4
	f.run(dst, x, r, c, dstStride, xStride)
	if r < rows {
		f.run(dst[i:], x[i*xStride:], high, c, dstStride, xStride)
	}
	if c < cols {
		f.run(dst[j*dstStride:], x[j:], r, 4, dstStride, xStride)
	}
	if r < rows && c < cols {
		f.run(dst[j*dstStride+i:], x[i*xStride+j:], high, 4, dstStride, xStride)
	}
}

func transposeGo[T Float](dst, x []T, rows, cols, dstStride, xStride int) {
	if cols < rows { // the longer loop goes inside
		for j := range cols {
			to, at := dst[j*dstStride:][:rows], j
			for i := range to {
				to[i], at = x[at], at+xStride
			}
		}
		return
	}
	for i := range rows {
		for j, v := range x[i*xStride:][:cols] {
			dst[j*dstStride+i] = v
		}
	}
}

func copyRowsGo[T Float](dst, x []T, rows, cols, dstStride, xStride int) {
	for i := range rows {
		copy(dst[i*dstStride:][:cols], x[i*xStride:][:cols])
	}
}

// copyMatrix is copyRowsGo at full speed, for any size but an empty one.
func (t *table[T]) copyMatrix(dst, x []T, rows, cols, dstStride, xStride int) {
	_, _ = dst[(rows-1)*dstStride+cols-1], x[(rows-1)*xStride+cols-1]
	for i, most := 0, max(4*span/cols, 1); i < rows; i += most {
		t.copyRows(dst[i*dstStride:], x[i*xStride:], min(most, rows-i), cols, dstStride, xStride)
	}
}
