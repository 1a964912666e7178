package kernels

import (
	"fmt"
	"math"
	"slices"
	"testing"
)

// eachRoundingSet runs a test on the portable twins, and on the processor's instructions if it has them.
func eachRoundingSet(t *testing.T, test func(*testing.T, *Set)) {
	t.Helper()
	for _, isa := range testedSets(t) {
		s, err := mustSet(t, isa, Caches{L2: 64 << 10}).WithBfloat16()
		if (err == nil) != (isa == Portable || HasBfloat16(isa)) {
			t.Fatalf("WithBfloat16 on %s gave the error %v", isa, err)
		}
		if err == nil {
			t.Run(string(isa), func(t *testing.T) { test(t, s) })
		}
	}
}

// rounded keeps eight significant bits of normal numbers, by the definition.
func rounded(x []float32) []float32 {
	y := slices.Clone(x)
	for i, v := range x {
		fraction, exponent := math.Frexp(float64(v))
		y[i] = float32(math.Ldexp(math.RoundToEven(fraction*256), exponent-8))
	}
	return y
}

func TestBfloat16ProductsAreThoseOfTheRoundedOperands(t *testing.T) {
	eachRoundingSet(t, func(t *testing.T, s *Set) {
		r, w := seeded(), new(Workspace)
		shapes := [][3]int{{70, 20, 601}, {7, 260, 131}, {30, 3, 1100}}
		for n := 1; n <= 70; n++ {
			shapes = append(shapes, [3]int{1 + n%13, n, 1 + r.IntN(9)}, [3]int{1 + r.IntN(9), 1 + r.IntN(20), n})
		}
		for _, shape := range shapes {
			for form := range 4 {
				m, n, k := shape[0], shape[1], shape[2]
				a, b := randomMatrix[float32](r, m, k, 1, form&1 != 0), randomMatrix[float32](r, k, n, 1, form&2 != 0)
				e := randomEpilogue[float32](r, make([]float64, m*n), n)
				got := written(t, m*n, func(c []float32) { Gemm(s, w, Dense(c, m, n), a, b, e) })
				a.Data, b.Data = rounded(a.Data), rounded(b.Data)
				expectNear(t, fmt.Sprint(shape, form), got, product(Dense(got, m, n), a, b, e), 16)
			}
		}
	})
}

func TestBfloat16RoundsSpecialValues(t *testing.T) {
	lowNaN := math.Float32frombits(0x7f800001) // its upper half is infinity's
	cases := [][2]float32{
		{1 + 0x1p-8, 1}, {1 + 0x1p-8 + 0x1p-23, 1 + 0x1p-7}, {1 + 0x3p-8, 1 + 0x1p-6}, {-1 - 0x3p-8, -1 - 0x1p-6},
		{math.MaxFloat32, float32(inf)}, {0x1.fep127, 0x1.fep127}, {float32(-inf), float32(-inf)},
		{float32(nan), float32(nan)}, {lowNaN, float32(nan)}, {0x1p-126, 0x1p-126}, {0x1p-127, 0},
	}
	eachRoundingSet(t, func(t *testing.T, s *Set) {
		w := new(Workspace)
		for _, c := range cases {
			for form := range 4 { // as either factor, at either place in a pair
				x, one, got := []float32{0, 0}, []float32{1, 1}, dirty[float32](1)
				x[form&1] = c[0]
				if form&2 != 0 {
					x, one = one, x
				}
				Gemm(s, w, Dense(got, 1, 1), Dense(x, 1, 2), Dense(one, 2, 1), Epilogue[float32]{})
				expectSame(t, fmt.Sprint(c[0]), got, c[1:])
			}
			got := dirty[float32](2)
			Conv(s, w, got, []float32{c[0], c[0]}, []float32{1, 1}, squareConv(1, 1, 2, 2, 1, 1, 0, 2),
				Epilogue[float32]{})
			expectSame(t, fmt.Sprint("depthwise ", c[0]), got[1:], c[1:])
		}
	})
}

func TestBfloat16ConvolutionsAreThoseOfTheRoundedOperands(t *testing.T) {
	eachRoundingSet(t, func(t *testing.T, s *Set) {
		r, w := seeded(), new(Workspace)
		for _, c := range append(convCases()[:rounds(64)], winogradCases()[:3]...) {
			ny, nx, nf := c.sizes()
			x, filter, g := randomSlice[float32](r, nx), randomSlice[float32](r, nf), randomSlice[float32](r, ny)
			y, dx, df := naiveConv(c, rounded(x), rounded(filter), rounded(g))
			e := randomEpilogue[float32](r, y, c.Filters)
			gotY := written(t, ny, func(y []float32) { Conv(s, w, y, x, filter, c, e) })
			expectNear(t, fmt.Sprint("Conv ", c), gotY, y, 32)
			e = randomEpilogue[float32](r, dx, c.Channels)
			gotDx := written(t, nx, func(dx []float32) { ConvInputGrad(s, w, dx, g, filter, c, e) })
			expectNear(t, fmt.Sprint("input ", c), gotDx, dx, 32)
			gotDf := written(t, nf, func(df []float32) { ConvFilterGrad(s, w, df, g, x, c, 0, c.Filters) })
			expectNear(t, fmt.Sprint("filter ", c), gotDf, df, 32)
		}
	})
}

func TestBfloat16BitsIgnoreParts(t *testing.T) {
	eachRoundingSet(t, func(t *testing.T, s *Set) {
		testGemmParts[float32](t, s)
		if s.ISA() != Portable || !testing.Short() {
			testConvParts[float32](t, s)
		}
	})
}

// Attention rounds its weights and their slopes too, so it is held to bfloat16's precision.
func TestBfloat16AttentionIsNearFloat32(t *testing.T) {
	eachRoundingSet(t, func(t *testing.T, s *Set) {
		r, w, exact := seeded(), new(Workspace), mustSet(t, s.ISA(), Caches{})
		for i, shape := range [][3]int{{1, 1, 1}, {5, 9, 7}, {70, 70, 32}, {37, 301, 17}, {67, 45, 8}} {
			queries, keys, depth := shape[0], shape[1], shape[2]
			m := func(rows int) Matrix[float32] {
				return Dense(rounded(randomSlice[float32](r, rows*depth)), rows, depth)
			}
			h, g := Head[float32]{Q: m(queries), K: m(keys), V: m(keys), Causal: i%2 == 0}, m(queries)
			results := func(s *Set) [4][]float32 {
				out, dq, dk, dv := m(queries), m(queries), m(keys), m(keys)
				Attention(s, w, out, h)
				AttentionGrad(s, w, dq, dk, dv, g, h)
				return [...][]float32{out.Data, dq.Data, dk.Data, dv.Data}
			}
			got, want := results(s), results(exact)
			for j := range got {
				expectNear(t, fmt.Sprint(shape, j), got[j], convert[float64](want[j]), 0x1p17)
				if i > 0 && slices.Equal(got[j], want[j]) {
					t.Errorf("result %d of %v was not rounded", j, shape)
				}
			}
		}
	})
}
