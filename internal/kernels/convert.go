package kernels

import "math"

// convertRoutines is the part of a table that changes the type of numbers. All but the first take whole vectors.
type convertRoutines[T Float] struct {
	truncate func(dst []int32, x []T)
	widen    func(dst []float64, x []T)
	addWide  func(dst []float64, x []T)
	narrow   func(dst []T, x []float64)
}

// Widen converts x to float64. The lengths must be equal.
func Widen(s *Set, dst []float64, x []float32) { inVectors(s.f32.widen, convertGo, dst, x) }

// Narrow rounds x to the nearest float32. The lengths must be equal.
func Narrow(s *Set, dst []float32, x []float64) { s.f32.round(dst, x) }

// round is Narrow for the table's type.
func (t *table[T]) round(dst []T, x []float64) { inVectors(t.narrow, convertGo, dst, x) }

// accumulate adds x to the first of some totals.
func (t *table[T]) accumulate(totals []float64, x []T) {
	inVectors(t.addWide, addWideGo, totals[:len(x)], x)
}

func inVectors[To, From Float](routine, tail func([]To, []From), dst []To, x []From) {
	require(len(dst) == len(x), "Widen or Narrow: the lengths differ")
	whole := len(x) &^ (maxLanes - 1)
	for i := 0; i < whole; i += span {
		end := min(i+span, whole)
		routine(dst[i:end], x[i:end])
	}
	tail(dst[whole:], x[whole:])
}

func convertGo[To, From Float](dst []To, x []From) {
	for i, v := range x {
		dst[i] = To(v)
	}
}

func addWideGo[T Float](dst []float64, x []T) {
	for i, v := range x {
		dst[i] += float64(v)
	}
}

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
		dst[i] = 0
		if !math.IsNaN(float64(v)) {
			dst[i] = int32(min(max(float64(v), math.MinInt32), math.MaxInt32))
		}
	}
}
