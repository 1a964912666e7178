package loop

import (
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
)

// View is an order in which to read an array: the size and the stride of each
// axis, innermost first. The zero value reads one element.
type View struct {
	rank         int
	size, stride [array.MaxRank]int
}

// wrap adds an axis outside the others. It merges axes where it can, so that
// runs are as long as possible.
func (v *View) wrap(size, stride int) {
	switch last := v.rank - 1; {
	case size == 1:
	case last >= 0 && stride == v.size[last]*v.stride[last]:
		v.size[last] *= size
	default:
		v.size[v.rank], v.stride[v.rank] = size, stride
		v.rank++
	}
}

// Broadcast makes v read an array of the shape from as one of the shape to.
func (v *View) Broadcast(from, to []int) { v.Repeat(to, Stretched(from, to)) }

// Repeat makes v read an array as one of the given shape, by repeating it along
// the axes, which it lacks.
func (v *View) Repeat(shape []int, axes Axes) {
	v.rank = 0
	for axis, stride := len(shape)-1, 1; axis >= 0; axis-- {
		if axes.Has(axis) {
			v.wrap(shape[axis], 0)
		} else {
			v.wrap(shape[axis], stride)
			stride *= shape[axis]
		}
	}
}

// Permute makes v read an array with its axes in the order perm.
func (v *View) Permute(shape, perm []int) {
	v.rank = 0
	for i := len(perm) - 1; i >= 0; i-- {
		_, size, stride := array.Around(shape, perm[i])
		v.wrap(size, stride)
	}
}

// InOrder reports whether v reads consecutive elements.
func (v *View) InOrder() bool { return v.rank == 0 || v.rank == 1 && v.stride[0] == 1 }

func (v *View) axis(i int) (size, stride int) {
	if i >= v.rank {
		return 1, 0
	}
	return v.size[i], v.stride[i]
}

// offset returns where the i-th element that v reads lies.
func (v *View) offset(i int) int {
	if v.rank == 0 {
		return 0
	}
	offset, last := 0, v.rank-1
	for axis, size := range v.size[:last] {
		offset += i % size * v.stride[axis]
		i /= size
	}
	return offset + i*v.stride[last]
}

// Copy fills dst with the elements that v reads in src, from the first-th on.
func (v *View) Copy(s *kernels.Set, dst, src array.Array, first int) {
	width := dst.DType.Size()
	cols, colStride := v.axis(0)
	height, rowStride := v.axis(1)
	if v.rank > 2 && (cols*height < smallPlane || cols < shortRun/2 && rowStride > 1) &&
		array.Len(dst) >= 4*tableSize && width == 4 {
		copyByTable(v, elements[uint32](dst), elements[uint32](src), first)
		return
	}
	for done, n := 0, array.Len(dst); done < n; {
		at := first + done
		p := plane{rows: 1, cols: min(cols-at%cols, n-done), rowStride: rowStride, colStride: colStride}
		if p.cols == cols {
			p.rows = min((n-done)/cols, height-at/cols%height)
		}
		p.dstStride = p.cols
		to, from := array.Bytes(dst)[done*width:][:p.rows*p.cols*width], array.Bytes(src)[v.offset(at)*width:]
		p.copy(s, to, from, width)
		done += p.rows * p.cols
	}
}

const (
	// smallPlane is the size below which finding a plane takes longer than copying it.
	smallPlane = 128
	tableSize  = 256
)

// copyByTable is Copy by way of a list of the offsets within the inner axes, and some of the next.
func copyByTable(v *View, dst, src []uint32, first int) {
	axis, inner := 0, 1
	for ; axis < v.rank-1 && inner*v.size[axis] <= tableSize; axis++ {
		inner *= v.size[axis]
	}
	var table [tableSize]int64
	whole := inner * v.size[axis]
	offsets := table[:min(tableSize/inner*inner, whole)]
	for i := range offsets {
		offsets[i] = int64(v.offset(i))
	}
	for at := first; len(dst) > 0; {
		skip := at % inner
		n := min(len(offsets)-skip, whole-at%whole, len(dst))
		pickSlices(dst, src[v.offset(at-skip):], offsets[skip:][:n], 1)
		at, dst = at+n, dst[n:]
	}
}

// repeat fills dst with copies of its first n elements.
func repeat[T any](dst []T, n int) {
	for ; n < len(dst); n *= 2 {
		copy(dst[n:], dst[:n])
	}
}
