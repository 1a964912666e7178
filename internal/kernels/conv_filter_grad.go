package kernels

// A filter's gradient sums over every pixel of the batch, so it is taken in three
// levels: a piece of pixels in registers, a chain of pieces in T, and chains in float64.
const (
	piecePixels = 256
	chainPieces = 64
)

// filterGrad is the gradient of a convolution for its filter.
type filterGrad[T Float] struct {
	ConvShape
	set     *Set
	work    *Workspace
	df      []T
	g, x    images[T]
	depth   int // channels in a group
	method  convMethod
	pairing pairing
}

func newFilterGrad[T Float](s *Set, w *Workspace, df, g, x []T, c *ConvShape) filterGrad[T] {
	out := checkConv(c, g, x, df)
	a := filterGrad[T]{
		*c, s, w, df, images[T]{g, out, c.Filters}, images[T]{x, c.Size, c.Channels},
		c.Channels / c.Groups, methodOf[T](c, c.Images, false), unpaired,
	}
	if tableOf[T](s).rounds && !c.depthwise() {
		a.pairing = pairImages
	}
	return a
}

// part views some filters and some of their depth, with a row per filter.
func (a *filterGrad[T]) part(filters, depth interval) Matrix[T] {
	all := Dense(a.df, a.Filters, a.depth*a.taps())
	return all.slice(block{filters, interval{depth.lo * a.taps(), depth.hi * a.taps()}})
}

// run computes some filters for some of their depth, in blocks whose sums stay in a cache.
func (a *filterGrad[T]) run(filters, depth interval) {
	if len(a.x.data) == 0 {
		part := a.part(filters, depth)
		part.clearFrom(0)
		return
	}
	if a.method == pointwise && len(a.x.data) <= chainPieces*piecePixels*a.Channels { // one chain
		Gemm(a.set, a.work, a.part(filters, depth), a.g.columns(filters).T(), a.x.columns(depth), Epilogue[T]{})
		return
	}
	wide, deep := 128, max(convDepth*3/4/a.taps(), 1)
	if a.method == winograd {
		wide, deep = 256, 288
	}
	wide, deep = evenPart(filters.size(), wide, 64), evenPart(depth.size(), deep, 16)
	for j := filters.lo; j < filters.hi; j += wide {
		for p := depth.lo; p < depth.hi; p += deep {
			b := block{interval{p, min(p+deep, depth.hi)}, interval{j, min(j+wide, filters.hi)}}
			if a.method == winograd {
				a.runWinograd(b.cols, b.rows)
			} else {
				a.runDirect(b.cols, b.rows)
			}
		}
	}
}

// runDirect sums a matrix with a column for each filter, and a row for each tap and channel.
func (a *filterGrad[T]) runDirect(filters, depth interval) {
	scratch, f := scratchOf[T](a.work), newFrame(a.Size, a.Padding, a.Padding, a.Channels)
	stride, perGroup := alignedStride(filters.size()), a.Filters/a.Groups
	sums := longSum[T]{chain: scratch.conv.sums.take(a.taps() * depth.size() * stride)}
	channels := interval{filters.lo/perGroup*a.depth + depth.lo, (filters.hi-1)/perGroup*a.depth + depth.hi}
	// A piece is part of a row of g, some rows, or some small images.
	out, count := a.g.size, a.Images
	f.pairing = a.pairing
	if a.pairing == pairImages {
		count = pairsOf(count)
	}
	cols := evenPart(out[1], piecePixels, 1)
	for line, lines := 0, count*out[0]; line < lines; {
		batch, rows := nextLines(interval{line, lines}, out[0], max(piecePixels/cols, 1))
		top := rows.lo * a.Stride[0]
		x := framed(a.set, &f, &scratch.conv.image, &a.x, batch,
			interval{top, top + (rows.size()-1)*a.Stride[0] + (a.Window[0]-1)*a.Dilation[0] + 1}, channels)
		window := scratch.conv.listRuns(&a.ConvShape, x.steps, depth.size(), depth.size()*stride)
		for j := 0; j < out[1]; j += cols {
			piece := tile[T]{
				c: sums.chain, a: x.data[j*a.Stride[1]*x.steps[2]:], m: window.length, k: min(cols, out[1]-j),
				cStride: stride, paired: a.pairing != unpaired, aStride: window.step,
				aStep: a.Stride[1] * x.steps[2], Epilogue: Epilogue[T]{Add: sums.next(tableOf[T](a.set), scratch)},
			}
			a.addPiece(&piece, &x, window.segments, batch, rows, j, filters)
		}
		line += batch.size() * rows.size()
	}
	sums.finish(tableOf[T](a.set))
	a.store(a.part(filters, depth), sums.chain, depth.size(), stride)
}

