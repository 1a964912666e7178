package main

import (
	"fmt"

	"github.com/pdev/pdev/kernels/internal/asmgen/simd"
)

func transposes(g *generator) {
	const signature = "(dst, x []float32, rows, cols, dstStride, xStride int)"
	g.routine("copyRows", signature, copyRows)
	g.set("transposers", fmt.Sprintf("[]transposer[float32]{{%d, %s}}", g.Target.Lanes, g.Add("transpose", signature, transpose)))
}

func copyRows(f *fn) {
	row := f.Sweep(f.Int(f.Arg("cols")))
	eachRow(f, func(dst, x simd.Int) { row.Each(func(at simd.Step) { at.Store(dst, at.Load(x)) }) })
}

// eachRow runs body on each row of the arguments dst and x.
func eachRow(f *fn, body func(dst, x simd.Int)) {
	dst, x := pointer(f, "dst"), pointer(f, "x")
	dstStride, xStride := f.Bytes(f.Arg("dstStride")), f.Bytes(f.Arg("xStride"))
	f.Repeat(f.Int(f.Arg("rows")), func() {
		body(dst, x)
		f.AdvanceBy(dst, dstStride)
		f.AdvanceBy(x, xStride)
	})
}

// transpose takes a vector's worth of rows and four columns at a time. The
// loads put each row's four elements in the right group of lanes, which leaves
// only the cheap shuffles within groups.
func transpose(f *fn) {
	dst, x, rows := pointer(f, "dst"), pointer(f, "x"), f.Int(f.Arg("rows"))
	dstStride, xStride := f.Bytes(f.Arg("dstStride")), f.Bytes(f.Arg("xStride"))
	down := f.Strides(xStride, 4)
	f.While(func() {
		groups := make([]simd.Int, f.Lanes/4)
		for i := range groups {
			groups[i] = f.Copy(x)
			f.AdvanceBy(x, f.Times(xStride, 4))
		}
		out, cols := f.Copy(dst), f.Int(f.Arg("cols"))
		f.While(func() {
			var block vec
			for i := range 4 {
				block = append(block, f.LoadQuads(func(group int) simd.Address { return down.From(groups[group], i) })...)
			}
			block = f.TransposeQuads(block)
			for i := range block {
				f.Store(simd.Run{Vectors: 1}, out.At(0), block[i:i+1])
				f.AdvanceBy(out, dstStride)
			}
			for _, group := range groups {
				f.Advance(group, 4*4)
			}
			f.Advance(cols, -4)
		}, cols.Is(simd.Greater, 0))
		f.Advance(dst, 4*f.Lanes)
		f.Advance(rows, -f.Lanes)
	}, rows.Is(simd.Greater, 0))
}
