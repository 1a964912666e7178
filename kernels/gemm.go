package kernels

// Epilogue is what [Gemm] does to each element of a product as it stores it, in
// the order of the fields. The zero value does nothing.
type Epilogue[T Float] struct {
	Bias []T  // add this value per column
	Add  []T  // add this matrix, laid out as c; it may be c.Data, which accumulates
	Relu bool // take the greater of the result and 0
	Mask []T  // give 0 where this matrix, laid out as c but apart from it, is <= 0
}

// fits reports whether a result of the given length and e cover an m × n matrix.
func (e *Epilogue[T]) fits(length, m, n, stride int) bool {
	if e.Add != nil {
		length = min(length, len(e.Add))
	}
	if e.Mask != nil {
		length = min(length, len(e.Mask))
	}
	return holds(length, m, n, stride) && (e.Bias == nil || len(e.Bias) >= n)
}

// Gemm stores the product a·b in c, through the epilogue e. Either factor may be
// Transposed, but c may not. An element of c gets the same bits whichever other
// rows and columns are computed with it.
func Gemm[T Float](s *Set, w *Workspace, c, a, b Matrix[T], e Epilogue[T]) {
	checkGemmSizes(&c, &a, &b, &e)
	if c.Rows > 0 && c.Cols > 0 {
		gemm(s, scratchOf[T](w), &c, &a, &b, &e)
	}
}

// GemmPart is a part of [Gemm]. It is cut along both axes, so that even one row can be shared.
func GemmPart[T Float](s *Set, w *Workspace, c, a, b Matrix[T], e Epilogue[T], p Part) {
	checkGemmSizes(&c, &a, &b, &e)
	for part := productGrid(c.Rows, c.Cols).share(p); part.next(); {
		dst, left, right := c.slice(part.block), a.SliceRows(part.rows.lo, part.rows.hi), b.slice(block{interval{0, b.Rows}, part.cols})
		epilogue := e.from(part.rows.lo*c.Stride+part.cols.lo, part.cols.lo)
		gemm(s, scratchOf[T](w), &dst, &left, &right, &epilogue)
	}
}

// productGrid orders the result of a product. A band has enough rows to repay the packing of b.
func productGrid(m, n int) grid {
	g := grid{rows: m, cols: n, rowGrain: 2, colGrain: 64, bandRows: 256}
	if m <= 16 { // reading b takes most of the time, so no two cores should read the same
		g.rowGrain, g.colGrain = max(m, 1), 16
	}
	return g
}

// from returns the epilogue of the part of a result that starts at an element and a column.
func (e *Epilogue[T]) from(at, column int) Epilogue[T] {
	return Epilogue[T]{Bias: from(e.Bias, column), Add: from(e.Add, at), Relu: e.Relu, Mask: from(e.Mask, at)}
}

func checkGemmSizes[T Float](c, a, b *Matrix[T], e *Epilogue[T]) {
	require(a.Rows == c.Rows && b.Cols == c.Cols && b.Rows == a.Cols && !c.Transposed, "Gemm: the shapes do not match")
	require(a.valid() && b.valid() && e.fits(len(c.Data), c.Rows, c.Cols, c.Stride), "Gemm: a matrix does not fit its slice")
}

// gemm is Gemm for checked sizes, and a result that is not empty.
func gemm[T Float](s *Set, w *scratch[T], c, a, b *Matrix[T], e *Epilogue[T]) {
	switch {
	case a.Cols == 0:
		x := tile[T]{c: c.Data, m: c.Rows, n: c.Cols, cStride: c.Stride, Epilogue: *e}
		x.storeZeros()
	case e.Add == nil && e.Mask == nil && worthSwapping(s, a, b):
		gemmSwapped(s, w, c, a, b, e)
	default:
		gemmBlocked(s, w, c, a, b, e)
	}
}

