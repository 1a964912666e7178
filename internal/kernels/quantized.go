package kernels

import (
	"math"

	"github.com/x448/float16"
)

// A quantized matrix is a list of panels of 16 rows, padded with zeros to whole panels and to whole
// groups of 32 columns. A panel has:
//
//   - A float32 scale for each row.
//   - In Qint4, for each group, a float16 factor of each row's scale. They are padded to whole lines.
//   - For each group, lines of 64 bytes with 4 bytes for each row, as a dot product instruction takes
//     them. In Qint8 line i has the columns 4i to 4i+3. In Qint4 the low halves of its bytes have the
//     columns 8i to 8i+3, and the high halves the next four.
//
// A weight is its scale times its integer less 128, or less 8.

// PanelRows is how many rows are quantized together.
const PanelRows = 16

const (
	groupElements = PanelRows * groupSize
	factorBytes   = 2 * PanelRows // the float16 of one group
)

// panelLayout gives the sizes in a panel.
type panelLayout struct {
	groups, groupBytes int
	weights, bytes     int // where the integers start and end
}

func (f Format) layout(cols int) panelLayout {
	l := panelLayout{groups: ceilDiv(cols, groupSize), groupBytes: groupElements, weights: cacheLine}
	if f == Qint4 {
		l.groupBytes, l.weights = groupElements/2, cacheLine+roundUp(l.groups*factorBytes, cacheLine)
	}
	l.bytes = l.weights + l.groups*l.groupBytes
	return l
}

// zero returns the integer that stands for 0.
func (f Format) zero() int {
	if f == Qint4 {
		return 8
	}
	return 128
}

// integerAt returns the integer of a row and a column, among the groups that x starts with.
func (f Format) integerAt(x []byte, row, col int) int {
	if f == Qint4 {
		return int(x[col/8*cacheLine+4*row+col%4] >> (col & 4) & 15)
	}
	return int(x[col/4*cacheLine+4*row+col%4])
}

// Quantize stores x as the rows of dst from PanelRows·panel on. x has that many rows, or all that are
// left. It reports false if one of them holds a NaN or an infinity.
func Quantize(s *Set, w *Workspace, dst Stored, panel int, x Matrix[float32]) bool {
	dst.check()
	require(dst.Format.quantized() && panel >= 0 && x.Rows > 0 && x.Rows == min(PanelRows, dst.Rows-panel*PanelRows) &&
		x.Cols == dst.Cols && x.valid() && !x.Transposed, "Quantize: the sizes do not match")
	const stretch = 8 // groups at a time
	t, scratch, l := &s.f32, scratchOf[float32](w), dst.Format.layout(dst.Cols)
	out := dst.Data[panel*l.bytes:][:l.bytes]
	clear(out[:l.weights])
	var scales [PanelRows]float32
	for i := range x.Rows {
		var most float32
		for j := 0; j < x.Cols; j += span {
			part := x.Data[i*x.Stride+j:][:min(span, x.Cols-j)]
			most = max(most, t.max(part), -t.min(part))
		}
		if !(most <= math.MaxFloat32) {
			return false
		}
		scales[i] = most / float32(dst.Format.zero()-1)
		putFloat(out[4*i:], scales[i])
	}
	columns, factors := scratch.decoded.take(stretch*groupElements), scratch.row.take(stretch*PanelRows)
	for g := 0; g < l.groups; g += stretch {
		groups := min(stretch, l.groups-g)
		cols := min(groups*groupSize, x.Cols-g*groupSize)
		if x.Rows < PanelRows || cols < groups*groupSize {
			clear(columns)
		}
		t.transposeBlock(columns, x.Data[g*groupSize:], x.Rows, cols, PanelRows, x.Stride)
		step := 0
		if dst.Format == Qint4 {
			step = PanelRows
			t.searchScales(factors, columns, groups)
			roundScales(out[cacheLine+g*factorBytes:], factors[:groups*PanelRows], &scales)
		} else {
			copy(factors, scales[:])
		}
		for i, scale := range factors[:max(groups*step, PanelRows)] {
			factors[i] = 0
			if max(scale, -scale) >= 0x1p-126 {
				factors[i] = 1 / scale
			}
		}
		t.encodeGroups[dst.Format-Qint8](out[l.weights+g*l.groupBytes:], columns, factors, groups, step)
	}
	return true
}

// roundScales stores the groups' scales as factors of their rows', and makes them what those stand for.
func roundScales(dst []byte, scales []float32, ofRows *[PanelRows]float32) {
	for i, scale := range scales {
		var factor float16.Float16
		if row := ofRows[i%PanelRows]; row > 0 {
			factor = float16.Fromfloat32(scale / row)
		}
		dst[2*i], dst[2*i+1], scales[i] = byte(factor), byte(factor>>8), factor.Float32()*ofRows[i%PanelRows]
	}
}

// dequantizeRow stores a row of b in dst.
func (b *Stored) dequantizeRow(dst []float32, row int) {
	l := b.Format.layout(b.Cols)
	panel, zero := b.Data[row/PanelRows*l.bytes:][:l.bytes], b.Format.zero()
	row %= PanelRows
	for g := range l.groups {
		scale, x := floatAt(panel[4*row:]), panel[l.weights+g*l.groupBytes:]
		if b.Format == Qint4 {
			scale *= Half(panel[cacheLine+g*factorBytes+2*row:], Float16)
		}
		to := dst[g*groupSize : min((g+1)*groupSize, b.Cols)]
		for j := range to {
			to[j] = float32(b.Format.integerAt(x, row, j)-zero) * scale
		}
	}
}

