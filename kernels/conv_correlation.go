package kernels

// runs is the elements of a window in a framed image. Each segment starts a run of
// length elements that lie step apart, and of as many rows of a packed filter.
type runs struct {
	segments     []segment
	length, step int
}

// correlation computes a grid of one image's pixels, each from a window of the framed
// image src. A line of the grid is the rows of a tile, so nothing is gathered.
type correlation[T Float] struct {
	dst, src                  []T
	count, dstSteps, srcSteps [2]int
	inside                    interval // the rows of src that are not padding
	window                    runs
	filter                    packedFilter[T]
	Epilogue[T]
}

// convDepth is the longest sum that a correlation takes in registers. The rows of
// the filter that it needs, 256 kB at most, stay in the L2 cache for the whole grid.
const convDepth = 1024

// run computes the grid that starts at element origin of dst.
func (r *correlation[T]) run(s *Set, w *Workspace, origin int) {
	f, panel := &r.filter, r.filter.data
	if len(r.window.segments) == 0 {
		r.runEmpty(s, w, origin)
		return
	}
	for group := range f.groups {
		for j := 0; j < f.columns; j += f.width {
			if src, column := r.src[group*f.depth:], group*f.columns+j; f.form == acrossDepth {
				r.runColumn(s, w, origin, column, src, panel)
			} else {
				r.runPanel(s, w, origin, column, min(f.width, f.columns-j), src, panel)
			}
			panel = panel[f.panelSize():]
		}
	}
}

// runEmpty computes a grid that a stride keeps every tap from. A product of zeros
// passes through the epilogue much faster than a tile with no segments does.
func (r *correlation[T]) runEmpty(s *Set, w *Workspace, origin int) {
	zeros := scratchOf[T](w).row.take(r.filter.groups * r.filter.columns)
	clear(zeros)
	x := tile[T]{a: zeros, b: zeros, m: r.count[1], n: len(zeros), k: 1, cStride: r.dstSteps[1], segments: scratchOf[T](w).origin[:]}
	for i := range r.count[0] {
		at := origin + i*r.dstSteps[0]
		x.c = r.dst[at:]
		x.chain(&r.Epilogue, at, 0, true, true)
		x.run(s, w)
	}
}

// runPanel computes n channels, from a column on.
func (r *correlation[T]) runPanel(s *Set, w *Workspace, origin, column, n int, src, panel []T) {
	lines, along := r.lines()
	x := tile[T]{
		m: r.count[0] * r.count[1] / lines, n: n,
		aStride: r.srcSteps[along], aStep: r.window.step, bStride: r.filter.stride, cStride: r.dstSteps[along],
	}
	all, length, byRows := r.window.segments, r.window.length, along == 1 && lines == r.count[0]
	depth := evenPart(length, convDepth, 16)
	batch := max(convDepth/depth, 1)
	for p := 0; p < length; p += depth {
		x.k, x.b = min(depth, length-p), panel[p*x.bStride:]
		for g := 0; g < len(all); g += batch {
			first, last := p == 0 && g == 0, p+depth >= length && g+batch >= len(all)
			for line := range lines {
				at, corner := origin+line*r.dstSteps[1-along]+column, line*r.srcSteps[1-along]
				x.c, x.a, x.segments = r.dst[at:], src[corner+p*x.aStep:], all[g:min(g+batch, len(all))]
				if byRows {
					x.segments = r.inside.trim(x.segments, corner)
				}
				x.chain(&r.Epilogue, at, column, first, last)
				x.runForm(s, w, r.filter.form)
			}
		}
	}
}

// lines returns how many lines to cut the grid into, and the axis that they run along.
func (r *correlation[T]) lines() (lines, along int) {
	rows, cols := r.count[0], r.count[1]
	switch {
	case r.srcSteps[0] == cols*r.srcSteps[1] && r.dstSteps[0] == cols*r.dstSteps[1]:
		return 1, 1
	case cols < 6 && rows > cols: // too short to fill a micro-kernel
		return cols, 0
	}
	return rows, 1
}

// chain sets the epilogue for one piece of a long sum, whose result starts at the
// given element and column of e's. The first takes the addends, and the last the activation.
func (x *tile[T]) chain(e *Epilogue[T], at, column int, first, last bool) {
	x.Bias, x.Add, x.Relu, x.Mask = nil, x.c, false, nil
	if first {
		x.Bias, x.Add = from(e.Bias, column), from(e.Add, at)
	}
	if last {
		x.Relu, x.Mask = e.Relu, from(e.Mask, at)
	}
}

func (x *tile[T]) runForm(s *Set, w *Workspace, form convForm) {
	if form == acrossGroups {
		x.runLanewise(s, w)
	} else {
		x.run(s, w)
	}
}

// runColumn computes one channel in the form acrossDepth: a vector of partial sums for
// each pixel, and then the sum of its lanes.
func (r *correlation[T]) runColumn(s *Set, w *Workspace, origin, column int, src, filter []T) {
	t, length := tableOf[T](s), r.window.length
	b, _ := startRows[T](w, t.lanes)
	b.x = scratchOf[T](w).row.take(blockRows * t.lanes)
	x := tile[T]{c: b.x, cStride: t.lanes, aStride: r.srcSteps[1], aStep: t.lanes, bStride: t.lanes}
	result := panel[T]{c: r.dst, bias: r.Bias, add: r.Add, mask: r.Mask, cStride: 1}
	if r.Relu {
		result.relu = 1
	}
	for i := range r.count[0] {
		x.segments = r.inside.trim(r.window.segments, i*r.srcSteps[0])
		for j := 0; j < r.count[1]; j += blockRows {
			x.m, x.a, x.b = min(blockRows, r.count[1]-j), src[i*r.srcSteps[0]+j*r.srcSteps[1]:], filter
			x.n, x.k, x.Add = t.lanes, length/t.lanes, nil
			x.runLanewise(s, w)
			if whole := x.k * t.lanes; whole < length {
				x.n, x.k, x.a, x.b, x.Add = length-whole, 1, x.a[whole:], filter[whole:], x.c
				x.runLanewise(s, w)
			}
			b.rows = x.m
			t.rowSum(b)
			for pixel, sum := range b.first[:x.m] {
				result.store(origin+i*r.dstSteps[0]+(j+pixel)*r.dstSteps[1], column, sum)
			}
		}
	}
	b.release()
}
