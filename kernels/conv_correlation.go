package kernels

// packedFilter is a filter in the order in which tiles read it: for each group, and
// each panel of up to width columns, a matrix of taps·depth rows that lie stride apart.
type packedFilter[T Float] struct {
	data                         []T
	groups, taps, depth, columns int // depth and columns are per group
	width, stride                int
}

// pack reads an OIHW filter, in which the given steps lead to the next element of
// the depth and to the next column.
func (p *packedFilter[T]) pack(s *Set, b *buffer[T], filter []T, depthStep, columnStep int) {
	p.width = tableOf[T](s).width()
	p.stride = alignedStride(min(p.width, p.columns))
	p.data = b.take(p.groups * ceilDiv(p.columns, p.width) * p.panelSize())
	panel := p.data
	for group := range p.groups {
		for j := 0; j < p.columns; j += p.width {
			n, src := min(p.width, p.columns-j), filter[group*p.taps*p.depth*p.columns+j*columnStep:]
			switch {
			case p.taps > 1:
				for d := range p.depth {
					Transpose(s, view(panel[d*p.stride:], p.taps, n, p.depth*p.stride), view(src[d*depthStep:], n, p.taps, columnStep))
				}
			case depthStep == 1:
				Transpose(s, view(panel, p.depth, n, p.stride), view(src, n, p.depth, columnStep))
			default:
				copyRowsGo(panel, src, p.depth, n, p.stride, depthStep)
			}
			panel = panel[p.panelSize():]
		}
	}
}

func (p *packedFilter[T]) panelSize() int { return p.taps * p.depth * p.stride }

// alignedStride returns a stride for rows of n elements that starts them on cache
// lines, unless most of each line would be wasted.
func alignedStride(n int) int {
	if n <= 8 {
		return n
	}
	return roundUp(n, 16)
}

func view[T Float](data []T, rows, cols, stride int) Matrix[T] {
	return Matrix[T]{Data: data, Rows: rows, Cols: cols, Stride: stride}
}

// correlation computes a grid of one image's pixels. Each is a sum, over the
// segments, of k elements of src times k rows of the filter. A line of the grid is
// the rows of a tile, so nothing is gathered.
type correlation[T Float] struct {
	dst, src                  []T
	count, dstSteps, srcSteps [2]int
	segments                  []segment
	k                         int
	filter                    packedFilter[T]
	Epilogue[T]
}

// convDepth is the longest sum that a correlation takes in registers. The rows of
// the filter that it needs, 256 kB at most, stay in the L2 cache for the whole grid.
const convDepth = 1024

// run computes the grid that starts at element origin of dst.
func (r *correlation[T]) run(s *Set, w *Workspace, origin int) {
	f := &r.filter
	lines, along := r.lines()
	x := tile[T]{m: r.count[0] * r.count[1] / lines, aStep: 1, bStride: f.stride, aStride: r.srcSteps[along], cStride: r.dstSteps[along]}
	depth := evenPart(r.k, convDepth, 16)
	batch, panel := max(convDepth/depth, 1), f.data
	for group := range f.groups {
		for j := 0; j < f.columns; j += f.width {
			x.n = min(f.width, f.columns-j)
			column := group*f.columns + j
			for p := 0; p < r.k; p += depth {
				x.k, x.b = min(depth, r.k-p), panel[p*f.stride:]
				for g := 0; g == 0 || g < len(r.segments); g += batch {
					x.segments = r.segments[g:min(g+batch, len(r.segments))]
					first, last := p == 0 && g == 0, p+depth >= r.k && g+batch >= len(r.segments)
					for line := range lines {
						at := origin + line*r.dstSteps[1-along] + column
						x.c, x.a = r.dst[at:], r.src[line*r.srcSteps[1-along]+group*f.depth+p:]
						x.chain(&r.Epilogue, at, column, first, last)
						x.run(s, w)
					}
				}
			}
			panel = panel[f.panelSize():]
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