// addPiece runs piece on k pixels from left on, in some rows of some images, for each tap and filter.
func (a *filterGrad[T]) addPiece(
	piece *tile[T], src *canvas[T], taps []segment, batch, rows interval, left int, filters interval,
) {
	t, scratch := tableOf[T](a.set), &scratchOf[T](a.work).conv
	x, form, perGroup := *piece, acrossFilters, a.Filters/a.Groups
	inside := interval{src.inside.lo, (batch.size()-1)*src.steps[0] + src.inside.hi}
	for column := filters.lo; column < filters.hi; column += x.n {
		x.n = min(t.width(), perGroup-column%perGroup, filters.hi-column)
		if a.depthwise() {
			form, x.n = acrossGroups, filters.hi-column
		}
		// Rows of g that lie far apart would get few sets of a cache.
		if t.rounds || a.Filters > 2*t.width() && x.m*len(taps) >= 4*rowQuantum {
			pixels := rows.size() * x.k
			x.bStride = alignedStride(x.n)
			x.b = scratch.gradient.take(batch.size() * pixels * x.bStride)
			for i := range batch.size() {
				a.g.copyPixels(t, x.b[i*pixels*x.bStride:], x.bStride, a.pairing, batch.lo+i,
					rows.lo*a.g.size[1]+left, pixels, interval{column, column + x.n})
			}
		} else {
			x.b, x.bStride = a.g.data[a.g.offset(batch.lo, rows.lo, left)+column:], a.Filters
		}
		lines := scratch.rows[:0]
		for image := range batch.size() {
			for i := range rows.size() {
				lines = append(lines, segment{
					image*src.steps[0] + i*a.Stride[0]*src.steps[1], len(lines) * x.k * x.bStride,
				})
			}
		}
		scratch.rows = lines
		channel := (column/perGroup - filters.lo/perGroup) * a.depth
		for _, tap := range taps {
			at := tap.b + column - filters.lo
			x.a, x.c, x.Add = piece.a[tap.a+channel:], piece.c[at:], from(piece.Add, at)
			x.segments = inside.trim(lines, tap.a)
			x.runForm(a.set, a.work, form)
		}
	}
}

// store writes sums with a row for each tap and channel as OIHW.
func (a *filterGrad[T]) store(df Matrix[T], sums []T, depth, stride int) {
	t, taps := tableOf[T](a.set), a.taps()
	if taps == 1 || depth == 1 {
		Transpose(a.set, df, view(sums, df.Cols, df.Rows, stride))
		return
	}
	const deep = 16 // whole cache lines of df
	slice := scratchOf[T](a.work).conv.slice.take(deep * taps * stride)
	for d := 0; d < depth; d += deep {
		count := min(deep, depth-d)
		for tap := range taps {
			t.copyRows(slice[tap*stride:], sums[(tap*depth+d)*stride:], count, df.Rows, taps*stride, stride)
		}
		Transpose(a.set, view(df.Data[d*taps:], df.Rows, count*taps, df.Stride),
			view(slice, count*taps, df.Rows, stride))
	}
}

// longSum adds up many pieces of a filter's gradient.
type longSum[T Float] struct {
	chain  []T // the sums of the latest pieces
	totals []float64
	pieces int
}

// next returns what the next piece must add as it is stored in chain: chain itself, or nil.
func (s *longSum[T]) next(t *table[T], w *scratch[T]) []T {
	if s.pieces == chainPieces {
		if s.totals == nil {
			s.totals = w.totals.take(len(s.chain))
			clear(s.totals)
		}
		t.accumulate(s.totals, s.chain)
		s.pieces = 0
	}
	s.pieces++
	if s.pieces == 1 {
		return nil
	}
	return s.chain
}

// finish leaves the whole sums in chain.
func (s *longSum[T]) finish(t *table[T]) {
	if s.totals != nil {
		t.accumulate(s.totals, s.chain)
		t.round(s.chain, s.totals)
	}
}
