package kernels

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
)

// ByteProduct is a convolution of bytes, or a product of matrices of them. Its sums are exact: those of
// (x - Zero)·(w - its zero point), in int32.
type ByteProduct struct {
	Placement
	Filter     ByteFilter
	X, Weights []byte // the weights are packed
	Zero       uint8
	// These have a value for each filter, or one for all.
	WeightZeros []uint8
	Offsets     []int32 // added to the sums

	// The result is the one of these that is not nil, with a row for each pixel.
	Sums   []int32
	Floats []float32
	Bytes  []byte

	// A float is a sum times its filter's scale, plus Bias and Add if there are any, and with Relu at least 0.
	// A byte is that float, rounded, and takes no Add.
	Scales    []float32 // for each filter, or one for all
	Bias, Add []float32
	Relu      bool
	Rounding  Rounding
}

func (b *ByteProduct) check() {
	b.Placement.check(b.X)
	f := &b.Filter
	fits := func(length int) bool { return length == 1 || length == f.Filters }
	require(f.Valid() && f.Channels*f.Groups == b.Channels && len(b.Weights) == f.PackedBytes() &&
		fits(len(b.WeightZeros)) && fits(len(b.Offsets)) && (b.Sums != nil || fits(len(b.Scales))) &&
		(b.Bias == nil || len(b.Bias) == f.Filters), "ConvBytes: the weights do not match")
	require((fills(b.Sums, b.Images, b.Out, f.Filters) || fills(b.Floats, b.Images, b.Out, f.Filters) ||
		fills(b.Bytes, b.Images, b.Out, f.Filters)) && len(b.Sums)+len(b.Floats)+len(b.Bytes) == b.pixels()*f.Filters &&
		(b.Add == nil || len(b.Add) == len(b.Floats)), "ConvBytes: the result does not match")
}

// bandPixels is the most pixels that meet a panel of weights before the next one is read.
const bandPixels = 32 * byteRows

// byteScratch is the part of a Workspace for bytes.
type byteScratch struct {
	tile     byteTile    // first, so that its sums are aligned
	product  ByteProduct // a copy, so that the caller's need not be on the heap
	rows     [bandPixels]int
	rowSums  [bandPixels]int32
	spare    [byteRows * byteCols]float32 // for results that do not fill their last panel
	segments []int
	frame    buffer[float32]
	ones     buffer[float32]
	run      blockRun
}

func (w *Workspace) bytes() *byteScratch {
	if w.byteScratch == nil {
		w.byteScratch = new(byteScratch)
	}
	return w.byteScratch
}

// byteRun is one call of ConvBytes.
type byteRun struct {
	*ByteProduct
	*byteScratch
	routines *byteRoutines
	kernels  [][]func(*byteTile)
	onePanel []byte // nil until a weight has a zero point
}

// ConvBytes computes a part of the product. Every set gives the same bits.
func ConvBytes(s *Set, w *Workspace, b *ByteProduct, p Part) {
	b.check()
	r := byteRun{byteScratch: w.bytes(), routines: &s.f32.byteRoutines, kernels: s.f32.byteTiles}
	r.product, r.ByteProduct = *b, &r.product
	t, f := &r.tile, &b.Filter
	if f.depthwise() {
		r.kernels = s.f32.depthwiseTiles
	} else if s.f32.dots {
		r.kernels = s.f32.byteDots
	}
	t.steps, t.panelBytes, t.rounding, t.floor = f.steps(), f.panelBytes(), b.Rounding.floats(), float32(math.Inf(-1))
	clear(t.bias[:])
	if b.Relu {
		t.floor = 0
	}
	g := productGrid(b.pixels(), f.Panels()*PanelRows)
	g.rowGrain = max(g.rowGrain, byteRows)
	for part := g.share(p); part.next(); {
		if part.rows.size() == 0 {
			continue
		}
		height := evenPart(part.rows.size(), min(max(s.caches.L2/4/f.Depth(), 8*byteRows), bandPixels), byteRows)
		for top := part.rows.lo; top < part.rows.hi; {
			band := interval{top, min(top+min(height, bandPixels), part.rows.hi)}
			if width := b.Out[1]; width > bandPixels { // so that the frame need not hold whole rows
				band.hi = min(band.hi, (top/width+1)*width)
			}
			r.multiply(band, interval{part.cols.lo / PanelRows, part.cols.hi / PanelRows})
			top = band.hi
		}
	}
	t.x, t.w, t.floats, t.add, t.bytes, r.product = nil, nil, nil, nil, nil, ByteProduct{}
}

