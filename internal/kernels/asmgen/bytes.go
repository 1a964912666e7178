package main

import (
	"fmt"
	"strings"

	"github.com/pdev/pdev/internal/kernels/asmgen/simd"
)

const byteSignature = "(t *byteTile)"

func byteRoutines(g *generator) {
	g.routine("roundToBytes", "(dst []byte, x []float32, r rounding)", roundToBytes)
	g.routine("scaleBytes", "(dst []float32, x []byte, scale, zero float32)", scaleBytes)
	g.routine("addBytes", "(dst, a, b []byte, s byteSum)", addBytes)
	g.routine("maxOfBytes", "(dst, x []byte, rows, cols, rowStride, colStride int)", maxOfBytes)
	g.routine("subtractRowSums", byteSignature, subtractRowSums)
	g.routine("sumFloats", byteSignature, sumFloats)
	g.routine("sumsToBytes", byteSignature, sumsToBytes)
	blockRoutines(g)
	tiles := func(field string, height, widest int, describe func(f *fn, rows, panels int)) {
		var list strings.Builder
		for panels := 1; panels <= widest; panels++ {
			list.WriteString("{\n")
			for rows := 1; rows <= height; rows++ {
				list.WriteString(g.Add(fmt.Sprint(field, rows, "x", panels*panelRows), byteSignature,
					func(f *fn) { describe(f, rows, panels) }) + ",\n")
			}
			list.WriteString("},\n")
		}
		g.set(field, "[][]func(*byteTile){\n"+list.String()+"}")
	}
	height, widest := int(g.Constant("byteRows")), 1
	switch g.Target.Name {
	case "AVX2":
		tiles("byteTiles", 4, 1, func(f *fn, rows, panels int) { byteTile(f, rows, panels, false) })
	case "AVX512":
		widest = int(g.Constant("byteCols")) / panelRows
	}
	tiles("byteDots", height, widest, func(f *fn, rows, panels int) { byteTile(f, rows, panels, true) })
	tiles("depthwiseTiles", height, widest, depthwiseTile)
}

// sumsStride returns the bytes from one row of a tile's sums to the next.
func sumsStride(f *fn) int { return 4 * int(f.Constant("byteCols")) }

// rounding returns the function that gives the int32 for each float, by the fields of r.
func rounding(f *fn, r simd.Value) func(vec) vec {
	field := func(name string) vec { return f.Broadcast(r.Field(name).Address()) }
	scale, low, high := field("scale"), field("low"), field("high")
	back := f.Sub(f.Const(f.Constant("rounder")), field("zero"))
	return func(x vec) vec {
		x = f.AtMost(f.AtLeast(f.Div(x, scale), low), high)
		return f.ToInt(f.Sub(f.Add(x, f.Const(f.Constant("rounder"))), back))
	}
}

// eachWholeVector runs body once for each vector of the argument dst, which is whole vectors.
func eachWholeVector(f *fn, body func()) {
	n := f.Len(f.Arg("dst"))
	f.While(func() {
		body()
		f.Advance(n, -f.Lanes)
	}, n.Is(simd.Greater, 0))
}

func roundToBytes(f *fn) {
	dst, x, round := pointer(f, "dst"), pointer(f, "x"), rounding(f, f.Arg("r"))
	eachWholeVector(f, func() {
		f.Prefetch(x.At(streamAhead))
		f.StoreUnsignedBytes(dst.At(0), round(f.Load(oneVector, x.At(0))))
		f.Advance(dst, f.Lanes)
		f.Advance(x, 4*f.Lanes)
	})
}

func scaleBytes(f *fn) {
	dst, x := pointer(f, "dst"), pointer(f, "x")
	scale, zero := f.Broadcast(f.Arg("scale").Address()), f.Broadcast(f.Arg("zero").Address())
	eachWholeVector(f, func() {
		f.Store(oneVector, dst.At(0), f.Mul(f.Sub(f.ToFloat(f.LoadBytes(x.At(0))), zero), scale))
		f.Advance(dst, 4*f.Lanes)
		f.Advance(x, f.Lanes)
	})
}

func addBytes(f *fn) {
	dst, a, b, s := pointer(f, "dst"), pointer(f, "a"), pointer(f, "b"), f.Arg("s")
	field := func(name string) vec { return f.Broadcast(s.Field(name).Address()) }
	scaleA, zeroA, scaleB, zeroB := field("scaleA"), field("zeroA"), field("scaleB"), field("zeroB")
	round := rounding(f, s.Field("rounding"))
	eachWholeVector(f, func() {
		x := f.Mul(f.Sub(f.ToFloat(f.LoadBytes(a.At(0))), zeroA), scaleA)
		y := f.Mul(f.Sub(f.ToFloat(f.LoadBytes(b.At(0))), zeroB), scaleB)
		f.StoreUnsignedBytes(dst.At(0), round(f.Add(x, y)))
		for _, p := range []simd.Int{dst, a, b} {
			f.Advance(p, f.Lanes)
		}
	})
}

