package kernels

import "math"

// These kernels treat each column of a matrix as a channel, as BatchNorm does with
// images whose channels come last.

// Affine maps an element x of a channel to (x - Mean)·Scale + Shift, and limits the
// result to [Lo, Hi]. Each slice has a value per channel.
type Affine[T Float] struct {
	Mean, Scale, Shift []T
	Lo, Hi             T
}

// NoLimits returns a with limits that change nothing.
func (a Affine[T]) NoLimits() Affine[T] {
	a.Lo, a.Hi = T(math.Inf(-1)), T(math.Inf(1))
	return a
}

func (a *Affine[T]) limited() bool {
	return !math.IsInf(float64(a.Lo), -1) || !math.IsInf(float64(a.Hi), 1)
}

func (a *Affine[T]) fits(channels int) bool {
	return len(a.Mean) == channels && len(a.Scale) == channels && len(a.Shift) == channels && a.Lo <= a.Hi
}

// Normalize stores the rows of x, mapped by a, in dst. If add is not nil, its elements
// are added before the limits apply. dst may be x or add.
func Normalize[T Float](s *Set, w *Workspace, dst, x, add []T, a Affine[T]) {
	require(a.fits(len(a.Mean)) && len(dst) == len(x) && (add == nil || len(add) == len(x)),
		"Normalize: the lengths differ")
	t := tableOf[T](s)
	f := t.channelAffine
	if add != nil {
		f = t.channelAffineAdd
	}
	p := [...][]T{a.Mean, a.Scale, a.Shift}
	width := widen(t, w, p[:], rowCount(len(x), len(a.Mean)), sweepWidth)
	for i := 0; i < len(x); {
		j := i % width
		n := min(width-j, len(x)-i, span)
		f(dst[i:i+n], x[i:], p[0][j:], p[1][j:], p[2][j:], from(add, i), a.Lo, a.Hi)
		i += n
	}
}

// NormalizeGrad stores g·Scale + (x - Mean)·slope + level in dst, which may be g or x.
// An element of g counts as 0 where a has limits, and maps x beyond them.
func NormalizeGrad[T Float](s *Set, w *Workspace, dst, g, x []T, a Affine[T], slope, level []T) {
	require(a.fits(len(slope)) && len(level) == len(slope) && len(dst) == len(x) &&
		len(g) == len(x), "NormalizeGrad: the lengths differ")
	t := tableOf[T](s)
	f := t.channelGrad
	if a.limited() {
		f = t.channelGatedGrad
	}
	p := [...][]T{a.Mean, a.Scale, a.Shift, slope, level}
	width := widen(t, w, p[:], rowCount(len(x), len(slope)), sweepWidth)
	for i := 0; i < len(x); {
		j := i % width
		n := min(width-j, len(x)-i, span)
		f(dst[i:i+n], g[i:], x[i:], p[0][j:], p[1][j:], p[2][j:], p[3][j:], p[4][j:], a.Lo, a.Hi)
		i += n
	}
}

// Narrow rows are joined until they are this wide: enough to repay a call, and
// enough independent sums to hide the latency of an addition.
const (
	sweepWidth = 512
	stripWidth = 64
)

// widen repeats each of some vectors, which have a value per channel, so that several
// of so many dense rows can be taken as one. It returns their new length.
func widen[T Float](t *table[T], w *Workspace, vectors [][]T, rows, least int) (width int) {
	channels := len(vectors[0])
	width = channels
	for channels < least && width < rows*channels && (width < least || width&(t.lanes-1) != 0) {
		width += channels
	}
	if width == channels {
		return width
	}
	buffer := scratchOf[T](w).row.take(len(vectors) * t.wholeVectors(width))
	for i, v := range vectors {
		vectors[i] = buffer[i*t.wholeVectors(width):][:width]
		for n := copy(vectors[i], v); n < width; n *= 2 {
			copy(vectors[i][n:], vectors[i][:n])
		}
	}
	return width
}

