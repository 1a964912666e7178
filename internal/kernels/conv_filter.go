package kernels

// convForm is what the lanes of a vector hold in a direct convolution.
type convForm uint8

const (
	acrossFilters convForm = iota // the outputs of one group
	acrossGroups                  // depthwise: each group has one input and one output
	acrossDepth                   // the inputs of one of few outputs, which are added up last
)

// filterSource serves an OIHW filter in the blocks that tiles read. A column is a channel of
// the pass's result, and the depth counts the channels that it meets. A block has up to width
// columns and up to chunk of the depth, as a matrix for each tap or point of Winograd's.
//
// A block is packed just before its use, into the L2 cache, so a core packs only the columns
// that it computes, and a large filter passes through memory once.
type filterSource[T Float] struct {
	raw, packed           []T // one of them, unless the one is being made from the other
	backward              bool
	taps, depth, columns  int // columns is per group
	depthStep, columnStep int // in raw
	method                convMethod
	form                  convForm
	width, chunk          int
	paired                bool // neighbours in the depth are pairs of bfloat16

	// kept has the blocks in the order of their use, if they are used again.
	kept   []T
	end    int  // of the columns
	next   int  // in kept
	filled bool // kept has had its first use
}

func newFilterSource[T Float](filter []T, c *ConvShape, backward bool) filterSource[T] {
	f := filterSource[T]{
		raw: filter, backward: backward, taps: c.taps(), depth: c.Channels / c.Groups, columns: c.Filters / c.Groups,
	}
	f.depthStep, f.columnStep = f.taps, f.depth*f.taps
	switch {
	case c.depthwise():
		f.form, f.columns = acrossGroups, c.Groups
	case backward:
		f.depth, f.columns, f.depthStep, f.columnStep = f.columns, f.depth, f.columnStep, f.depthStep
	}
	return f
}

// convDepth is the longest sum that a direct convolution takes in registers: a 3 × 3 window on
// 128 channels. The rows of the filter that it needs, 300 kB at most, stay in the L2 cache.
const convDepth = 1152

// maxLanes is the widest vector of any processor. The portable tables claim more lanes,
// but have none to fill.
const maxLanes = 16

// prepare sizes the blocks.
func (f *filterSource[T]) prepare(t *table[T], method convMethod, groups int) {
	f.method, f.width, f.chunk = method, t.width(), evenPart(f.depth, max(convDepth/f.taps, 1), 16)
	switch {
	case method == winograd:
		f.width, f.chunk = winogradWidth, evenPart(f.depth, winogradWidth, 16)
	case f.form == acrossGroups:
		f.width = f.columns
	case t.rounds && groups == 1:
		f.paired = true
	case t.lanes <= maxLanes && 4*f.columns <= t.lanes && f.depth >= t.lanes && f.taps*f.depth >= 4*t.lanes:
		f.form, f.width = acrossDepth, 1
	}
}

// panelAt returns how many columns to take together, from column j on and before hi.
func (f *filterSource[T]) panelAt(j, hi int) int {
	n := min(f.width, f.columns-j%f.columns, hi-j)
	if f.packed != nil {
		return min(n, f.width-j%f.columns%f.width)
	}
	return n
}

// elements returns how many hold so much of the depth.
func (f *filterSource[T]) elements(depth int) int {
	if f.paired {
		return pairsOf(depth)
	}
	return depth
}

// filterBlock is a matrix for each tap or point. They lie gap apart, and their rows stride apart.
type filterBlock[T Float] struct {
	data        []T
	stride, gap int
}

func (f *filterSource[T]) layout(n, depth int) (b filterBlock[T], size int) {
	b.stride = alignedStride(n)
	if f.method == winograd {
		b.gap = planeSize(depth * b.stride)
		return b, winogradPoints * b.gap
	}
	b.gap = f.elements(depth) * b.stride
	return b, f.taps * b.gap
}

// start begins a round of uses of some columns. If there will be more rounds, it keeps the
// blocks for them, unless they would be read from memory more slowly than they are packed.
func (f *filterSource[T]) start(w *scratch[T], cols interval, again bool) {
	const most = 1 << 20
	f.kept, f.next, f.filled, f.end = nil, 0, false, cols.hi
	again = again && f.packed == nil
	size := 0
	for j, n := cols.lo, 0; again && j < cols.hi; j += n {
		n = f.panelAt(j, cols.hi)
		for p := 0; p < f.depth; p += f.chunk {
			_, more := f.layout(n, min(f.chunk, f.depth-p))
			size += more
		}
	}
	if again && size <= most {
		f.kept = w.conv.filter.take(size)
	}
}

