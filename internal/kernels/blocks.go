package kernels

import "math/bits"

// BlockMatrix describes a right factor of Depth × Cols integers of 2, 4 or 8 bits, in which each Block
// elements of a column have a scale and a zero point.
//
// Packed, it is panels of 16 columns, each padded to whole blocks. A panel is lines of 64 bytes, with a
// little-endian word for each column, whose low bits come first.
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
	width, length := m.Bits, m.Depth // of an element of the weights in bits, and of a column in elements
	if m.Dense {
		width, length = 8, m.columnBytes()
	}
	across, down := 1, m.Cols
	if m.ByColumn {
		across, down = length, 1
	}
	lines, mask := packed[panel*PanelRows*m.columnBytes():][:PanelRows*m.columnBytes()], byte(1<<width-1)
	if packs {
		clear(lines)
	}
	cols := min(PanelRows, m.Cols-panel*PanelRows)
	for k := range length {
		at, shift, first := k*width/32*cacheLine+k*width/8%4, k*width%8, panel*PanelRows*across+k*down
		for j := range cols {
			if packs {
				lines[at+4*j] |= weights[first+j*across] & mask << shift
			} else {
				weights[first+j*across] = lines[at+4*j] >> shift & mask
			}
		}
	}
}

// Pack stores one panel of the packed weights.
func (m BlockMatrix) Pack(packed, weights []byte, panel int) { m.move(packed, weights, panel, true) }

// Unpack undoes [BlockMatrix.Pack].
func (m BlockMatrix) Unpack(weights, packed []byte, panel int) { m.move(packed, weights, panel, false) }

// Blocks is the packed weights of a [BlockMatrix]. A weight is its scale times its integer less its zero point.
type Blocks struct {
	BlockMatrix
	Data []byte
	// Scales has a row for each block, of whole panels. So has Zeros, or else one row for all.
	Scales, Zeros []float32
}

// GemmBlocks is [GemmPart] for the right factor b. It decodes a few panels at a time, which stay in the
// cache, and multiplies floats, so nothing more is rounded. a may not be Transposed.
func GemmBlocks(s *Set, w *Workspace, c, a Matrix[float32], b *Blocks, e Epilogue[float32], p Part) {
	const deepest, tallest = 256, 512
	width := b.Panels() * PanelRows
	require(b.Valid() && len(b.Data) == b.PackedBytes() && len(b.Scales) == b.Blocks()*width &&
		(len(b.Zeros) == width || len(b.Zeros) == len(b.Scales)), "GemmBlocks: the weights do not match")
	require(a.Rows == c.Rows && a.Cols == b.Depth && c.Cols == b.Cols && !a.Transposed && !c.Transposed &&
		a.valid() && e.fits(len(c.Data), c.Rows, c.Cols, c.Stride), "GemmBlocks: the shapes do not match")
	decoded := w.bytes().frame.take(deepest * byteCols)
	for part := productGrid(c.Rows, c.Cols).share(p); part.next(); {
		for top := part.rows.lo; top < part.rows.hi; top += tallest {
			for j := part.cols.lo; j < part.cols.hi; j += byteCols {
				at := block{interval{top, min(top+tallest, part.rows.hi)}, interval{j, min(j+byteCols, part.cols.hi)}}
				dst, whole := c.slice(at), e.from(top*c.Stride+j, j)
				for k := 0; k < b.Depth; {
					run := interval{k, min(k+b.decode(s, w, decoded, k, at.cols), b.Depth)}
					steps := Epilogue[float32]{Add: dst.Data}
					if k == 0 {
						steps.Bias, steps.Add = whole.Bias, whole.Add
					}
					if run.hi == b.Depth {
						steps.Relu, steps.Ceiling, steps.Mask = whole.Relu, whole.Ceiling, whole.Mask
					}
					right := view(decoded, run.size(), dst.Cols, byteCols)
					Gemm(s, w, dst, a.slice(block{at.rows, run}), right, steps)
					k = run.hi
				}
			}
		}
	}
}

// decode stores as many rows from k on as fit in dst, for at most byteCols columns, and returns their number.
// They are whole blocks, or a part of one.
func (b *Blocks) decode(s *Set, w *Workspace, dst []float32, k int, cols interval) (rows int) {
	r, block, most, width := &w.bytes().run, k/b.Block, len(dst)/byteCols, b.Panels()*PanelRows
	rows = min(b.Block-k%b.Block, most)
	r.blocks, r.lines = max(min(most/b.Block, b.Blocks()-block), 1), rows*b.Bits/32
	r.dstStride, r.scaleStride, r.zeroStride = byteCols, width, 0
	if len(b.Zeros) > width {
		r.zeroStride = width
	}
	for j := cols.lo; j < cols.hi; j += PanelRows {
		r.dst, r.x = dst[j-cols.lo:], b.Data[j*b.columnBytes()+k*b.Bits/32*cacheLine:]
		r.scales, r.zeros = b.Scales[block*width+j:], b.Zeros[block*r.zeroStride+j:]
		s.f32.decodeBlocks[bits.TrailingZeros(uint(b.Bits))-1](r)
	}
	r.x, r.scales, r.zeros = nil, nil, nil
	return r.blocks * rows
}