func maxOfBytes(f *fn) {
	dst, x, n := pointer(f, "dst"), pointer(f, "x"), f.Len(f.Arg("dst"))
	rowStride, colStride := f.Int(f.Arg("rowStride")), f.Int(f.Arg("colStride"))
	for _, vectors := range []int{4, 1} {
		f.While(func() {
			most, row := f.Zeros(vectors), f.Copy(x)
			f.Repeat(f.Int(f.Arg("rows")), func() {
				at := f.Copy(row)
				f.Repeat(f.Int(f.Arg("cols")), func() {
					for v := range most {
						f.Set(most[v:v+1], f.AtLeast(most[v:v+1], f.ToFloat(f.LoadBytes(at.At(v*f.Lanes)))))
					}
					f.AdvanceBy(at, colStride)
				})
				f.AdvanceBy(row, rowStride)
			})
			for v := range most {
				f.StoreUnsignedBytes(dst.At(v*f.Lanes), f.ToInt(most[v:v+1]))
			}
			f.Advance(dst, vectors*f.Lanes)
			f.Advance(x, vectors*f.Lanes)
			f.Advance(n, -vectors*f.Lanes)
		}, n.Is(simd.GreaterEqual, vectors*f.Lanes))
	}
}

// byteOperands returns a pointer for each row of a tile, so that it may be any pixels of any images, and those of
// its panels.
func byteOperands(f *fn, t simd.Value, rows, panels int) (starts []simd.Int, w simd.Int, across simd.Strides) {
	x, offset := f.Int(t.Field("x")), f.Deref(t.Field("rows"))
	for range rows {
		starts = append(starts, f.Sum(x, f.Int(offset)))
		f.Next(offset)
	}
	w, across = f.Int(t.Field("w")), simd.Strides{{}}
	if panels > 1 {
		across = f.Strides(f.Int(t.Field("panelBytes")), panels)
	}
	return starts, w, across
}

// byteTile describes a micro-kernel.
func byteTile(f *fn, rows, panels int, dots bool) {
	t, panel := f.Deref(f.Arg("t")), simd.Run{Vectors: panelRows / f.Lanes}
	run := simd.Run{Vectors: panels * panel.Vectors}
	starts, w, across := byteOperands(f, t, rows, panels)
	line := func() (v vec) {
		for i := range panels {
			v = append(v, f.Load(panel, across.From(w, i))...)
		}
		return v
	}
	sums := []vec{f.Load(run, t.Field("start").Address())}
	if f.SignedDots { // x loses 128, and so each sum 128 times that of its weights
		sums[0] = f.AddBits(sums[0], f.ShiftLeft(line(), 7))
	}
	for len(sums) < rows {
		sums = append(sums, f.Copies(sums[0], 1))
	}
	f.Advance(w, lineBytes)
	segment, ahead := f.Deref(t.Field("segments")), f.Int(t.Field("ahead"))
	k := f.Int(segment)
	along := f.Strides(k, 2)
	f.While(func() {
		f.RepeatAligned(f.Int(t.Field("steps")), func() {
			if dots {
				weights := line()
				for i, sum := range sums {
					f.AddUnsignedDots(sum, weights, along.From(starts[i], 1))
				}
			} else {
				addWordProducts(f, sums, line, func(i int) vec { return f.Broadcast(along.From(starts[i], 1)) })
			}
			f.Prefetch(ahead.At(0))
			f.Advance(ahead, lineBytes)
			f.Advance(w, lineBytes)
			f.Advance(k, 4)
		})
		f.Next(segment)
		f.Reload(k, segment)
	}, k.Is(simd.GreaterEqual, 0))
	for i, sum := range sums {
		f.Store(run, t.Field("sums").Address().Plus(sumsStride(f)*i), sum)
	}
}

// depthwiseTile describes a micro-kernel with a channel in each lane.
func depthwiseTile(f *fn, rows, panels int) {
	t, inPanel := f.Deref(f.Arg("t")), panelRows/f.Lanes
	run := simd.Run{Vectors: panels * inPanel}
	starts, w, across := byteOperands(f, t, rows, panels)
	sums := []vec{f.Load(run, t.Field("start").Address())}
	for len(sums) < rows {
		sums = append(sums, f.Copies(sums[0], 1))
	}
	multiply := f.MulBits
	if f.Arch == "amd64" { // where this is faster, and the same, since a pixel's upper word is 0
		multiply = f.MulWords
	}
	segment := f.Deref(t.Field("segments"))
	k := f.Int(segment)
	along := f.Strides(k, 2)
	f.RepeatAlignedWhile(func() {
		f.Advance(w, lineBytes)
		for v := range run.Vectors {
			weights := f.Load(oneVector, across.From(w, v/inPanel).Plus(4*f.Lanes*(v%inPanel)))
			weights = f.ShiftRight(f.ShiftLeft(weights, 24), 24)
			weights = f.SubBits(weights, f.Load(oneVector, t.Field("zeros").Address().Plus(4*f.Lanes*v)))
			for i, sum := range sums {
				x := f.LoadBytes(along.From(starts[i], 1).Plus(f.Lanes * v))
				f.Set(sum[v:v+1], f.AddBits(sum[v:v+1], multiply(x, weights)))
			}
		}
		f.Next(segment)
		f.Reload(k, segment)
	}, k.Is(simd.GreaterEqual, 0))
	for i, sum := range sums {
		f.Store(run, t.Field("sums").Address().Plus(sumsStride(f)*i), sum)
	}
}