// ChannelMoments stores the mean of each column of x, and the sum of its squared
// distances from that mean, or zeros if x has no rows. It reads x about once. A column's
// bits do not depend on the other columns, unless x is dense and narrower than 64.
func ChannelMoments[T Float](s *Set, w *Workspace, mean, squares []float64, x Matrix[T]) {
	require(x.valid() && !x.Transposed && len(mean) == x.Cols && len(squares) == x.Cols,
		"ChannelMoments: the sizes do not match")
	if x.Rows == 0 || x.Cols == 0 {
		clear(mean)
		clear(squares)
		return
	}
	if x.Stride == x.Cols && x.Cols < stripWidth && x.Rows*x.Cols <= 2*stripWidth {
		fewMoments(mean, squares, x)
		return
	}
	// Distances are taken from the mean of the first eighth, which is too near the true
	// mean for the correction below to cancel more than three bits.
	head := x.SliceRows(0, min(x.Rows, max(ceilDiv(x.Rows, 8), 16)))
	if x.Rows <= shortColumn && (x.Stride != x.Cols || x.Cols >= stripWidth) {
		shortMoments(s, w, mean, squares, x, head.Rows)
		return
	}
	t, guess := tableOf[T](s), scratchOf[T](w).centres.take(x.Cols)
	copy(guess, x.Data)
	sumChannels(t, w, t.channelMoments, mean, squares, head, head, Affine[T]{Mean: guess})
	for j := range guess {
		guess[j] += T(mean[j] / float64(head.Rows))
	}
	sumChannels(t, w, t.channelMoments, mean, squares, x, x, Affine[T]{Mean: guess})
	perRow := 1 / float64(x.Rows)
	for j, sum := range mean {
		mean[j], squares[j] = float64(guess[j])+sum*perRow, max(squares[j]-sum*sum*perRow, 0)
	}
}

// shortColumn is the most rows for which the arithmetic on each column's totals is a large part of the work.
const shortColumn = 128

// shortMoments is ChannelMoments for short columns. Their sums need no float64, so all its steps take vectors.
func shortMoments[T Float](s *Set, w *Workspace, mean, squares []float64, x Matrix[T], head int) {
	const width = 256 // of a strip, which is still in the cache for the second pass
	t, numbers := tableOf[T](s), scratchOf[T](w).sums.take(4*width)
	for j := 0; j < x.Cols; j += width {
		n := min(width, x.Cols-j)
		guess, offset, sums := numbers[:n], numbers[width:][:n], numbers[2*width:][:2*n]
		b := channelBlock[T]{first: sums[:n], second: sums[n:], mean: guess, x: x.Data[j:], stride: x.Stride}
		measure := func(rows int) {
			clear(sums)
			b.rows = rows
			t.channelMoments(b)
			t.binary[Mul].scalarRight(offset, b.first, 1/T(rows))
		}
		copy(guess, b.x)
		measure(head)
		Binary(s, Add, guess, guess, offset)
		measure(x.Rows)
		Binary(s, Mul, b.first, b.first, offset)
		Binary(s, Sub, b.second, b.second, b.first)
		Unary(s, Relu, b.second, b.second)
		inVectors(t.widen, convertGo, squares[j:j+n], b.second)
		inVectors(t.widen, convertGo, mean[j:j+n], guess)
		t.accumulate(mean[j:], offset)
	}
}

// fewMoments is ChannelMoments for too few elements to repay the calls.
func fewMoments[T Float](mean, squares []float64, x Matrix[T]) {
	for j := range mean {
		first := float64(x.Data[j])
		var sum, square float64
		for i := range x.Rows {
			sum += float64(x.Data[i*x.Stride+j]) - first
		}
		sum /= float64(x.Rows)
		for i := range x.Rows {
			distance := float64(x.Data[i*x.Stride+j]) - first - sum
			square += distance * distance
		}
		mean[j], squares[j] = first+sum, square
	}
}

// ChannelSums stores Σg and Σg·(x - Mean) for each column, with g as for [NormalizeGrad].
// Both matrices have one layout. The bits are as for [ChannelMoments].
func ChannelSums[T Float](s *Set, w *Workspace, sums, products []float64, g, x Matrix[T], a Affine[T]) {
	require(x.valid() && g.valid() && !x.Transposed && !g.Transposed && g.Rows == x.Rows &&
		g.Cols == x.Cols && g.Stride == x.Stride &&
		a.fits(x.Cols) && len(sums) == x.Cols && len(products) == x.Cols, "ChannelSums: the sizes do not match")
	t := tableOf[T](s)
	if a.limited() {
		sumChannels(t, w, t.channelGatedSums, sums, products, g, x, a)
	} else {
		sumChannels(t, w, t.channelSums, sums, products, g, x, a)
	}
}

