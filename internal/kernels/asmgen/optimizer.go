package main

import "github.com/pdev/pdev/internal/kernels/asmgen/simd"

func optimizers(g *generator) {
	g.routine("adam", "(wOut, mOut, vOut, w, m, v, grad []float32, c adamFactors[float32])", adam)
	g.routine("sgd", "(wOut, mOut, w, m, grad []float32, c sgdFactors[float32])", sgd)
}

func pointer(f *fn, name string) simd.Int { return f.Int(f.Arg(name)) }

// state is slice without its prefetching. Adam's division is slower than memory, and in a small
// model the lines ahead are another core's.
func state(f *fn, name string) operand {
	p := pointer(f, name)
	return func(at simd.Step) vec { return at.Load(p) }
}

// factor loads a field of the argument c. That happens inside the loop, where
// there are loads to spare and registers are short.
func factor(f *fn, name string) vec { return f.Broadcast(f.Arg("c").Field(name).Address()) }

func adam(f *fn) {
	wOut, mOut, vOut := pointer(f, "wOut"), pointer(f, "mOut"), pointer(f, "vOut")
	w, m, v, grad := state(f, "w"), state(f, "m"), state(f, "v"), state(f, "grad")
	f.FlushingSubnormals(func() {
		f.Sweep(f.Len(f.Arg("grad"))).Each(func(at simd.Step) {
			weight := w(at)
			g := f.FMA(weight, factor(f, "l2"), grad(at))
			first := f.FMA(g, factor(f, "rest1"), f.Mul(m(at), factor(f, "beta1")))
			second := f.FMA(f.Mul(g, factor(f, "rest2")), g, f.Mul(v(at), factor(f, "beta2")))
			at.Store(mOut, first)
			at.Store(vOut, second)
			step := f.Div(first, f.FMA(f.Sqrt(second), factor(f, "correction"), factor(f, "eps")))
			at.Store(wOut, f.FNMA(step, factor(f, "step"), f.Mul(weight, factor(f, "keep"))))
		})
	})
}

func sgd(f *fn) {
	wOut, mOut := pointer(f, "wOut"), pointer(f, "mOut")
	w, m, grad := slice(f, "w"), slice(f, "m"), slice(f, "grad")
	f.FlushingSubnormals(func() {
		f.Sweep(f.Len(f.Arg("grad"))).Each(func(at simd.Step) {
			weight := w(at)
			g := f.FMA(weight, factor(f, "l2"), grad(at))
			momentum := f.FMA(m(at), factor(f, "momentum"), g)
			at.Store(mOut, momentum)
			direction := f.FMA(g, factor(f, "ofGradient"), f.Mul(momentum, factor(f, "ofMomentum")))
			at.Store(wOut, f.FNMA(direction, factor(f, "rate"), weight))
		})
	})
}
