package kernels

// A head's rows often lie far apart, between those of the other heads, and would share
// a few sets of the L1 cache. So attention works on compact copies of them.

// is reports whether m is a valid matrix of that shape, and not Transposed.
func (m *Matrix[T]) is(rows, cols int) bool {
	return m.Rows == rows && m.Cols == cols && !m.Transposed && m.valid()
}

func (m *Matrix[T]) clear() {
	for i := 0; i < m.Rows && m.Cols > 0; i++ {
		clear(m.Data[i*m.Stride:][:m.Cols])
	}
}

func zeros[T Float](b *buffer[T], rows, cols int) Matrix[T] {
	m := Dense(b.take(rows*cols), rows, cols)
	clear(m.Data)
	return m
}

func compact[T Float](s *Set, b *buffer[T], x *Matrix[T]) Matrix[T] {
	m := Dense(b.take(x.Rows*x.Cols), x.Rows, x.Cols)
	tableOf[T](s).copyMatrix(&m, x)
	return m
}

func transposed[T Float](s *Set, b *buffer[T], x *Matrix[T]) Matrix[T] {
	stride := roundUp(x.Rows, 16) | 16 // an odd number of cache lines
	m := view(b.take(x.Cols*stride), x.Cols, x.Rows, stride)
	Transpose(s, m, *x)
	return m
}

// copyMatrix copies between valid matrices of one shape that are not Transposed.
func (t *table[T]) copyMatrix(dst, x *Matrix[T]) {
	if x.Cols == 0 {
		return
	}
	for i, height := 0, max(span/x.Cols, 1); i < x.Rows; i += height {
		t.copyRows(dst.Data[i*dst.Stride:], x.Data[i*x.Stride:], min(height, x.Rows-i), x.Cols, dst.Stride, x.Stride)
	}
}

// multiply stores in c, or adds to it, the product of a and the n columns at b. Unlike
// Gemm it packs nothing, since attention has laid its operands out already.
func multiply[T Float](s *Set, w *Workspace, c []T, cStride int, a *Matrix[T], b []T, bStride, n int, add bool) {
	if n == 0 {
		return
	}
	x := tile[T]{c: c, m: a.Rows, n: n, cStride: cStride, bStride: bStride, segments: scratchOf[T](w).origin[:]}
	x.aStride, x.aStep = a.steps()
	depth := tableOf[T](s).depth
	for p := 0; p == 0 || p < a.Cols; p += depth {
		x.k, x.a, x.b = min(depth, a.Cols-p), a.Data[p*x.aStep:], b[p*bStride:]
		if add || p > 0 {
			x.Add = c
		}
		x.run(s, w)
	}
}
