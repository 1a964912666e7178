package kernels

// runs is the elements of a window in a framed image. Each segment starts a run of
// length elements that lie step apart, and of as many rows of a packed filter.
type runs struct {
	segments     []segment
	length, step int
}

// correlation is a direct convPass. A line of pixels is the rows of a tile, and the runs of
// their windows are its segments, so nothing is gathered.
//
// In an input gradient, pixels that lie Stride apart met the same taps. So the result is a
// grid of cells of Stride pixels a side, and each place in a cell, or phase, is computed in turn.
// Going forward, a cell is one pixel.
type correlation[T Float] struct {
	convPass[T]
	frame         frame  // of src
	cell, advance [2]int // the pixels from one cell to the next, in dst and in src
	lines         int    // rows of cells in an image
	reach         int    // the rows of the frame that a row of cells reads

	// What is being computed: some rows of cells in each of some images.
	images, rows interval
	canvas       canvas[T]
}

func (r *convPass[T]) runDirect(p Part) {
	c := correlation[T]{convPass: *r, cell: [2]int{1, 1}, advance: r.Stride}
	before, after := r.Padding, r.Padding
	if r.filter.backward {
		// Pixel p of the image met tap t at place (p + Padding - t·Dilation)/Stride, if
		// that is whole. The frame of g has zeros for the places that do not exist.
		c.cell, c.advance = c.advance, c.cell
		for axis, places := range r.src.size {
			before[axis] = max((r.Window[axis]-1)*r.Dilation[axis]-r.Padding[axis], 0) / r.Stride[axis]
			after[axis] = max((r.Size[axis]-1+r.Padding[axis])/r.Stride[axis]+1-places, 0)
		}
	}
	c.frame = newFrame(r.src.size, before, after, r.src.channels)
	if r.filter.paired {
		c.frame.pairing = pairChannels
	}
	c.lines, c.reach = ceilDiv(r.dst.size[0], c.cell[0]), (r.Window[0]-1)*r.Dilation[0]+1
	if r.filter.backward {
		c.reach = (r.Stride[0]-1+r.Padding[0])/r.Stride[0] + before[0] + 1
	}
	// A band has enough pixels to repay the packing of its columns.
	const bandPixels = 512
	layout := grid{
		rows: r.Images * c.lines, cols: r.dst.channels, rowGrain: 1, colGrain: columnGrain,
		bandRows: ceilDiv(bandPixels, r.dst.size[1]*c.cell[0]),
	}
	if r.Groups > 1 {
		layout.bandRows = 1
	}
	for b := layout.share(p); b.next(); {
		c.runBlock(b.rows, b.cols)
	}
}

// runBlock computes some lines, which count through the batch. It frames as many at a time as
// stay in the L2 cache beside a block of the filter.
func (c *correlation[T]) runBlock(lines, cols interval) {
	const fewestPixels = 256 // for each reading of the filter
	f, scratch := &c.filter, scratchOf[T](c.work)
	most := c.set.caches.L2 / 4 / (c.advance[0] * c.frame.outer[1] * c.src.channels * sizeOf[T]())
	most = max(most, ceilDiv(fewestPixels, ceilDiv(c.dst.size[1], c.cell[1])))
	// Only the groups that these columns meet are framed.
	perGroup := c.dst.channels / c.Groups
	channels := interval{cols.lo / perGroup * f.depth, ceilDiv(cols.hi, perGroup) * f.depth}
	for line := lines.lo; line < lines.hi; f.rewind() {
		first := line == lines.lo
		c.images, c.rows = nextLines(interval{line, lines.hi}, c.lines, most)
		line += c.images.size() * c.rows.size()
		if first {
			f.start(scratch, cols, line < lines.hi)
		}
		top := c.rows.lo * c.advance[0]
		rows := interval{top, min(top+(c.rows.size()-1)*c.advance[0]+c.reach, c.frame.outer[0])}
		c.canvas = framed(c.set, &c.frame, &scratch.conv.image, &c.src, c.images, rows, channels)
		for j, n := cols.lo, 0; j < cols.hi; j += n {
			n = f.panelAt(j, cols.hi)
			for p := 0; p < f.depth; p += f.chunk {
				b := f.block(c.set, scratch, j, n, p)
				c.runPhases(&b, j, n, p, j/perGroup*f.depth+f.elements(p)-channels.lo)
			}
		}
	}
}

// nextLines returns up to most of the first lines: whole images, or some rows of one.
func nextLines(lines interval, perImage, most int) (images, rows interval) {
	image, row := lines.lo/perImage, lines.lo%perImage
	if whole := lines.size() / perImage; row == 0 && whole > 0 && most >= perImage {
		return interval{image, image + evenPart(whole, most/perImage, 1)}, interval{0, perImage}
	}
	return interval{image, image + 1}, interval{row, row + evenPart(min(lines.size(), perImage-row), most, 1)}
}

