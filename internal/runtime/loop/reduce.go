package loop

import (
	"math"
	"math/bits"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/kernels"
)

// Reduce folds x along the axes with f, which is Add, Maximum or Minimum. Its
// units are the elements of dst. With nothing to fold, they are 0.
func Reduce(env *op.Env, f kernels.BinaryOp, dst, x array.Array, axes Axes) {
	if array.Len(x) == 0 {
		clear(array.Bytes(Part(env, dst)))
		return
	}
	r := reduction{env: env, f: f, x: x}
	r.arrange(axes)
	const width = 1024 // columns at a time, so that partial results stay in the cache
	var scratch []byte
	if r.blocks > 1 {
		scratch = op.Scratch(env, bits.Len(uint(r.blocks))*min(width, r.cols)*x.DType.Size())
	}
	lo, hi := op.Range(env)
	if r.blocks == 1 && r.cols == 1 { // one contiguous row per result
		foldRows(env.Kernels, f, array.Flat(dst, lo, hi), array.Flat(x, lo*r.rows, hi*r.rows))
		return
	}
	for lo < hi {
		col := lo % r.cols
		n := min(r.cols-col, hi-lo, width)
		r.fold(array.Flat(dst, lo, lo+n), r.kept.offset(lo/r.cols)+col, 0, r.blocks, scratch)
		lo += n
	}
}

// reduction sees x as blocks of rows × cols elements: the innermost reduced axes,
// and the kept ones after them. Two views find a block by the remaining axes.
type reduction struct {
	env                *op.Env
	f                  kernels.BinaryOp
	x                  array.Array
	rows, cols, blocks int
	kept, reduced      View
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

// fold combines the blocks lo to hi-1 pairwise.
func (r *reduction) fold(dst array.Array, base, lo, hi int, scratch []byte) {
	if hi-lo == 1 {
		r.foldBlock(dst, base+r.reduced.offset(lo))
		return
	}
	middle, other := (lo+hi)/2, array.Run(scratch, dst.DType, array.Len(dst))
	r.fold(dst, base, lo, middle, scratch)
	r.fold(other, base, middle, hi, scratch[len(array.Bytes(other)):])
	Binary(r.env.Kernels, r.f, dst, dst, other)
}

func (r *reduction) foldBlock(dst array.Array, at int) {
	s, n := r.env.Kernels, array.Len(dst)
	x := array.Flat(r.x, at, at+(r.rows-1)*r.cols+n)
	switch {
	case r.cols == 1:
		foldRows(s, r.f, dst, x)
	case r.f == kernels.Add && x.DType == array.Float32:
		sumColumns(r, elements[float32](dst), elements[float32](x))
	case r.f == kernels.Add && x.DType == array.Float64:
		sumColumns(r, elements[float64](dst), elements[float64](x))
	default:
		copy(array.Bytes(dst), array.Bytes(x))
		for i := 1; i < r.rows; i++ {
			Binary(s, r.f, dst, dst, array.Flat(x, i*r.cols, i*r.cols+n))
		}
	}
}

func sumColumns[T kernels.Float](r *reduction, dst, x []T) {
	kernels.SumRows(r.env.Kernels, r.env.Workspace, dst, kernels.Matrix[T]{Data: x, Rows: r.rows, Cols: len(dst), Stride: r.cols})
}

// foldRows folds each of the equal, consecutive parts of x into an element of dst.
func foldRows(s *kernels.Set, f kernels.BinaryOp, dst, x array.Array) {
	switch dst.DType {
	case array.Float32:
		foldFloats(s, f, elements[float32](dst), elements[float32](x))
	case array.Float64:
		foldFloats(s, f, elements[float64](dst), elements[float64](x))
	case array.Int32:
		foldIntegers(f, elements[int32](dst), elements[int32](x))
	case array.Int64:
		foldIntegers(f, elements[int64](dst), elements[int64](x))
	default:
		foldIntegers(f, elements[uint8](dst), elements[uint8](x))
	}
}

func foldFloats[T kernels.Float](s *kernels.Set, f kernels.BinaryOp, dst, x []T) {
	n := len(x) / max(len(dst), 1)
	for i := range dst {
		switch row := x[i*n:][:n]; f {
		case kernels.Add:
			dst[i] = kernels.Sum(s, row)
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
