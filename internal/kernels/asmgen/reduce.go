package main

import (
	"math"

	"github.com/pdev/pdev/internal/kernels/asmgen/simd"
)

func reductions(g *generator) {
	over := func(name string, start float64, combine func(f *fn, a, b vec) vec) {
		g.routine(name, "(x []float32) (result float32)", func(f *fn) {
			x := f.Int(f.Arg("x"))
			result := reduce(f, f.Sweep(f.Len(f.Arg("x"))), x, start, combine)
			f.StoreFirst(f.Arg("result").Address(), result)
		})
	}
	over("sum", 0, (*fn).Add)
	over("product", 1, (*fn).Mul)
	over("max", math.Inf(-1), (*fn).Max)
	over("min", math.Inf(1), (*fn).Min)
	g.routine("dot", "(x, y []float32) (result float32)", func(f *fn) {
		x, y := f.Int(f.Arg("x")), f.Int(f.Arg("y"))
		f.StoreFirst(f.Arg("result").Address(), dot(f, f.Sweep(f.Len(f.Arg("x"))), x, y))
	})
	columns := func(name string, start float64, combine func(f *fn, a, b vec) vec, widths ...int) {
		g.routine(name, "(dst, x []float32, rows, stride int)", func(f *fn) { foldColumns(f, start, combine, widths) })
	}
	columns("sumColumns", 0, (*fn).Add, 8, 4, 2, 1)
	columns("productColumns", 1, (*fn).Mul, 8, 4, 2, 1)
	columns("maxColumns", math.Inf(-1), (*fn).Max, 4, 2, 1)
	columns("minColumns", math.Inf(1), (*fn).Min, 4, 2, 1)
}

// reduce combines start with the elements at x.
func reduce(f *fn, elements simd.Sweep, x simd.Int, start float64, combine func(f *fn, a, b vec) vec) vec {
	partial := f.Copies(f.Const(start), elements.Bundle())
	elements.Each(func(at simd.Step) {
		at.Accumulate(partial, func(p vec) vec { return combine(f, p, at.Load(x)) })
	})
	return f.Fold(partial, combine)
}

// total is a sum that is taken during a sweep.
type total struct {
	f       *fn
	partial vec
}

func newTotal(f *fn, elements simd.Sweep) total { return total{f, f.Zeros(elements.Bundle())} }

func (t total) add(at simd.Step, x vec) {
	at.Accumulate(t.partial, func(p vec) vec { return t.f.Add(p, x) })
}

func (t total) addProduct(at simd.Step, x, y vec) {
	at.Accumulate(t.partial, func(p vec) vec { return t.f.FMA(x, y, p) })
}

func (t total) result() vec { return t.f.Fold(t.partial, (*fn).Add) }

func dot(f *fn, elements simd.Sweep, x, y simd.Int) vec {
	sum := newTotal(f, elements)
	elements.Each(func(at simd.Step) { sum.addProduct(at, at.Load(x), at.Load(y)) })
	return sum.result()
}

// foldColumns walks down strips of columns, so many vectors wide, whose results stay in registers.
func foldColumns(f *fn, start float64, combine func(f *fn, a, b vec) vec, widths []int) {
	dst, x, cols := f.Int(f.Arg("dst")), f.Int(f.Arg("x")), f.Len(f.Arg("dst"))
	stride := f.Bytes(f.Arg("stride"))
	strip := func(run simd.Run) {
		sums, p := f.Copies(f.Const(start), run.Vectors), f.Copy(x)
		f.Repeat(f.Int(f.Arg("rows")), func() {
			f.Set(sums, combine(f, sums, f.Load(run, p.At(0))))
			f.AdvanceBy(p, stride)
		})
		f.Store(run, dst.At(0), sums)
	}
	for _, vectors := range widths {
		f.While(func() {
			strip(simd.Run{Vectors: vectors})
			f.Advance(dst, 4*f.Lanes*vectors)
			f.Advance(x, 4*f.Lanes*vectors)
			f.Advance(cols, -f.Lanes*vectors)
		}, cols.Is(simd.GreaterEqual, f.Lanes*vectors))
	}
	f.If(cols.Is(simd.Greater, 0), func() { strip(simd.Run{Vectors: 1, Tail: f.Tail(cols)}) })
}