// runPhases takes the chunk of the depth that starts at p, and at a channel of the canvas,
// for n columns from j on.
func (c *correlation[T]) runPhases(b *filterBlock[T], j, n, p, channel int) {
	f, scratch := &c.filter, &scratchOf[T](c.work).conv
	depth := f.elements(min(f.chunk, f.depth-p))
	x := tile[T]{n: n, b: b.data, bStride: b.stride, paired: f.paired}
	for down := range min(c.cell[0], c.dst.size[0]) {
		for right := range min(c.cell[1], c.dst.size[1]) {
			var window runs
			if f.backward {
				window = runs{
					scratch.listTapsMet(&c.ConvShape, c.frame.before, c.canvas.steps, down, right, b.gap), depth, 1,
				}
			} else {
				window = scratch.listRuns(&c.ConvShape, c.canvas.steps, depth, b.gap)
			}
			x.k, x.aStep = window.length, window.step
			all, batch := window.segments, max(convDepth/window.length, 1)
			for g := 0; g == 0 || g < len(all); g += batch {
				x.segments = all[g:min(g+batch, len(all))]
				c.runLines(x, down, right, j, channel, p == 0 && g == 0, p+f.chunk >= f.depth && g+batch >= len(all))
			}
		}
	}
}

// runLines runs x, which has its window and its filter, on the pixels of one phase. It is
// perhaps the first or last piece of their sums.
func (c *correlation[T]) runLines(x tile[T], down, right, column, channel int, first, last bool) {
	// The axes are images, rows and columns.
	count := [3]int{
		c.images.size(), min(c.rows.hi, ceilDiv(c.dst.size[0]-down, c.cell[0])) - c.rows.lo,
		ceilDiv(c.dst.size[1]-right, c.cell[1]),
	}
	src := [3]int{c.canvas.steps[0], c.advance[0] * c.canvas.steps[1], c.advance[1] * c.canvas.steps[2]}
	dst := [3]int{c.dst.offset(1, 0, 0), c.dst.offset(0, c.cell[0], 0), c.dst.offset(0, 0, c.cell[1])}
	along := 2
	if src[1] == count[2]*src[2] && dst[1] == count[2]*dst[2] {
		count[1], count[2], src[1] = min(count[1], 1), count[1]*count[2], 0
	}
	// A short line would run in low tiles.
	for axis := range 2 {
		if n := count[along]; n < 2*packingRows && n != packingRows && count[axis] > n {
			along = axis
		}
	}
	x.m, x.aStride, x.cStride = count[along], src[along], dst[along]
	count[along] = min(count[along], 1)
	origin, window := c.dst.offset(c.images.lo, c.rows.lo*c.cell[0]+down, right)+column, x.segments
	// Lines repeat along one more axis within a call, as long as they have the same segments.
	again := 2
	if along != 0 {
		again = 3 - along
	}
	repeats := count[again]
	count[again] = min(repeats, 1)
	trimmed := func(row int) []segment {
		if along == 1 || src[1] == 0 {
			return window
		}
		return c.canvas.inside.trim(window, row*src[1])
	}
	for image := range count[0] {
		for i := range count[1] {
			for done, n := 0, 0; done < repeats && x.m > 0; done += n {
				x.segments, n = trimmed(i), repeats-done
				if again == 1 {
					x.segments, n = trimmed(done), 1
					for done+n < repeats && len(x.segments) == len(window) && len(trimmed(done+n)) == len(window) {
						n++
					}
				}
				at := origin + image*dst[0] + i*dst[1] + done*dst[again]
				x.c = c.dst.data[at:]
				x.chain(&c.Epilogue, at, column, first, last)
				x.a = c.canvas.data[min(channel+image*src[0]+i*src[1]+done*src[again], len(c.canvas.data)):]
				x.repeat(c.set, c.work, c.filter.form, n, src[again], dst[again])
			}
		}
	}
}

// listRuns returns the runs of a window over depth channels of a canvas with the given steps,
// for a filter whose taps lie gap apart. Where it can, a run is a row of taps.
func (w *convScratch[T]) listRuns(c *ConvShape, steps [3]int, depth, gap int) runs {
	joined, step := 1, 1
	switch {
	case depth == 1:
		joined, step = c.Window[1], c.Dilation[1]*steps[2]
	case depth == steps[2] && c.Dilation[1] == 1:
		joined = c.Window[1]
	}
	w.taps = w.taps[:0]
	for i := range c.Window[0] {
		for j := 0; j < c.Window[1]; j += joined {
			w.taps = append(w.taps, segment{
				i*c.Dilation[0]*steps[1] + j*c.Dilation[1]*steps[2], (i*c.Window[1] + j) * gap,
			})
		}
	}
	return runs{w.taps, joined * depth, step}
}

// listTapsMet returns the taps that met pixel (i, j) of the image. Each has the offset of its
// place on a canvas of g with the given border and steps, and its own in the filter.
func (w *convScratch[T]) listTapsMet(c *ConvShape, before [2]int, steps [3]int, i, j, gap int) []segment {
	place := func(axis, pixel, tap int) (int, bool) {
		distance := pixel + c.Padding[axis] - tap*c.Dilation[axis]
		return (distance/c.Stride[axis] + before[axis]) * steps[1+axis], distance%c.Stride[axis] == 0
	}
	w.taps = w.taps[:0]
	for u := range c.Window[0] {
		down, met := place(0, i, u)
		for v := 0; met && v < c.Window[1]; v++ {
			if right, met := place(1, j, v); met {
				w.taps = append(w.taps, segment{down + right, (u*c.Window[1] + v) * gap})
			}
		}
	}
	return w.taps
}
