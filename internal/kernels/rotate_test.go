package kernels

import (
	"math/cmplx"
	"testing"
)

func TestRotate(t *testing.T) { eachKind(t, testRotate[float32], testRotate[float64]) }

// A turn is a product of complex numbers.
func testRotate[T Float](t *testing.T, s *Set) {
	for _, size := range [][2]int{{0, 3}, {1, 1}, {3, 7}, {9, 32}, {2, 83}, {300, 40}} {
		for _, back := range []bool{false, true} {
			rng, heads, half := seeded(), size[0], size[1]
			x, cos, sin := randomSlice[T](rng, 2*heads*half), randomSlice[T](rng, half), randomSlice[T](rng, half)
			got := make([]T, len(x))
			Rotate(s, got, x, cos, sin, back)
			for pair := range heads * half {
				i, at := pair%half, pair+pair/half*half
				turn := complex(float64(cos[i]), float64(sin[i]))
				if back {
					turn = cmplx.Conj(turn)
				}
				want := complex(float64(x[at]), float64(x[at+half])) * turn
				if z := complex(float64(got[at]), float64(got[at+half])); !(cmplx.Abs(z-want) <= 4e-7*cmplx.Abs(want)) {
					t.Fatalf("%v, back %v: pair %d is %v, want %v", size, back, pair, z, want)
				}
			}
		}
	}
}
