package kernels

// tile is a batch-reduce product, the base of Gemm, convolution and attention.
// For i < m and j < n,
//
//	c[i*cStride+j] = epilogue(Σ over g in segments, p < k of
//	                          a[g.a+i*aStride+p*aStep] · b[g.b+p*bStride+j])
//
// Nothing is packed: a is read in place with any strides from zero up, and so
// is b, whose rows are contiguous. Each element is one running sum from zero,
// in the order of the segments and then of p, so its bits do not depend on m, n
// or where it lies. Keep len(segments)·k to a few thousand, for accuracy, and
// chain longer sums through Add. No segments, or k = 0, give a sum of zero.
//
// It is fastest when the table.width columns of b that are in use at a time stay
// in the L2 cache, with rows that start on cache lines, and when m is large,
// since one assembly call loops over many rows.
type tile[T Float] struct {
	c, a, b          []T
	m, n, k          int
	cStride, bStride int
	aStride, aStep   int
	segments         []segment // Workspace-owned or long-lived: it escapes
	paired           bool      // a and b hold pairs of bfloat16, and k counts pairs
	Epilogue[T]
}

// callWork bounds the multiply-adds of one micro-kernel call: some 35 µs.
const callWork = 2 << 20

// rowQuantum is a multiple of every micro-kernel's height.
const rowQuantum = 24

// width is the most columns that one micro-kernel call covers.
func (t *table[T]) width() int { return t.lanes * len(t.panels) }

// run checks the tile's bounds and computes it.
func (x *tile[T]) run(s *Set, w *Workspace) {
	require(x.k >= 0 && x.fits(len(x.c), x.m, x.n, x.cStride), "tile: c or its epilogue does not fit")
	if x.m == 0 || x.n == 0 {
		return
	}
	if x.k > 0 {
		aLeft := remaining(remaining(len(x.a), x.m, x.aStride), x.k, x.aStep)
		bLeft := remaining(len(x.b), x.k, x.bStride) - x.n
		for _, g := range x.segments {
			require(g.a >= 0 && g.a < aLeft && g.b >= 0 && g.b <= bLeft, "tile: a segment lies outside a or b")
		}
	}
	x.runUnchecked(tableOf[T](s), scratchOf[T](w))
}

// runUnchecked is run for callers that have proved the bounds, and m, n > 0.
func (x *tile[T]) runUnchecked(t *table[T], w *scratch[T]) {
	if x.k == 0 || len(x.segments) == 0 {
		x.storeZeros()
		return
	}
	width, rows := t.width(), x.m
	if perRow := len(x.segments) * max(x.k, 16) * width; rows*perRow > callWork {
		rows = max(callWork/perRow/rowQuantum*rowQuantum, rowQuantum/2)
	}
	p := &w.panel
	x.describe(p)
	j := 0
	if wide := rowVectors * t.lanes; x.m == 1 && t.wideRow != nil && !x.paired && len(x.segments) == 1 {
		for g := x.segments[0]; j+wide <= x.n; j += wide {
			p.a, p.b, p.c = x.a[g.a:], x.b[g.b+j:], x.c[j:]
			p.bias, p.add, p.mask = from(x.Bias, j), from(x.Add, j), from(x.Mask, j)
			t.wideRow(p)
		}
	}
	for ; j < x.n; j += width {
		p.n, p.b, p.bias = min(width, x.n-j), x.b[j:], from(x.Bias, j)
		kernel := t.panelFor(p.n, x.paired)
		for i := 0; i < x.m; i += rows {
			at := i*x.cStride + j
			p.m, p.a, p.c = min(rows, x.m-i), x.a[i*x.aStride:], x.c[at:]
			p.add, p.mask = from(x.Add, at), from(x.Mask, at)
			kernel(p)
		}
	}
	p.release()
}

// release drops the references to a caller's slices.
func (p *panel[T]) release() {
	p.c, p.a, p.b, p.bias, p.add, p.mask, p.segments = nil, nil, nil, nil, nil, nil, nil
}

// chain sets the epilogue for one piece of a long sum, whose result starts at the
// given element and column of e's. The first takes the addends, and the last the activation.
func (x *tile[T]) chain(e *Epilogue[T], at, column int, first, last bool) {
	x.Bias, x.Add, x.Relu, x.Mask = nil, x.c, false, nil
	if first {
		x.Bias, x.Add = from(e.Bias, column), from(e.Add, at)
	}
	if last {
		x.Relu, x.Ceiling, x.Mask = e.Relu, e.Ceiling, from(e.Mask, at)
	}
}

// describe makes p the whole of x.
func (x *tile[T]) describe(p *panel[T]) {
	p.c, p.a, p.b, p.bias, p.add, p.mask, p.segments = x.c, x.a, x.b, x.Bias, x.Add, x.Mask, x.segments
	p.m, p.n, p.k = x.m, x.n, x.k
	p.cStride, p.bStride, p.aStride, p.aStep = x.cStride, x.bStride, x.aStride, x.aStep
	p.relu, p.ceiling = x.activation()
}

// panelFor returns the micro-kernel for 1 to width columns.
func (t *table[T]) panelFor(n int, paired bool) func(*panel[T]) {
	i, panels := 0, t.panels
	if paired {
		panels = t.pairPanels
	}
	for ; n > t.lanes; n -= t.lanes {
		i++
	}
	if n == t.lanes {
		return panels[i].whole
	}
	return panels[i].partial
}

// storeZeros applies the epilogue to an empty sum.
func (x *tile[T]) storeZeros() {
	var p panel[T]
	x.describe(&p)
	for i := range x.m {
		for j := range x.n {
			p.store(i, j, 0)
		}
	}
}

// from is x[i:] for an optional slice.
func from[T Float](x []T, i int) []T {
	if len(x) == 0 {
		return nil
	}
	return x[i:]
}