// addWordProducts is for AVX2 without dot products. It widens the even bytes to words, and then the odd ones.
// MulBytes only extends the weights' signs, by multiplying each with 1 and its neighbour with 0, so it cannot saturate.
func addWordProducts(f *fn, sums []vec, line func() vec, bytesOf func(row int) vec) {
	for odd := range 2 {
		weights := f.MulBytes(f.Bits(0x00010001<<(8*odd)), line())
		for i, sum := range sums {
			x := bytesOf(i)
			if odd == 1 {
				x = f.ShiftRight(x, 8)
			}
			x = f.And(x, f.Bits(0x00ff00ff))
			for v := range sum {
				f.Set(sum[v:v+1], f.AddBits(sum[v:v+1], f.MulWords(weights[v:v+1], x)))
			}
		}
	}
}

// eachColumn runs body for each vector of a tile's columns. at gives that vector's place in a field of 4 bytes
// a column, and down loops over its sums.
func eachColumn(f *fn, t simd.Value, body func(at func(string) simd.Address, down func(func(sums simd.Address)))) {
	column, n := f.Int(f.Arg("t")), f.Int(t.Field("n"))
	at := func(field string) simd.Address { return t.Field(field).Address().Rebased(column) }
	f.While(func() {
		body(at, func(row func(simd.Address)) {
			sums := f.Copy(column)
			f.Repeat(f.Int(t.Field("m")), func() {
				row(t.Field("sums").Address().Rebased(sums))
				f.Advance(sums, sumsStride(f))
			})
		})
		f.Advance(column, 4*f.Lanes)
		f.Advance(n, -f.Lanes)
	}, n.Is(simd.Greater, 0))
}

func subtractRowSums(f *fn) {
	t := f.Deref(f.Arg("t"))
	eachColumn(f, t, func(at func(string) simd.Address, down func(func(simd.Address))) {
		zeros, rowSum := f.Load(oneVector, at("zeros")), f.Int(t.Field("rowSums"))
		down(func(sums simd.Address) {
			f.Store(oneVector, sums, f.SubBits(f.Load(oneVector, sums), f.MulBits(zeros, f.Broadcast(rowSum.At(0)))))
			f.Advance(rowSum, 4)
		})
	})
}

// scaledSums returns the function that loads the floats for some sums of a vector of columns.
func scaledSums(f *fn, at func(string) simd.Address) func(simd.Address) vec {
	scales, bias := f.Load(oneVector, at("scales")), f.Load(oneVector, at("bias"))
	return func(sums simd.Address) vec { return f.Add(f.Mul(f.ToFloat(f.Load(oneVector, sums)), scales), bias) }
}

func sumFloats(f *fn) {
	t := f.Deref(f.Arg("t"))
	floats, add, adds := f.Int(t.Field("floats")), f.Int(t.Field("add")), f.Len(t.Field("add"))
	stride, floor := f.Bytes(t.Field("stride")), f.Broadcast(t.Field("floor").Address())
	eachColumn(f, t, func(at func(string) simd.Address, down func(func(simd.Address))) {
		scaled, offset := scaledSums(f, at), f.Number(0)
		row := f.Strides(offset, 2)
		down(func(sums simd.Address) {
			v := scaled(sums)
			f.If(adds.Is(simd.NotEqual, 0), func() { f.Set(v, f.Add(v, f.Load(oneVector, row.From(add, 1)))) })
			f.Store(oneVector, row.From(floats, 1), f.AtLeast(v, floor))
			f.AdvanceBy(offset, stride)
		})
		f.Advance(floats, 4*f.Lanes)
		f.Advance(add, 4*f.Lanes)
	})
}

func sumsToBytes(f *fn) {
	t := f.Deref(f.Arg("t"))
	bytes, stride := f.Int(t.Field("bytes")), f.Int(t.Field("stride"))
	floor, round := f.Broadcast(t.Field("floor").Address()), rounding(f, t.Field("rounding"))
	eachColumn(f, t, func(at func(string) simd.Address, down func(func(simd.Address))) {
		scaled, dst := scaledSums(f, at), f.Copy(bytes)
		down(func(sums simd.Address) {
			f.StoreUnsignedBytes(dst.At(0), round(f.AtLeast(scaled(sums), floor)))
			f.AdvanceBy(dst, stride)
		})
		f.Advance(bytes, f.Lanes)
	})
}
