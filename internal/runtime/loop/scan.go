package loop

import (
	"bytes"
	"math"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// The units of the functions in this file are the lines of x along the axis.

// ArgMax stores the first place of each line's greatest element, or of a NaN.
func ArgMax(env *op.Env, dst, x array.Array, axis int) {
	_, n, inner := array.Around(x.Shape, axis)
	switch to := elements[int64](dst); x.DType {
	case array.Float32:
		if inner == 1 && n >= 64 {
			argMaxRows(env, to, elements[float32](x), n)
		} else {
			argMax(env, to, elements[float32](x), n, inner)
		}
	case array.Float64:
		argMax(env, to, elements[float64](x), n, inner)
	case array.Int32:
		argMax(env, to, elements[int32](x), n, inner)
	case array.Int64:
		argMax(env, to, elements[int64](x), n, inner)
	case array.Uint8, array.Bool:
		argMax(env, to, elements[uint8](x), n, inner)
	default:
		array.Refuse(x.DType)
	}
}

// argMaxRows has kernels find each row's greatest element, and mark where it is.
func argMaxRows(env *op.Env, dst []int64, x []float32, n int) {
	scratch := op.Scratch(env, 4+n)
	best, marks := array.SliceOf[float32](scratch[:4]), scratch[4:]
	for i, hi := op.Range(env); i < hi; i++ {
		row := x[i*n:][:n]
		best[0] = kernels.Max(env.Kernels, row)
		if math.IsNaN(float64(best[0])) {
			kernels.Compare(env.Kernels, kernels.NotEqual, marks, row, row)
		} else {
			kernels.Compare(env.Kernels, kernels.Equal, marks, row, best)
		}
		dst[i] = int64(bytes.IndexByte(marks, 1))
	}
}

func argMax[T array.Number](env *op.Env, dst []int64, x []T, n, inner int) {
	for i, hi := op.Range(env); i < hi; i++ {
		line := x[i/inner*n*inner+i%inner:]
		best, place := line[0], 0
		for j := range n {
			if v := line[j*inner]; v > best {
				best, place = v, j
			} else if v != v { //nolint:staticcheck // true for NaN
				place = j
				break
			}
		}
		dst[i] = int64(place)
	}
}

// CumSum stores the running sums along each line, from its end if reverse.
// Floats are added up in float64.
func CumSum(env *op.Env, dst, x array.Array, axis int, reverse bool) {
	_, n, inner := array.Around(x.Shape, axis)
	switch x.DType {
	case array.Float32:
		cumSum[float64](env, elements[float32](dst), elements[float32](x), n, inner, reverse)
	case array.Float64:
		cumSum[float64](env, elements[float64](dst), elements[float64](x), n, inner, reverse)
	case array.Int32:
		cumSum[int64](env, elements[int32](dst), elements[int32](x), n, inner, reverse)
	case array.Int64:
		cumSum[int64](env, elements[int64](dst), elements[int64](x), n, inner, reverse)
	case array.Uint8:
		cumSum[int64](env, elements[uint8](dst), elements[uint8](x), n, inner, reverse)
	default:
		array.Refuse(x.DType)
	}
}

func cumSum[Wide float64 | int64, T array.Number](env *op.Env, dst, x []T, n, inner int, reverse bool) {
	if inner == 1 {
		lo, hi := op.Range(env)
		cumSumRows[Wide](dst[lo*n:hi*n], x[lo*n:], n, reverse)
		return
	}
	var block [64]Wide // neighbouring lines go together, since they share cache lines
	for lo, hi := op.Range(env); lo < hi && n > 0; {
		totals := block[:min(len(block), inner-lo%inner, hi-lo)]
		clear(totals)
		at, stride := lo/inner*n*inner+lo%inner, inner
		if reverse {
			at, stride = at+(n-1)*inner, -inner
		}
		for range n {
			for j := range totals {
				totals[j] += Wide(x[at+j])
				dst[at+j] = T(totals[j])
			}
			at += stride
		}
		lo += len(totals)
	}
}

func cumSumRows[Wide float64 | int64, T array.Number](dst, x []T, n int, reverse bool) {
	i, step := 0, 1
	x = x[:len(dst)]
	if reverse {
		i, step = len(dst)-1, -1
	}
	for uint(i) < uint(len(dst)) {
		var total Wide
		for end := i + n*step; i != end; i += step {
			total += Wide(x[i])
			dst[i] = T(total)
		}
	}
}
