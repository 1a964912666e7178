package kernels

// Format is a way to store a matrix of weights in fewer bits than float32. Its bytes are the same
// for every set, and little-endian, so they can be saved.
type Format uint8

// The formats. The first two are row-major, and quantized.go describes the others.
const (
	Float16  Format = iota // IEEE 754 half precision
	Bfloat16               // the upper half of a float32
	Qint8                  // 8 bits, with a scale for each row
	Qint4                  // 4 bits, with a scale for each 32 elements of a row
)

func (f Format) quantized() bool { return f >= Qint8 }

// Bytes returns the size of a matrix in this format.
func (f Format) Bytes(rows, cols int) int {
	if f.quantized() {
		return ceilDiv(rows, PanelRows) * f.layout(cols).bytes
	}
	return 2 * rows * cols
}

// Stored is a matrix of weights in some Format.
type Stored struct {
	Data       []byte
	Format     Format
	Rows, Cols int
}

func (b *Stored) check() {
	require(b.Format <= Qint4 && min(b.Rows, b.Cols) >= 0 && max(b.Rows, b.Cols) <= longestSide &&
		len(b.Data) == b.Format.Bytes(b.Rows, b.Cols), "a stored matrix does not fit its slice")
}

// storedRoutines is the part of a table for stored weights. Those for halves are listed by Format,
// and those for quantized weights by Format - Qint8.
type storedRoutines[T Float] struct {
	// widenHalves takes whole vectors in each row. The strides are in elements.
	widenHalves [2]func(dst []T, x []byte, rows, cols, dstStride, xStride int)
	// halfTiles[f][m-1] is for m rows. Without them products decode panels, with the same bits.
	halfTiles [2][]storedKernel[T]

	searchScales func(dst, x []T, groups int)
	encodeGroups [2]func(dst []byte, x, factors []T, groups, factorStep int)
	decodeGroups [2]func(dst []T, x, factors []byte, rowScales []T, groups int)
	quantizeLeft func(dst []byte, x []T, groups, dstStride int, zero T)
	// quantizedTiles are for those formats, and roundingTiles for a BlockMatrix of as many bits.
	quantizedTiles, roundingTiles [2]integerKernels[T]
	dots                          bool

	// blockTiles[i][m-1] is for m rows of floats and a BlockMatrix of 2<<i bits. They are optional, as halfTiles are.
	blockTiles [3][]storedKernel[T]
}

// integerKernels multiply integers. integerTiles[m-1] is for m rows and one panel. If the processor has dot products,
// dotTiles stand in for them, and dotPairs, if there are any, take two panels. All give the same bits.
type integerKernels[T Float] struct{ integerTiles, dotTiles, dotPairs []storedKernel[T] }

// storedKernel is a micro-kernel for so many columns of a result.
type storedKernel[T Float] struct {
	cols int
	run  func(*storedTile[T])
}

func portableStored[T Float]() (r storedRoutines[T]) {
	r.searchScales, r.quantizeLeft = searchScalesGo[T], quantizeLeftGo[T]
	for i := range 2 {
		half, integer := Float16+Format(i), Qint8+Format(i)
		r.widenHalves[i] = func(dst []T, x []byte, rows, cols, dstStride, xStride int) {
			widenHalvesGo(half, dst, x, rows, cols, dstStride, xStride)
		}
		r.encodeGroups[i] = func(dst []byte, x, factors []T, groups, factorStep int) {
			encodeGroupsGo(integer, dst, x, factors, groups, factorStep)
		}
		r.decodeGroups[i] = func(dst []T, x, factors []byte, rowScales []T, groups int) {
			decodeGroupsGo(integer, dst, x, factors, rowScales, groups)
		}
		for rows := 1; rows <= 4; rows++ {
			add := func(k *integerKernels[T], tile func(Format, int, *storedTile[T])) {
				k.integerTiles = append(k.integerTiles,
					storedKernel[T]{PanelRows, func(x *storedTile[T]) { tile(integer, rows, x) }})
			}
			add(&r.quantizedTiles[i], integerTileGo[T])
			add(&r.roundingTiles[i], roundingTileGo[T])
		}
	}
	return r
}

// DecodeRow stores a row of b in dst.
func DecodeRow(s *Set, dst []float32, b Stored, row int) {
	b.check()
	require(len(dst) == b.Cols && 0 <= row && row < b.Rows, "DecodeRow: the matrix has no such row")
	if b.Format.quantized() {
		b.dequantizeRow(dst, row)
	} else {
		FromHalves(s, dst, b.Data[2*row*b.Cols:][:2*b.Cols], b.Format)
	}
}

