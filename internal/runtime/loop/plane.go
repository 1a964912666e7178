package loop

import (
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
)

// plane is a matrix to copy: its size, its strides in the source, and that of its rows in the destination.
type plane struct{ rows, cols, rowStride, colStride, dstStride int }

// copy moves the plane's elements, which are so many bytes wide.
func (p plane) copy(s *kernels.Set, dst, src []byte, width int) {
	switch width { // the kernels move floats bit for bit, so they serve integers too
	case 4:
		to, from := array.SliceOf[float32](dst), array.SliceOf[float32](src)
		if p.colStride == 1 && p.dstStride == p.cols && p.rowStride > p.cols {
			done := kernels.PickSlices(s, to, from,
				kernels.Slices{Rows: 1, Count: p.rows, Size: p.cols, Stride: p.rowStride})
			if done == p.rows {
				return
			}
			to, from, p.rows = to[done*p.cols:], from[done*p.rowStride:], p.rows-done
		}
		copyFloats(s, to, from, p)
	case 8:
		copyFloats(s, array.SliceOf[float64](dst), array.SliceOf[float64](src), p)
	default:
		copyPlane(dst, src, p)
	}
}

// shortRun is the length below which a Go loop beats a call.
const shortRun = 8

func copyFloats[T kernels.Float](s *kernels.Set, dst, src []T, p plane) {
	const longRun = 256 // from where on Go's copy is as fast as any
	to := kernels.Matrix[T]{Data: dst, Rows: p.rows, Cols: p.cols, Stride: p.dstStride}
	switch {
	case p.colStride == 1 && p.cols == 4: // masked vectors are slow on rows so close together
		for i := range p.rows {
			*(*[4]T)(dst[i*p.dstStride:]) = [4]T(src[i*p.rowStride:])
		}
	case p.colStride == 0 && p.cols >= shortRun:
		for i := range p.rows {
			kernels.Fill(s, dst[i*p.dstStride:][:p.cols], src[i*p.rowStride])
		}
	case p.rowStride == 1 && p.colStride >= p.rows && (p.rows >= shortRun/2 || p.rows == 2 && p.colStride == 2):
		kernels.Transpose(s, to, kernels.Matrix[T]{Data: src, Rows: p.cols, Cols: p.rows, Stride: p.colStride})
	case p.colStride == 1 && p.rowStride >= p.cols && p.cols >= shortRun/2 && p.cols < longRun:
		kernels.Transpose(s, to, kernels.Matrix[T]{Data: src, Rows: p.rows, Cols: p.cols, Stride: p.rowStride}.T())
	default:
		copyPlane(dst, src, p)
	}
}

func copyPlane[T any](dst, src []T, p plane) {
	switch {
	case p.rowStride == 0 && p.rows > 1 && p.dstStride == p.cols && p.cols < 64:
		copyStrided(dst, src, p.cols, 1, p.colStride)
		repeat(dst[:p.rows*p.cols], p.cols)
	case p.cols < shortRun && p.rows > p.cols:
		const height = 256 // rows that stay in the cache from one column to the next
		for i := 0; i < p.rows; i += height {
			for j := range p.cols {
				copyStrided(dst[i*p.dstStride+j:], src[i*p.rowStride+j*p.colStride:],
					min(height, p.rows-i), p.dstStride, p.rowStride)
			}
		}
	default:
		for i := range p.rows {
			if to, from := dst[i*p.dstStride:][:p.cols], src[i*p.rowStride:]; p.colStride == 1 {
				copy(to, from)
			} else {
				copyStrided(to, from, p.cols, 1, p.colStride)
			}
		}
	}
}

// copyStrided is not inlined, so that its loop keeps its few variables in registers.
//
//go:noinline
func copyStrided[T any](dst, src []T, n, dstStep, srcStep int) {
	to, from := 0, 0
	for ; dstStep == 1 && n >= 4; n, to, from = n-4, to+4, from+4*srcStep {
		four := dst[to:][:4]
		four[0], four[1], four[2], four[3] = src[from], src[from+srcStep], src[from+2*srcStep], src[from+3*srcStep]
	}
	for ; n > 0; n, to, from = n-1, to+dstStep, from+srcStep {
		dst[to] = src[from]
	}
}
