package main

import (
	"fmt"
	"strings"

	"github.com/pdev/pdev/internal/kernels/asmgen/simd"
)

// elements is the current step of a sweep over several slices, by their names.
type elements struct {
	at       simd.Step
	pointers map[string]simd.Int
}

func (e elements) load(name string) vec     { return e.at.Load(e.pointers[name]) }
func (e elements) store(name string, v vec) { e.at.Store(e.pointers[name], v) }

// stream is sweep for tensors that are often in no cache. It prefetches the large slices.
func stream(f *fn, large, small string, body func(e elements)) {
	sweep(f, large+" "+small, func(e elements) {
		for _, name := range strings.Fields(large) {
			e.at.Prefetch(e.pointers[name], streamAhead)
		}
		body(e)
	})
}

// sweep runs body over the slices that are named, which have the length of the first.
func sweep(f *fn, names string, body func(e elements)) {
	list, pointers := strings.Fields(names), map[string]simd.Int{}
	for _, name := range list {
		pointers[name] = pointer(f, name)
	}
	f.Sweep(f.Len(f.Arg(list[0]))).Each(func(at simd.Step) { body(elements{at, pointers}) })
}

// limits is the arguments lo and hi.
type limits struct{ lo, hi vec }

func limitsAt(f *fn, field func(string) simd.Value) limits {
	return limits{f.Broadcast(field("lo").Address()), f.Broadcast(field("hi").Address())}
}

func (l limits) clip(f *fn, x vec) vec { return f.AtMost(f.AtLeast(x, l.lo), l.hi) }

// gate returns g where x is within the limits, and else 0.
func (l limits) gate(f *fn, g, x vec) vec { return f.Select(f.Equal(l.clip(f, x), x), g, f.Const(0)) }

func selections(g *generator) {
	g.routine("clip", "(dst, x []float32, lo, hi float32)", func(f *fn) {
		l := limitsAt(f, f.Arg)
		sweep(f, "dst x", func(e elements) { e.store("dst", l.clip(f, e.load("x"))) })
	})
	g.routine("clipGrad", "(dst, grad, x []float32, lo, hi float32)", func(f *fn) {
		l := limitsAt(f, f.Arg)
		sweep(f, "dst grad x", func(e elements) { e.store("dst", l.gate(f, e.load("grad"), e.load("x"))) })
	})
	g.routine("cube", "(dst, x []float32)", func(f *fn) {
		sweep(f, "dst x", func(e elements) { e.store("dst", cube(f, e.load("x"))) })
	})
	g.routine("inverseSquare", "(dst, x []float32)", func(f *fn) {
		sweep(f, "dst x", func(e elements) { e.store("dst", inverseSquare(f, e.load("x"))) })
	})
	for form, suffix := range []string{"", "Left", "Right", "Both"} {
		g.set(fmt.Sprintf("where[%d]", form),
			g.Add("where"+suffix, "(dst []float32, cond []uint8, a, b []float32)", func(f *fn) {
				where(f, form)
			}))
		if suffix == "Both" {
			continue
		}
		for _, r := range []struct {
			name  string
			holds func(f *fn, a, b vec) simd.Mask
			yes   uint32
		}{
			{"Equal", (*fn).Equal, 1}, {"NotEqual", (*fn).Equal, 0}, {"Less", (*fn).Less, 1},
			{"LessEqual", (*fn).LessEqual, 1},
		} {
			g.set(fmt.Sprintf("compare[%s][%d]", r.name, form),
				g.Add("is"+r.name+suffix, "(dst []uint8, a, b []float32)", func(f *fn) {
					dst := pointer(f, "dst")
					eachVector(f, form, dst, func(a, b vec) {
						f.StoreBytes(dst.At(0), f.Select(r.holds(f, a, b), f.Bits(r.yes), f.Bits(1-r.yes)))
					})
				}))
		}
	}
}

func where(f *fn, form int) {
	dst, cond := pointer(f, "dst"), pointer(f, "cond")
	eachVector(f, form, cond, func(a, b vec) {
		f.Store(simd.Run{Vectors: 1}, dst.At(0),
			f.Select(f.Equal(f.ToFloat(f.LoadBytes(cond.At(0))), f.Const(0)), b, a))
		f.Advance(dst, 4*f.Lanes)
	})
}

// eachVector runs body on the operands a and b for each whole vector of dst, and moves
// on a pointer to bytes. Bit 0 of form says that a is one number, and bit 1 that b is.
func eachVector(f *fn, form int, bytes simd.Int, body func(a, b vec)) {
	var next [2]func() vec
	for i, name := range []string{"a", "b"} {
		p := pointer(f, name)
		if form>>i&1 != 0 {
			v := f.Broadcast(p.At(0))
			next[i] = func() vec { return v }
			continue
		}
		next[i] = func() vec {
			defer f.Advance(p, 4*f.Lanes)
			return f.Load(simd.Run{Vectors: 1}, p.At(0))
		}
	}
	n := f.Len(f.Arg("dst"))
	f.While(func() {
		body(next[0](), next[1]())
		f.Advance(bytes, f.Lanes)
		f.Advance(n, -f.Lanes)
	}, n.Is(simd.Greater, 0))
}
