package kernels

import (
	"math"
	"slices"
	"testing"
)

func TestTruncate(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set) {
		for x, want := range map[float32]int32{
			0.9: 0, -0.9: 0, 2.5: 2, -3.5: -3, 32768: 32768, -98304.5: -98304, 8388609: 8388609,
			2147483520: 2147483520, -2147483520: -2147483520,
			1 << 31: math.MaxInt32, -1 << 31: math.MinInt32, 1e30: math.MaxInt32,
			float32(-inf): math.MinInt32, float32(nan): 0,
		} {
			got := make([]int32, 19)
			Truncate(s, got, slices.Repeat([]float32{x}, 19))
			if slices.Min(got) != want || slices.Max(got) != want {
				t.Errorf("%v gives %v, want %d", x, got, want)
			}
		}
	})
}

func TestWidenAndNarrowConvertAsGoDoes(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set) {
		r := seeded()
		x := []float64{nan, inf, -inf, math.Copysign(0, -1), 1e39, -1e-40, 1e-50, 1 + 0x1p-24, 1 + 0x3p-24}
		for len(x) < span+37 {
			x = append(x, math.Ldexp(r.NormFloat64(), r.IntN(300)-150))
		}
		narrow, wide := make([]float32, len(x)), make([]float64, len(x))
		Narrow(s, narrow, x)
		Widen(s, wide, narrow)
		for i, v := range x {
			if want := float64(float32(v)); math.Float64bits(wide[i]) != math.Float64bits(want) &&
				!(math.IsNaN(want) && math.IsNaN(wide[i])) {
				t.Fatalf("%v gives %v and then %v, want %v", v, narrow[i], wide[i], want)
			}
		}
	})
}
