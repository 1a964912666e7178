package main

import (
	"math"

	"github.com/pdev/pdev/internal/kernels/asmgen/simd"
)

// columns is some adjacent columns of a columnBlock.
type columns struct {
	f     *fn
	block simd.Value
	run   simd.Run
	index simd.Int // of the first
}

// perColumns describes a routine that runs body on as many of a columnBlock's columns
// at a time as fit in the registers.
func (g *generator) perColumns(name string, body func(f *fn, c columns)) {
	g.routine(name, "(c *columnBlock[float32])", func(f *fn) {
		block := f.Deref(f.Arg("c"))
		index, cols := f.Int(block.Field("first")), f.Int(block.Field("cols"))
		f.Runs(cols, f.Tail(cols), func(run simd.Run) {
			body(f, columns{f, block, run, index})
			f.Advance(index, f.Lanes*run.Vectors)
		})
	})
}

func (c columns) get(field string) vec {
	return c.f.Load(c.run, c.block.Field(field).Address().Element(c.index))
}

func (c columns) put(field string, v vec) {
	c.f.Store(c.run, c.block.Field(field).Address().Element(c.index), v)
}

// eachRow runs body with the columns' addresses in each row of x and of y.
func (c columns) eachRow(body func(x, y simd.Address)) {
	f := c.f
	x, y, stride := f.Int(c.block.Field("x")), f.Int(c.block.Field("y")), f.Int(c.block.Field("stride"))
	index := f.Copy(c.index)
	f.Repeat(f.Int(c.block.Field("rows")), func() {
		body(x.At(0).Element(index), y.At(0).Element(index))
		f.AdvanceBy(index, stride)
	})
}

func attention(g *generator) {
	g.perColumns("columnMax", func(f *fn, c columns) {
		shift := c.get("shift")
		c.eachRow(func(x, _ simd.Address) { f.Set(shift, f.AtLeast(shift, f.Load(c.run, x))) })
		c.put("shift", shift)
	})
	g.perColumns("columnExp", func(f *fn, c columns) {
		shift, sum := c.get("shift"), f.Zeros(c.run.Vectors)
		c.eachRow(func(x, _ simd.Address) {
			e := expOfNegative(f, f.Sub(f.Load(c.run, x), shift))
			f.Store(c.run, x, e)
			f.Set(sum, f.Add(sum, e))
		})
		c.put("sum", f.Add(sum, c.get("sum")))
	})
	g.perColumns("columnNormalize", func(f *fn, c columns) {
		inverse := f.Div(f.Const(1), f.AtLeast(c.get("sum"), f.Const(0.5)))
		c.eachRow(func(x, _ simd.Address) { f.Store(c.run, x, f.Mul(f.Load(c.run, x), inverse)) })
	})
	g.perColumns("columnDot", func(f *fn, c columns) {
		sum := f.Zeros(c.run.Vectors)
		c.eachRow(func(x, y simd.Address) { f.Set(sum, f.FMA(f.Load(c.run, x), f.Load(c.run, y), sum)) })
		c.put("sum", f.Add(sum, c.get("sum")))
	})
	g.perColumns("columnSoftmaxGrad", func(f *fn, c columns) {
		sum, scale := c.get("sum"), f.Broadcast(c.block.Field("scale").Address())
		c.eachRow(func(x, y simd.Address) {
			f.Store(c.run, x, f.Mul(f.Mul(f.Sub(f.Load(c.run, x), sum), f.Load(c.run, y)), scale))
		})
	})
	g.routine("columnTriangle", "(c *columnBlock[float32])", columnTriangle)
	g.routine("prefetchRows", "(x []float32, rows, cols, stride int)", prefetchRows)
}

func columnTriangle(f *fn) {
	block := f.Deref(f.Arg("c"))
	row, n := f.Sum(f.Int(block.Field("x")), f.Bytes(block.Field("first"))), f.Number(0)
	stride, hidden := f.Bytes(block.Field("stride")), f.Const(math.Inf(-1))
	f.Repeat(f.Int(block.Field("rows")), func() {
		f.Sweep(n).Each(func(at simd.Step) { at.Store(row, hidden) })
		f.AdvanceBy(row, stride)
		f.Advance(n, 1)
	})
}

func prefetchRows(f *fn) {
	row, stride := pointer(f, "x"), f.Bytes(f.Arg("stride"))
	f.Repeat(f.Int(f.Arg("rows")), func() {
		line, end := f.Copy(row), f.Sum(row, f.Bytes(f.Arg("cols")))
		f.While(func() {
			f.Prefetch(line.At(0))
			f.Advance(line, 64)
		}, line.Compares(simd.Less, end))
		f.AdvanceBy(row, stride)
	})
}
