package kernels

import "math"

// Slices is Count short runs of Size elements in each of so many Rows. In the source the first begins at
// From, and each next one Stride further on, or back. In the destination a row's slices lie end to end.
type Slices struct {
	Rows, Count, Size int
	From, Stride      int
	DstRow, XRow      int // the distances between rows
}

// PickSlices copies slices bit for bit, several to a vector. It copies only the first few of each row,
// for which whole vectors stay inside the row, and returns how many those are. It may change the elements of
// the other slices in dst. It copies none if the set has no vectors, or the slices are too far apart.
func PickSlices(s *Set, dst, x []float32, p Slices) (done int) {
	lanes, gap := s.f32.lanes, max(p.Stride, -p.Stride)
	if s.f32.pickLanes == nil || min(p.Rows, p.Size, gap) < 1 || max(gap, p.Size)+p.Size > lanes ||
		p.Count*p.Size < lanes {
		return 0
	}
	extent, lowest, window := (p.Count-1)*gap+p.Size, p.From, p.From
	if p.Stride < 0 {
		lowest, window = p.From+p.Size-extent, p.From+p.Size-lanes
	}
	require(lowest >= 0 && remaining(len(x)-lowest, p.Rows, p.XRow) >= extent &&
		holds(len(dst), p.Rows, p.Count*p.Size, p.DstRow), "PickSlices: a slice lies outside")
	if extent < lanes {
		return 0
	}
	each := min(lanes/p.Size, (lanes-p.Size)/gap+1)
	steps := 1 + min((p.Count*p.Size-lanes)/(each*p.Size), (extent-lanes)/(each*gap))
	var order [maxLanes]float32
	for i := range each {
		for j := range p.Size {
			order[i*p.Size+j] = math.Float32frombits(uint32(p.From - window + i*p.Stride + j))
		}
	}
	const mostSteps = span / 4
	for row, height := 0, max(mostSteps/steps, 1); row < p.Rows; row += height {
		for step := 0; step < steps; step += mostSteps {
			s.f32.pickLanes(dst[row*p.DstRow+step*each*p.Size:], x[row*p.XRow+window+step*each*p.Stride:],
				onStack(order[:]), min(height, p.Rows-row), p.DstRow, p.XRow,
				min(mostSteps, steps-step), each*p.Size, each*p.Stride)
		}
	}
	return steps * each
}

// Terms multiplies runs of x by numbers, and stores them in runs of dst or adds them there, in the order
// in which they are given. It applies each term to several lines. The caller ends with Flush.
type Terms[T Float] struct {
	t       *table[T]
	waiting []term[T]
	// The last places at which a run fits in all the lines.
	lastTo, lastFrom int
	dst, x           Matrix[T]
	size             int
}

// NewTerms starts a list of terms of size elements. The lines are the rows of dst and of x.
func NewTerms[T Float](s *Set, w *Workspace, dst, x Matrix[T], size int) Terms[T] {
	require(dst.valid() && x.valid() && !dst.Transposed && !x.Transposed && dst.Rows == x.Rows && size > 0,
		"NewTerms: the sizes do not match")
	return Terms[T]{tableOf[T](s), scratchOf[T](w).terms[:0], dst.Cols - size, x.Cols - size, dst, x, size}
}

// Put stores weight times the run at from in the run at to or, with add, adds it.
func (l *Terms[T]) Put(to, from int, weight T, add bool) {
	require(to >= 0 && to <= l.lastTo && from >= 0 && from <= l.lastFrom, "Terms: a run lies outside its line")
	l.waiting = append(l.waiting, term[T]{to, from, int(bit(add)), weight})
	if len(l.waiting) == cap(l.waiting) {
		l.Flush()
	}
}

// Flush applies the terms that are still waiting.
func (l *Terms[T]) Flush() {
	const width = 2048 // a run stays in the L1 cache from one term to the next
	most := 4 * span / min(l.size, width)
	for line := range l.dst.Rows {
		for j := 0; j < l.size; j += width {
			for i := 0; i < len(l.waiting); i += most {
				l.t.putTerms(l.dst.Data[line*l.dst.Stride+j:], l.x.Data[line*l.x.Stride+j:],
					l.waiting[i:min(i+most, len(l.waiting))], min(width, l.size-j))
			}
		}
	}
	l.waiting = l.waiting[:0]
}

func putTermsGo[T Float](dst, x []T, terms []term[T], size int) {
	for _, t := range terms {
		to, from := dst[t.to:][:size], x[t.from:][:size]
		if t.add == 0 {
			for i, v := range from {
				to[i] = t.weight * v
			}
			continue
		}
		for i, v := range from {
			to[i] += t.weight * v
		}
	}
}

// sliceRoutines is the part of a table for runs and matrices that are too short to repay a call each.
type sliceRoutines[T Float] struct {
	putTerms func(dst, x []T, terms []term[T], size int)
	// These move lanes within vectors, so the portable tables have none. At each step of each row, pickLanes
	// loads a vector, and stores in each lane the one whose number is in that lane of order, as an integer.
	pickLanes     func(dst, x, order []T, rows, dstRow, xRow, steps, dstStep, xStep int)
	multiplyLanes func(*laneProducts[T])
	// rowsByColumn takes whole vectors of dst, and a column of four elements or more.
	rowsByColumn func(dst, x, column []T, stride int)
}
