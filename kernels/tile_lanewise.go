package kernels

// runLanewise is run for a tile in which each column has elements of a to itself:
//
//	c[i*cStride+j] = epilogue(Σ over g in segments, p < k of
//	                          a[g.a+i*aStride+p*aStep+j] · b[g.b+p*bStride+j])
//
// It loads a vector for every multiply-add, so it is for convolutions that have too few
// filters in a group to fill the columns of an ordinary tile. m and n are at least 1.
func (x *tile[T]) runLanewise(s *Set, w *Workspace) {
	require(x.fits(len(x.c), x.m, x.n, x.cStride), "tile: c or its epilogue does not fit")
	if x.k == 0 || len(x.segments) == 0 {
		x.storeZeros()
		return
	}
	aRoom := room(room(len(x.a), x.m, x.aStride), x.k, x.aStep) - x.n
	bRoom := room(len(x.b), x.k, x.bStride) - x.n
	for _, g := range x.segments {
		require(g.a >= 0 && g.a <= aRoom && g.b >= 0 && g.b <= bRoom, "tile: a segment lies outside a or b")
	}
	t, p := tableOf[T](s), &scratchOf[T](w).panel
	rows := max(2*span/(len(x.segments)*x.k), 8)
	x.describe(p)
	for i := 0; i < x.m; i += rows {
		p.m = min(rows, x.m-i)
		for j := 0; j < x.n; j += t.lanes {
			at := i*x.cStride + j
			p.n, p.c, p.a, p.b = min(t.lanes, x.n-j), x.c[at:], x.a[i*x.aStride+j:], x.b[j:]
			p.bias, p.add, p.mask = from(x.Bias, j), from(x.Add, at), from(x.Mask, at)
			if p.n == t.lanes {
				t.lanewise.whole(p)
			} else {
				t.lanewise.partial(p)
			}
		}
	}
	p.c, p.a, p.b, p.bias, p.add, p.mask, p.segments = nil, nil, nil, nil, nil, nil, nil
}

// lanewiseGo is the portable micro-kernel of runLanewise.
func lanewiseGo[T Float](p *panel[T]) {
	var room [blasSide]T // the most lanes of any table
	sums := room[:p.n]
	for i := range p.m {
		clear(sums)
		for _, g := range p.segments {
			for q := range p.k {
				a, b := p.a[g.a+i*p.aStride+q*p.aStep:][:len(sums)], p.b[g.b+q*p.bStride:][:len(sums)]
				for j := range sums {
					sums[j] += a[j] * b[j]
				}
			}
		}
		for j, sum := range sums {
			p.store(i, j, sum)
		}
	}
}
