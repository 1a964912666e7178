package main

import "github.com/pdev/pdev/internal/kernels/asmgen/simd"

func shortRuns(g *generator) {
	g.routine("pickLanes", "(dst, x, order []float32, rows, dstRow, xRow, steps, dstStep, xStep int)", pickLanes)
	g.routine("putTerms", "(dst, x []float32, terms []term[float32], size int)", putTerms)
	g.routine("multiplyLanes", "(p *laneProducts[float32])", multiplyLanes)
}

func pickLanes(f *fn) {
	one := simd.Run{Vectors: 1}
	dst, x, order := pointer(f, "dst"), pointer(f, "x"), f.LoadOrder(pointer(f, "order").At(0))
	dstStep, xStep := f.Bytes(f.Arg("dstStep")), f.Bytes(f.Arg("xStep"))
	f.Repeat(f.Int(f.Arg("rows")), func() {
		to, from := f.Copy(dst), f.Copy(x)
		f.Repeat(f.Int(f.Arg("steps")), func() {
			f.Store(one, to.At(0), f.Permute(f.Load(one, from.At(0)), order))
			f.AdvanceBy(to, dstStep)
			f.AdvanceBy(from, xStep)
		})
		f.AdvanceBy(dst, f.Bytes(f.Arg("dstRow")))
		f.AdvanceBy(x, f.Bytes(f.Arg("xRow")))
	})
}

func putTerms(f *fn) {
	dst, x, run := pointer(f, "dst"), pointer(f, "x"), f.Sweep(f.Int(f.Arg("size")))
	term := f.Deref(f.Arg("terms"))
	f.Repeat(f.Len(f.Arg("terms")), func() {
		to, from := f.Sum(dst, f.Bytes(term.Field("to"))), f.Sum(x, f.Bytes(term.Field("from")))
		weight, add := f.Broadcast(term.Field("weight").Address()), f.Int(term.Field("add"))
		f.If(add.Is(simd.Equal, 0), func() {
			run.Each(func(at simd.Step) { at.Store(to, f.Mul(weight, at.Load(from))) })
		})
		f.If(add.Is(simd.NotEqual, 0), func() {
			run.Each(func(at simd.Step) { at.Store(to, f.FMA(weight, at.Load(from), at.Load(to))) })
		})
		f.Next(term)
	})
}

func multiplyLanes(f *fn) {
	one, p := simd.Run{Vectors: 1}, f.Deref(f.Arg("p"))
	c, a, b := f.Int(p.Field("c")), f.Int(p.Field("a")), f.Int(p.Field("b"))
	aDepth, bDepth := f.Bytes(p.Field("aDepth")), f.Bytes(p.Field("bDepth"))
	f.Repeat(f.Int(p.Field("count")), func() {
		run := f.Deref(p.Field("runs"))
		f.Repeat(f.Len(p.Field("runs")), func() {
			x, y := f.Bytes(run.Field("a")), f.Bytes(run.Field("b"))
			f.AdvanceBy(x, a)
			f.AdvanceBy(y, b)
			aLanes, bLanes := f.LoadOrder(run.Field("aLanes").Address()), f.LoadOrder(run.Field("bLanes").Address())
			sum := f.Zeros(1)
			f.Repeat(f.Int(p.Field("k")), func() {
				left, right := f.Permute(f.Load(one, x.At(0)), aLanes), f.Permute(f.Load(one, y.At(0)), bLanes)
				f.Set(sum, f.FMA(left, right, sum))
				f.AdvanceBy(x, aDepth)
				f.AdvanceBy(y, bDepth)
			})
			f.Store(one, c.At(0).Element(f.Int(run.Field("c"))), sum)
			f.Next(run)
		})
		f.AdvanceBy(c, f.Bytes(p.Field("cStep")))
		f.AdvanceBy(a, f.Bytes(p.Field("aStep")))
		f.AdvanceBy(b, f.Bytes(p.Field("bStep")))
	})
}
