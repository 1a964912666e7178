package main

import "github.com/pdev/pdev/internal/kernels/asmgen/simd"

func rotations(g *generator) {
	g.routine("rotate", "(u, v, a, b, cos, sin []float32, heads int)", func(f *fn) {
		u, v, a, b := pointer(f, "u"), pointer(f, "v"), pointer(f, "a"), pointer(f, "b")
		cosines, sines, half := pointer(f, "cos"), pointer(f, "sin"), f.Sweep(f.Len(f.Arg("cos")))
		f.Repeat(f.Int(f.Arg("heads")), func() {
			half.Each(func(at simd.Step) {
				x, y, cos, sin := at.Load(a), at.Load(b), at.Load(cosines), at.Load(sines)
				at.Store(u, f.Sub(f.Mul(x, cos), f.Mul(y, sin)))
				at.Store(v, f.Add(f.Mul(y, cos), f.Mul(x, sin)))
			})
			head := f.Times(f.Len(f.Arg("cos")), 8)
			for _, p := range []simd.Int{u, v, a, b} {
				f.AdvanceBy(p, head)
			}
		})
	})
}
