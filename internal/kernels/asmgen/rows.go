package main

import (
	"math"
	"slices"
	"strings"

	"github.com/pdev/pdev/internal/kernels/asmgen/simd"
)

// row is the current row of a rowBlock.
type row struct {
	simd.Sweep
	f      *fn
	block  simd.Value
	index  simd.Int
	slices map[string]simd.Int
}

// perRow describes a routine that runs body on each row of a rowBlock. fields
// names the block's slices that it uses.
func (g *generator) perRow(name, fields string, body func(f *fn, r row)) {
	g.routine(name, "(b *rowBlock[float32])", func(f *fn) {
		block := f.Deref(f.Arg("b"))
		r := row{f.Sweep(f.Int(block.Field("cols"))), f, block, f.Number(0), map[string]simd.Int{}}
		for field := range strings.FieldsSeq(fields) {
			r.slices[field] = f.Int(block.Field(field))
		}
		stride := f.Bytes(block.Field("cols"))
		f.Repeat(f.Int(block.Field("rows")), func() {
			body(f, r)
			for field := range strings.FieldsSeq(fields) {
				if slices.Contains([]string{"dst", "x", "y"}, field) {
					f.AdvanceBy(r.slices[field], stride)
				}
			}
			f.Advance(r.index, 1)
		})
	})
}

func (r row) get(field string) vec {
	return r.f.Broadcast(r.block.Field(field).Address().Element(r.index))
}

func (r row) put(field string, v vec) {
	r.f.StoreFirst(r.block.Field(field).Address().Element(r.index), v)
}

func (r row) load(at simd.Step, field string) vec     { return at.Load(r.slices[field]) }
func (r row) store(at simd.Step, field string, v vec) { at.Store(r.slices[field], v) }

// normal returns a function that loads the row's x, normalized.
func (r row) normal() operand {
	shift, scale, offset := r.get("shift"), r.get("scale"), r.get("offset")
	return func(at simd.Step) vec { return r.f.FMA(r.f.Sub(r.load(at, "x"), shift), scale, offset) }
}

func rows(g *generator) {
	softmaxRows(g)
	normRows(g)
}

func softmaxRows(g *generator) {
	g.perRow("rowMax", "x", func(f *fn, r row) {
		r.put("shift", reduce(f, r.Sweep, r.slices["x"], math.Inf(-1), (*fn).AtLeast))
	})
	g.perRow("rowExp", "dst x", func(f *fn, r row) {
		shift, sum := r.get("shift"), newTotal(f, r.Sweep)
		r.Each(func(at simd.Step) {
			e := expOfNegative(f, f.Sub(r.load(at, "x"), shift))
			r.store(at, "dst", e)
			sum.add(at, e)
		})
		r.put("first", sum.result())
	})
	g.perRow("rowScale", "dst x", func(f *fn, r row) {
		scale := r.get("scale")
		r.Each(func(at simd.Step) { r.store(at, "dst", f.Mul(r.load(at, "x"), scale)) })
	})
	g.perRow("rowShift", "dst x", func(f *fn, r row) {
		shift, offset := r.get("shift"), r.get("offset")
		r.Each(func(at simd.Step) { r.store(at, "dst", f.Sub(f.Sub(r.load(at, "x"), shift), offset)) })
	})
	g.perRow("rowDot", "x y", func(f *fn, r row) { r.put("first", dot(f, r.Sweep, r.slices["x"], r.slices["y"])) })
	g.perRow("rowSoftmaxGrad", "dst x y", func(f *fn, r row) {
		shift := r.get("shift")
		r.Each(func(at simd.Step) { r.store(at, "dst", f.Mul(f.Sub(r.load(at, "x"), shift), r.load(at, "y"))) })
	})
}

func normRows(g *generator) {
	g.perRow("rowSum", "x", func(f *fn, r row) { r.put("first", reduce(f, r.Sweep, r.slices["x"], 0, (*fn).Add)) })
	g.perRow("rowMoments", "x", func(f *fn, r row) {
		shift, first, second := r.get("shift"), newTotal(f, r.Sweep), newTotal(f, r.Sweep)
		r.Each(func(at simd.Step) {
			d := f.Sub(r.load(at, "x"), shift)
			first.add(at, d)
			second.addProduct(at, d, d)
		})
		r.put("first", first.result())
		r.put("second", second.result())
	})
	g.perRow("rowNormalize", "dst x gain bias", func(f *fn, r row) {
		normal := r.normal()
		r.Each(func(at simd.Step) { r.store(at, "dst", f.FMA(normal(at), r.load(at, "gain"), r.load(at, "bias"))) })
	})
	g.perRow("rowNormSums", "x y gain dgain dbias", func(f *fn, r row) {
		normal, first, second := r.normal(), newTotal(f, r.Sweep), newTotal(f, r.Sweep)
		r.Each(func(at simd.Step) {
			n, y := normal(at), r.load(at, "y")
			r.store(at, "dgain", f.FMA(y, n, r.load(at, "dgain")))
			r.store(at, "dbias", f.Add(y, r.load(at, "dbias")))
			scaled := f.Mul(y, r.load(at, "gain"))
			first.add(at, scaled)
			second.addProduct(at, scaled, n)
		})
		r.put("first", first.result())
		r.put("second", second.result())
	})
	g.perRow("rowNormGrad", "dst x y gain", func(f *fn, r row) {
		normal, scale, slope, level := r.normal(), r.get("scale"), r.get("slope"), r.get("level")
		r.Each(func(at simd.Step) {
			trend := f.FMA(normal(at), slope, level)
			r.store(at, "dst", f.Mul(f.Sub(f.Mul(r.load(at, "y"), r.load(at, "gain")), trend), scale))
		})
	})
}
