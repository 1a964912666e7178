package kernels

import (
	"fmt"
	"slices"
	"testing"
)

func TestReductions(t *testing.T) { eachKind(t, testReductions[float32], testReductions[float64]) }

func testReductions[T Float](t *testing.T, s *Set) {
	r := seeded()
	for _, n := range []int{0, 1, 7, 64, 99, sumLeaf, sumLeaf + 1, 3*span + 5} {
		for _, centre := range []int{-20, 20} { // so that a zero from beyond the tail would show
			// Small integers add up exactly in any order.
			x, y, want := make([]T, n), make([]T, n), []float64{0, 0, -inf, inf}
			for i := range x {
				a, b := float64(centre+r.IntN(21)-10), float64(r.IntN(9)-4)
				x[i], y[i] = T(a), T(b)
				want = []float64{want[0] + a, want[1] + a*b, max(want[2], a), min(want[3], a)}
			}
			expectNear(t, fmt.Sprint("Sum, Dot, Max, Min of ", n),
				[]T{Sum(s, x), Dot(s, x, y), Max(s, x), Min(s, x)}, want, 0)
		}
	}
}

func TestSumRows(t *testing.T) { eachKind(t, testSumRows[float32], testSumRows[float64]) }

func testSumRows[T Float](t *testing.T, s *Set) {
	var w Workspace
	r := seeded()
	for _, shape := range [][2]int{{0, 3}, {3, 0}, {1, 1}, {32, 10}, {5, 255}, {600, 19}, {257, 530}} {
		for _, transposed := range []bool{false, true} {
			x := randomMatrix[T](r, shape[0], shape[1], r.IntN(3), transposed)
			got, want := dirty[T](x.Cols), make([]float64, x.Cols)
			for i := range x.Rows {
				for j := range want {
					want[j] += float64(*elementOf(x, i, j))
				}
			}
			SumRows(s, &w, got, x)
			expectNear(t, fmt.Sprint(shape), got, want, 16)
		}
	}
}

func TestSumsPassTwoToTheTwentyFourth(t *testing.T) {
	if testing.Short() {
		t.Skip("too long for an emulator")
	}
	const rows = 20_000_000
	ones := slices.Repeat([]float32{1}, 2*rows)
	eachSet(t, func(t *testing.T, s *Set) {
		got := dirty[float32](3)
		SumRows(s, new(Workspace), got[:2], Dense(ones, rows, 2))
		got[2] = Sum(s, ones[:rows])
		expectNear(t, "SumRows and Sum", got, []float64{rows, rows, rows}, 0)
	})
}
