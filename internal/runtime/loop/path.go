package loop

import (
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Border is how an axis goes on beyond its ends.
type Border uint8

// The borders.
const (
	Reflect   Border = iota // as in a mirror that stands on the end
	Replicate               // with the end, again and again
	Circular                // with the other end
)

// Path is an order in which to read the places of an axis: from First on, Step apart. It may leave
// the axis only with a Step of 1. Strided slices, flips and borders are all paths.
type Path struct {
	First, Step int
	Border      Border
}

// leg is a part of a path that does not turn: count places, a step apart.
type leg struct{ from, step, count int }

// leg returns the longest one that begins with the path's place i and ends before its place end,
// on an axis of n places.
func (p Path) leg(i, end, n int) leg {
	at, rest := p.First+i*p.Step, end-i
	switch {
	case p.Step != 1:
		return leg{at, p.Step, rest}
	case at >= 0 && at < n:
		return leg{at, 1, min(n-at, rest)}
	case n == 1 || p.Border == Replicate && at >= n:
		return leg{n - 1, 0, rest}
	case p.Border == Replicate:
		return leg{0, 0, min(-at, rest)}
	case p.Border == Circular:
		at = (at%n + n) % n
		return leg{at, 1, min(n-at, rest)}
	}
	period := 2 * (n - 1)
	at = (at%period + period) % period
	if at < n-1 {
		return leg{at, 1, min(n-at, rest)}
	}
	return leg{period - at, -1, min(period-at, rest)}
}

// within returns the part of the leg that lies on the places first to end-1, and how many come before it.
func (l leg) within(first, end int) (part leg, skipped int) {
	steps := func(distance, step int) int { return min((max(distance, 0)+step-1)/step, l.count) }
	last := l.count
	switch {
	case l.step > 0:
		skipped, last = steps(first-l.from, l.step), steps(end-l.from, l.step)
	case l.step < 0:
		skipped, last = steps(l.from-end+1, -l.step), steps(l.from-first+1, -l.step)
	case l.from < first || l.from >= end:
		last = 0
	}
	return leg{l.from + skipped*l.step, l.step, last - skipped}, skipped
}

// span is some units of an op that has rows of them: the units first to end-1 of so many rows.
type span struct{ row, rows, first, end int }

// eachSpan calls f on the units in env's range. A row has so many units, each of size elements.
// Whole rows come together, as many as stay in the cache.
func eachSpan(env *op.Env, units, size int, f func(span)) {
	const cached = 4096
	for lo, hi := op.Range(env); lo < hi; {
		s := span{row: lo / units, rows: 1, first: lo % units}
		s.end = min(units, s.first+hi-lo)
		if s.end-s.first == units {
			s.rows = min((hi-lo)/units, max(1, cached/max(units*size, 1)))
		}
		f(s)
		lo += s.rows * (s.end - s.first)
	}
}

// sides are those of an op that turns n places of an axis into m, or the reverse. A place has inner elements.
type sides struct{ n, m, inner int }

func sidesOf(x, y array.Array, axis int) (z sides) {
	_, z.n, z.inner = array.Around(x.Shape, axis)
	_, z.m, _ = array.Around(y.Shape, axis)
	return z
}

// Follow fills dst with the slices of x that lie on the path. Its units are the slices of dst.
func (p Path) Follow(env *op.Env, dst, x array.Array, axis int) {
	switch z := sidesOf(x, dst, axis); {
	case array.Len(dst) == 0:
	case x.DType.Size() == 4:
		follow(env, p, z, elements[uint32](dst), elements[uint32](x))
	case x.DType.Size() == 8:
		follow(env, p, z, elements[uint64](dst), elements[uint64](x))
	default:
		follow(env, p, z, array.Bytes(dst), array.Bytes(x))
	}
}

func follow[T uint8 | uint32 | uint64](env *op.Env, p Path, z sides, dst, x []T) {
	eachSpan(env, z.m, z.inner, func(s span) {
		for i := s.first; i < s.end; {
			l := p.leg(i, s.end, z.n)
			copyLeg(env.Kernels, dst[(s.row*z.m+i)*z.inner:], x[s.row*z.n*z.inner:], l, z, s.rows)
			i += l.count
		}
	})
}

// copyLeg copies one leg of each of so many rows.
func copyLeg[T uint8 | uint32 | uint64](set *kernels.Set, dst, x []T, l leg, z sides, rows int) {
	if l.count == z.m && l.step > 1 && l.count*l.step == z.n { // the leg runs on evenly through the rows
		l.count, rows = l.count*rows, 1
	}
	if array.SizeOf[T]() == 4 && l.step != 1 {
		done := kernels.PickSlices(set, array.SliceOf[float32](array.BytesOf(dst)),
			array.SliceOf[float32](array.BytesOf(x)), kernels.Slices{
				Rows: rows, Count: l.count, Size: z.inner, From: l.from * z.inner, Stride: l.step * z.inner,
				DstRow: z.m * z.inner, XRow: z.n * z.inner,
			})
		if done == l.count {
			return
		}
		dst, l.from, l.count = dst[done*z.inner:], l.from+done*l.step, l.count-done
	}
	size := l.count * z.inner
	if size < shortRun && rows > size { // a column at a time
		for j := range size {
			copyStrided(dst[j:], x[(l.from+j/z.inner*l.step)*z.inner+j%z.inner:], rows, z.m*z.inner, z.n*z.inner)
		}
		return
	}
	for row := range rows {
		switch to, from := dst[row*z.m*z.inner:][:size], (row*z.n+l.from)*z.inner; {
		case l.step == 1 || l.count == 1:
			copy(to, x[from:])
		case z.inner == 1 && l.step >= 0:
			copyStrided(to, x[from:], size, 1, l.step)
		default:
			copySlices(to, x, from, l.step*z.inner, z.inner)
		}
	}
}

// copySlices fills dst with slices of x that lie a stride apart.
//
//go:noinline
func copySlices[T any](dst, x []T, from, stride, size int) {
	to := 0
	switch size { // a call costs more than a pixel, and so does a turn of a loop
	case 1:
		for ; to < len(dst); to, from = to+1, from+stride {
			dst[to] = x[from]
		}
	case 2:
		for ; to+2 <= len(dst); to, from = to+2, from+stride {
			*(*[2]T)(dst[to : to+2]) = [2]T(x[from : from+2])
		}
	case 3:
		for ; to+6 <= len(dst); to, from = to+6, from+2*stride {
			d, a, b := (*[6]T)(dst[to:to+6]), (*[3]T)(x[from:from+3]), (*[3]T)(x[from+stride:from+stride+3])
			*(*[2]T)(d[:]), d[2], *(*[2]T)(d[3:]), d[5] = [2]T(a[:]), a[2], [2]T(b[:]), b[2]
		}
	case 4:
		for ; to+8 <= len(dst); to, from = to+8, from+2*stride {
			d := (*[8]T)(dst[to : to+8])
			*(*[4]T)(d[:]) = [4]T(x[from : from+4])
			*(*[4]T)(d[4:]) = [4]T(x[from+stride : from+stride+4])
		}
	}
	for ; to < len(dst); to, from = to+size, from+stride {
		copy(dst[to:][:size], x[from:])
	}
}

// Retrace is the gradient of Follow: it adds each slice of g, in order, to the slice of dst that it
// came from. Its units are the slices of dst.
func (p Path) Retrace(env *op.Env, dst, g array.Array, axis int) {
	array.ByFloat(dst.DType, retrace[float32], retrace[float64])(env, p, sidesOf(dst, g, axis), dst, g)
}

func retrace[T kernels.Float](env *op.Env, p Path, z sides, to, from array.Array) {
	dst, g := elements[T](to), elements[T](from)
	eachSpan(env, z.n, z.inner, func(s span) {
		clear(dst[(s.row*z.n+s.first)*z.inner : ((s.row+s.rows-1)*z.n+s.end)*z.inner])
		for i := 0; i < z.m; {
			l := p.leg(i, z.m, z.n)
			if part, skipped := l.within(s.first, s.end); part.count > 0 {
				addLeg(env.Kernels, dst[s.row*z.n*z.inner:], g[(s.row*z.m+i+skipped)*z.inner:], part, z, s.rows)
			}
			i += l.count
		}
	})
}

// worthAKernel is the length from which an elementwise kernel repays its call.
const worthAKernel = 24

func addLeg[T kernels.Float](set *kernels.Set, dst, g []T, l leg, z sides, rows int) {
	dstRow, gRow, size, stride := z.n*z.inner, z.m*z.inner, z.inner, l.step*z.inner
	if l.step == 1 {
		l.count, size = 1, l.count*size
	}
	switch first := l.from * z.inner; {
	case size >= worthAKernel:
		for row := range rows {
			for j := range l.count {
				to := dst[row*dstRow+first+j*stride:][:size]
				kernels.Binary(set, kernels.Add, to, to, g[row*gRow+j*size:][:size])
			}
		}
	case rows > l.count: // the longer side makes the inner loop
		for j := range l.count * size {
			addStrided(dst, g[j:], first+j/size*stride+j%size, rows, dstRow, gRow)
		}
	default:
		for j := range rows * size {
			addStrided(dst, g[j/size*gRow+j%size:], j/size*dstRow+first+j%size, l.count, stride, size)
		}
	}
}

//go:noinline
func addStrided[T kernels.Float](dst, x []T, to, n, dstStep, step int) {
	for from := 0; n > 0; n, to, from = n-1, to+dstStep, from+step {
		dst[to] += x[from]
	}
}

// Triangle copies the elements of each matrix that lie on and above a diagonal, or on and below it, and
// gives 0 for the rest. Its units are the matrices' rows.
func Triangle(env *op.Env, dst, x array.Array, diagonal int, upper bool) {
	if array.Len(dst) == 0 {
		return
	}
	rows, cols, width := x.Shape[len(x.Shape)-2], x.Shape[len(x.Shape)-1], x.DType.Size()
	diagonal = min(max(diagonal, -rows), cols) + int(bit(!upper))
	lo, hi := op.Range(env)
	to, from := array.Bytes(dst), array.Bytes(x)
	for unit, row := lo, lo%rows; unit < hi; unit++ {
		start := unit * cols * width
		cut, end := start+min(max(row+diagonal, 0), cols)*width, start+cols*width
		if upper {
			clear(to[start:cut])
			copy(to[cut:end], from[cut:])
		} else {
			copy(to[start:cut], from[start:])
			clear(to[cut:end])
		}
		row++
		if row == rows {
			row = 0
		}
	}
}
