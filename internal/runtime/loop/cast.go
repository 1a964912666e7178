package loop

import (
	"math"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
)

// Limits returns the least value of an integer or bool dtype, and the least that
// is too great for it. Both are exact, as the greatest int64 would not be.
func Limits(d array.DType) (least, beyond float64) {
	switch d {
	case array.Int32:
		return -1 << 31, 1 << 31
	case array.Int64:
		return -1 << 63, 1 << 63
	case array.Uint8:
		return 0, 1 << 8
	}
	return 0, 2
}

// Holds reports whether v is a value of the dtype, after rounding if that is a float.
func Holds(d array.DType, v float64) bool {
	least, beyond := Limits(d)
	return d.IsFloat() || v == math.Trunc(v) && least <= v && v < beyond
}

// Set stores v as element i, converted as by Cast.
func Set(dst array.Array, i int, v float64) { cast(array.Flat(dst, i, i+1), []float64{v}, true) }

// Cast converts elements. Floats become integers by truncation, within the
// dtype's limits and with 0 for NaN, since processors differ on those cases.
// Integers wrap around, and all but zero is true.
func Cast(s *kernels.Set, dst, x array.Array) {
	switch x.DType {
	case array.Float32:
		castFloat32(s, dst, elements[float32](x))
	case array.Float64:
		if dst.DType == array.Float32 {
			kernels.Narrow(s, elements[float32](dst), elements[float64](x))
		} else {
			cast(dst, elements[float64](x), true)
		}
	case array.Int32:
		cast(dst, elements[int32](x), false)
	case array.Int64:
		cast(dst, elements[int64](x), false)
	case array.Uint8, array.Bool:
		if dst.DType == array.Float32 {
			kernels.Scale(s, elements[float32](dst), array.Bytes(x), 1)
		} else {
			cast(dst, array.Bytes(x), false)
		}
	default:
		array.Refuse(x.DType)
	}
}

var zero = []float32{0}

func castFloat32(s *kernels.Set, dst array.Array, x []float32) {
	switch dst.DType {
	case array.Float64:
		kernels.Widen(s, elements[float64](dst), x)
	case array.Int32:
		kernels.Truncate(s, elements[int32](dst), x)
	case array.Bool:
		kernels.Compare(s, kernels.NotEqual, array.Bytes(dst), x, zero)
	default:
		cast(dst, x, true)
	}
}

func cast[T array.Number](dst array.Array, x []T, saturate bool) {
	switch dst.DType {
	case array.Float32:
		convert(elements[float32](dst), x)
	case array.Float64:
		convert(elements[float64](dst), x)
	case array.Int32:
		toIntegers(elements[int32](dst), x, saturate, math.MinInt32, math.MaxInt32)
	case array.Int64:
		toIntegers(elements[int64](dst), x, saturate, math.MinInt64, math.MaxInt64)
	case array.Uint8:
		toIntegers(elements[uint8](dst), x, saturate, 0, math.MaxUint8)
	case array.Bool:
		to := array.Bytes(dst)
		for i, v := range x {
			to[i] = bit(v != 0)
		}
	default:
		array.Refuse(dst.DType)
	}
}

func convert[To, From array.Number](dst []To, x []From) {
	for ; len(x) >= 4 && len(dst) >= 4; dst, x = dst[4:], x[4:] { // unrolled, it is twice as fast
		dst[0], dst[1], dst[2], dst[3] = To(x[0]), To(x[1]), To(x[2]), To(x[3])
	}
	for i, v := range x {
		dst[i] = To(v)
	}
}

func toIntegers[To integer, From array.Number](dst []To, x []From, saturate bool, least, greatest To) {
	if !saturate {
		convert(dst, x)
		return
	}
	for i, v := range x {
		switch f := float64(v); {
		case f >= float64(greatest):
			dst[i] = greatest
		case f <= float64(least):
			dst[i] = least
		case math.IsNaN(f):
			dst[i] = 0
		default:
			dst[i] = To(f)
		}
	}
}

// Progression stores start + i·step for each i from first on. Integers are exact.
func Progression(dst array.Array, first int, start, step float64) {
	if dst.DType.IsFloat() {
		progression(dst, first, start, step)
	} else {
		progression(dst, first, int64(start), int64(step))
	}
}

func progression[T float64 | int64](dst array.Array, first int, start, step T) {
	var block [256]T
	for lo, n := 0, array.Len(dst); lo < n; lo += len(block) {
		values := block[:min(len(block), n-lo)]
		for i := range values {
			values[i] = start + T(T(first+lo+i)*step) //nolint:unconvert // the conversion forbids an FMA
		}
		cast(array.Flat(dst, lo, lo+len(values)), values, false)
	}
}
