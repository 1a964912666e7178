package main

import "github.com/pdev/pdev/internal/kernels/asmgen/simd"

// winograd describes the transforms. Points come in pairs, p and -p, which share the sums of
// a polynomial's even and odd terms.
func winograd(g *generator) {
	near, far := g.Constant("nearPoint"), g.Constant("farPoint")
	points, product := []float64{near, far}, near*near*far*far
	// The filter's transform divides by the product of a point's distances to the others.
	divisors := []float64{2 * near * near * (near*near - far*far), 2 * far * far * (far*far - near*near)}
	plus := func(f *fn, a vec, c float64, b vec) vec { return f.FMA(b, f.Const(c), a) }
	pair := func(f *fn, emit func(vec), even vec, p float64, odd vec) {
		emit(plus(f, even, p, odd))
		emit(f.FNMA(odd, f.Const(p), even))
	}

	g.spread("spreadPatch", 6, func(f *fn, x []vec, emit func(vec)) {
		end := func(x []vec) { emit(plus(f, plus(f, x[4], -near*near-far*far, x[2]), product, x[0])) }
		end(x)
		for i, p := range points {
			other := points[1-i] * points[1-i]
			pair(f, emit, plus(f, x[4], -other, x[2]), p, plus(f, x[3], -other, x[1]))
		}
		end(x[1:])
	})
	g.spread("spreadTile", 4, func(f *fn, x []vec, emit func(vec)) {
		emit(x[0])
		for _, p := range points {
			pair(f, emit, plus(f, x[0], p*p, x[2]), p, plus(f, x[1], p*p, x[3]))
		}
		emit(x[3])
	})
	taps := func(f *fn, first, middle, last vec, emit func(vec)) {
		emit(f.Mul(first, f.Const(1/product)))
		for i, p := range points {
			pair(f, emit, f.Mul(plus(f, first, p*p, last), f.Const(1/divisors[i])), p/divisors[i], middle)
		}
		emit(last)
	}
	g.spread("spreadTaps", 3, func(f *fn, x []vec, emit func(vec)) { taps(f, x[0], x[1], x[2], emit) })
	g.spread("spreadTapsReversed", 3, func(f *fn, x []vec, emit func(vec)) { taps(f, x[2], x[1], x[0], emit) })

	// Result i weighs each pair with point^i, and a scale.
	collect := func(name string, n int, zero float64, scales []float64) {
		g.collect(name, n, func(f *fn, x []vec) (results []vec) {
			terms := [2][2]vec{{f.Add(x[1], x[2]), f.Add(x[3], x[4])}, {f.Sub(x[1], x[2]), f.Sub(x[3], x[4])}}
			weights := [2]float64{scales[0], scales[1]}
			for i := range n {
				var sum vec
				switch term := terms[i%2][0]; {
				case i == 0 && zero == 1:
					sum = f.Add(x[0], term)
				case i == 0:
					sum = plus(f, f.Mul(x[0], f.Const(zero)), weights[0], term)
				case i == n-1:
					sum = plus(f, x[5], weights[0], term)
				default:
					sum = f.Mul(term, f.Const(weights[0]))
				}
				results = append(results, plus(f, sum, weights[1], terms[i%2][1]))
				weights = [2]float64{weights[0] * near, weights[1] * far}
			}
			return results
		})
	}
	collect("collectTile", 4, 1, []float64{1, 1})
	collect("collectTaps", 3, 1/product, []float64{1 / divisors[0], 1 / divisors[1]})
}

// mixWalk is a transform's place in its loops.
type mixWalk struct {
	f              *fn
	m              simd.Value
	run            simd.Run
	column         simd.Int // the bytes before the run
	x, offset      simd.Int // the run in the current round's x, and the bytes before it in dst
	xStep, dstStep simd.Int // between points
	// plain says that all the points exist and that there is no epilogue.
	plain bool
}

// mix describes a transform that runs body on each run of columns in each round. A round takes a
// dozen cycles, so the case that plain tests for has a loop of its own. With no test it is the only case.
func (g *generator) mix(name string, plain func(f *fn, m simd.Value, then func()), body func(w mixWalk)) {
	g.set("mix["+name+"]", g.Add(name, "(m *mixing[float32])", func(f *fn) {
		m := f.Deref(f.Arg("m"))
		x, offset, tail := f.Int(m.Field("x")), f.Number(0), f.Tail(f.Int(m.Field("cols")))
		advance := func(x, offset simd.Int, loop string) {
			f.AdvanceBy(x, f.Bytes(m.Field("xSteps").Field(loop)))
			f.AdvanceBy(offset, f.Bytes(m.Field("dstSteps").Field(loop)))
		}
		w := mixWalk{
			f: f, m: m, xStep: f.Bytes(m.Field("xSteps").Field("point")),
			dstStep: f.Bytes(m.Field("dstSteps").Field("point")),
		}
		f.Repeat(f.Int(m.Field("outer")), func() {
			w.column = f.Number(0)
			f.Runs(f.Int(m.Field("cols")), tail, func(run simd.Run) {
				w.run, w.x, w.offset = run, f.Sum(x, w.column), f.Sum(offset, w.column)
				rounds := f.Int(m.Field("inner"))
				loop := func(plain bool) {
					w.plain = plain
					f.Repeat(rounds, func() {
						body(w)
						advance(w.x, w.offset, "inner")
					})
				}
				if plain == nil {
					loop(true)
				} else {
					plain(f, m, func() { loop(true) })
					f.If(rounds.Is(simd.NotEqual, 0), func() { loop(false) })
				}
				f.Advance(w.column, 4*f.Lanes*run.Vectors)
			})
			advance(x, offset, "outer")
		})
	}))
}