// GemmStored is [GemmPart] for the right factor b, or its transpose. a may not be Transposed.
//
// A product with the transpose of a quantized b rounds a to 8 bits, with a scale for each 32 elements
// of a row, and multiplies integers. Any other has the bits of [Gemm] on the decoded b.
func GemmStored(s *Set, w *Workspace, c, a Matrix[float32], b Stored, transposed bool, e Epilogue[float32], p Part) {
	b.check()
	depth, cols := b.Rows, b.Cols
	if transposed {
		depth, cols = cols, depth
	}
	require(a.Rows == c.Rows && a.Cols == depth && c.Cols == cols && !a.Transposed && !c.Transposed,
		"Gemm: the shapes do not match")
	require(a.valid() && e.fits(len(c.Data), c.Rows, c.Cols, c.Stride), "Gemm: a matrix does not fit its slice")
	if depth == 0 {
		GemmPart(s, w, c, a, Dense[float32](nil, 0, cols), e, p)
		return
	}
	scratch, grid := scratchOf[float32](w), productGrid(c.Rows, c.Cols)
	var integers integerFactor[float32]
	if transposed && b.Format.quantized() {
		l := b.Format.layout(b.Cols)
		integers = integerFactor[float32]{
			data: b.Data, format: b.Format, panelLayout: l, steps: l.groups,
			kernels: &s.f32.quantizedTiles[b.Format-Qint8],
		}
		grid = integers.grid(c.Rows, c.Cols)
	}
	for part := grid.share(p); part.next(); {
		g := blockedProduct[float32]{
			c: c.slice(part.block), a: a.SliceRows(part.rows.lo, part.rows.hi),
			b: Matrix[float32]{Transposed: transposed}, stored: b, first: part.cols.lo,
		}
		epilogue := e.from(part.rows.lo*c.Stride+part.cols.lo, part.cols.lo)
		switch {
		case g.c.Rows == 0:
		case transposed && b.Format.quantized():
			g.runIntegers(s, scratch, &epilogue, &integers)
		case transposed:
			g.runHalves(s, scratch, &epilogue)
		default:
			g.run(s, scratch, &epilogue)
		}
	}
}

// storedBlock returns the block of the stored matrix that is a run of k by some of g's columns.
func (g *blockedProduct[T]) storedBlock(run interval, j, n int) block {
	cols := interval{g.first + j, g.first + j + n}
	if g.b.Transposed {
		return block{cols, run}
	}
	return block{run, cols}
}

// runStored is runPanel for a block of g's stored matrix.
func (g *blockedProduct[T]) runStored(s *Set, w *scratch[T], x *tile[T], at block) {
	t := tableOf[T](s)
	panel := view[T](nil, at.rows.size(), at.cols.size(), t.wholeVectors(at.cols.size()))
	switch {
	case g.stored.Format.quantized():
		panel.Data = w.decoded.take(panel.Rows * panel.Stride)
		t.dequantize(w, panel, &g.stored, at)
	case g.b.Transposed:
		panel = view[T](nil, panel.Cols, panel.Rows, t.wholeVectors(panel.Rows))
		panel.Data = w.decoded.take(panel.Rows * panel.Stride)
		t.widenTransposed(w, panel, &g.stored, at)
	default:
		panel.Data = w.decoded.take(panel.Rows * panel.Stride)
		t.widenBlock(panel, &g.stored, at)
	}
	if t.rounds {
		x.pairRight(t, w, panel)
	} else {
		x.b, x.bStride = panel.Data, panel.Stride
	}
	x.runUnchecked(t, w)
}

// expectStored is expect for a block of a stored matrix.
func (w *scratch[T]) expectStored(t *table[T], b *Stored, at block) {
	if !b.Format.quantized() {
		w.expectRows(t, address(b.Data[2*(at.rows.lo*b.Cols+at.cols.lo):]), at.rows.size(), 2*at.cols.size(), 2*b.Cols)
		return
	}
	l := b.Format.layout(b.Cols)
	panel, group := at.rows.lo/PanelRows, at.cols.lo/groupSize
	w.expectRows(t, address(b.Data[panel*l.bytes+l.weights+group*l.groupBytes:]), ceilDiv(at.rows.hi, PanelRows)-panel,
		(ceilDiv(at.cols.hi, groupSize)-group)*l.groupBytes, l.bytes)
}

// aim points x at the part of a result that starts at a row and a column, for one piece of a sum, as
// tile.chain does.
func (x *storedTile[T]) aim(c *Matrix[T], e *Epilogue[T], i, j int, first, last bool) {
	at := i*c.Stride + j
	x.c, x.cStride = c.Data[at:], c.Stride
	x.bias, x.add, x.mask, x.relu = nil, x.c, nil, 0
	if first {
		x.bias, x.add = from(e.Bias, j), from(e.Add, at)
	}
	if last {
		x.mask = from(e.Mask, at)
		x.relu, x.ceiling = e.activation()
	}
}

// release drops the references to a caller's slices.
func (x *storedTile[T]) release() {
	x.c, x.bias, x.add, x.mask, x.a, x.b = nil, nil, nil, nil, nil, nil
	x.scales.data, x.zeros.data = nil, nil
}

// finish passes rows × cols of x's sums through its epilogue.
func (x *storedTile[T]) finish(rows, cols int) {
	p := panel[T]{c: x.c, bias: x.bias, add: x.add, mask: x.mask, cStride: x.cStride, relu: x.relu, ceiling: x.ceiling}
	for i := range rows {
		for j, sum := range x.sums[i*PanelRows:][:cols] {
			p.store(i, j, sum)
		}
	}
}