// rewind begins another round, which must ask for the same blocks in the same order.
func (f *filterSource[T]) rewind() { f.next, f.filled = 0, f.kept != nil }

// block returns n columns from j on, for the chunk of the depth that starts at p.
func (f *filterSource[T]) block(s *Set, w *scratch[T], j, n, p int) filterBlock[T] {
	defer f.expectNext(tableOf[T](s), w, j, n, p)
	if f.packed != nil {
		return f.packedBlock(j, p)
	}
	depth := min(f.chunk, f.depth-p)
	b, size := f.layout(n, depth)
	if f.kept == nil {
		b.data = w.conv.filter.take(size)
	} else {
		b.data, f.next = f.kept[f.next:][:size], f.next+size
	}
	if !f.filled {
		f.pack(s, w, &b, f.rawAt(j, p), n, depth)
	}
	return b
}

// expectNext has the tiles that use a block prefetch the one after it.
func (f *filterSource[T]) expectNext(t *table[T], w *scratch[T], j, n, p int) {
	p += f.chunk
	if p >= f.depth {
		j, p = j+n, 0
	}
	w.forget()
	if j == f.end || f.filled || f.depth < 64 {
		return
	}
	n, depth := f.panelAt(j, f.end), min(f.chunk, f.depth-p)
	switch {
	case f.packed == nil && f.backward:
		w.expect(t, view(f.rawAt(j, p), depth, n*f.taps, f.depthStep))
	case f.packed == nil:
		w.expect(t, view(f.rawAt(j, p), n, depth*f.taps, f.columnStep))
	case f.method == direct: // a block of Winograd's is too large, and is read in order
		b := f.packedBlock(j, p)
		w.expect(t, view(b.data, f.taps*f.elements(depth), n, b.stride))
	}
}

func (f *filterSource[T]) rawAt(j, p int) []T {
	return f.raw[j/f.columns*f.columns*f.depth*f.taps+j%f.columns*f.columnStep+p*f.depthStep:]
}

// sliceDepth is how much of a filter's depth is reordered at a time, within the L1 cache.
const sliceDepth = 8

// pack fills b with n columns of raw.
func (f *filterSource[T]) pack(s *Set, w *scratch[T], b *filterBlock[T], raw []T, n, depth int) {
	t := tableOf[T](s)
	if f.method == direct && (f.taps == 1 || depth == 1) && !t.rounds {
		f.read(s, b.data, b.stride, raw, n, depth)
		return
	}
	slice := w.conv.slice.take(sliceDepth * f.taps * b.stride)
	for d := 0; d < depth; d += sliceDepth {
		count := min(sliceDepth, depth-d)
		f.read(s, slice, b.stride, raw[d*f.depthStep:], n, count)
		if f.method == winograd {
			if t.rounds {
				t.copyOperand(slice, b.stride, view(slice, count*f.taps, n, b.stride))
			}
			spreadFilter(t, w, b.data[d*b.stride:], b.gap, slice, count, n, b.stride, f.backward)
			continue
		}
		for tap := range f.taps {
			dst := b.data[tap*b.gap+f.elements(d)*b.stride:]
			rows := view(slice[tap*b.stride:], count, n, f.taps*b.stride)
			if f.paired {
				t.pairDown(dst, b.stride, rows)
			} else {
				t.copyOperand(dst, b.stride, rows)
			}
		}
	}
}

// read stores n columns of raw in dst, with a row for each channel of the depth and each of its taps.
func (f *filterSource[T]) read(s *Set, dst []T, stride int, raw []T, n, depth int) {
	switch {
	case f.depthStep == f.taps || depth == 1:
		Transpose(s, view(dst, depth*f.taps, n, stride), view(raw, n, depth*f.taps, f.columnStep))
	case f.taps == 1:
		copyRowsGo(dst, raw, depth, n, stride, f.depthStep)
	default:
		t := tableOf[T](s)
		for d := range depth {
			t.transposeBlock(dst[d*f.taps*stride:], raw[d*f.depthStep:], n, f.taps, stride, f.taps)
		}
	}
}

// alignedStride returns a stride for rows of n elements that starts them on cache
// lines, unless most of each line would be wasted.
func alignedStride(n int) int {
	if n <= 8 {
		return n
	}
	return roundUp(n, 16)
}

// planeSize returns an odd number of cache lines with room for n elements. Arrays that lie so
// far apart do not compete for the same sets of a cache.
func planeSize(n int) int { return roundUp(n, 16) | 16 }

func view[T Float](data []T, rows, cols, stride int) Matrix[T] {
	return Matrix[T]{Data: data, Rows: rows, Cols: cols, Stride: stride}
}
