package kernels

// PackedSize returns the length of a matrix that [PackMatrix] has packed, for any set.
func PackedSize(rows, cols int) int { return rows * roundUp(cols, maxLanes) }

// PackMatrix stores b in the order in which [GemmPacked] reads it with the same set.
func PackMatrix[T Float](s *Set, w *Workspace, packed []T, b Matrix[T]) {
	require(b.valid() && len(packed) == PackedSize(b.Rows, b.Cols), "PackMatrix: the sizes do not match")
	clear(packed)
	t, panels := tableOf[T](s), packedPanels[T]{packed, b.Rows, b.Cols}
	for p := 0; p < b.Rows; p += t.runOf(b.Rows) {
		for j := 0; j < b.Cols; j += t.width() {
			src := b.slice(block{interval{p, min(p+t.runOf(b.Rows), b.Rows)}, interval{j, min(j+t.width(), b.Cols)}})
			if panel := panels.panel(t, p, j); t.rounds {
				t.pair(&scratchOf[T](w).row, panel.Data, panel.Stride, src)
			} else {
				Transpose(s, panel, src.T())
			}
		}
	}
}

// GemmPacked is [GemmPart], with the same bits, for a right factor from [PackMatrix]. It is
// faster where a has few rows.
func GemmPacked[T Float](s *Set, w *Workspace, c, a Matrix[T], packed []T, e Epilogue[T], p Part) {
	require(a.Rows == c.Rows && len(packed) == PackedSize(a.Cols, c.Cols) && !c.Transposed,
		"Gemm: the shapes do not match")
	require(a.valid() && e.fits(len(c.Data), c.Rows, c.Cols, c.Stride), "Gemm: a matrix does not fit its slice")
	if a.Cols == 0 {
		GemmPart(s, w, c, a, Dense(packed, 0, c.Cols), e, p)
		return
	}
	for part := productGrid(c.Rows, c.Cols).share(p); part.next(); {
		g := blockedProduct[T]{
			c: c.slice(part.block), a: a.SliceRows(part.rows.lo, part.rows.hi),
			packed: packedPanels[T]{packed, a.Cols, c.Cols}, first: part.cols.lo,
		}
		epilogue := e.from(part.rows.lo*c.Stride+part.cols.lo, part.cols.lo)
		g.run(s, scratchOf[T](w), &epilogue)
	}
}

// packedPanels is the right factor of a product in the order in which it is read: for each
// run of k, each panel in turn.
type packedPanels[T Float] struct {
	data       []T
	rows, cols int
}

// panel returns the rest of the panel that has column j, in the run of k that starts at p.
func (b *packedPanels[T]) panel(t *table[T], p, j int) Matrix[T] {
	depth, skip := min(t.runOf(b.rows), b.rows-p), j%t.width()
	if t.rounds {
		p, depth = p/2, pairsOf(depth)
	}
	n := min(t.width(), b.cols-(j-skip))
	return view(b.data[PackedSize(p, b.cols)+(j-skip)*depth+skip:], depth, n-skip, roundUp(n, min(t.lanes, maxLanes)))
}
