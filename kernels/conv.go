package kernels

// ConvShape describes a convolution. Its filter is OIHW: Filters × Channels/Groups
// × Window. With dilation, the window spans (Window-1)·Dilation + 1 pixels.
type ConvShape struct {
	Geometry
	Dilation        [2]int // at least 1
	Filters, Groups int    // Groups is at least 1, and divides Channels and Filters
}

// convScratch is the part of a Workspace that convolutions use.
type convScratch[T Float] struct {
	image, filter buffer[T]
	taps, rows    []segment
}

// checkConv checks the sizes of a convolution's three arrays, and returns the sides of y.
func checkConv[T Float](c *ConvShape, y, x, filter []T) (out [2]int) {
	out = c.places(c.Dilation)
	require(c.Groups > 0 && c.Channels%c.Groups == 0 && c.Filters%c.Groups == 0, "Conv: the groups do not divide the channels")
	require(fills(x, c.Images, c.Size, c.Channels) && fills(y, c.Images, out, c.Filters) &&
		fills(filter, c.Filters, c.Window, c.Channels/c.Groups), "Conv: the sizes do not match")
	return out
}

// Conv stores in y the cross-correlation of the images x with a filter, through
// the epilogue e, which sees y as a row per pixel. An image gets the same bits
// whichever others are computed with it.
func Conv[T Float](s *Set, w *Workspace, y, x, filter []T, c ConvShape, e Epilogue[T]) {
	out := checkConv(&c, y, x, filter)
	if finishEmpty(y, len(x) == 0, c.Filters, &e) {
		return
	}
	scratch, f := &scratchOf[T](w).conv, newFrame(c.Size, c.Padding, c.Padding, c.Channels)
	steps := f.steps()
	r := correlation[T]{
		dst: y, Epilogue: e, count: out, inside: f.inside(1),
		dstSteps: [2]int{out[1] * c.Filters, c.Filters},
		srcSteps: [2]int{c.Stride[0] * steps[0], c.Stride[1] * steps[1]},
		filter:   packFilter(s, &scratch.filter, filter, &c, false),
	}
	r.window = scratch.listRuns(&c, steps, r.filter.stride)
	zeros := canvas(&f, &scratch.image, 1)
	for image := range c.Images {
		r.src = framed(&f, zeros, x, image, image+1)
		r.run(s, w, image*out[0]*r.dstSteps[0])
	}
}

// listRuns returns the runs of a window in a framed image with the given steps, for a
// filter that is packed with the given stride. Where it can, a run is a row of taps.
func (w *convScratch[T]) listRuns(c *ConvShape, steps [2]int, stride int) runs {
	depth, joined, step := c.Channels/c.Groups, 1, 1
	switch {
	case depth == 1:
		joined, step = c.Window[1], c.Dilation[1]*steps[1]
	case c.Groups == 1 && c.Dilation[1] == 1:
		joined = c.Window[1]
	}
	w.taps = w.taps[:0]
	for i := range c.Window[0] {
		for j := 0; j < c.Window[1]; j += joined {
			w.taps = append(w.taps, segment{i*c.Dilation[0]*steps[0] + j*c.Dilation[1]*steps[1], (i*c.Window[1] + j) * depth * stride})
		}
	}
	return runs{w.taps, joined * depth, step}
}

// finishEmpty checks e, and reports whether there is nothing to multiply, in which
// case it has stored the result.
func finishEmpty[T Float](dst []T, noTerms bool, channels int, e *Epilogue[T]) bool {
	if len(dst) == 0 {
		return true
	}
	x := tile[T]{c: dst, m: len(dst) / channels, n: channels, cStride: channels, Epilogue: *e}
	require(e.fits(len(dst), x.m, x.n, x.cStride), "Conv: the epilogue does not fit")
	if noTerms {
		x.storeZeros()
	}
	return noTerms
}

// ConvInputGrad stores in dx the gradient of [Conv] for its images, given g for its
// result, through the epilogue e. Images are independent, as in Conv.
func ConvInputGrad[T Float](s *Set, w *Workspace, dx, g, filter []T, c ConvShape, e Epilogue[T]) {
	out := checkConv(&c, g, dx, filter)
	if finishEmpty(dx, len(g) == 0, c.Channels, &e) {
		return
	}
	// Pixel p of the image met tap t at place (p + Padding - t·Dilation)/Stride, if
	// that is whole. The frame of g has zeros for the places that do not exist.
	var before, after [2]int
	for axis := range out {
		before[axis] = max((c.Window[axis]-1)*c.Dilation[axis]-c.Padding[axis], 0) / c.Stride[axis]
		after[axis] = max((c.Size[axis]-1+c.Padding[axis])/c.Stride[axis]+1-out[axis], 0)
	}
	scratch, f := &scratchOf[T](w).conv, newFrame(out, before, after, c.Filters)
	depth, row := c.Filters/c.Groups, c.Size[1]*c.Channels
	r := correlation[T]{
		dst: dx, Epilogue: e, inside: f.inside(1),
		dstSteps: [2]int{c.Stride[0] * row, c.Stride[1] * c.Channels}, srcSteps: f.steps(),
		filter: packFilter(s, &scratch.filter, filter, &c, true),
	}
	zeros := canvas(&f, &scratch.image, 1)
	for image := range c.Images {
		r.src = framed(&f, zeros, g, image, image+1)
		// Pixels that lie Stride apart met the same taps, so they form one correlation.
		for i := range min(c.Stride[0], c.Size[0]) {
			for j := range min(c.Stride[1], c.Size[1]) {
				r.count = [2]int{ceilDiv(c.Size[0]-i, c.Stride[0]), ceilDiv(c.Size[1]-j, c.Stride[1])}
				r.window = runs{scratch.listTapsMet(&c, &f, i, j, depth*r.filter.stride), depth, 1}
				r.run(s, w, (image*c.Size[0]+i)*row+j*c.Channels)
			}
		}
	}
}

// listTapsMet returns the taps that met pixel (i, j) of the image. Each has the offset
// of its place in the frame f, and its own in a filter with tapSize elements a tap.
func (w *convScratch[T]) listTapsMet(c *ConvShape, f *frame, i, j, tapSize int) []segment {
	place := func(axis, pixel, tap int) (int, bool) {
		distance := pixel + c.Padding[axis] - tap*c.Dilation[axis]
		return (distance/c.Stride[axis] + f.before[axis]) * f.steps()[axis], distance%c.Stride[axis] == 0
	}
	w.taps = w.taps[:0]
	for u := range c.Window[0] {
		down, met := place(0, i, u)
		for v := 0; met && v < c.Window[1]; v++ {
			if right, met := place(1, j, v); met {
				w.taps = append(w.taps, segment{down + right, (u*c.Window[1] + v) * tapSize})
			}
		}
	}
	return w.taps
}
