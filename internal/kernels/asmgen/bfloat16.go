package main

import "github.com/pdev/pdev/internal/kernels/asmgen/simd"

func bfloat16(g *generator) {
	if !g.Target.Bfloat16 {
		return
	}
	g.set("pairPanels", g.panels("pairPanel", true))
	g.routine("roundRows", "(dst, x []float32, rows, cols, dstStride, xStride int)", func(f *fn) {
		order, zero, row := f.PairOrder(), f.Zeros(1), f.Sweep(f.Int(f.Arg("cols")))
		eachRow(f, func(dst, x simd.Int) {
			row.Each(func(at simd.Step) { at.Store(dst, f.Pair(zero, at.Load(x), order)) })
		})
	})
	g.routine("pairRows", "(dst, x, y []float32, rows, cols, dstStride, xStride int)", func(f *fn) {
		order, zero, row := f.PairOrder(), f.Zeros(1), f.Sweep(f.Int(f.Arg("cols")))
		y, given := pointer(f, "y"), f.Len(f.Arg("y"))
		eachRow(f, func(dst, x simd.Int) {
			f.If(given.Is(simd.NotEqual, 0), func() {
				row.Each(func(at simd.Step) { at.Store(dst, f.Pair(at.Load(x), at.Load(y), order)) })
				f.AdvanceBy(y, f.Bytes(f.Arg("xStride")))
			})
			f.If(given.Is(simd.Equal, 0), func() {
				row.Each(func(at simd.Step) { at.Store(dst, f.Pair(at.Load(x), zero, order)) })
			})
		})
	})
	g.routine("pairColumns", "(dst, x []float32, rows, cols, pairs, dstStride, xStride int)", pairColumns)
}

// pairColumns makes a vector of two. Their zeros beyond a tail complete an odd pair.
func pairColumns(f *fn) {
	one, two := simd.Run{Vectors: 1}, simd.Run{Vectors: 2}
	tail := simd.Run{Vectors: 1, Tail: f.Tail(f.Int(f.Arg("cols")))}
	pairsTail := simd.Run{Vectors: 1, Tail: f.Tail(f.Int(f.Arg("pairs")))}
	eachRow(f, func(dstRow, xRow simd.Int) {
		dst, x, n := f.Copy(dstRow), f.Copy(xRow), f.Int(f.Arg("cols"))
		f.While(func() {
			v := f.Load(two, x.At(0))
			f.Store(one, dst.At(0), f.Narrow(v[:1], v[1:]))
			f.Advance(x, 8*f.Lanes)
			f.Advance(dst, 4*f.Lanes)
			f.Advance(n, -2*f.Lanes)
		}, n.Is(simd.GreaterEqual, 2*f.Lanes))
		f.If(n.Is(simd.Greater, 0), func() {
			low, high := f.Zeros(1), f.Zeros(1)
			f.If(n.Is(simd.Less, f.Lanes), func() { f.Set(low, f.Load(tail, x.At(0))) })
			f.If(n.Is(simd.GreaterEqual, f.Lanes), func() { f.Set(low, f.Load(one, x.At(0))) })
			f.If(n.Is(simd.Greater, f.Lanes), func() { f.Set(high, f.Load(tail, x.At(4*f.Lanes))) })
			pairs := f.Narrow(low, high)
			f.If(n.Is(simd.Less, 2*f.Lanes-1), func() { f.Store(pairsTail, dst.At(0), pairs) })
			f.If(n.Is(simd.Equal, 2*f.Lanes-1), func() { f.Store(one, dst.At(0), pairs) })
		})
	})
}
