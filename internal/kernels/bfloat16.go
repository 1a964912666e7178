package kernels

import "fmt"

// A bfloat16 is the upper half of a float32. A pair of them fills a float32's place, and one
// instruction multiplies two pairs and adds both products to a float32. So a product in bfloat16
// is a tile like any other, with half the depth, on operands whose neighbours along k are paired.

// HasBfloat16 reports whether this processor multiplies bfloat16 with the instructions of isa.
func HasBfloat16(isa ISA) bool { return isa == AVX512 && hasAVX512Bfloat16() }

// WithBfloat16 returns a set like s whose float32 products, convolutions and attention round
// their operands to bfloat16, to nearest even, and sum in float32. Subnormal operands count as
// zero, and so may subnormal sums. It needs [HasBfloat16], or else the portable set, whose
// twins are very slow.
func (s *Set) WithBfloat16() (*Set, error) {
	if s.isa != Portable && !HasBfloat16(s.isa) {
		return nil, fmt.Errorf("kernel set %q cannot multiply bfloat16 on this processor", s.isa)
	}
	rounding := *s
	rounding.f32.rounds = true
	return &rounding, nil
}

// Bfloat16 reports whether s came from [Set.WithBfloat16].
func (s *Set) Bfloat16() bool { return s.f32.rounds }

// pairsOf returns how many pairs hold n numbers.
func pairsOf(n int) int { return (n + 1) / 2 }

// inStripes calls a routine on few enough rows at a time that the garbage collector never waits long.
func inStripes(rows, cols int, routine func(top, rows int)) {
	most := max(4*span/cols, 1)
	for top := 0; top < rows; top += most {
		routine(top, min(most, rows-top))
	}
}

// pairAcross stores in dst the pairs of neighbours in each row of x, which is not Transposed.
func (t *table[T]) pairAcross(dst []T, stride int, x Matrix[T]) {
	_, _ = dst[(x.Rows-1)*stride+pairsOf(x.Cols)-1], x.Data[(x.Rows-1)*x.Stride+x.Cols-1]
	inStripes(x.Rows, x.Cols, func(top, rows int) {
		t.pairColumns(dst[top*stride:], x.Data[top*x.Stride:], rows, x.Cols, pairsOf(x.Cols), stride, x.Stride)
	})
}

// pairWith stores in dst the pairs of x and y, which is laid out as x is, or is nil for zeros.
func (t *table[T]) pairWith(dst []T, stride int, x Matrix[T], y []T) {
	last := (x.Rows-1)*x.Stride + x.Cols - 1
	_, _ = dst[(x.Rows-1)*stride+x.Cols-1], x.Data[last]
	if y != nil {
		_ = y[last]
	}
	inStripes(x.Rows, x.Cols, func(top, rows int) {
		t.pairRows(dst[top*stride:], x.Data[top*x.Stride:], from(y, top*x.Stride), rows, x.Cols, stride, x.Stride)
	})
}

// pairDown stores in dst the pairs of neighbours in each column of x, which is not Transposed.
func (t *table[T]) pairDown(dst []T, stride int, x Matrix[T]) {
	whole := x.Rows / 2
	if whole > 0 {
		t.pairWith(dst, stride, view(x.Data, whole, x.Cols, 2*x.Stride), x.Data[x.Stride:])
	}
	if x.Rows%2 != 0 {
		t.pairWith(dst[whole*stride:], stride, view(x.Data[2*whole*x.Stride:], 1, x.Cols, x.Stride), nil)
	}
}

// pair is pairDown for any x. If that is Transposed, it goes by way of b.
func (t *table[T]) pair(b *buffer[T], dst []T, stride int, x Matrix[T]) {
	if !x.Transposed {
		t.pairDown(dst, stride, x)
		return
	}
	pairs := pairsOf(x.Rows)
	across := b.take(min(x.Cols, 16) * roundUp(pairs, 16))
	for j := 0; j < x.Cols; j += 16 {
		n := min(16, x.Cols-j)
		t.pairAcross(across, roundUp(pairs, 16), view(x.Data[j*x.Stride:], n, x.Rows, x.Stride))
		t.transposeBlock(dst[j:], across, n, pairs, stride, roundUp(pairs, 16))
	}
}

// pairLeft points x at the pairs of a, a block of the left factor. If that is Transposed, they
// are too, unless a tile with so many columns would read them often.
func (x *tile[T]) pairLeft(s *Set, w *scratch[T], a Matrix[T], columns int) {
	t, pairs := tableOf[T](s), pairsOf(a.Cols)
	stride := planeSize(pairs)
	x.paired, x.k, x.aStride, x.aStep = true, pairs, stride, 1
	switch {
	case !a.Transposed:
		x.a = w.packedA.take(a.Rows * stride)
		t.pairAcross(x.a, stride, a)
	case columns < 4*t.width():
		x.aStride, x.aStep = 1, planeSize(a.Rows)
		x.a = w.packedA.take(pairs * x.aStep)
		t.pairDown(x.a, x.aStep, a.T())
	default:
		const deep = 16
		x.a = w.packedA.take(a.Rows * stride)
		down := view(w.row.take(deep*planeSize(a.Rows)), deep, a.Rows, planeSize(a.Rows))
		for p := 0; p < pairs; p += deep {
			down.Rows = min(deep, pairs-p)
			t.pairDown(down.Data, down.Stride, a.T().SliceRows(2*p, min(2*(p+deep), a.Cols)))
			Transpose(s, view(x.a[p:], a.Rows, down.Rows, stride), down)
		}
	}
}

// pairRight points x at the pairs of b, a block of the right factor.
func (x *tile[T]) pairRight(t *table[T], w *scratch[T], b Matrix[T]) {
	x.bStride = t.wholeVectors(b.Cols)
	x.b = w.packed.take(pairsOf(b.Rows) * x.bStride)
	t.pair(&w.row, x.b, x.bStride, b)
}

// runProduct is runUnchecked in the set's precision, for a tile with the one segment of a plain
// product, and with aStride or aStep 1.
func (x *tile[T]) runProduct(s *Set, w *scratch[T]) {
	t := tableOf[T](s)
	if !t.rounds || x.k == 0 {
		x.runUnchecked(t, w)
		return
	}
	a, pairs := view(x.a, x.m, x.k, x.aStride), *x
	if x.aStep != 1 {
		a.Stride, a.Transposed = x.aStep, true
	}
	pairs.pairLeft(s, w, a, 0)
	pairs.pairRight(t, w, view(x.b, x.k, x.n, x.bStride))
	pairs.runUnchecked(t, w)
}

// copyOperand copies x to dst, and rounds it if the set does. Kernels that would be no faster
// with pairs multiply such copies in float32, which is exact. dst may be x.
func (t *table[T]) copyOperand(dst []T, stride int, x Matrix[T]) {
	routine := t.copyRows
	if t.rounds {
		routine = t.roundRows
	}
	_, _ = dst[(x.Rows-1)*stride+x.Cols-1], x.Data[(x.Rows-1)*x.Stride+x.Cols-1]
	inStripes(x.Rows, x.Cols, func(top, rows int) {
		routine(dst[top*stride:], x.Data[top*x.Stride:], rows, x.Cols, stride, x.Stride)
	})
}
