package kernels

// Epilogue is what [Gemm] does to each element of a product as it stores it, in
// the order of the fields. The zero value does nothing.
type Epilogue[T Float] struct {
	Bias    []T  // add this value per column
	Add     []T  // add this matrix, laid out as c; it may be c.Data, which accumulates
	Relu    bool // take the greater of the result and 0
	Ceiling T    // with Relu, unless it is 0: take the lesser of the result and this
	Mask    []T  // give 0 where this matrix, laid out as c but apart from it, is <= 0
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
		dst, left := c.slice(part.block), a.SliceRows(part.rows.lo, part.rows.hi)
		right := b.slice(block{interval{0, b.Rows}, part.cols})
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

// activation returns the fields of a routine's argument for Relu and Ceiling.
func (e *Epilogue[T]) activation() (relu int, ceiling T) {
	switch {
	case !e.Relu:
		return 0, 0
	case e.Ceiling == 0:
		return 1, 0
	}
	return 2, e.Ceiling
}

// from returns the epilogue of the part of a result that starts at an element and a column.
func (e *Epilogue[T]) from(at, column int) Epilogue[T] {
	return Epilogue[T]{
		Bias: from(e.Bias, column), Add: from(e.Add, at), Relu: e.Relu, Ceiling: e.Ceiling, Mask: from(e.Mask, at),
	}
}

func checkGemmSizes[T Float](c, a, b *Matrix[T], e *Epilogue[T]) {
	require(a.Rows == c.Rows && b.Cols == c.Cols && b.Rows == a.Cols && !c.Transposed, "Gemm: the shapes do not match")
	require(a.valid() && b.valid() && e.fits(len(c.Data), c.Rows, c.Cols, c.Stride),
		"Gemm: a matrix does not fit its slice")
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
