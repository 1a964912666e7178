package main

import "github.com/pdev/pdev/internal/kernels/asmgen/simd"

// butterfly is some elements of the current one of a butterflies.
type butterfly struct {
	f   *fn
	b   simd.Value
	run simd.Run
	at  simd.Int // where they begin in each run, in bytes
}

// perButterfly describes a routine that runs body on each butterfly. The places of the current one stay in
// memory, since the registers would not hold them too.
func (g *generator) perButterfly(name string, body func(f *fn, b butterfly)) {
	g.routine(name, "(b *butterflies[float32])", func(f *fn) {
		b := f.Deref(f.Arg("b"))
		tail := f.Tail(f.Int(b.Field("run")))
		f.Repeat(f.Int(b.Field("count")), func() {
			at := f.Number(0)
			f.Runs(f.Int(b.Field("run")), tail, func(run simd.Run) {
				body(f, butterfly{f, b, run, at})
				f.Advance(at, 4*f.Lanes*run.Vectors)
			})
			for _, pair := range [][2]string{{"from", "step"}, {"to", "toStep"}, {"turn", "turnStep"}} {
				f.StoreInt(b.Field(pair[0]), f.Sum(f.Int(b.Field(pair[0])), f.Int(b.Field(pair[1]))))
			}
		})
	})
}

// offset returns the bytes from the start of a plane to the elements in the first input, or output.
func (b butterfly) offset(field string) simd.Int { return b.f.Sum(b.f.Bytes(b.b.Field(field)), b.at) }

func (b butterfly) in(plane string, offset simd.Int) simd.Address {
	p := b.f.Int(b.b.Field(plane))
	b.f.AdvanceBy(p, offset)
	return p.At(0)
}

func (b butterfly) turns() simd.Int {
	return b.f.Sum(b.f.Int(b.b.Field("turns")), b.f.Bytes(b.b.Field("turn")))
}

// store writes an output, times the complex number at an address.
func (b butterfly) store(to simd.Int, re, im vec, turn simd.Address) {
	f := b.f
	cos, sin := f.Broadcast(turn), f.Broadcast(turn.Plus(4))
	f.Store(b.run, b.in("toRe", to), f.FNMA(im, sin, f.Mul(re, cos)))
	f.Store(b.run, b.in("toIm", to), f.FMA(im, cos, f.Mul(re, sin)))
}

func fourier(g *generator) {
	g.perButterfly("butterflies", func(f *fn, b butterfly) {
		roots, turns, to := f.Int(b.b.Field("roots")), b.turns(), b.offset("to")
		f.Repeat(f.Int(b.b.Field("radix")), func() {
			re, im, from := f.Zeros(b.run.Vectors), f.Zeros(b.run.Vectors), b.offset("from")
			f.Repeat(f.Int(b.b.Field("radix")), func() {
				x, y := f.Load(b.run, b.in("re", from)), f.Load(b.run, b.in("im", from))
				cos, sin := f.Broadcast(roots.At(0)), f.Broadcast(roots.At(4))
				f.Set(re, f.FNMA(y, sin, f.FMA(x, cos, re)))
				f.Set(im, f.FMA(y, cos, f.FMA(x, sin, im)))
				f.Advance(roots, 8)
				f.AdvanceBy(from, f.Bytes(b.b.Field("leg")))
			})
			b.store(to, re, im, turns.At(0))
			f.Advance(turns, 8)
			f.AdvanceBy(to, f.Bytes(b.b.Field("toLeg")))
		})
	})
	g.perButterfly("mirror", func(f *fn, b butterfly) {
		from, other := b.offset("from"), f.Sum(b.offset("leg"), f.Times(f.Int(b.b.Field("from")), -4))
		x, y := f.Load(b.run, b.in("re", from)), f.Load(b.run, b.in("re", other))
		evenRe, oddRe := f.Add(x, y), f.Sub(x, y)
		x, y = f.Load(b.run, b.in("im", from)), f.Load(b.run, b.in("im", other))
		evenIm, oddIm := f.Sub(x, y), f.Add(x, y)
		turn, to, scale := b.turns(), b.offset("to"), f.Broadcast(f.Int(b.b.Field("roots")).At(0))
		cos, sin := f.Broadcast(turn.At(0)), f.Broadcast(turn.At(4))
		f.Store(b.run, b.in("toRe", to), f.Mul(f.FNMA(oddIm, sin, f.FMA(oddRe, cos, evenRe)), scale))
		f.Store(b.run, b.in("toIm", to), f.Mul(f.FMA(oddIm, cos, f.FMA(oddRe, sin, evenIm)), scale))
	})
	g.perButterfly("butterflies2", func(f *fn, b butterfly) {
		from, to := b.offset("from"), b.offset("to")
		second := f.Sum(from, f.Bytes(b.b.Field("leg")))
		difference := func(plane, toPlane string) vec {
			x, y := f.Load(b.run, b.in(plane, from)), f.Load(b.run, b.in(plane, second))
			f.Store(b.run, b.in(toPlane, to), f.Add(x, y))
			return f.Sub(x, y)
		}
		re, im := difference("re", "toRe"), difference("im", "toIm")
		b.store(f.Sum(to, f.Bytes(b.b.Field("toLeg"))), re, im, b.turns().At(8))
	})
	g.perButterfly("butterflies4", func(f *fn, b butterfly) {
		from, leg := b.offset("from"), f.Bytes(b.b.Field("leg"))
		// sums returns x₀ + x₂, x₁ + x₃, x₀ - x₂ and x₁ - x₃.
		sums := func(plane string) (s [4]vec) {
			p := f.Sum(f.Int(b.b.Field(plane)), from)
			for j := range s {
				s[j] = f.Load(b.run, p.At(0))
				if j < 3 {
					f.AdvanceBy(p, leg)
				}
			}
			s[0], s[2] = f.Add(s[0], s[2]), f.Sub(s[0], s[2])
			s[1], s[3] = f.Add(s[1], s[3]), f.Sub(s[1], s[3])
			return s
		}
		re, im := sums("re"), sums("im")
		turns, to, toLeg := b.turns(), b.offset("to"), f.Bytes(b.b.Field("toLeg"))
		f.Store(b.run, b.in("toRe", to), f.Add(re[0], re[1]))
		f.Store(b.run, b.in("toIm", to), f.Add(im[0], im[1]))
		secondRe, secondIm := f.Sub(re[0], re[1]), f.Sub(im[0], im[1])
		f.AdvanceBy(to, toLeg)
		b.store(to, f.Add(re[2], im[3]), f.Sub(im[2], re[3]), turns.At(8))
		f.AdvanceBy(to, toLeg)
		b.store(to, secondRe, secondIm, turns.At(16))
		f.AdvanceBy(to, toLeg)
		b.store(to, f.Sub(re[2], im[3]), f.Add(im[2], re[3]), turns.At(24))
	})
}