// multiply computes some panels for a band of pixels.
func (r *byteRun) multiply(band, panels interval) {
	t, f, x := &r.tile, &r.Filter, r.locate(band)
	tall, summed := len(r.kernels[0]), -1 // the group whose row sums are at hand
	for panel := panels.lo; panel < panels.hi; {
		group := panel / f.groupPanels()
		count := min(len(r.kernels), panels.hi-panel, (group+1)*f.groupPanels()-panel)
		filters := interval{f.filters(panel).lo, f.filters(panel + count - 1).hi}
		t.x = x[group*f.Channels:]
		if f.depthwise() {
			t.x = x[filters.lo:]
		}
		hasZeros := !f.depthwise() && r.hasZeros(filters) // which must be taken out of the sums
		if hasZeros && summed != group {
			r.sumRows(band.size())
			summed = group
		}
		t.w, t.n = r.Weights[panel*t.panelBytes:][:count*t.panelBytes], count*PanelRows
		r.prepare(filters, hasZeros)
		for i := 0; i < band.size(); i += t.m {
			t.m, t.rows, t.rowSums = min(tall, band.size()-i), r.rows[i:], r.rowSums[i:]
			if left := band.size() - i; tall < left && left < 2*tall { // since a tile of one row waits for its sums
				t.m = (left + 1) / 2
			}
			// The first tiles each fetch one of the next panels, and the others only what is at hand.
			t.ahead = address(t.w)
			if i < count*tall {
				t.ahead += uintptr(len(t.w) + i/tall*t.panelBytes)
			}
			r.kernels[count-1][t.m-1](t)
			if hasZeros {
				r.routines.subtractRowSums(t)
			}
			r.store((band.lo+i)*f.Filters+filters.lo, filters.size())
		}
		panel += count
	}
}

func (r *byteRun) hasZeros(filters interval) bool {
	last := len(r.WeightZeros) - 1
	zeros := r.WeightZeros[min(filters.lo, last) : min(filters.hi-1, last)+1]
	return bytes.Count(zeros, []byte{128}) < len(zeros)
}

// sumRows finds the sum of x - Zero in each row's window.
func (r *byteRun) sumRows(rows int) {
	t, tall := &r.tile, len(r.kernels[0])
	if r.onePanel == nil {
		r.onePanel = bytesOfFloats(r.ones.take(t.panelBytes / 4))
		r.Filter.ones(r.onePanel)
	}
	t.w, t.ahead, t.start[0] = r.onePanel, address(r.onePanel), -int32(r.Zero)*int32(r.Filter.Depth())
	for i := 0; i < rows; i += tall {
		m := min(tall, rows-i)
		t.rows = r.rows[i:]
		r.kernels[0][m-1](t)
		for row := range m {
			r.rowSums[i+row] = t.sums[row*byteCols]
		}
	}
}

// spread stores the values of some filters.
func spread[T any](dst, list []T, filters interval) {
	if len(list) > 1 {
		copy(dst, list[filters.lo:filters.hi])
		return
	}
	dst, one := dst[:filters.size()], list[0]
	for j := range dst {
		dst[j] = one
	}
}

// prepare gives the tile the values of its columns.
func (r *byteRun) prepare(filters interval, hasZeros bool) {
	t, zero := &r.tile, int32(r.Zero)
	spread(t.start[:], r.Offsets, filters)
	for j := 0; j < filters.size() && zero != 0; j += PanelRows {
		start, sums := (*[PanelRows]int32)(t.start[j:]), (*[cacheLine]byte)(t.w[j/PanelRows*t.panelBytes:])
		for i := range start {
			start[i] -= zero * int32(binary.LittleEndian.Uint32(sums[4*i:]))
		}
	}
	depthwise := r.Filter.depthwise()
	for j := 0; j < filters.size() && (hasZeros || depthwise); j++ {
		t.zeros[j] = int32(r.WeightZeros[min(filters.lo+j, len(r.WeightZeros)-1)]) - 128
		if depthwise {
			t.start[j] += zero * t.zeros[j] * int32(r.Filter.Depth())
		}
	}
	if r.Sums == nil {
		spread(t.scales[:], r.Scales, filters)
	}
	if r.Bias != nil {
		spread(t.bias[:], r.Bias, filters)
	}
}

// store writes so many columns of the tile's results, from a place on.
func (r *byteRun) store(at, cols int) {
	t, stride := &r.tile, r.Filter.Filters
	switch {
	case r.Sums != nil:
		copyBlock(r.Sums[at:], t.sums[:], t.m, cols, stride, byteCols)
	case r.Bytes != nil && cols == t.n:
		t.bytes, t.stride = r.Bytes[at:], stride
		r.routines.sumsToBytes(t)
	case r.Bytes != nil:
		t.bytes, t.stride = bytesOfFloats(r.spare[:]), byteCols
		r.routines.sumsToBytes(t)
		copyBlock(r.Bytes[at:], t.bytes, t.m, cols, stride, byteCols)
	case cols == t.n:
		t.floats, t.add, t.stride = r.Floats[at:], from(r.Add, at), stride
		r.routines.sumFloats(t)
	default:
		t.floats, t.add, t.stride = r.spare[:], nil, byteCols
		if r.Add != nil {
			t.add = t.floats
			copyBlock(t.add, r.Add[at:], t.m, cols, byteCols, stride)
		}
		r.routines.sumFloats(t)
		copyBlock(r.Floats[at:], t.floats, t.m, cols, stride, byteCols)
	}
}

