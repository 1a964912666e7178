package main

import "github.com/pdev/pdev/kernels/internal/asmgen/simd"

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
		g.collect(name, func(f *fn, x []vec) (results []vec) {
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
	f         *fn
	m         simd.Value
	run       simd.Run
	x, offset simd.Int // the current round's x, and the bytes before it in dst
	column    simd.Int // the bytes before the run
}

// mix describes a transform that runs body on each run of columns in each round.
func (g *generator) mix(name string, body func(w mixWalk)) {
	g.set("mix["+name+"]", g.Add(name, "(m *mixing[float32])", func(f *fn) {
		m := f.Deref(f.Arg("m"))
		x, offset, tail := f.Int(m.Field("x")), f.Number(0), f.Tail(f.Int(m.Field("cols")))
		advance := func(x, offset simd.Int, loop string) {
			f.AdvanceBy(x, f.Bytes(m.Field("xSteps").Field(loop)))
			f.AdvanceBy(offset, f.Bytes(m.Field("dstSteps").Field(loop)))
		}
		f.Repeat(f.Int(m.Field("outer")), func() {
			w := mixWalk{f: f, m: m, x: f.Copy(x), offset: f.Copy(offset)}
			f.Repeat(f.Int(m.Field("inner")), func() {
				w.column = f.Number(0)
				f.Runs(f.Int(m.Field("cols")), tail, func(run simd.Run) {
					w.run = run
					body(w)
					f.Advance(w.column, 4*f.Lanes*run.Vectors)
				})
				advance(w.x, w.offset, "inner")
			})
			advance(x, offset, "outer")
		})
	}))
}

// points returns a function that gives the address of the run in one point after another.
func (w mixWalk) points(first simd.Int, steps string) func(body func(simd.Address)) {
	f := w.f
	at, step := f.Sum(first, w.column), f.Bytes(w.m.Field(steps).Field("point"))
	return func(body func(simd.Address)) {
		body(at.At(0))
		f.AdvanceBy(at, step)
	}
}

// like is points for dst, or for a slice that is laid out as it is.
func (w mixWalk) like(slice string) func(body func(simd.Address)) {
	return w.points(w.f.Sum(w.f.Int(w.m.Field(slice)), w.offset), "dstSteps")
}

// spread describes a transform from n values to the six points, which it emits in order.
func (g *generator) spread(name string, n int, transform func(f *fn, x []vec, emit func(vec))) {
	g.mix(name, func(w mixWalk) {
		f, x, next := w.f, make([]vec, n), w.points(w.x, "xSteps")
		if n == 3 { // a filter has no edges
			for i := range x {
				next(func(at simd.Address) { x[i] = f.Load(w.run, at) })
			}
		} else {
			first, last := f.Int(w.m.Field("first")), f.Int(w.m.Field("last"))
			for i := range x {
				x[i] = f.Zeros(w.run.Vectors)
				f.If(first.Is(simd.LessEqual, i), func() {
					f.If(last.Is(simd.Greater, i), func() { next(func(at simd.Address) { f.Set(x[i], f.Load(w.run, at)) }) })
				})
			}
		}
		next = w.like("dst")
		transform(f, x, func(v vec) { next(func(at simd.Address) { f.Store(w.run, at, v) }) })
	})
}

// collect describes a transform from the six points, with an epilogue.
func (g *generator) collect(name string, transform func(f *fn, x []vec) []vec) {
	g.mix(name, func(w mixWalk) {
		f, x, next := w.f, make([]vec, 6), w.points(w.x, "xSteps")
		for i := range x {
			next(func(at simd.Address) { x[i] = f.Load(w.run, at) })
		}
		sums, last := transform(f, x), f.Int(w.m.Field("last"))
		storeSums(f, w.m, w.run, sums, &w.column, func(slice string, body func(vec, simd.Address)) {
			next := w.like(slice)
			for i, sum := range sums {
				f.If(last.Is(simd.Greater, i), func() { next(func(at simd.Address) { body(sum, at) }) })
			}
		}, "dst")
	})
}
