package kernels

// The direct input gradient sums over all taps for each pixel, though few may have met it, and
// its vectors run across the channels, though there may be one. Then it is better to multiply
// each pixel of g by the filter, as a matrix, and add the result to the window that it came from.

// worthScattering compares the multiply-adds of the two ways, for a tap of one group in one image.
func (r *convPass[T]) worthScattering() bool {
	if r.Padding[0] > r.Size[0] || r.Padding[1] > r.Size[1] { // the canvas would be mostly padding
		return false
	}
	lanes := tableOf[T](r.set).lanes
	if lanes > maxLanes {
		lanes = 1
	}
	depth, columns := r.filter.depth, r.filter.columns
	const segment, addition = 2, 4 // what else they spend, in steps of a sum and in vectors
	gathered := float64((depth + segment) * roundUp(columns, lanes))
	if r.filter.form == acrossDepth {
		gathered = float64(2 * columns * roundUp(depth, lanes))
	}
	gathered *= float64(ceilDiv(r.Size[0], r.Stride[0]) * ceilDiv(r.Size[1], r.Stride[1]))
	return 2*float64(r.src.size[0]*r.src.size[1])*float64(columns*(depth+addition*lanes)) < gathered
}

func (r *convPass[T]) runScattered(p Part) {
	lines := r.Size[0]
	// The rows of g that meet two blocks are multiplied twice.
	most := max(r.set.caches.L2/4/sizeOf[T]()/r.dst.offset(0, 1, 0), 4*r.Window[0]*r.Dilation[0])
	for b := (grid{rows: r.Images * lines, cols: 1, rowGrain: 1, colGrain: 1, bandRows: 1}).share(p); b.next(); {
		for line := b.rows.lo; line < b.rows.hi; {
			batch, rows := nextLines(interval{line, b.rows.hi}, lines, most)
			r.scatterBlock(batch, rows)
			line += batch.size() * rows.size()
		}
	}
}

// scatterBlock computes some rows of an image, or whole images. It sums on a canvas with room for all their windows.
func (r *convPass[T]) scatterBlock(batch, rows interval) {
	w, reach := &scratchOf[T](r.work).conv, (r.Window[0]-1)*r.Dilation[0]
	top, bottom := rows.lo+r.Padding[0], rows.hi+r.Padding[0] // in the padded image
	from := interval{0, r.src.size[0]}                        // the rows of g
	if batch.size() == 1 {
		from.hi = min(from.hi, ceilDiv(bottom, r.Stride[0]))
		from.lo = min(from.hi, ceilDiv(max(top-reach, 0), r.Stride[0]))
	}
	origin := min(top, from.lo*r.Stride[0])
	height := max(bottom, (from.hi-1)*r.Stride[0]+reach+1) - origin
	margin := [2]int{0, r.Padding[1]}
	padded := newFrame([2]int{height, r.Size[1]}, margin, margin, r.Channels).outer
	sums := images[T]{size: padded, channels: r.Channels}
	sums.data = w.image.take(sums.offset(batch.size(), 0, 0))
	clear(sums.data)

	w.places = w.places[:0] // of a row of the filter, in a window
	for channel := range r.filter.columns {
		for tap := range r.taps() {
			w.places = append(w.places,
				sums.offset(0, tap/r.Window[1]*r.Dilation[0], tap%r.Window[1]*r.Dilation[1])+channel)
		}
	}
	n, depth, width := len(w.places), r.filter.depth, r.src.size[1]
	pixels, most := batch.size()*from.size()*width, max(r.set.caches.L2/4/sizeOf[T]()/n, 2*rowQuantum)
	for group := range r.Groups {
		filter := Dense(r.filter.raw[group*depth*n:][:depth*n], depth, n)
		for first := 0; first < pixels; first += most {
			g := view(r.src.data[r.src.offset(batch.lo, from.lo, first)+group*depth:],
				min(most, pixels-first), depth, r.Filters)
			terms := Dense(w.sums.take(g.Rows*n), g.Rows, n)
			Gemm(r.set, r.work, terms, g, filter, Epilogue[T]{})
			for i := range g.Rows {
				line, col := (first+i)/width, (first+i)%width
				corner := sums.offset(line/from.size(), (from.lo+line%from.size())*r.Stride[0]-origin, col*r.Stride[1])
				addAt(sums.data[corner+group*r.filter.columns:], terms.Data[i*n:][:n], w.places)
			}
		}
	}
	r.storeRows(batch, rows, &sums, top-origin)
}

// addAt is not inlined, so that its loop keeps its few variables in registers.
//
//go:noinline
func addAt[T Float](sums, terms []T, places []int) {
	for i, place := range places[:len(terms)] {
		sums[place] += terms[i]
	}
}

// storeRows passes the rows of sums from the first on through the epilogue, as their products with 1.
func (r *convPass[T]) storeRows(batch, rows interval, sums *images[T], first int) {
	w := scratchOf[T](r.work)
	x := tile[T]{m: r.Size[1], n: r.Channels, k: 1, segments: w.origin[:]}
	if r.Bias == nil {
		x.m, x.n = 1, x.m*x.n
	}
	x.b, x.aStride, x.cStride = w.row.take(x.n), x.n, x.n
	Fill(r.set, x.b, 1)
	for image := range batch.size() {
		for row := range rows.size() {
			at := r.dst.offset(batch.lo+image, rows.lo+row, 0)
			x.c, x.a = r.dst.data[at:], sums.data[sums.offset(image, first+row, r.Padding[1]):]
			x.chain(&r.Epilogue, at, 0, true, true)
			x.runLanewise(r.set, r.work)
		}
	}
}