// gemmBlocked keeps a block of a in the L2 cache while each panel of b passes
// over it. Only the runs of k affect rounding, and they depend on k alone.
func gemmBlocked[T Float](s *Set, w *scratch[T], c, a, b *Matrix[T], e *Epilogue[T]) {
	t, m, n, k := tableOf[T](s), c.Rows, c.Cols, a.Cols
	depth, width := evenPart(k, t.depth, 16), t.width()
	height := m
	if limit := s.caches.L2 / 2; m*depth*sizeOf[T]() > limit {
		height = evenPart(m, max(limit/(depth*sizeOf[T]()), rowQuantum), rowQuantum)
	}
	x := tile[T]{cStride: c.Stride, segments: w.origin[:]}
	for i := 0; i < m; i += height {
		x.m = min(height, m-i)
		for p := 0; p < k; p += depth {
			x.k = min(depth, k-p)
			x.useBlock(s, w, a, i, p, n)
			for j := 0; j < n; j += width {
				at := i*c.Stride + j
				x.n, x.c = min(width, n-j), c.Data[at:]
				x.chain(e, at, j, p == 0, p+depth >= k)
				x.runPanel(s, w, b, p, j)
			}
		}
	}
}

// evenPart returns the size that cuts n into near-equal parts of about limit at
// most. If there are several, it is a multiple of quantum.
func evenPart(n, limit, quantum int) int {
	if n <= limit {
		return n
	}
	return roundUp(ceilDiv(n, ceilDiv(n, limit)), quantum)
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
func roundUp(a, b int) int { return ceilDiv(a, b) * b }

// wholeVectors rounds n up to a multiple of the lanes, which are a power of two.
func (t *table[T]) wholeVectors(n int) int { return (n + t.lanes - 1) & -t.lanes }

// useBlock points x at the m × k block of a that starts at (i, p), for a product
// with n columns. A block that is strewn over more than the L2 cache would get
// few of its sets and TLB entries, so one that is read often enough is packed.
func (x *tile[T]) useBlock(s *Set, w *scratch[T], a *Matrix[T], i, p, n int) {
	x.aStride, x.aStep = a.steps()
	x.a = a.Data[i*x.aStride+p*x.aStep:]
	if n < 256 || (x.m*x.aStride+x.k*x.aStep)*sizeOf[T]() < s.caches.L2 {
		return
	}
	stride := roundUp(x.k, 16) | 16 // an odd number of cache lines
	block := Matrix[T]{Data: x.a, Rows: x.m, Cols: x.k, Stride: a.Stride, Transposed: a.Transposed}
	x.a, x.aStride, x.aStep = w.packedA.take(x.m*stride), stride, 1
	Transpose(s, Matrix[T]{Data: x.a, Rows: x.m, Cols: x.k, Stride: stride}, block.T())
}

// runPanel runs x on the k × n block of b that starts at (p, j), packing it
// unless it is read only once or already lies close together.
func (x *tile[T]) runPanel(s *Set, w *scratch[T], b *Matrix[T], p, j int) {
	t := tableOf[T](s)
	down, right := b.steps()
	x.b, x.bStride = b.Data[p*down+j*right:], b.Stride
	if !b.Transposed && (x.m <= 8 || x.k*b.Stride*sizeOf[T]() <= s.caches.L1) {
		x.runUnchecked(t, w)
		return
	}
	stride := t.wholeVectors(x.n)
	packed, m, a := w.packed.take(x.k*stride), x.m, x.a
	switch {
	case b.Transposed:
		t.transposeBlock(packed, x.b, x.n, x.k, stride, b.Stride)
	case x.n == t.width() && t.packingPanel != nil:
		// The first rows' arithmetic hides the wait for b.
		x.describe(&w.panel)
		w.panel.packed = packed
		t.packingPanel(&w.panel)
		at := packingRows * x.cStride
		x.m, x.a = x.m-packingRows, x.a[packingRows*x.aStride:]
		x.c, x.Add, x.Mask = x.c[at:], from(x.Add, at), from(x.Mask, at)
	default:
		t.copyRows(packed, x.b, x.k, x.n, stride, b.Stride)
	}
	x.b, x.bStride = packed, stride
	x.runUnchecked(t, w)
	x.m, x.a = m, a // the next panel has the same block of a
}