func copyBlock[T any](dst, x []T, rows, cols, dstStride, xStride int) {
	for i := range rows {
		copy(dst[i*dstStride:][:cols], x[i*xStride:])
	}
}

// locate returns the pixels that a band reads, and sets where its windows and their runs start in them.
// They are the images themselves, unless a window reaches the padding or a run does not fill its lines.
func (r *byteRun) locate(band interval) []byte {
	f := &r.Filter
	runs, taps := f.runs()
	var span, padded [2]int
	inPlace := taps*f.Channels%4 == 0 || f.depthwise() && f.Filters%PanelRows == 0
	for axis := range span {
		span[axis] = (f.Window[axis]-1)*f.Dilation[axis] + 1
		padded[axis] = (r.Out[axis]-1)*r.Stride[axis] + span[axis]
		inPlace = inPlace && r.Before[axis] == 0 && padded[axis] <= r.Size[axis]
	}
	image, row, col := r.pixel(band.lo)
	x, height, frame := r.X, r.Size[0], block{cols: interval{0, r.Size[1]}}
	if !inPlace {
		lastImage, lastRow, lastCol := r.pixel(band.hi - 1)
		height = padded[0]
		frame.rows = interval{image*height + row*r.Stride[0], lastImage*height + lastRow*r.Stride[0] + span[0]}
		frame.cols = interval{0, padded[1]}
		if lastImage == image && lastRow == row {
			frame.cols = interval{col * r.Stride[1], lastCol*r.Stride[1] + span[1]}
		}
		x = r.framed(frame, height)
	}
	width := frame.cols.size()
	for rows := r.rows[:band.size()]; len(rows) > 0; {
		at := ((image*height+row*r.Stride[0]-frame.rows.lo)*width + col*r.Stride[1] - frame.cols.lo) * r.Channels
		line, step := rows[:min(len(rows), r.Out[1]-col)], r.Stride[1]*r.Channels
		for i := range line {
			line[i] = at + i*step
		}
		rows, row, col = rows[len(line):], row+1, 0
		if row == r.Out[0] {
			image, row = image+1, 0
		}
	}
	r.segments = r.segments[:0]
	for run := range runs {
		row, col := run*taps/f.Window[1], run*taps%f.Window[1]
		r.segments = append(r.segments, (row*f.Dilation[0]*width+col*f.Dilation[1])*r.Channels)
	}
	r.segments = append(r.segments, -1)
	r.tile.segments = r.segments
	return x
}

func (p *Placement) pixel(i int) (image, row, col int) {
	return i / p.Out[1] / p.Out[0], i / p.Out[1] % p.Out[0], i % p.Out[1]
}

// framed copies a block of the padded images, which have this height and lie one below the other.
func (r *byteRun) framed(frame block, height int) []byte {
	rowBytes := frame.cols.size() * r.Channels
	// A line may read beyond the frame. With powers of two, frames of rising sizes leave little garbage.
	x := bytesOfFloats(r.frame.take(1 << bits.Len(uint(frame.rows.size()*rowBytes+PanelRows)/4)))
	first := min(max(r.Before[1], frame.cols.lo), frame.cols.hi)
	end := max(min(r.Before[1]+r.Size[1], frame.cols.hi), first)
	for i := range frame.rows.size() {
		dst, image, row := x[i*rowBytes:][:rowBytes], (frame.rows.lo+i)/height, (frame.rows.lo+i)%height-r.Before[0]
		if row < 0 || row >= r.Size[0] || first == end {
			fillBytes(dst, r.Zero)
			continue
		}
		left, right := (first-frame.cols.lo)*r.Channels, (end-frame.cols.lo)*r.Channels
		fillBytes(dst[:left], r.Zero)
		copy(dst[left:right], r.X[((image*r.Size[0]+row)*r.Size[1]+first-r.Before[1])*r.Channels:])
		fillBytes(dst[right:], r.Zero)
	}
	return x
}

func fillBytes(dst []byte, v byte) {
	for word := uint64(v) * (math.MaxUint64 / 255); len(dst) >= 8; dst = dst[8:] {
		binary.LittleEndian.PutUint64(dst, word)
	}
	for i := range dst {
		dst[i] = v
	}
}
