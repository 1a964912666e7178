package kernels

// PackedFilterSize returns the length of a filter that [PackFilter] has packed, for any set.
func PackedFilterSize[T Float](c ConvShape) int {
	c.check()
	return packedFilterSize[T](&c, methodOf[T](&c, c.Images, true))
}

func packedFilterSize[T Float](c *ConvShape, method convMethod) int {
	f := newFilterSource[T](nil, c, false)
	switch method {
	case pointwise:
		return PackedSize(c.Channels, c.Filters)
	case winograd:
		last := (f.columns-1)%winogradWidth + 1
		return (f.columns-last)/winogradWidth*winogradPanelSize(f.depth, winogradWidth) +
			winogradPanelSize(f.depth, alignedStride(last))
	}
	return c.Filters / max(f.columns, 1) * f.groupSize()
}

// PackFilter stores a filter in the form in which [ConvPacked] reads it, with the same set.
// The form suits the images of c, but serves any number and size of them.
func PackFilter[T Float](s *Set, w *Workspace, packed, filter []T, c ConvShape) {
	require(fills(filter, c.Filters, c.Window, c.Channels/c.Groups) &&
		len(packed) == PackedFilterSize[T](c), "PackFilter: the sizes do not match")
	method := methodOf[T](&c, c.Images, true)
	if method == pointwise {
		PackMatrix(s, w, packed, Dense(filter, c.Filters, c.Channels).T())
		return
	}
	clear(packed)
	f := newFilterSource(filter, &c, false)
	f.packed = packed
	f.prepare(tableOf[T](s), method, c.Groups)
	for j, n := 0, 0; j < c.Filters; j += n {
		n = f.panelAt(j, c.Filters)
		for p := 0; p < f.depth; p += f.chunk {
			b := f.packedBlock(j, p)
			f.pack(s, scratchOf[T](w), &b, f.rawAt(j, p), n, min(f.chunk, f.depth-p))
		}
	}
}

// ConvPacked is [ConvPart], up to rounding, for a filter from [PackFilter]. It is faster where
// there are few pixels.
func ConvPacked[T Float](s *Set, w *Workspace, y, x, packed []T, c ConvShape, e Epilogue[T], p Part) {
	out := checkImages(&c, y, x)
	method := methodOf[T](&c, 0, true) // which is never Winograd's
	if c.suitsWinograd() && len(packed) > packedFilterSize[T](&c, direct) {
		method = winograd
	}
	require(len(packed) == packedFilterSize[T](&c, method), "Conv: the sizes do not match")
	r := forwardPass(s, w, y, x, nil, &c, out, &e)
	r.filter.packed = packed
	r.run(method, p)
}

// groupSize is the length of a group's blocks in a direct convolution.
func (f *filterSource[T]) groupSize() int { return f.taps * f.depth * alignedStride(f.columns) }

// winogradPanelSize is the length of a panel's blocks, each of whose planes may have two lines to spare.
func winogradPanelSize(depth, stride int) int {
	return winogradPoints * (depth*stride + 32*ceilDiv(depth, winogradWidth))
}

// packedBlock returns the rest of the packed block that has column j and starts at p of the depth.
func (f *filterSource[T]) packedBlock(j, p int) filterBlock[T] {
	group, column := j/f.columns, j%f.columns
	skip := column % f.width
	n := min(f.width, f.columns-(column-skip))
	b, _ := f.layout(n, min(f.chunk, f.depth-p))
	_, whole := f.layout(n, f.chunk)
	at := group*f.groupSize() + (column-skip)*f.taps*f.depth
	if f.method == winograd {
		at = column / f.width * winogradPanelSize(f.depth, winogradWidth)
	}
	b.data = f.packed[at+p/f.chunk*whole+skip:]
	return b
}
