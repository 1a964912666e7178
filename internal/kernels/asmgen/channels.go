package main

import "github.com/pdev/pdev/internal/kernels/asmgen/simd"

func channels(g *generator) {
	const affine = "(dst, x, mean, scale, shift, add []float32, lo, hi float32)"
	normal := func(f *fn, e elements) vec {
		return f.FMA(f.Sub(e.load("x"), e.load("mean")), e.load("scale"), e.load("shift"))
	}
	g.routine("channelAffine", affine, func(f *fn) {
		l := limitsAt(f, f.Arg)
		stream(f, "dst x", "mean scale shift", func(e elements) { e.store("dst", l.clip(f, normal(f, e))) })
	})
	g.routine("channelAffineAdd", affine, func(f *fn) {
		l := limitsAt(f, f.Arg)
		stream(f, "dst x add", "mean scale shift", func(e elements) {
			e.store("dst", l.clip(f, f.Add(normal(f, e), e.load("add"))))
		})
	})

	const grad = "(dst, grad, x, mean, scale, shift, slope, level []float32, lo, hi float32)"
	trend := func(f *fn, e elements, centred vec) vec { return f.FMA(centred, e.load("slope"), e.load("level")) }
	g.routine("channelGrad", grad, func(f *fn) {
		stream(f, "dst grad x", "mean scale slope level", func(e elements) {
			e.store("dst", f.FMA(e.load("grad"), e.load("scale"), trend(f, e, f.Sub(e.load("x"), e.load("mean")))))
		})
	})
	g.routine("channelGatedGrad", grad, func(f *fn) {
		l := limitsAt(f, f.Arg)
		stream(f, "dst grad x", "mean scale shift slope level", func(e elements) {
			centred, scale := f.Sub(e.load("x"), e.load("mean")), e.load("scale")
			passed := l.gate(f, e.load("grad"), f.FMA(centred, scale, e.load("shift")))
			e.store("dst", f.FMA(passed, scale, trend(f, e, centred)))
		})
	})

	g.channelSums("channelMoments", false, func(*fn, func(string) vec) weigher {
		return func(_, centred vec) vec { return centred }
	})
	g.channelSums("channelSums", true, func(*fn, func(string) vec) weigher {
		return func(grad, _ vec) vec { return grad }
	})
	g.channelSums("channelGatedSums", true, func(f *fn, column func(string) vec) weigher {
		l, scale, shift := limitsAt(f, f.Arg("b").Field), column("scale"), column("shift")
		return func(grad, centred vec) vec { return l.gate(f, grad, f.FMA(centred, scale, shift)) }
	})
}

// weigher gives the w of the sums Σw and Σw·centred.
type weigher func(grad, centred vec) vec

// channelSums walks down strips of a channelBlock's columns, whose sums stay in registers.
func (g *generator) channelSums(name string, hasGrad bool, prepare func(f *fn, column func(string) vec) weigher) {
	const nextBlock = 8192 // bytes
	g.routine(name, "(b channelBlock[float32])", func(f *fn) {
		b := f.Arg("b")
		cols, stride, offset := f.Len(b.Field("first")), f.Bytes(b.Field("stride")), f.Number(0)
		at := func(field string) simd.Int { return f.Sum(f.Int(b.Field(field)), offset) }
		f.Runs(cols, f.Tail(cols), func(run simd.Run) {
			column := func(field string) vec { return f.Load(run, at(field).At(0)) }
			mean, first, second, weigh := column("mean"), column("first"), column("second"), prepare(f, column)
			x, grads := at("x"), at("grad")
			f.Repeat(f.Int(b.Field("rows")), func() {
				var grad vec
				if hasGrad {
					grad = f.Load(run, grads.At(0))
					f.PrefetchRun(run, grads.At(nextBlock))
					f.AdvanceBy(grads, stride)
				}
				centred := f.Sub(f.Load(run, x.At(0)), mean)
				f.PrefetchRun(run, x.At(nextBlock))
				w := weigh(grad, centred)
				f.Set(first, f.Add(first, w))
				f.Set(second, f.FMA(w, centred, second))
				f.AdvanceBy(x, stride)
			})
			f.Store(run, at("first").At(0), first)
			f.Store(run, at("second").At(0), second)
			f.Advance(offset, 4*f.Lanes*run.Vectors)
		})
	})
}
