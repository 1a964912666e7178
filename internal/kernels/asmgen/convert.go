package main

import (
	"math"

	"github.com/pdev/pdev/internal/kernels/asmgen/simd"
)

func conversions(g *generator) {
	g.routine("truncate", "(dst []int32, x []float32)", func(f *fn) {
		sweep(f, "dst x", func(e elements) { e.store("dst", truncate(f, e.load("x"))) })
	})
	one := simd.Run{Vectors: 1}
	g.routine("widen", "(dst []float64, x []float32)", func(f *fn) {
		eachHalf(f, "x", "dst", func(narrow, wide simd.Address) { f.Store(one, wide, f.LoadWide(narrow)) })
	})
	g.routine("addWide", "(dst []float64, x []float32)", func(f *fn) {
		eachHalf(f, "x", "dst", func(narrow, wide simd.Address) {
			f.Store(one, wide, f.AddWide(f.Load(one, wide), f.LoadWide(narrow)))
		})
	})
	g.routine("narrow", "(dst []float32, x []float64)", func(f *fn) {
		eachHalf(f, "dst", "x", func(narrow, wide simd.Address) { f.StoreNarrow(narrow, f.Load(one, wide)) })
	})
}

// truncate gives the bits of an int32.
func truncate(f *fn, x vec) vec {
	n := f.Select(f.Less(x, f.Const(1<<31)), f.ToInt(f.AtLeast(x, f.Const(math.MinInt32))), f.Bits(math.MaxInt32))
	return f.Select(f.Equal(x, x), n, f.Const(0))
}

// eachHalf runs body on each half vector of some float32, and on as many float64. Their length is whole vectors.
func eachHalf(f *fn, float32s, float64s string, body func(narrow, wide simd.Address)) {
	narrow, wide, n := pointer(f, float32s), pointer(f, float64s), f.Len(f.Arg("dst"))
	f.While(func() {
		for half := range 2 {
			body(narrow.At(2*f.Lanes*half), wide.At(4*f.Lanes*half))
		}
		f.Advance(narrow, 4*f.Lanes)
		f.Advance(wide, 8*f.Lanes)
		f.Advance(n, -f.Lanes)
	}, n.Is(simd.Greater, 0))
}
