package kernels

import (
	"encoding/binary"
	"math/bits"
)

// BlockMatrix describes a right factor of Depth × Cols integers of 2, 4 or 8 bits, in which each Block
// elements of a column have a scale and a zero point.
//
// Packed, it is panels of 16 columns, each padded to whole blocks. A panel is lines of 64 bytes, with a
// little-endian word for each column. The low bits of its bytes have four integers, as a dot product instruction
// takes them, and the bits above those the next four.
type BlockMatrix struct {
	Depth, Cols, Block, Bits int
	// The weights are a byte for each integer, [Depth, Cols]. With ByColumn they are [Cols, Depth], and with
	// Dense too each column is whole blocks of integers that share their bytes.
	ByColumn, Dense bool
}

// Valid reports whether the sizes are positive and in range, and a block is whole words.
func (m BlockMatrix) Valid() bool {
	return (m.Bits == 2 || m.Bits == 4 || m.Bits == 8) && min(m.Depth, m.Cols, m.Block) >= 1 &&
		max(m.Depth, m.Cols, m.Block) <= longestSide/2 && m.Block*m.Bits%32 == 0 && (m.ByColumn || !m.Dense)
}

// Blocks returns how many blocks a column has.
func (m BlockMatrix) Blocks() int { return ceilDiv(m.Depth, m.Block) }

// Panels returns how many panels the packed weights have.
func (m BlockMatrix) Panels() int { return ceilDiv(m.Cols, PanelRows) }

func (m *BlockMatrix) columnBytes() int { return m.Blocks() * m.Block * m.Bits / 8 }

// PackedBytes returns the size of the packed weights.
func (m BlockMatrix) PackedBytes() int { return m.Panels() * PanelRows * m.columnBytes() }

// WeightBytes returns their size before they are packed.
func (m BlockMatrix) WeightBytes() int {
	if m.Dense {
		return m.Cols * m.columnBytes()
	}
	return m.Cols * m.Depth
}

// move copies a panel's columns between the weights and their packed form.
func (m *BlockMatrix) move(packed, weights []byte, panel int, packs bool) {
	require(m.Valid() && len(packed) == m.PackedBytes() && len(weights) == m.WeightBytes(),
		"a matrix in blocks does not fit its slice")
	lines := packed[panel*PanelRows*m.columnBytes():][:PanelRows*m.columnBytes()]
	if packs {
		clear(lines)
	}
	first, cols := panel*PanelRows, min(PanelRows, m.Cols-panel*PanelRows)
	if m.Dense {
		for j := range cols {
			column := weights[(first+j)*m.columnBytes():][:m.columnBytes()]
			for at := 4 * j; len(column) > 0; at, column = at+cacheLine, column[4:] {
				if packs {
					binary.LittleEndian.PutUint32(lines[at:], m.shuffled(binary.LittleEndian.Uint32(column), false))
				} else {
					binary.LittleEndian.PutUint32(column, m.shuffled(binary.LittleEndian.Uint32(lines[at:]), true))
				}
			}
		}
		return
	}
	across, down, perWord, mask := 1, m.Cols, 32/m.Bits, byte(1<<m.Bits-1)
	if m.ByColumn {
		across, down = m.Depth, 1
	}
	for k := range m.Depth {
		at, shift, row := k/perWord*cacheLine+k%4, k%perWord/4*m.Bits, weights[first*across+k*down:]
		for j := range cols {
			if packs {
				lines[at+4*j] |= row[j*across] & mask << shift
			} else {
				row[j*across] = lines[at+4*j] >> shift & mask
			}
		}
	}
}

// shuffled moves the integers of a word, whose low bits come first, to their places in a line, or back.
func (m *BlockMatrix) shuffled(word uint32, back bool) uint32 {
	swap := func(x, mask uint32, distance int) uint32 { // of the mask's bits with those so far above them
		differ := (x ^ x>>distance) & mask
		return x ^ differ ^ differ<<distance
	}
	switch {
	case m.Bits == 2: // the transpose of a 4 × 4 matrix
		return swap(swap(word, 0x00cc00cc, 6), 0x0000f0f0, 12)
	case m.Bits == 4 && back:
		return swap(swap(word, 0x00f000f0, 4), 0x0000ff00, 8)
	case m.Bits == 4:
		return swap(swap(word, 0x0000ff00, 8), 0x00f000f0, 4)
	}
	return word
}

