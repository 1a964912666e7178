package kernels

// Convolutions that cannot fill the columns of an ordinary tile run it in another form.

func (x *tile[T]) runForm(s *Set, w *Workspace, form convForm) {
	switch form {
	case acrossGroups:
		x.runLanewise(s, w)
	case acrossDepth:
		x.runColumn(s, w)
	default:
		x.run(s, w)
	}
}

// repeat runs x n times, and moves a and c on by the given steps in between. Where a run is as
// short as a call's checks, it checks only the first and the last.
func (x *tile[T]) repeat(s *Set, w *Workspace, form convForm, n, aStep, cStep int) {
	t, p, y := tableOf[T](s), &scratchOf[T](w).panel, *x
	small := form == acrossFilters && x.n <= t.width() && len(x.segments) > 0 &&
		x.m*len(x.segments)*x.k*t.width() <= callWork
	for i := range n {
		if small && i > 0 && i < n-1 {
			continue
		}
		y.c, y.Add, y.Mask = x.c[i*cStep:], from(x.Add, i*cStep), from(x.Mask, i*cStep)
		if len(x.segments) == 0 {
			y.runEmpty(s, w)
		} else {
			y.a = x.a[i*aStep:]
			y.runForm(s, w, form)
		}
	}
	if small && n > 2 {
		x.describe(p)
		for i, kernel := 1, t.panelFor(x.n, x.paired); i < n-1; i++ {
			p.c, p.a, p.add, p.mask = p.c[cStep:], p.a[aStep:], from(p.add, cStep), from(p.mask, cStep)
			kernel(p)
		}
		p.release()
	}
}

// runLanewise is run for a tile in which each column has elements of a to itself:
//
//	c[i*cStride+j] = epilogue(Σ over g in segments, p < k of
//	                          a[g.a+i*aStride+p*aStep+j] · b[g.b+p*bStride+j])
//
// It loads a vector for every multiply-add. m and n are at least 1.
func (x *tile[T]) runLanewise(s *Set, w *Workspace) {
	require(x.fits(len(x.c), x.m, x.n, x.cStride), "tile: c or its epilogue does not fit")
	if x.k == 0 || len(x.segments) == 0 {
		x.storeZeros()
		return
	}
	aLeft := remaining(remaining(len(x.a), x.m, x.aStride), x.k, x.aStep) - x.n
	bLeft := remaining(len(x.b), x.k, x.bStride) - x.n
	for _, g := range x.segments {
		require(g.a >= 0 && g.a <= aLeft && g.b >= 0 && g.b <= bLeft, "tile: a segment lies outside a or b")
	}
	x.runLanewiseUnchecked(tableOf[T](s), scratchOf[T](w))
}

// runLanewiseUnchecked is for callers that have proved the bounds, and that there are terms.
// Its aStep may be negative.
func (x *tile[T]) runLanewiseUnchecked(t *table[T], w *scratch[T]) {
	p, rows := &w.panel, x.m
	if perRow := len(x.segments) * x.k * t.wholeVectors(x.n); rows*perRow > callWork/8 {
		rows = roundUp(max(callWork/8/perRow, 1), lanewiseRows)
	}
	x.describe(p)
	for i := 0; i < x.m; i += rows {
		at := i * x.cStride
		p.m, p.c, p.a, p.add, p.mask = min(rows, x.m-i), x.c[at:], x.a[i*x.aStride:], from(x.Add, at), from(x.Mask, at)
		t.lanewise(p)
	}
	p.release()
}

// lanewiseRows is the height of the micro-kernel of runLanewise.
const lanewiseRows = 3

// lanewiseGo is its portable twin.
func lanewiseGo[T Float](p *panel[T]) {
	var buffer [64]T
	for i := range p.m {
		for left := 0; left < p.n; left += len(buffer) {
			sums := buffer[:min(len(buffer), p.n-left)]
			clear(sums)
			for _, g := range p.segments {
				for q := range p.k {
					a, b := p.a[g.a+i*p.aStride+q*p.aStep+left:][:len(sums)], p.b[g.b+q*p.bStride+left:][:len(sums)]
					for j := range sums {
						sums[j] += a[j] * b[j]
					}
				}
			}
			for j, sum := range sums {
				p.store(i, left+j, sum)
			}
		}
	}
}

// runColumn is run for one column, with aStep and bStride of 1. It takes a vector of partial
// sums for each row, and then the sum of its lanes.
func (x *tile[T]) runColumn(s *Set, w *Workspace) {
	t := tableOf[T](s)
	b, _ := startRows[T](w, t.lanes)
	b.x = scratchOf[T](w).row.take(blockRows * t.lanes)
	lanes := tile[T]{
		c: b.x, cStride: t.lanes, aStride: x.aStride, aStep: t.lanes, bStride: t.lanes, segments: x.segments,
	}
	var result panel[T]
	x.describe(&result)
	for i := 0; i < x.m; i += blockRows {
		lanes.m, lanes.a, lanes.b = min(blockRows, x.m-i), x.a[i*x.aStride:], x.b
		lanes.n, lanes.k, lanes.Add = t.lanes, x.k/t.lanes, nil
		lanes.runLanewise(s, w)
		if whole := lanes.k * t.lanes; whole < x.k {
			lanes.n, lanes.k, lanes.a, lanes.b, lanes.Add = x.k-whole, 1, lanes.a[whole:], x.b[whole:], lanes.c
			lanes.runLanewise(s, w)
		}
		b.rows = lanes.m
		t.rowSum(b)
		for row, sum := range b.first[:lanes.m] {
			result.store(i+row, 0, sum)
		}
	}
	b.release()
}

// runEmpty stores an empty sum. A product of zeros passes through the epilogue much faster
// than a tile with no segments does.
func (x *tile[T]) runEmpty(s *Set, w *Workspace) {
	scratch := scratchOf[T](w)
	zeros := scratch.row.take(x.n)
	clear(zeros)
	empty := tile[T]{
		c: x.c, a: zeros, b: zeros, m: x.m, n: x.n, k: 1, cStride: x.cStride, segments: scratch.origin[:],
		Epilogue: x.Epilogue,
	}
	empty.run(s, w)
}
