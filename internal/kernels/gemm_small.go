package kernels

// A tile is mostly empty for a product of a few rows and columns, and its call takes longer than the
// arithmetic. So here a vector holds consecutive results, even of several products. At each step of k, the
// elements that they need of a factor lie close together, and are loaded as one vector and moved to their lanes.

// SmallProducts multiplies two stacks of small matrices. An assembly set gives the bits of [Gemm]. It
// uses a Workspace, and is valid until the next one is made there.
type SmallProducts[T Float] struct {
	t            *table[T]
	w            *scratch[T]
	m, n         int
	aDown, bNext int // from a row of a to the next, and from a column of b
	aStep, bStep int // from a matrix to the next
	group        int // the products that share a vector, or 1
	// What a group reads and writes with its whole vectors, and the elements of one matrix.
	aReach, bReach, cReach, aSize, bSize int
}

// These bound the results of a product and their vectors, whose layout is worked out for each call.
const mostSmallResults, mostLaneRuns = 256, 32

// NewSmallProducts prepares for stacks that begin with a and b, and whose matrices lie so many elements apart.
// A step of 0 repeats a matrix. It reports false unless a product then takes at most budget multiply-adds of
// vectors or, in a set without vectors, of numbers.
func NewSmallProducts[T Float](
	s *Set, w *Workspace, a, b *Matrix[T], aStep, bStep, budget int,
) (p SmallProducts[T], ok bool) {
	require(a.Cols == b.Rows && min(aStep, bStep) >= 0, "NewSmallProducts: the shapes do not match")
	t, m, n, k := tableOf[T](s), a.Rows, b.Cols, a.Cols
	if t.rounds || min(m, n, k) < 1 || k > t.depth || m*n > mostSmallResults || m*n*k > budget*t.lanes {
		return p, false
	}
	p = SmallProducts[T]{t: t, w: scratchOf[T](w), m: m, n: n, aStep: aStep, bStep: bStep, group: 1}
	l := &p.w.small
	l.k = k
	p.aDown, l.aDepth = a.steps()
	l.bDepth, p.bNext = b.steps()
	if t.multiplyLanes == nil {
		return p, m*n*k <= budget
	}
	aSpread, bSpread := (m-1)*p.aDown, (n-1)*p.bNext
	p.aSize, p.bSize = aSpread+(k-1)*l.aDepth+1, bSpread+(k-1)*l.bDepth+1
	for (p.group+1)*m*n <= t.lanes && max(p.group*aStep+aSpread, p.group*bStep+bSpread) < t.lanes {
		p.group++
	}
	l.aStep, l.bStep, l.cStep = p.group*aStep, p.group*bStep, p.group*m*n
	return p, p.layOut(min(budget*p.group/k, mostLaneRuns))
}

// layOut cuts a group's results into runs, each as long as its operands fit in a vector. It reports false
// if they take more runs than the most.
func (p *SmallProducts[T]) layOut(most int) bool {
	l, lanes := &p.w.small, p.t.lanes
	l.runs = p.w.laneRuns[:0]
	var run *laneRun
	for g, at := 0, 0; g < p.group; g++ {
		for i := range p.m {
			for j := range p.n {
				a, b := g*p.aStep+i*p.aDown, g*p.bStep+j*p.bNext
				if run == nil || at-run.c == lanes || a-run.a >= lanes || uint(b-run.b) >= uint(lanes) {
					if len(l.runs) == most {
						return false
					}
					l.runs = append(l.runs, laneRun{a: a, b: b, c: at})
					run = &l.runs[len(l.runs)-1]
					if (p.n-1)*p.bNext < lanes && p.group == 1 { // it can then go on into the next row
						run.b = 0
					}
					p.aReach, p.cReach = a+(l.k-1)*l.aDepth+lanes, at+lanes
					p.bReach = max(p.bReach, run.b+(l.k-1)*l.bDepth+lanes)
				}
				run.aLanes[at-run.c], run.bLanes[at-run.c] = int32(a-run.a), int32(b-run.b)
				at++
			}
		}
	}
	return true
}

