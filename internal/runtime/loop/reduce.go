package loop

import (
	"math"
	"math/bits"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Reduce folds x along the axes with f, which is Add, Mul, Maximum or Minimum. Its
// units are the elements of dst. With nothing to fold, they are 0, or 1 for Mul.
func Reduce(env *op.Env, f kernels.BinaryOp, dst, x array.Array, axes Axes) {
	if array.Len(x) == 0 {
		if part := Part(env, dst); array.Len(part) > 0 {
			Set(part, 0, float64(bit(f == kernels.Mul)))
			repeat(array.Bytes(part), part.DType.Size())
		}
		return
	}
	var r reduction
	r.env, r.f, r.x = env, f, x
	r.arrange(axes)
	if to := array.Floats[float32](&dst); to != nil && r.blocks == 1 && r.cols > 1 && !r.joinsRows() {
		// Such blocks are often so small that the way below would take longer than their sums.
		for lo, hi := op.Range(env); lo < hi; lo += r.cols - lo%r.cols {
			foldFloatColumns(&r, to[lo:min(hi, lo+r.cols-lo%r.cols)],
				array.Floats[float32](&x)[lo/r.cols*r.rows*r.cols+lo%r.cols:], r.rows, r.cols)
		}
		return
	}
	size := reduceWidth * x.DType.Size()
	scratch := op.Scratch(env, (2+bits.Len(uint(r.blocks)))*size)
	r.inner, r.spare = array.Run(scratch, x.DType, reduceWidth), array.Run(scratch[size:], x.DType, reduceWidth)
	scratch = scratch[2*size:]
	for lo, hi := op.Range(env); lo < hi; {
		switch part := array.Flat(dst, lo, hi); {
		case r.blocks == 1 && r.cols == 1: // one contiguous row per result
			r.foldRows(part, array.Flat(x, lo*r.rows, hi*r.rows))
			return
		case r.blocks > 1 && r.rows*r.cols <= reduceWidth:
			lo += r.foldOutsideFirst(part, lo, scratch)
		default:
			n := min(r.cols-lo%r.cols, hi-lo, reduceWidth)
			r.fold(array.Flat(part, 0, n), r.kept.offset(lo/r.cols), lo%r.cols, 0, r.blocks, scratch)
			lo += n
		}
	}
}

// reduceWidth is how many partial results are held at a time, so that they stay in the cache.
const reduceWidth = 1024

// reduction sees x as blocks of rows × cols elements: the innermost reduced axes,
// and the kept ones after them. Two views find a block by the remaining axes.
// The order of the folding follows from those sizes alone, never from the range.
type reduction struct {
	env                *op.Env
	f                  kernels.BinaryOp
	x                  array.Array
	rows, cols, blocks int
	kept, reduced      View
	inner, spare       array.Array // scratch: for folded blocks, and for the folding of one
}

func (r *reduction) arrange(axes Axes) {
	shape := r.x.Shape
	r.rows, r.cols, r.blocks = 1, 1, 1
	axis := len(shape) - 1
	for ; axis >= 0 && (!axes.Has(axis) || shape[axis] == 1); axis-- {
		r.cols *= shape[axis]
	}
	for ; axis >= 0 && (axes.Has(axis) || shape[axis] == 1); axis-- {
		r.rows *= shape[axis]
	}
	for stride := r.rows * r.cols; axis >= 0; axis-- {
		if axes.Has(axis) {
			r.reduced.wrap(shape[axis], stride)
			r.blocks *= shape[axis]
		} else {
			r.kept.wrap(shape[axis], stride)
		}
		stride *= shape[axis]
	}
}

// fold combines the blocks lo to hi-1 pairwise, each folded by itself from a column on.
func (r *reduction) fold(dst array.Array, base, col, lo, hi int, scratch []byte) {
	if hi-lo == 1 {
		at := base + r.reduced.offset(lo)
		r.foldBlock(dst, array.Flat(r.x, at, at+r.rows*r.cols), col)
		return
	}
	middle, other := (lo+hi)/2, array.Run(scratch, dst.DType, array.Len(dst))
	r.fold(dst, base, col, lo, middle, scratch)
	r.fold(other, base, col, middle, hi, scratch[len(array.Bytes(other)):])
	Binary(r.env.Kernels, r.f, dst, dst, other)
}

// foldOutsideFirst serves blocks that are too small to repay a call each. It folds the outer
// axes for many neighbouring blocks at once, and then what is left of each. It computes
// the start of dst, which begins at the unit first, and returns how many elements that is.
func (r *reduction) foldOutsideFirst(dst array.Array, first int, scratch []byte) (done int) {
	size, block, col := r.rows*r.cols, first/r.cols, first%r.cols
	neighbours, _ := r.kept.axis(0)
	count := min(neighbours-block%neighbours, reduceWidth/size, (col+array.Len(dst)+r.cols-1)/r.cols)
	folded, height := array.Flat(r.inner, 0, count*size), r.reduced.size[0]
	r.foldStacks(folded, r.kept.offset(block), 0, r.blocks/height, scratch)
	if r.cols == 1 {
		r.foldRows(array.Flat(dst, 0, count), folded)
		return count
	}
	for i := range count {
		n := min(r.cols-col, array.Len(dst)-done)
		r.foldBlock(array.Flat(dst, done, done+n), array.Flat(folded, i*size, (i+1)*size), col)
		done, col = done+n, 0
	}
	return done
}

// foldStacks is fold for the stacks of blocks along the innermost of the outer reduced axes.
func (r *reduction) foldStacks(dst array.Array, base, lo, hi int, scratch []byte) {
	if height, stride := r.reduced.axis(0); hi-lo == 1 {
		r.foldColumns(dst, array.Flat(r.x, base+r.reduced.offset(lo*height), array.Len(r.x)), height, stride)
		return
	}
	middle, other := (lo+hi)/2, array.Run(scratch, dst.DType, array.Len(dst))
	r.foldStacks(dst, base, lo, middle, scratch)
	r.foldStacks(other, base, middle, hi, scratch[len(array.Bytes(other)):])
	Binary(r.env.Kernels, r.f, dst, dst, other)
}

const joinedWidth = 128

// joinsRows reports whether several narrow rows are taken as one, which fills the vectors.
func (r *reduction) joinsRows() bool { return r.cols <= 32 && r.rows >= 16*(joinedWidth/r.cols) }

// foldBlock folds the rows of a block, from a column on.
func (r *reduction) foldBlock(dst, block array.Array, col int) {
	switch joined := joinedWidth / r.cols; {
	case r.cols == 1:
		r.foldRows(dst, block)
	case !r.joinsRows():
		r.foldColumns(dst, array.Flat(block, col, array.Len(block)), r.rows, r.cols)
	default:
		width, rest := joined*r.cols, r.rows%joined*r.cols
		partial := array.Flat(r.spare, 0, width)
		r.foldColumns(partial, block, r.rows/joined, width)
		head := array.Flat(partial, 0, rest)
		Binary(r.env.Kernels, r.f, head, head, array.Flat(block, array.Len(block)-rest, array.Len(block)))
		r.foldColumns(dst, array.Flat(partial, col, width), joined, r.cols)
	}
}

// foldColumns folds rows of x that lie stride apart, and are as long as dst.
func (r *reduction) foldColumns(dst, x array.Array, rows, stride int) {
	switch n := array.Len(dst); x.DType {
	case array.Float32:
		foldFloatColumns(r, elements[float32](dst), elements[float32](x), rows, stride)
	case array.Float64:
		foldFloatColumns(r, elements[float64](dst), elements[float64](x), rows, stride)
	default:
		copy(array.Bytes(dst), array.Bytes(x))
		for i := 1; i < rows; i++ {
			Binary(r.env.Kernels, r.f, dst, dst, array.Flat(x, i*stride, i*stride+n))
		}
	}
}

func foldFloatColumns[T kernels.Float](r *reduction, dst, x []T, rows, stride int) {
	block := kernels.Matrix[T]{Data: x, Rows: rows, Cols: len(dst), Stride: stride}
	kernels.FoldRows(r.env.Kernels, r.env.Workspace, r.f, dst, block)
}

// foldRows folds each run of r.rows elements of x into an element of dst.
func (r *reduction) foldRows(dst, x array.Array) {
	switch dst.DType {
	case array.Float32:
		foldFloats(r, elements[float32](dst), elements[float32](x))
	case array.Float64:
		foldFloats(r, elements[float64](dst), elements[float64](x))
	case array.Int32:
		foldIntegers(r.f, elements[int32](dst), elements[int32](x))
	case array.Int64:
		foldIntegers(r.f, elements[int64](dst), elements[int64](x))
	case array.Uint8, array.Bool:
		foldIntegers(r.f, elements[uint8](dst), elements[uint8](x))
	default:
		array.Refuse(dst.DType)
	}
}

func foldFloats[T kernels.Float](r *reduction, dst, x []T) {
	const short = 24 // below it, rows are faster as the columns of a transposed copy
	s, n := r.env.Kernels, r.rows
	if n < short {
		for i, most := 0, reduceWidth/n&^15; i < len(dst); i += most {
			count := min(most, len(dst)-i)
			columns := kernels.Dense(elements[T](r.spare), n, count)
			kernels.Transpose(s, columns, kernels.Dense(x[i*n:], count, n))
			foldFloatColumns(r, dst[i:i+count], columns.Data, n, count)
		}
		return
	}
	for i := range dst {
		switch row := x[i*n:][:n]; r.f {
		case kernels.Add:
			dst[i] = kernels.Sum(s, row)
		case kernels.Mul:
			dst[i] = kernels.Product(s, row)
		case kernels.Maximum:
			dst[i] = kernels.Max(s, row)
		default:
			dst[i] = kernels.Min(s, row)
		}
	}
}

func foldIntegers[T integer](f kernels.BinaryOp, dst, x []T) {
	n := len(x) / max(len(dst), 1)
	for i := range dst {
		result := x[i*n]
		for _, v := range x[i*n:][1:n] {
			switch f {
			case kernels.Add:
				result += v
			case kernels.Mul:
				result *= v
			case kernels.Maximum:
				result = max(result, v)
			default:
				result = min(result, v)
			}
		}
		dst[i] = result
	}
}

// ZeroNonFinite replaces the infinities and NaNs among floats by 0.
func ZeroNonFinite(x array.Array) {
	for i := range array.Len(x) {
		if v := array.Float(x, i); math.IsInf(v, 0) || math.IsNaN(v) {
			Set(x, i, 0)
		}
	}
}
