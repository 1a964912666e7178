package main

import "github.com/pdev/pdev/internal/kernels/asmgen/simd"

func shortRuns(g *generator) {
	g.routine("pickLanes", "(dst, x, order []float32, rows, dstRow, xRow, steps, dstStep, xStep int)", pickLanes)
	g.routine("putTerms", "(dst, x []float32, terms []term[float32], size int)", putTerms)
	g.routine("multiplyLanes", "(p *laneProducts[float32])", multiplyLanes)
	g.routine("rowsByColumn", "(dst, x, column []float32, stride int)", rowsByColumn)
}

func pickLanes(f *fn) {
	one := simd.Run{Vectors: 1}
	dst, x, order := pointer(f, "dst"), pointer(f, "x"), f.LoadOrder(pointer(f, "order").At(0))
	dstStep, xStep := f.Bytes(f.Arg("dstStep")), f.Bytes(f.Arg("xStep"))
	f.Repeat(f.Int(f.Arg("rows")), func() {
		to, from := f.Copy(dst), f.Copy(x)
		f.Repeat(f.Int(f.Arg("steps")), func() {
			f.Store(one, to.At(0), f.Permute(f.Load(one, from.At(0)), order))
			f.AdvanceBy(to, dstStep)
			f.AdvanceBy(from, xStep)
		})
		f.AdvanceBy(dst, f.Bytes(f.Arg("dstRow")))
		f.AdvanceBy(x, f.Bytes(f.Arg("xRow")))
	})
}

func putTerms(f *fn) {
	dst, x, run := pointer(f, "dst"), pointer(f, "x"), f.Sweep(f.Int(f.Arg("size")))
	term := f.Deref(f.Arg("terms"))
	f.Repeat(f.Len(f.Arg("terms")), func() {
		to, from := f.Sum(dst, f.Bytes(term.Field("to"))), f.Sum(x, f.Bytes(term.Field("from")))
		weight, add := f.Broadcast(term.Field("weight").Address()), f.Int(term.Field("add"))
		f.If(add.Is(simd.Equal, 0), func() {
			run.Each(func(at simd.Step) { at.Store(to, f.Mul(weight, at.Load(from))) })
		})
		f.If(add.Is(simd.NotEqual, 0), func() {
			run.Each(func(at simd.Step) { at.Store(to, f.FMA(weight, at.Load(from), at.Load(to))) })
		})
		f.Next(term)
	})
}

func multiplyLanes(f *fn) {
	one, p := simd.Run{Vectors: 1}, f.Deref(f.Arg("p"))
	c, a, b := f.Int(p.Field("c")), f.Int(p.Field("a")), f.Int(p.Field("b"))
	aDepth, bDepth := f.Bytes(p.Field("aDepth")), f.Bytes(p.Field("bDepth"))
	f.Repeat(f.Int(p.Field("count")), func() {
		run := f.Deref(p.Field("runs"))
		f.Repeat(f.Len(p.Field("runs")), func() {
			x, y := f.Bytes(run.Field("a")), f.Bytes(run.Field("b"))
			f.AdvanceBy(x, a)
			f.AdvanceBy(y, b)
			aLanes, bLanes := f.LoadOrder(run.Field("aLanes").Address()), f.LoadOrder(run.Field("bLanes").Address())
			sum := f.Zeros(1)
			f.Repeat(f.Int(p.Field("k")), func() {
				left, right := f.Permute(f.Load(one, x.At(0)), aLanes), f.Permute(f.Load(one, y.At(0)), bLanes)
				f.Set(sum, f.FMA(left, right, sum))
				f.AdvanceBy(x, aDepth)
				f.AdvanceBy(y, bDepth)
			})
			f.Store(one, c.At(0).Element(f.Int(run.Field("c"))), sum)
			f.Next(run)
		})
		f.AdvanceBy(c, f.Bytes(p.Field("cStep")))
		f.AdvanceBy(a, f.Bytes(p.Field("aStep")))
		f.AdvanceBy(b, f.Bytes(p.Field("bStep")))
	})
}

// rowsByColumn transposes four columns of a vector's worth of rows in registers, as transpose does, and adds
// their multiples in order. The last four may overlap those before, of which it then leaves some out.
func rowsByColumn(f *fn) {
	dst, x, rows := pointer(f, "dst"), pointer(f, "x"), f.Len(f.Arg("dst"))
	stride := f.Bytes(f.Arg("stride"))
	down := f.Strides(stride, 4)
	f.While(func() {
		column, left, sum := pointer(f, "column"), f.Len(f.Arg("column")), f.Zeros(1)
		groups := make([]simd.Int, f.Lanes/4)
		for i := range groups {
			groups[i] = f.Copy(x)
			f.AdvanceBy(x, f.Times(stride, 4))
		}
		pointers := append([]simd.Int{column}, groups...)
		four := func() (block vec) {
			for i := range 4 {
				at := func(group int) simd.Address { return down.From(groups[group], i) }
				block = append(block, f.LoadQuads(at)...)
			}
			return f.TransposeQuads(block)
		}
		f.While(func() {
			for i, v := range four() {
				f.AddScaled(sum, vec{v}, column.At(4*i))
			}
			for _, p := range pointers {
				f.Advance(p, 4*4)
			}
			f.Advance(left, -4)
		}, left.Is(simd.GreaterEqual, 4))
		f.If(left.Is(simd.Greater, 0), func() {
			back := f.Times(left, 4)
			f.Advance(back, -4*4)
			for _, p := range pointers {
				f.AdvanceBy(p, back)
			}
			for i, v := range four()[1:] {
				f.If(left.Is(simd.GreaterEqual, 3-i), func() { f.AddScaled(sum, vec{v}, column.At(4+4*i)) })
			}
		})
		f.Store(simd.Run{Vectors: 1}, dst.At(0), sum)
		f.Advance(dst, 4*f.Lanes)
		f.Advance(rows, -f.Lanes)
	}, rows.Is(simd.Greater, 0))
}