// dequantize stores a block of b, of at most a tile's width, in dst. Its first row starts a panel.
func (t *table[T]) dequantize(w *scratch[T], dst Matrix[T], b *Stored, at block) {
	l, first := b.Format.layout(b.Cols), at.cols.lo/groupSize
	groups := ceilDiv(at.cols.hi, groupSize) - first
	columns := w.row.take(groups*groupElements + PanelRows)
	scales := columns[groups*groupElements:]
	for i := 0; i < dst.Rows; i += PanelRows {
		panel := b.Data[(at.rows.lo+i)/PanelRows*l.bytes:][:l.bytes]
		for row := range scales {
			scales[row] = T(floatAt(panel[4*row:]))
		}
		t.decodeGroups[b.Format-Qint8](columns, panel[l.weights+first*l.groupBytes:],
			panel[cacheLine+first*factorBytes:], scales, groups)
		t.transposeBlock(dst.Data[i*dst.Stride:], columns[at.cols.lo%groupSize*PanelRows:], dst.Cols,
			min(PanelRows, dst.Rows-i), dst.Stride, PanelRows)
	}
}

// integerFactor is the panels of a right factor whose product is taken in integers.
type integerFactor[T Float] struct {
	panelLayout
	data    []byte
	format  Format // that has as many bits
	kernels *integerKernels[T]
	steps   int // the groups in a panel, or in a block if there are scales and zeros

	scales, zeros blockTable[T]
}

// grid is productGrid for such a factor.
func (b *integerFactor[T]) grid(m, n int) grid {
	g := productGrid(m, n)
	// Each core quantizes the rows that it takes, which costs more than reading weights that fit its cache.
	if len(b.data) <= 1<<20 {
		g.bandRows = min(64, ceilDiv(m, 2))
	}
	return g
}

// runIntegers multiplies by b. It quantizes a block of a, which stays in the L2 cache while each panel passes over it.
func (g *blockedProduct[T]) runIntegers(s *Set, w *scratch[T], e *Epilogue[T], b *integerFactor[T]) {
	t, l, x := tableOf[T](s), b.panelLayout, &w.storedTile
	single, pairs := b.kernels.integerTiles, []storedKernel[T](nil)
	if t.dots {
		single, pairs = b.kernels.dotTiles, b.kernels.dotPairs
	}
	tall, rowBytes := len(single), l.groups*leftBytes
	if g.c.Rows <= tall {
		pairs = nil // One stream is read fastest.
	} else if pairs != nil {
		tall = len(pairs)
	}
	height := evenPart(g.c.Rows, max(min(s.caches.L2/4/rowBytes, 128), 4*tall), tall)
	x.steps, x.weights, x.bStride, x.leftStride = b.steps, l.weights, l.bytes, tall*leftBytes
	x.blocks = l.groups / b.steps
	for top := 0; top < g.c.Rows; top += height {
		m := min(height, g.c.Rows-top)
		left := bytesOfFloats(w.packedA.take(roundUp(m, tall) * rowBytes / 4))
		for i := range m {
			t.quantizeRow(w, left[i/tall*tall*rowBytes+i%tall*leftBytes:], x.leftStride,
				g.a.Data[(top+i)*g.a.Stride:][:g.a.Cols], b.format, l.groups)
		}
		for j := 0; j < g.c.Cols; {
			kernels, ahead := single, l.weights+streamAhead
			if pairs != nil && j+2*PanelRows <= g.c.Cols {
				kernels, ahead = pairs, 2*l.bytes
			} else if m > tall {
				ahead = l.bytes
			}
			cols := kernels[0].cols
			panel := (g.first + j) / PanelRows
			x.b = b.data[panel*l.bytes:][:cols/PanelRows*l.bytes]
			x.scales, x.zeros = b.scales.from(panel, 0), b.zeros.from(panel, 0)
			x.ahead = address(x.b) + uintptr(ahead)
			for i := 0; i < m; i += tall {
				rows := min(tall, m-i)
				x.left = left[i*rowBytes:]
				if j+cols > g.c.Cols { // The micro-kernel stores whole panels.
					x.aim(&Matrix[T]{Data: x.sums[:], Stride: PanelRows}, &Epilogue[T]{}, 0, 0, true, true)
					kernels[rows-1].run(x)
					x.aim(&g.c, e, top+i, j, true, true)
					x.finish(rows, g.c.Cols-j)
					continue
				}
				x.aim(&g.c, e, top+i, j, true, true)
				kernels[rows-1].run(x)
			}
			j += cols
		}
	}
	x.release()
}

// streamAhead is how far ahead a product with few rows asks for its weights.
const streamAhead = 6 << 10

// quantizeRow is quantizeLeft for a row of any length, which it pads with zeros to so many groups.
func (t *table[T]) quantizeRow(w *scratch[T], dst []byte, stride int, row []T, f Format, groups int) {
	whole := len(row) / groupSize
	for g := 0; g < whole; g += span / groupSize {
		t.quantizeLeft(dst[g*stride:], row[g*groupSize:], min(span/groupSize, whole-g), stride, T(f.zero()))
	}
	for g, rest := whole, row[whole*groupSize:]; g < groups; g, rest = g+1, nil {
		padded := w.row.take(groupSize)
		clear(padded[copy(padded, rest):])
		t.quantizeLeft(dst[g*stride:], padded, 1, stride, T(f.zero()))
	}
}
