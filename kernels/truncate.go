package kernels

import "math"

// Truncate converts x to int32 by dropping the fractions, within that type's limits and
// with 0 for NaN. The lengths must be equal.
func Truncate[T Float](s *Set, dst []int32, x []T) {
	require(len(dst) == len(x), "Truncate: the lengths differ")
	for i := 0; i < len(dst); i += span {
		end := min(i+span, len(dst))
		tableOf[T](s).truncate(dst[i:end], x[i:end])
	}
}

func truncateGo[T Float](dst []int32, x []T) {
	for i, v := range x {
		if dst[i] = 0; !math.IsNaN(float64(v)) {
			dst[i] = int32(min(max(float64(v), math.MinInt32), math.MaxInt32))
		}
	}
}