// Pack stores one panel of the packed weights.
func (m BlockMatrix) Pack(packed, weights []byte, panel int) { m.move(packed, weights, panel, true) }

// Unpack undoes [BlockMatrix.Pack].
func (m BlockMatrix) Unpack(weights, packed []byte, panel int) { m.move(packed, weights, panel, false) }

// Blocks is the packed weights of a [BlockMatrix]. A weight is its scale times its integer less its zero point.
type Blocks struct {
	BlockMatrix
	Data []byte
	// Scales is [panels, blocks, PanelRows]. So is Zeros, or else it is PanelRows for all.
	Scales, Zeros []float32
	// Rounds lets a product round its left factor to 8 bits, with a scale for each 32 elements of a row, and multiply
	// integers. It does if these have 4 or 8 bits, and a block is whole runs of 32.
	Rounds bool
}

func (b *Blocks) table(values []float32) blockTable[float32] {
	if len(values) == PanelRows {
		return blockTable[float32]{data: values}
	}
	return blockTable[float32]{values, cacheLine, b.Blocks() * cacheLine}
}

// from returns the table from a later panel and block on.
func (t blockTable[T]) from(panel, block int) blockTable[T] {
	t.data = t.data[(panel*t.panelBytes+block*t.blockBytes)/4:]
	return t
}

// GemmBlocks is [GemmPart] for the right factor b. a may not be Transposed. Unless b rounds that, the weights are
// decoded in the cache or in registers, and floats are multiplied.
func GemmBlocks(s *Set, w *Workspace, c, a Matrix[float32], b *Blocks, e Epilogue[float32], p Part) {
	require(b.Valid() && len(b.Data) == b.PackedBytes() && len(b.Scales) == b.Blocks()*b.Panels()*PanelRows &&
		(len(b.Zeros) == PanelRows || len(b.Zeros) == len(b.Scales)), "GemmBlocks: the weights do not match")
	require(a.Rows == c.Rows && a.Cols == b.Depth && c.Cols == b.Cols && !a.Transposed && !c.Transposed &&
		a.valid() && e.fits(len(c.Data), c.Rows, c.Cols, c.Stride), "GemmBlocks: the shapes do not match")
	grid, integers := productGrid(c.Rows, c.Cols), b.integers(s)
	if integers.kernels != nil {
		grid = integers.grid(c.Rows, c.Cols)
	}
	for part := grid.share(p); part.next(); {
		g := blockedProduct[float32]{
			c: c.slice(part.block), a: a.SliceRows(part.rows.lo, part.rows.hi), first: part.cols.lo,
		}
		epilogue := e.from(part.rows.lo*c.Stride+part.cols.lo, part.cols.lo)
		switch {
		case g.c.Rows == 0:
		case integers.kernels != nil:
			g.runIntegers(s, scratchOf[float32](w), &epilogue, &integers)
		default:
			b.multiplyDecoded(s, w, &g, &epilogue, b.multiplyInPlace(s, w, &g, &epilogue))
		}
	}
}

// integers returns b as a factor of integers, which has no kernels if the product is one of floats.
func (b *Blocks) integers(s *Set) (f integerFactor[float32]) {
	if !b.Rounds || b.Bits == 2 || b.Block%groupSize != 0 {
		return f
	}
	f.data, f.format, f.steps = b.Data, Qint8, b.Block/groupSize
	if b.Bits == 4 {
		f.format = Qint4
	}
	f.groups, f.bytes = b.Blocks()*f.steps, PanelRows*b.columnBytes()
	f.kernels, f.scales, f.zeros = &s.f32.roundingTiles[f.format-Qint8], b.table(b.Scales), b.table(b.Zeros)
	return f
}

// kind numbers the widths of the integers from 0.
func (m *BlockMatrix) kind() int { return bits.TrailingZeros(uint(m.Bits)) - 1 }

// deepestRun is the most rows of weights that are decoded at a time.
const deepestRun = 256

// run returns the rows from k on that are summed in registers. They are whole blocks, or a part of one.
func (m *BlockMatrix) run(s *Set, k int) (blocks, rowsOfEach int) {
	most := min(deepestRun, s.f32.depth)
	return max(min(most/m.Block, m.Blocks()-k/m.Block), 1), min(m.Block-k%m.Block, most)
}

