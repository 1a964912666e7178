package kernels

import (
	"math"
	"math/cmplx"
	"slices"
	"testing"
)

func TestFourier(t *testing.T) { eachKind(t, testFourier[float32], testFourier[float64]) }

// binOf is the definition of one complex number of a signal's transform.
func binOf[T Float](x []T, k int, t Transform) (sum complex128) {
	sign, width := -1.0, 2
	if t.Inverse {
		sign = 1
	} else if t.Real {
		width = 1
	}
	for j := range len(x) / width {
		z, bin := complex(float64(x[width*j]), float64(width-1)*float64(x[width*j+width-1])), k
		if t.Inverse {
			bin = j
		}
		if t.Mean && t.Real && bin != 0 && 2*bin != t.Length {
			z *= 2
		}
		sum += z * cmplx.Rect(1, sign*2*math.Pi*float64(j*k%t.Length)/float64(t.Length))
	}
	if t.Mean {
		return sum / complex(float64(t.Length), 0)
	}
	return sum
}

func testFourier[T Float](t *testing.T, s *Set) {
	rng, w, tolerance := seeded(), new(Workspace), map[int]float64{4: 3e-6, 8: 1e-13}[sizeOf[T]()]
	sizes := [][2]int{
		{1, 3}, {2, 1}, {8, 300}, {47, 2}, {53, 17}, {90, 5}, {131, 1}, {400, 19}, {6144, 1},
		{2, 5}, {4, 3}, {7, 4}, {106, 3}, {512, 17}, {span + 8, 2},
	}
	for _, size := range sizes {
		for kind := range 8 {
			f := Transform{size[0], kind&1 != 0, kind&2 != 0, kind&4 != 0}
			in, out := f.Sizes()
			x, got, alone := randomSlice[T](rng, size[1]*in), make([]T, size[1]*out), make([]T, out)
			Fourier(s, w, got, x, f)
			limit := tolerance * math.Sqrt(float64(f.Length))
			if f.Mean {
				limit *= 2 / float64(f.Length)
			}
			for range min(12, 1+4000/f.Length) {
				signal, i := rng.IntN(size[1]), rng.IntN(out)
				bin := binOf(x[signal*in:][:in], i/2, f)
				want := [...]float64{real(bin), imag(bin)}[i%2]
				if f.Real && f.Inverse {
					want = real(binOf(x[signal*in:][:in], i, f))
				}
				if v := float64(got[signal*out+i]); !(math.Abs(v-want) <= limit) {
					t.Fatalf("%+v: element %d of signal %d is %v, want %v", f, i, signal, v, want)
				}
			}
			Fourier(s, w, alone, x[len(x)-in:], f)
			if !slices.Equal(alone, got[len(got)-out:]) {
				t.Fatalf("%+v: a signal has other bits when it is alone", f)
			}
		}
	}
}