// Multiply fills c with rows of the products, from row top of the first on.
func (p *SmallProducts[T]) Multiply(c, a, b []T, top int) {
	require(len(c)%p.n == 0 && top >= 0 && top < p.m, "Multiply: the rows are not those of the products")
	if p.t.multiplyLanes == nil {
		p.multiplyInGo(c, a, b, top)
		return
	}
	l := &p.w.small
	most := max(span/(len(l.runs)*l.k), 1)
	// Where whole vectors would reach outside a slice, its matrices are copied to where they have room.
	room := p.w.row.take(p.cReach + p.aReach + p.bReach)
	aRoom, bRoom := room[p.cReach:][:p.aReach], room[p.cReach+p.aReach:]
	if p.aStep == 0 && len(c) > 0 {
		copy(aRoom, a[:p.aSize])
		a = aRoom
	}
	if p.bStep == 0 && len(c) > 0 {
		copy(bRoom, b[:p.bSize])
		b = bRoom
	}
	for skip := top * p.n; len(c) > 0; skip = 0 {
		count := min(most, fitting(len(c), p.cReach, l.cStep), fitting(len(a), p.aReach, l.aStep),
			fitting(len(b), p.bReach, l.bStep))
		if skip == 0 && count > 0 {
			l.c, l.a, l.b, l.count = c, a, b, count
			p.t.multiplyLanes(l)
			c = c[count*l.cStep:]
		} else {
			count = 1
			l.c, l.a, l.b, l.count = room, aRoom, bRoom, 1
			last := (min(l.cStep, skip+len(c)) - 1) / (p.m * p.n)
			copy(l.a, a[:last*p.aStep+p.aSize])
			copy(l.b, b[:last*p.bStep+p.bSize])
			p.t.multiplyLanes(l)
			c = c[copy(c, room[skip:l.cStep]):]
		}
		a, b = a[min(count*l.aStep, len(a)):], b[min(count*l.bStep, len(b)):]
	}
	l.c, l.a, l.b = nil, nil, nil
}

// fitting returns how many runs of reach elements, a step apart, fit in a length, or span if any number do.
func fitting(length, reach, step int) int {
	switch {
	case length < reach:
		return 0
	case step == 0:
		return span
	}
	return (length-reach)/step + 1
}

func (p *SmallProducts[T]) multiplyInGo(c, a, b []T, top int) {
	k, aDepth, bDepth := p.w.small.k, p.w.small.aDepth, p.w.small.bDepth
	for i, left, right := top, 0, 0; len(c) > 0; c = c[p.n:] {
		for j := range p.n {
			var sum T
			for step, x, y := 0, left+i*p.aDown, right+j*p.bNext; step < k; step, x, y = step+1, x+aDepth, y+bDepth {
				sum += a[x] * b[y]
			}
			c[j] = sum
		}
		i++
		if i == p.m {
			i, left, right = 0, left+p.aStep, right+p.bStep
		}
	}
}

// MultiplyColumn stores the product of a and one column in dst, with the bits of [Gemm].
func MultiplyColumn[T Float](s *Set, w *Workspace, dst []T, a Matrix[T], column []T) {
	require(a.valid() && len(dst) == a.Rows && len(column) == a.Cols, "MultiplyColumn: the sizes do not match")
	t, done := tableOf[T](s), 0
	if t.rowsByColumn != nil && !t.rounds && !a.Transposed && a.Cols >= 4 && a.Cols <= t.depth {
		done = a.Rows & -t.lanes
		for i, most := 0, t.wholeVectors(4*span/a.Cols); i < done; i += most {
			t.rowsByColumn(dst[i:min(i+most, done)], a.Data[i*a.Stride:], column, a.Stride)
		}
	}
	if rest := a.SliceRows(done, a.Rows); a.Transposed { // the column of results is just as well a row
		Gemm(s, w, Dense(dst, 1, a.Rows), Dense(column, 1, a.Cols), a.T(), Epilogue[T]{})
	} else {
		Gemm(s, w, Dense(dst[done:], rest.Rows, 1), rest, Dense(column, a.Cols, 1), Epilogue[T]{})
	}
}