// sumChannels adds up runs of rows in T, and the runs in float64.
func sumChannels[T Float](
	t *table[T], w *Workspace, f func(channelBlock[T]), first, second []float64, g, x Matrix[T], a Affine[T],
) {
	clear(first)
	clear(second)
	if x.Rows == 0 || x.Cols == 0 {
		return
	}
	p, width, stride := [...][]T{a.Mean, a.Scale, a.Shift}, x.Cols, x.Stride
	if x.Stride == x.Cols {
		width = widen(t, w, p[:1+2*bit(a.Scale != nil)], x.Rows, stripWidth)
		stride = width
	}
	const run, mostCols = 256, 2048
	joined := width / x.Cols
	rows, rest := x.Rows/joined, x.Rows%joined*x.Cols
	for j := 0; j < width; j += mostCols {
		cols := min(mostCols, width-j)
		sums := scratchOf[T](w).sums.take(2 * cols)
		b := channelBlock[T]{
			first: sums[:cols], second: sums[cols:], mean: p[0][j:], scale: from(p[1], j),
			shift: from(p[2], j), stride: stride, lo: a.Lo, hi: a.Hi,
		}
		height := max(blockElements/cols, 8) // so that the next strip finds its rows' cache lines
		for top := 0; top < rows; top += run {
			clear(sums)
			end := min(top+run, rows)
			for i := top; i < end; i += height {
				b.x, b.grad, b.rows = x.Data[i*stride+j:], g.Data[i*stride+j:], min(height, end-i)
				f(b)
			}
			if end == rows && rest > 0 {
				b.x, b.grad, b.rows, b.first = x.Data[rows*stride:], g.Data[rows*stride:], 1, sums[:rest]
				f(b)
			}
			for k := 0; k < cols; k += x.Cols {
				end := min(k+x.Cols, cols)
				t.accumulate(first[j:], sums[k:end])
				t.accumulate(second[j:], sums[cols+k:cols+end])
			}
		}
	}
}

// channelRoutines is the part of a table that this file uses. The first slice of an
// elementwise routine gives the length, and the others may be longer.
type channelRoutines[T Float] struct {
	channelAffine, channelAffineAdd               func(dst, x, mean, scale, shift, add []T, lo, hi T)
	channelGrad, channelGatedGrad                 func(dst, g, x, mean, scale, shift, slope, level []T, lo, hi T)
	channelMoments, channelSums, channelGatedSums func(channelBlock[T])
}

func portableChannels[T Float]() channelRoutines[T] {
	return channelRoutines[T]{
		channelAffine: channelAffineGo[T], channelAffineAdd: channelAffineGo[T],
		channelGrad: channelGradGo[T], channelGatedGrad: channelGatedGradGo[T],
		channelMoments: channelMomentsGo[T], channelSums: channelSumsGo[T], channelGatedSums: channelGatedSumsGo[T],
	}
}

// affineOf rounds in the same way wherever it is inlined, so that a gate sees the
// very number that was limited.
//
//nolint:unconvert // forbids an FMA
func affineOf[T Float](centred, scale, shift T) T { return T(centred*scale) + shift }

func channelAffineGo[T Float](dst, x, mean, scale, shift, add []T, lo, hi T) {
	for i := range dst {
		y := affineOf(x[i]-mean[i], scale[i], shift[i])
		if add != nil {
			y += add[i]
		}
		dst[i] = min(max(y, lo), hi)
	}
}

func channelGradGo[T Float](dst, g, x, mean, scale, _, slope, level []T, _, _ T) {
	for i := range dst {
		dst[i] = g[i]*scale[i] + affineOf(x[i]-mean[i], slope[i], level[i])
	}
}

func channelGatedGradGo[T Float](dst, g, x, mean, scale, shift, slope, level []T, lo, hi T) {
	for i := range dst {
		centred := x[i] - mean[i]
		dst[i] = gate(g[i], affineOf(centred, scale[i], shift[i]), lo, hi)*scale[i] +
			affineOf(centred, slope[i], level[i])
	}
}

func channelMomentsGo[T Float](b channelBlock[T]) {
	for i := range b.rows {
		for j, x := range b.x[i*b.stride:][:len(b.first)] {
			centred := x - b.mean[j]
			b.first[j] += centred
			b.second[j] += centred * centred
		}
	}
}

func channelSumsGo[T Float](b channelBlock[T]) {
	for i := range b.rows {
		for j, g := range b.grad[i*b.stride:][:len(b.first)] {
			b.first[j] += g
			b.second[j] += g * (b.x[i*b.stride+j] - b.mean[j])
		}
	}
}

func channelGatedSumsGo[T Float](b channelBlock[T]) {
	for i := range b.rows {
		for j, g := range b.grad[i*b.stride:][:len(b.first)] {
			centred := b.x[i*b.stride+j] - b.mean[j]
			g = gate(g, affineOf(centred, b.scale[j], b.shift[j]), b.lo, b.hi)
			b.first[j] += g
			b.second[j] += g * centred
		}
	}
}
