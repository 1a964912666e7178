package kernels

// blockedProduct keeps a block of a in the L2 cache while each panel of b passes
// over it. Only the runs of k affect rounding, and they depend on k alone.
type blockedProduct[T Float] struct {
	c, a, b Matrix[T]
	// If packed or stored has data, its columns from first on stand for b, which may say that they are rows.
	stored               Stored
	packed               packedPanels[T]
	first                int
	height, depth, width int  // of a block of a, and of a panel of b
	listed               bool // the caller has listed what to prefetch
}

func gemmBlocked[T Float](s *Set, w *scratch[T], c, a, b *Matrix[T], e *Epilogue[T]) {
	g := blockedProduct[T]{c: *c, a: *a, b: *b}
	g.run(s, w, e)
}

func (g *blockedProduct[T]) run(s *Set, w *scratch[T], e *Epilogue[T]) {
	t, m, n, k := tableOf[T](s), g.c.Rows, g.c.Cols, g.a.Cols
	g.height, g.depth, g.width = m, t.runOf(k), t.width()
	bytes := g.depth * sizeOf[T]() // in a row of the block
	if t.rounds {
		bytes = bytes * 3 / 4
	}
	if limit := s.caches.L2 / 2; m*bytes > limit {
		g.height = evenPart(m, max(limit/bytes, rowQuantum), rowQuantum)
	}
	fetches := !g.listed && (m+n)*k*sizeOf[T]() > s.caches.L2/4 && g.depth >= 64 && m >= 4
	inPlace := m <= inPlaceRows && !fetches && !t.rounds && g.b.Data != nil && !g.b.Transposed
	if inPlace {
		g.width = n // no panel is packed, so one call can take them all
	}
	x := tile[T]{cStride: g.c.Stride, segments: w.origin[:]}
	var part Matrix[T]
	for i := 0; i < m; i += g.height {
		x.m = min(g.height, m-i)
		for p := 0; p < k; p += g.depth {
			if inPlace && p > 0 && m == 1 && n <= t.lanes && t.addRuns != nil {
				p = g.addRuns(t, &w.panel, p)
			}
			run := interval{p, min(p+g.depth, k)}
			part.setSlice(&g.a, block{interval{i, i + x.m}, run})
			x.useBlock(s, w, &part, n)
			for j := 0; j < n; j += x.n {
				at := i*g.c.Stride + j
				x.n, x.c = g.panelAt(j), g.c.Data[at:]
				x.chain(e, at, j, p == 0, p+g.depth >= k)
				if fetches {
					g.expectNext(s, w, i, p, j)
				}
				switch {
				case g.stored.Data != nil:
					g.runStored(s, w, &x, g.storedBlock(run, j, x.n))
				case g.packed.data == nil:
					part.setSlice(&g.b, block{run, interval{j, j + x.n}})
					x.runPanel(s, w, &part)
				default:
					panel := g.packed.panel(t, p, g.first+j)
					x.b, x.bStride = panel.Data, panel.Stride
					x.runUnchecked(t, w)
				}
			}
		}
	}
	w.forget()
}

// addRuns adds several runs at a time to a result of one vector, from p on, and returns where it stopped.
// It leaves the last run, which has the epilogue.
func (g *blockedProduct[T]) addRuns(t *table[T], x *panel[T], p int) int {
	_, x.aStep = g.a.steps()
	x.c, x.n, x.k, x.bStride = g.c.Data, g.c.Cols, g.depth, g.b.Stride
	x.aStride, x.cStride = g.depth*x.aStep, g.depth*x.bStride
	for ; p+runsAtOnce*g.depth < g.a.Cols; p += runsAtOnce * g.depth {
		x.a, x.b = g.a.Data[p*x.aStep:], g.b.Data[p*x.bStride:]
		t.addRuns(x)
	}
	x.release()
	return p
}

// runOf returns how much of k is summed in registers.
func (t *table[T]) runOf(k int) int {
	if t.rounds {
		return evenPart(k, 2*t.depth, 32)
	}
	return evenPart(k, t.depth, 16)
}

// panelAt returns how many columns to take from j on.
func (g *blockedProduct[T]) panelAt(j int) int { return min(g.width-(g.first+j)%g.width, g.c.Cols-j) }

// expectNext lists the panel of b after that at (p, j), and a share of the block of a after that at (i, p).
func (g *blockedProduct[T]) expectNext(s *Set, w *scratch[T], i, p, j int) {
	t, m, n, k := tableOf[T](s), g.c.Rows, g.c.Cols, g.a.Cols
	w.forget()
	end, nextP := j+g.panelAt(j), p+g.depth
	if nextP >= k {
		i, nextP = i+g.height, 0
	}
	if i < m {
		a := g.a.slice(block{interval{i, min(i+g.height, m)}, interval{nextP, min(nextP+g.depth, k)}})
		if a.Transposed {
			a = a.T()
		}
		w.expect(t, a.SliceRows(a.Rows*j/n, a.Rows*end/n))
	}
	if end == n {
		end, p = 0, nextP
		if i >= m {
			return
		}
	}
	switch {
	case g.stored.Data != nil:
		w.expectStored(t, &g.stored, g.storedBlock(interval{p, min(p+g.depth, k)}, end, g.panelAt(end)))
	case g.packed.data != nil:
		w.expect(t, g.packed.panel(t, p, g.first+end))
	default:
		w.expect(t, g.b.slice(block{interval{p, min(p+g.depth, k)}, interval{end, end + g.panelAt(end)}}))
	}
}

// useBlock points x at a block of the left factor, for a product with n columns. A block
// that is read often enough is packed if it is transposed, or so strewn that it would get
// few of the L2 cache's sets and of the TLB's entries.
func (x *tile[T]) useBlock(s *Set, w *scratch[T], a *Matrix[T], n int) {
	t := tableOf[T](s)
	if t.rounds {
		x.pairLeft(s, w, *a, n)
		return
	}
	x.a, x.k = a.Data, a.Cols
	x.aStride, x.aStep = a.steps()
	strewn := n >= 256 && (x.m*x.aStride+x.k*x.aStep)*sizeOf[T]() >= s.caches.L2
	if strewn || a.Transposed && n >= 8*t.width() && x.k >= 64 {
		x.a, x.aStride, x.aStep = w.packedA.take(x.m*planeSize(x.k)), planeSize(x.k), 1
		Transpose(s, view(x.a, x.m, x.k, x.aStride), a.T())
	}
}

// inPlaceRows is the most rows of a that do not repay the packing of b.
const inPlaceRows = 8

// runPanel runs x on a block of the right factor, packing it unless it is read only once
// or already lies close together.
func (x *tile[T]) runPanel(s *Set, w *scratch[T], b *Matrix[T]) {
	t := tableOf[T](s)
	if t.rounds {
		x.pairRight(t, w, *b)
		x.runUnchecked(t, w)
		return
	}
	x.b, x.bStride = b.Data, b.Stride
	if !b.Transposed && (x.m <= inPlaceRows || x.k*b.Stride*sizeOf[T]() <= s.caches.L1) {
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