// each runs body on the run's address in each of n points, from at on, or in those that exist.
func (w mixWalk) each(at, step simd.Int, n int, all bool, body func(i int, at simd.Address)) {
	f := w.f
	for i := range n {
		visit := func() {
			body(i, at.At(0))
			if i < n-1 {
				f.AdvanceBy(at, step)
			}
		}
		if all {
			visit()
			continue
		}
		f.If(f.Int(w.m.Field("first")).Is(simd.LessEqual, i), func() {
			f.If(f.Int(w.m.Field("last")).Is(simd.Greater, i), visit)
		})
	}
}

// load returns n points of x.
func (w mixWalk) load(n int, all bool) []vec {
	f, x := w.f, make([]vec, n)
	for i := 0; i < n && !all; i++ {
		x[i] = f.Zeros(w.run.Vectors)
	}
	w.each(f.Copy(w.x), w.xStep, n, all, func(i int, at simd.Address) {
		if all {
			x[i] = f.Load(w.run, at)
		} else {
			f.Set(x[i], f.Load(w.run, at))
		}
	})
	return x
}

// fetch prefetches four points from at on, if there is a distance at which to do so.
func (w mixWalk) fetch(at func() simd.Int, step simd.Int) {
	f := w.f
	f.If(f.Int(w.m.Field("ahead")).Is(simd.NotEqual, 0), func() {
		point := at()
		f.AdvanceBy(point, f.Bytes(w.m.Field("ahead")))
		w.each(point, step, 4, true, func(_ int, at simd.Address) { f.PrefetchRun(w.run, at) })
	})
}

// in returns the run's address in the first point of dst, or of a slice that is laid out as it is.
func (w mixWalk) in(slice string) simd.Int {
	at := w.f.Int(w.m.Field(slice))
	w.f.AdvanceBy(at, w.offset)
	return at
}

// allPoints is a test for mix that n points exist, and that some slices are empty.
func allPoints(n int, empty ...string) func(*fn, simd.Value, func()) {
	return func(f *fn, m simd.Value, then func()) {
		rest := f.Sum(f.Int(m.Field("first")), f.Int(m.Field("relu")))
		for _, slice := range empty {
			f.AdvanceBy(rest, f.Len(m.Field(slice)))
		}
		f.If(rest.Is(simd.Equal, 0), func() { f.If(f.Int(m.Field("last")).Is(simd.Equal, n), then) })
	}
}

// spread describes a transform from n values to the six points, which it emits in order.
func (g *generator) spread(name string, n int, transform func(f *fn, x []vec, emit func(vec))) {
	plain := allPoints(n)
	if n == 3 { // a filter has no edges
		plain = nil
	}
	g.mix(name, plain, func(w mixWalk) {
		if n > 3 {
			w.fetch(func() simd.Int { return w.f.Copy(w.x) }, w.xStep)
		}
		x, at := w.load(n, w.plain), w.in("dst")
		transform(w.f, x, func(v vec) {
			w.f.Store(w.run, at.At(0), v)
			w.f.AdvanceBy(at, w.dstStep)
		})
	})
}

// collect describes a transform from the six points to n values, with an epilogue.
func (g *generator) collect(name string, n int, transform func(f *fn, x []vec) []vec) {
	g.mix(name, allPoints(n, "bias", "add", "mask"), func(w mixWalk) {
		sums := transform(w.f, w.load(6, true))
		eachSum := func(slice string, body func(vec, simd.Address)) {
			if n > 3 {
				w.fetch(func() simd.Int { return w.in(slice) }, w.dstStep)
			}
			w.each(w.in(slice), w.dstStep, n, w.plain, func(i int, at simd.Address) { body(sums[i], at) })
		}
		if w.plain {
			eachSum("dst", func(sum vec, at simd.Address) { w.f.Store(w.run, at, sum) })
		} else {
			storeSums(w.f, w.m, w.run, sums, &w.column, eachSum, "dst")
		}
	})
}
