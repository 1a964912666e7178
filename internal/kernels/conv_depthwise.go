package kernels

// A depthwise convolution takes few multiply-adds for each element, so a framed copy would cost
// as much as they do. It reads the images in place, and leaves out the taps that meet padding.

// axisTaps says which taps each pixel along one axis of a pass's result meets, and where.
type axisTaps struct {
	window, stride, padding, dilation int
	size                              int // of the source
	backward                          bool
	// From one tap that a pixel meets to the next, in the filter and in the source.
	tapStep, srcStep int
	// Pixels that lie cell apart meet the same taps, advance apart in the source, except at the edges.
	cell, advance int
}

func (r *convPass[T]) tapsAlong(axis int) axisTaps {
	stride, dilation := r.Stride[axis], r.Dilation[axis]
	a := axisTaps{
		r.Window[axis], stride, r.Padding[axis], dilation, r.src.size[axis], r.filter.backward, 1, dilation, 1, stride,
	}
	if a.backward {
		for a.tapStep*dilation%stride != 0 {
			a.tapStep++
		}
		a.srcStep, a.cell, a.advance = -a.tapStep*dilation/stride, stride, 1
	}
	return a
}

// tapRun is count taps from first on. The first meets the source at src.
type tapRun struct{ first, count, src int }

// at returns the taps that a pixel meets.
func (a *axisTaps) at(pixel int) (run tapRun) {
	tap, src := 0, pixel*a.stride-a.padding
	if a.backward {
		for ; (pixel+a.padding-tap*a.dilation)%a.stride != 0; tap++ {
			if tap == a.tapStep {
				return run
			}
		}
		src = (pixel + a.padding - tap*a.dilation) / a.stride
	}
	for ; tap < a.window; tap, src = tap+a.tapStep, src+a.srcStep {
		if src >= 0 && src < a.size {
			run.count++
			if run.count == 1 {
				run.first, run.src = tap, src
			}
		}
	}
	return run
}

// pixelRun is some pixels of a row that lie a cell apart and meet the same taps.
type pixelRun struct {
	pixel, pixels int
	taps          tapRun // of the first
}

// cut appends the runs of a row of so many pixels.
func (a *axisTaps) cut(runs []pixelRun, pixels int) []pixelRun {
	for phase := range min(a.cell, pixels) {
		for pixel := phase; pixel < pixels; pixel += a.cell {
			taps := a.at(pixel)
			last := len(runs) - 1
			if pixel > phase && runs[last].taps.first == taps.first && runs[last].taps.count == taps.count {
				runs[last].pixels++
			} else {
				runs = append(runs, pixelRun{pixel, 1, taps})
			}
		}
	}
	return runs
}

func (r *convPass[T]) runDepthwise(p Part) {
	w, down, across := scratchOf[T](r.work), r.tapsAlong(0), r.tapsAlong(1)
	w.conv.runs = across.cut(w.conv.runs[:0], r.dst.size[1])
	lines := r.dst.size[0]
	layout := grid{rows: r.Images * lines, cols: r.Channels, rowGrain: 1, colGrain: 64, bandRows: 1}
	for b := layout.share(p); b.next(); {
		r.filter.start(w, b.cols, false)
		filter := r.filter.block(r.set, w, b.cols.lo, b.cols.size(), 0)
		for line := b.rows.lo; line < b.rows.hi; {
			batch, rows := nextLines(interval{line, b.rows.hi}, lines, lines)
			r.runDepthwiseRows(&down, &across, &filter, batch.lo, rows, b.cols)
			line += rows.size()
		}
	}
}

// runDepthwiseRows computes some channels of some rows of an image.
func (r *convPass[T]) runDepthwiseRows(
	down, across *axisTaps, filter *filterBlock[T], image int, rows, channels interval,
) {
	t, w := tableOf[T](r.set), scratchOf[T](r.work)
	src := framed(r.set, &frame{size: r.src.size, outer: r.src.size}, &w.conv.image, &r.src,
		interval{image, image + 1}, interval{0, r.src.size[0]}, channels)
	x := tile[T]{
		a: src.data, b: filter.data, n: channels.size(), cStride: across.cell * r.Channels,
		aStride: across.advance * src.steps[2], aStep: across.srcStep * src.steps[2],
		bStride: across.tapStep * filter.gap,
	}
	for i := rows.lo; i < rows.hi; i++ {
		vertical := down.at(i)
		for _, run := range w.conv.runs {
			at := r.dst.offset(image, i, run.pixel) + channels.lo
			x.c, x.m, x.k = r.dst.data[at:], run.pixels, run.taps.count
			x.chain(&r.Epilogue, at, channels.lo, true, true)
			if x.k == 0 || vertical.count == 0 {
				x.runEmpty(r.set, r.work)
				continue
			}
			x.segments = w.conv.taps[:0]
			for u := range vertical.count {
				x.segments = append(x.segments, segment{
					(vertical.src+u*down.srcStep)*src.steps[1] + run.taps.src*src.steps[2],
					((vertical.first+u*down.tapStep)*across.window + run.taps.first) * filter.gap,
				})
			}
			w.conv.taps = x.segments
			x.runLanewiseUnchecked(t, w)
		}
	}
}
