package kernels

import (
	"fmt"
	"math"
	"testing"
)

// pairs returns every pair of awkward numbers, which is more than fits whole vectors.
func pairs[T Float]() (a, b []T) {
	values := signed[T](awkward)
	for _, u := range values {
		for _, v := range values {
			a, b = append(a, u), append(b, v)
		}
	}
	return append(a, 1), append(b, 1)
}

func TestClip(t *testing.T) { eachKind(t, testClip[float32], testClip[float64]) }

func testClip[T Float](t *testing.T, s *Set) {
	g, x := pairs[T]()
	for _, limits := range [][2]T{{0, 9}, {-1, -1}, {T(-inf), 0.5}, {-20, T(inf)}} {
		lo, hi := limits[0], limits[1]
		y, dx, wantY, wantDx := dirty[T](len(x)), dirty[T](len(x)), make([]T, len(x)), make([]T, len(x))
		Clip(s, y, x, lo, hi)
		ClipGrad(s, dx, g, x, lo, hi)
		for i, v := range x {
			switch {
			case v < lo:
				wantY[i] = lo
			case v > hi:
				wantY[i] = hi
			case math.IsNaN(float64(v)):
				wantY[i] = v
			default:
				wantY[i], wantDx[i] = v, g[i]
			}
		}
		expectSame(t, fmt.Sprint("Clip to ", limits), y, wantY)
		expectSame(t, fmt.Sprint("ClipGrad of ", limits), dx, wantDx)
	}
}

func TestCompareAndWhere(t *testing.T) {
	eachKind(t, testCompareAndWhere[float32], testCompareAndWhere[float64])
}

func testCompareAndWhere[T Float](t *testing.T, s *Set) {
	all, others := pairs[T]()
	n, one := len(all), []T{1}
	for _, operands := range [][2][]T{{all, others}, {one, others}, {all, one}} {
		a, b := operands[0], operands[1]
		for r := range relations {
			cond, got := make([]uint8, n), dirty[T](n)
			Compare(s, r, cond, a, b)
			Where(s, got, cond, a, b)
			constants := dirty[T](n)
			Where(s, constants, cond, []T{1}, []T{0})
			for i := range n {
				u, v := a[i%len(a)], b[i%len(b)]
				want, wantBit := v, uint8(0)
				if [...]bool{Equal: u == v, NotEqual: u != v, Less: u < v, LessEqual: u <= v}[r] {
					want, wantBit = u, 1
				}
				if cond[i] != wantBit || constants[i] != T(wantBit) || !near(float64(got[i]), float64(want), 0) {
					t.Fatalf("relation %d of %v and %v gives %d, and chooses %v and %v", r, u, v, cond[i], got[i], constants[i])
				}
			}
		}
	}
}
