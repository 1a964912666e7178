package kernels

// A filter's gradient sums over every pixel of the batch, so it is taken in three
// levels: a piece of pixels in registers, a chain of pieces in T, and chains in float64.
const (
	piecePixels = 256
	chainPieces = 64
)

// ConvFilterGrad stores the gradient of [Conv] for filters lo to hi-1, given g for its
// result, in their part of the whole filter df. Their bits do not depend on the range.
func ConvFilterGrad[T Float](s *Set, w *Workspace, df, g, x []T, c ConvShape, lo, hi int) {
	out := checkConv(&c, g, x, df)
	require(0 <= lo && lo <= hi && hi <= c.Filters, "ConvFilterGrad: the range lies outside the filters")
	size := c.Channels / c.Groups * c.Window[0] * c.Window[1]
	if len(x) == 0 || lo == hi {
		clear(df[lo*size : hi*size])
		return
	}
	scratch, f := &scratchOf[T](w).conv, newFrame(c.Size, c.Padding, c.Padding, c.Channels)
	steps := f.steps()
	a := filterSums[T]{lo: lo, hi: hi, depth: c.Channels / c.Groups, columns: c.Filters / c.Groups, stride: alignedStride(hi - lo)}
	a.sums = scratch.filter.take(size * a.stride)
	window := scratch.listRuns(&c, steps, a.stride)
	a.taps = window.segments
	a.tile = tile[T]{m: window.length, aStride: window.step, aStep: c.Stride[1] * steps[1], bStride: c.Filters, cStride: a.stride}
	if c.depthwise() {
		a.form = acrossGroups
	}

	// A piece is part of a row of g, some rows, or some small images.
	cols := evenPart(out[1], piecePixels, 1)
	rows := max(piecePixels/cols, 1)
	images := min(max(rows/out[0], 1), c.Images)
	zeros := canvas(&f, &scratch.image, images)
	for first := 0; first < c.Images; first += images {
		count := min(images, c.Images-first)
		src := framed(&f, zeros, x, first, first+count)
		scratch.rows = scratch.rows[:0]
		for image := range count {
			for i := range out[0] {
				scratch.rows = append(scratch.rows, segment{
					image*f.elements() + i*c.Stride[0]*steps[0], ((first+image)*out[0] + i) * out[1] * c.Filters})
			}
		}
		height := evenPart(len(scratch.rows), rows, 1)
		for i := 0; i < len(scratch.rows); i += height {
			for j := 0; j < out[1]; j += cols {
				a.tile.k = min(cols, out[1]-j)
				a.addPiece(s, w, src[j*a.tile.aStep:], g[j*c.Filters:], scratch.rows[i:min(i+height, len(scratch.rows))], f.inside(count))
			}
		}
	}
	a.store(s, df[lo*size:hi*size])
}

// filterSums is the gradient of filters lo to hi-1 while it is being summed: a
// column for each, and a row for each tap and channel.
type filterSums[T Float] struct {
	tile                   tile[T]
	form                   convForm
	taps                   []segment
	lo, hi, depth, columns int // depth and columns are per group
	sums                   []T // of the current chain
	totals                 []float64
	stride, pieces         int
}

// addPiece adds tile.k pixels from each of some rows of the framed images and of g.
func (a *filterSums[T]) addPiece(s *Set, w *Workspace, src, g []T, rows []segment, inside interval) {
	if a.pieces == chainPieces {
		if a.totals == nil {
			a.totals = scratchOf[T](w).totals.take(len(a.sums))
			clear(a.totals)
		}
		accumulate(a.totals, a.sums)
		a.pieces = 0
	}
	x := &a.tile
	for column := a.lo; column < a.hi; column += x.n {
		group := column / a.columns
		x.n, x.b = min(a.hi, (group+1)*a.columns)-column, g[column:]
		if a.form == acrossGroups {
			x.n = a.hi - column
		}
		for _, tap := range a.taps {
			x.a, x.c, x.Add = src[tap.a+group*a.depth:], a.sums[tap.b+column-a.lo:], nil
			if a.pieces > 0 {
				x.Add = x.c
			}
			x.segments = inside.trim(rows, tap.a)
			x.runForm(s, w, a.form)
		}
	}
	a.pieces++
}

// store writes the finished sums as OIHW.
func (a *filterSums[T]) store(s *Set, df []T) {
	if a.totals != nil {
		accumulate(a.totals, a.sums)
		narrow(a.sums, a.totals)
	}
	n := a.hi - a.lo
	taps := len(df) / n / a.depth
	if taps == 1 {
		Transpose(s, Dense(df, n, a.depth), view(a.sums, a.depth, n, a.stride))
		return
	}
	for d := range a.depth {
		Transpose(s, view(df[d*taps:], n, taps, a.depth*taps), view(a.sums[d*a.stride:], taps, n, a.depth*a.stride))
	}
}