// multiplyInPlace computes the first columns of a product with few rows, with the bits that multiplyDecoded would give
// them, and returns their number.
func (b *Blocks) multiplyInPlace(s *Set, w *Workspace, g *blockedProduct[float32], e *Epilogue[float32]) (j int) {
	m, kernels, scratch := g.c.Rows, s.f32.blockTiles[b.kind()], scratchOf[float32](w)
	if m > len(kernels) || s.f32.rounds || b.Depth%b.Block != 0 {
		return 0
	}
	x, kernel, left := &scratch.storedTile, kernels[m-1], g.a.Data
	if m > 1 {
		left = scratch.packedA.take(b.Depth * m)
		Transpose(s, Dense(left, b.Depth, m), g.a)
	}
	scales, zeros := b.table(b.Scales), b.table(b.Zeros)
	for x.bStride = PanelRows * b.columnBytes(); j+kernel.cols <= g.c.Cols; j += kernel.cols {
		panel := (g.first + j) / PanelRows
		panels := b.Data[panel*x.bStride:][:kernel.cols/PanelRows*x.bStride]
		for k := 0; k < b.Depth; {
			blocks, rows := b.run(s, k)
			x.blocks, x.steps, x.a, x.b = blocks, rows*b.Bits/32, left[k*m:], panels[k*b.Bits/32*cacheLine:]
			x.scales, x.zeros = scales.from(panel, k/b.Block), zeros.from(panel, k/b.Block)
			x.ahead = address(x.b) + uintptr(len(panels))
			x.aim(&g.c, e, 0, j, k == 0, k+blocks*rows == b.Depth)
			kernel.run(x)
			k += blocks * rows
		}
	}
	x.release()
	return j
}

// multiplyDecoded computes the columns of a product from one on. It decodes a few panels at a time.
func (b *Blocks) multiplyDecoded(s *Set, w *Workspace, g *blockedProduct[float32], e *Epilogue[float32], first int) {
	const tallest = 512
	decoded := w.bytes().frame.take(deepestRun * byteCols)
	for top := 0; top < g.c.Rows; top += tallest {
		for j := first; j < g.c.Cols; j += byteCols {
			at := block{interval{top, min(top+tallest, g.c.Rows)}, interval{j, min(j+byteCols, g.c.Cols)}}
			dst, whole := g.c.slice(at), e.from(top*g.c.Stride+j, j)
			for k := 0; k < b.Depth; {
				rows := b.decode(s, w, decoded, k, interval{g.first + j, g.first + at.cols.hi})
				run, steps := interval{k, min(k+rows, b.Depth)}, Epilogue[float32]{Add: dst.Data}
				if k == 0 {
					steps.Bias, steps.Add = whole.Bias, whole.Add
				}
				if run.hi == b.Depth {
					steps.Relu, steps.Ceiling, steps.Mask = whole.Relu, whole.Ceiling, whole.Mask
				}
				Gemm(s, w, dst, g.a.slice(block{at.rows, run}), view(decoded, run.size(), dst.Cols, byteCols), steps)
				k = run.hi
			}
		}
	}
}

// decode stores the run of rows from k on, for at most byteCols columns, and returns their number.
func (b *Blocks) decode(s *Set, w *Workspace, dst []float32, k int, cols interval) int {
	r, scales, zeros := &w.bytes().run, b.table(b.Scales), b.table(b.Zeros)
	blocks, rows := b.run(s, k)
	r.blocks, r.lines, r.dstStride, r.zeroStride = blocks, rows*b.Bits/32, byteCols, zeros.blockBytes/4
	for j := cols.lo; j < cols.hi; j += PanelRows {
		r.dst, r.x = dst[j-cols.lo:], b.Data[j*b.columnBytes()+k*b.Bits/32*cacheLine:]
		r.scales, r.zeros = scales.from(j/PanelRows, k/b.Block).data, zeros.from(j/PanelRows, k/b.Block).data
		s.f32.decodeBlocks[b.kind()](r)
	}
	r.x, r.scales, r.zeros = nil, nil, nil
	return blocks * rows
}
