package main

import (
	"fmt"

	"github.com/pdev/pdev/internal/kernels/asmgen/simd"
)

func transposes(g *generator) {
	const signature = "(dst, x []float32, rows, cols, dstStride, xStride int)"
	g.routine("copyRows", signature, copyRows)
	g.set("transposers", fmt.Sprintf("[]transposer[float32]{{%d, %s}}", g.Target.Lanes,
		g.Add("transpose", signature, transpose)))
	g.routine("zip", "(dst, even, odd []float32)", zip)
	g.routine("unzip", "(even, odd, x []float32)", unzip)
}

// zip loads each group of four lanes so that the two elements that it needs are its low half, for
// the first vector of a pair, and its high half for the second. That reads nothing past the end.
func zip(f *fn) {
	eachPair(f, "dst", func(even, odd, dst simd.Int) {
		quads := func(row simd.Int, first int) vec {
			return f.LoadQuads(func(group int) simd.Address { return row.At(4 * (first + 2*group)) })
		}
		low, _ := f.ZipQuads(quads(even, 0), quads(odd, 0))
		_, high := f.ZipQuads(quads(even, f.Lanes/2-2), quads(odd, f.Lanes/2-2))
		f.Store(simd.Run{Vectors: 2}, dst.At(0), append(low, high...))
	})
}

func unzip(f *fn) {
	eachPair(f, "x", func(even, odd, x simd.Int) {
		quads := func(first int) vec {
			return f.LoadQuads(func(group int) simd.Address { return x.At(4 * (first + 8*group)) })
		}
		low, high := f.ZipQuads(f.ZipQuads(quads(0), quads(4)))
		f.Store(simd.Run{Vectors: 1}, even.At(0), low)
		f.Store(simd.Run{Vectors: 1}, odd.At(0), high)
	})
}

// eachPair runs body on each vector of the arguments even and odd, and two of the one that is named.
func eachPair(f *fn, zipped string, body func(even, odd, both simd.Int)) {
	even, odd, both, n := pointer(f, "even"), pointer(f, "odd"), pointer(f, zipped), f.Len(f.Arg("even"))
	f.While(func() {
		body(even, odd, both)
		f.Advance(even, 4*f.Lanes)
		f.Advance(odd, 4*f.Lanes)
		f.Advance(both, 8*f.Lanes)
		f.Advance(n, -f.Lanes)
	}, n.Is(simd.Greater, 0))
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
				block = append(block, f.LoadQuads(func(group int) simd.Address {
					return down.From(groups[group], i)
				})...)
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
