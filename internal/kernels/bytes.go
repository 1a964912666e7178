package kernels

// Quantized graphs hold their activations as bytes with a scale and a zero point: a byte q stands for
// scale·(q - zero). A signed integer is held plus 128, and so is its zero point.

// byteRoutines is the part of a table for such bytes. Those that take slices of bytes take whole vectors.
type byteRoutines struct {
	roundToBytes func(dst []byte, x []float32, r rounding)
	scaleBytes   func(dst []float32, x []byte, scale, zero float32)
	addBytes     func(dst, a, b []byte, s byteSum)
	maxOfBytes   func(dst, x []byte, rows, cols, rowStride, colStride int)

	// byteTiles[p-1][m-1] is for p panels and m rows. If the processor has dot products, byteDots stand in.
	byteTiles, byteDots, depthwiseTiles     [][]func(*byteTile)
	subtractRowSums, sumFloats, sumsToBytes func(*byteTile)

	decodeBlocks [3]func(*blockRun) // for 2, 4 and 8 bits
}

func portableBytes() byteRoutines {
	r := byteRoutines{
		roundToBytes: roundToBytesGo, scaleBytes: scaleBytesGo, addBytes: addBytesGo, maxOfBytes: maxOfBytesGo,
		subtractRowSums: subtractRowSumsGo, sumFloats: sumFloatsGo, sumsToBytes: sumsToBytesGo,
		byteTiles: make([][]func(*byteTile), 1), depthwiseTiles: make([][]func(*byteTile), 1),
	}
	for rows := 1; rows <= byteRows; rows++ {
		r.byteTiles[0] = append(r.byteTiles[0], func(x *byteTile) { byteTileGo(rows, x) })
		r.depthwiseTiles[0] = append(r.depthwiseTiles[0], func(x *byteTile) { depthwiseTileGo(rows, x) })
	}
	for i := range r.decodeBlocks {
		r.decodeBlocks[i] = func(x *blockRun) { decodeBlocksGo(2<<i, x) }
	}
	return r
}

// Rounding makes a byte of x: x/Scale, rounded half to even, plus Zero, and limited to Least and Most.
// A NaN gives 0.
type Rounding struct {
	Scale             float32
	Zero, Least, Most uint8
}

func (r Rounding) floats() rounding {
	zero := float32(r.Zero)
	return rounding{r.Scale, float32(r.Least) - zero, float32(r.Most) - zero, zero}
}

// RoundToBytes quantizes x. The lengths must be equal.
func RoundToBytes(s *Set, dst []byte, x []float32, r Rounding) {
	require(len(dst) == len(x), "RoundToBytes: the lengths differ")
	whole := len(x) &^ (maxLanes - 1)
	for i := 0; i < whole; i += span {
		end := min(i+span, whole)
		s.f32.roundToBytes(dst[i:end], x[i:end], r.floats())
	}
	roundToBytesGo(dst[whole:], x[whole:], r.floats())
}

// ScaleBytes stores scale·(x - zero). The lengths must be equal.
func ScaleBytes(s *Set, dst []float32, x []byte, scale float32, zero uint8) {
	require(len(dst) == len(x), "ScaleBytes: the lengths differ")
	whole := len(x) &^ (maxLanes - 1)
	for i := 0; i < whole; i += span {
		end := min(i+span, whole)
		s.f32.scaleBytes(dst[i:end], x[i:end], scale, float32(zero))
	}
	scaleBytesGo(dst[whole:], x[whole:], scale, float32(zero))
}

// Scaled is bytes that stand for Scale·(byte - Zero).
type Scaled struct {
	Bytes []byte
	Scale float32
	Zero  uint8
}

// AddBytes has the bits of [ScaleBytes] on both, their sum, and [RoundToBytes]. The lengths must be equal.
func AddBytes(s *Set, dst []byte, a, b Scaled, r Rounding) {
	require(len(dst) == len(a.Bytes) && len(dst) == len(b.Bytes), "AddBytes: the lengths differ")
	whole, sum := len(dst)&^(maxLanes-1), byteSum{a.Scale, float32(a.Zero), b.Scale, float32(b.Zero), r.floats()}
	for i := 0; i < whole; i += span {
		s.f32.addBytes(dst[i:min(i+span, whole)], a.Bytes[i:], b.Bytes[i:], sum)
	}
	addBytesGo(dst[whole:], a.Bytes[whole:], b.Bytes[whole:], sum)
}

// Placement lays a window over NHWC images. Pairs are (vertical, horizontal). Unlike a [Geometry], it may
// have more padding at one end than at the other.
type Placement struct {
	Images, Channels int
	Size, Stride     [2]int
	Before           [2]int // the padding before the image
	Out              [2]int // the window's places, from which the padding after the image follows
}

func (p *Placement) pixels() int { return p.Images * p.Out[0] * p.Out[1] }

func (p *Placement) check(x []byte) {
	for axis := range 2 {
		require(min(p.Size[axis], p.Before[axis], p.Out[axis]-1, p.Stride[axis]-1) >= 0 &&
			max(p.Size[axis], p.Before[axis], p.Out[axis], p.Stride[axis]) <= longestSide,
			"a side of the placement is out of range")
	}
	require(fills(x, p.Images, p.Size, p.Channels), "the images do not fit their slice")
}

// MaxPoolBytes stores the rows lo to hi-1, counted through all the images, of the greatest byte in each
// window. A window that lies in the padding gives 0.
func MaxPoolBytes(s *Set, y, x []byte, p Placement, window [2]int, lo, hi int) {
	p.check(x)
	require(fills(y, p.Images, p.Out, p.Channels) && 0 <= lo && hi <= p.Images*p.Out[0],
		"MaxPoolBytes: the sizes do not match")
	inside := func(axis, place int) interval {
		first := place*p.Stride[axis] - p.Before[axis]
		return interval{max(first, 0), min(first+window[axis], p.Size[axis])}
	}
	rowStride := p.Size[1] * p.Channels
	for row := lo; row < hi; row++ {
		rows, image := inside(0, row%p.Out[0]), row/p.Out[0]
		for col := range p.Out[1] {
			cols, dst := inside(1, col), y[(row*p.Out[1]+col)*p.Channels:][:p.Channels]
			if rows.size() <= 0 || cols.size() <= 0 {
				clear(dst)
				continue
			}
			corner, whole := x[(image*p.Size[0]+rows.lo)*rowStride+cols.lo*p.Channels:], 0
			if rows.size()*cols.size()*p.Channels <= 64*span { // since assembly cannot be preempted
				whole = p.Channels &^ (maxLanes - 1)
				s.f32.maxOfBytes(dst[:whole], corner, rows.size(), cols.size(), rowStride, p.Channels)
			}
			maxOfBytesGo(dst[whole:], corner[whole:], rows.size(), cols.size(), rowStride, p.Channels)
		}
	}
}
