package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pdev/pdev/internal/kernels/asmgen/simd"
)

// maxHeight keeps the rows of a within the ways of an L1 cache set, so that a
// power-of-two stride does no harm.
const maxHeight = 8

// minHeight is the height of the widest tile.
const minHeight = 6

// panels describes a micro-kernel for each panel width, and returns their list. The sums take up
// to three quarters of the registers: 6 × 2 vectors on AVX2, and 6 × 4 on AVX-512 and NEON.
func (g *generator) panels(name string, paired bool) string {
	sums := g.Target.Vectors * 3 / 4
	var forms strings.Builder
	for vectors := 1; vectors <= sums/minHeight; vectors++ {
		form := func(kind string, partial bool) string {
			return g.Add(fmt.Sprint(name, vectors, kind), "(p *panel[float32])", func(f *fn) {
				w := startPanel(f, vectors)
				w.paired = paired
				w.cover(min(sums/vectors, maxHeight), partial)
			})
		}
		fmt.Fprintf(&forms, "{%s, %s},\n", form("Whole", false), form("Partial", true))
	}
	return "[]panelForms[float32]{\n" + forms.String() + "}"
}

func tiles(g *generator) {
	g.set("panels", g.panels("panel", false))
	g.routine("packingPanel", "(p *panel[float32])", func(f *fn) {
		w := startPanel(f, f.Vectors*3/4/minHeight)
		packed := f.Int(w.p.Field("packed"))
		w.prefetch(minHeight)
		w.store(w.multiply(minHeight, func(row vec, b, bStride simd.Int) {
			const rowsAhead = 16 // the hardware does not prefetch across pages
			w.prefetchRow(f.Sum(b, f.Times(bStride, rowsAhead)))
			f.Store(w.run, packed.At(0), row)
			f.Advance(packed, 4*f.Lanes*len(row))
		}))
	})
	g.routine("lanewise", "(p *panel[float32])", lanewise)
	g.routine("wideRow", "(p *panel[float32])", wideRow)
	g.routine("addRuns", "(p *panel[float32])", addRuns)
	g.set("lanes", g.Target.Lanes)
	g.set("depth", 256)
	if g.Target.RichAddresses {
		g.set("aheadBytes", 64*aheadLines(g.Target))
	}
}

// panelWalk is a micro-kernel's place in its panel.
type panelWalk struct {
	f      *fn
	p      simd.Value
	run    simd.Run // a row of the panel
	a      simd.Int // the current rows of a
	offset simd.Int // those of c, add and mask, in bytes

	// column is set if a has an element for each column, not one for all. It is the
	// bytes before the current ones.
	column *simd.Int
	paired bool // the elements of a and b are pairs of bfloat16
}

// lanewise walks along three rows at a time, so that it reads memory in order.
func lanewise(f *fn) {
	w := startPanel(f, 1)
	tail, m := f.Tail(f.Int(w.p.Field("n"))), f.Int(w.p.Field("m"))
	for _, rows := range []int{3, 1} {
		f.While(func() {
			column := f.Number(0)
			w.column = &column
			f.Runs(f.Int(w.p.Field("n")), tail, func(run simd.Run) {
				w.run = run
				w.store(w.multiply(rows, nil))
				f.Advance(column, 4*f.Lanes*run.Vectors)
			})
			w.advance(m, rows)
		}, m.Is(simd.GreaterEqual, rows))
	}
}

// wideRow loads a vector of b at a time and stores two, since its sums take half of the registers.
func wideRow(f *fn) {
	w := startPanel(f, 2)
	sums, b := f.Zeros(int(f.Constant("rowVectors"))), f.Int(w.p.Field("b"))
	aStep, bStride := f.Bytes(w.p.Field("aStep")), f.Bytes(w.p.Field("bStride"))
	f.RepeatAligned(f.Int(w.p.Field("k")), func() {
		factor := f.Broadcast(w.a.At(0))
		for j := range sums {
			f.Set(sums[j:j+1], f.FMA(f.Load(simd.Run{Vectors: 1}, b.At(4*f.Lanes*j)), factor, sums[j:j+1]))
		}
		f.AdvanceBy(w.a, aStep)
		f.AdvanceBy(b, bStride)
	})
	for j := 0; j < len(sums); j += w.run.Vectors {
		column := f.Number(4 * f.Lanes * j)
		w.column = &column
		w.store([]vec{sums[j:][:w.run.Vectors]})
	}
}

// addRuns finds each next run aStride further on in a, and cStride in b.
func addRuns(f *fn) {
	p, runs := f.Deref(f.Arg("p")), int(f.Constant("runsAtOnce"))
	add := func(run simd.Run) {
		sums, a, b := f.Zeros(runs), f.Int(p.Field("a")), f.Int(p.Field("b"))
		aRuns, bRuns := f.Strides(f.Bytes(p.Field("aStride")), runs), f.Strides(f.Bytes(p.Field("cStride")), runs)
		aStep, bStride := f.Bytes(p.Field("aStep")), f.Bytes(p.Field("bStride"))
		f.RepeatAligned(f.Int(p.Field("k")), func() {
			for i := range sums {
				f.AddScaled(sums[i:i+1], f.Load(run, bRuns.From(b, i)), aRuns.From(a, i))
			}
			f.AdvanceBy(a, aStep)
			f.AdvanceBy(b, bStride)
		})
		c := f.Int(p.Field("c"))
		total := f.Load(run, c.At(0))
		for i := range sums {
			total = f.Add(sums[i:i+1], total)
		}
		f.Store(run, c.At(0), total)
	}
	f.If(f.Int(p.Field("n")).Is(simd.Equal, f.Lanes), func() { add(simd.Run{Vectors: 1}) })
	f.If(f.Int(p.Field("n")).Is(simd.NotEqual, f.Lanes), func() {
		add(simd.Run{Vectors: 1, Tail: f.Tail(f.Int(p.Field("n")))})
	})
}

// advance moves down some rows, and takes them off m.
func (w panelWalk) advance(m simd.Int, rows int) {
	f := w.f
	f.AdvanceBy(w.a, f.Times(f.Int(w.p.Field("aStride")), 4*rows))
	f.AdvanceBy(w.offset, f.Times(f.Int(w.p.Field("cStride")), 4*rows))
	f.Advance(m, -rows)
}

// across moves a pointer to the current columns.
func (w panelWalk) across(pointer simd.Int) simd.Int {
	if w.column != nil {
		w.f.AdvanceBy(pointer, *w.column)
	}
	return pointer
}

func startPanel(f *fn, vectors int) panelWalk {
	p := f.Deref(f.Arg("p"))
	return panelWalk{f, p, simd.Run{Vectors: vectors}, f.Int(p.Field("a")), f.Number(0), nil, false}
}

// cover covers the rows with tiles of the full height, and then with lower ones. One or
// two rows have too few sums to hide latency, so 7 is 4 + 3 and 10 is 6 + 4.
func (w panelWalk) cover(height int, partial bool) {
	f, p := w.f, w.p
	if partial {
		w.run.Tail = f.Tail(f.Int(p.Field("n")))
	}
	m := f.Int(p.Field("m"))
	for _, rows := range slices.Compact([]int{height, minHeight, 4, 3, 2, 1}) {
		tests := []simd.Test{m.Is(simd.GreaterEqual, rows)}
		if rows > 3 {
			tests = append(tests, m.Is(simd.NotEqual, rows+1))
		}
		if rows > 4 {
			tests = append(tests, m.Is(simd.NotEqual, rows+2))
		}
		f.While(func() {
			w.prefetch(rows)
			w.store(w.multiply(rows, nil))
			w.advance(m, rows)
		}, tests...)
	}
}

// prefetch asks for the next rows of c and of the mask, so that they arrive during the sums.
func (w panelWalk) prefetch(rows int) {
	f := w.f
	matrix := func(name string) {
		row, stride := f.Sum(f.Int(w.p.Field(name)), w.offset), f.Bytes(w.p.Field("cStride"))
		for i := range rows {
			if i > 0 {
				f.AdvanceBy(row, stride)
			}
			w.prefetchRow(row)
		}
	}
	matrix("c")
	f.If(f.Len(w.p.Field("mask")).Is(simd.NotEqual, 0), func() { matrix("mask") })
}

func (w panelWalk) prefetchRow(row simd.Int) {
	for offset := 0; offset < 4*w.f.Lanes*w.run.Vectors; offset += 64 {
		w.f.Prefetch(row.At(offset))
	}
}

// multiply returns the sums of the next rows, and shows each row of b to visit, if there is one.
func (w panelWalk) multiply(rows int, visit func(row vec, b, bStride simd.Int)) []vec {
	f, p := w.f, w.p
	sums := make([]vec, rows)
	for i := range sums {
		sums[i] = f.Zeros(w.run.Vectors)
	}
	const group = 3 // rows that one pointer reaches
	aStride := f.Bytes(p.Field("aStride"))
	down := f.Strides(aStride, min(rows, group))
	segment := f.Deref(p.Field("segments"))
	f.Repeat(f.Len(p.Field("segments")), func() {
		a := []simd.Int{w.across(f.Sum(w.a, f.Bytes(segment.Field("a"))))}
		for i := group; i < rows; i += group {
			a = append(a, f.Sum(a[len(a)-1], f.Times(aStride, group)))
		}
		b := w.across(f.Sum(f.Int(p.Field("b")), f.Bytes(segment.Field("b"))))
		bStride := f.Bytes(p.Field("bStride"))
		step := func(aAhead int) {
			row := f.Load(w.run, b.At(0))
			if visit != nil {
				visit(row, b, bStride)
			}
			for i, sum := range sums {
				w.addProduct(sum, row, down.From(a[i/group], i%group).Plus(aAhead))
			}
			f.AdvanceBy(b, bStride)
		}
		loops := sumLoops{w, a, f.Int(p.Field("k")), step}
		// The other tiles are bound by loads or latency, not by their instruction count.
		if f.RichAddresses && rows >= 4 && visit == nil {
			loops.unrolled()
		} else {
			loops.singly()
		}
		f.Next(segment)
	})
	return sums
}

// addProduct adds to the sums of a row their share of a row of b.
func (w panelWalk) addProduct(sum, row vec, a simd.Address) {
	switch f := w.f; {
	case w.column != nil:
		for j := range sum {
			f.Set(sum[j:j+1], f.FMA(f.Load(w.run.Vector(j), a.Plus(4*f.Lanes*j)), row[j:j+1], sum[j:j+1]))
		}
	case w.paired:
		f.AddPairs(sum, row, a)
	default:
		f.AddScaled(sum, row, a)
	}
}

// sumLoops is the loops that take k steps of a sum, and move the pointers of a along.
type sumLoops struct {
	panelWalk
	a    []simd.Int
	k    simd.Int
	step func(aAhead int) // aAhead is in bytes
}

func (l sumLoops) singly() {
	f := l.f
	aStep := f.Bytes(l.p.Field("aStep"))
	f.RepeatAligned(l.k, func() {
		// Where a is transposed, each step reads another line, and later rows read the lines beside
		// these. Narrower tiles have no load to spare.
		if l.column == nil && l.run.Vectors > 2 {
			f.Prefetch(l.a[0].At(96))
		}
		l.step(0)
		for _, pointer := range l.a {
			f.AdvanceBy(pointer, aStep)
		}
	})
}

// unrolled moves the pointers of a less often, where its rows are contiguous. That saves a
// tenth of the instructions, which counts when another thread shares the core.
func (l sumLoops) unrolled() {
	const steps, shortest = 4, 16 // a shorter sum loses more to the second loop than it gains
	f, k := l.f, l.k
	round := func() {
		for i := range steps {
			l.step(4 * i)
		}
		for _, pointer := range l.a {
			f.Advance(pointer, 4*steps)
		}
		f.Advance(k, -steps)
	}
	more := k.Is(simd.GreaterEqual, steps)
	f.If(k.Is(simd.GreaterEqual, shortest), func() {
		f.If(f.Int(l.p.Field("aStep")).Is(simd.Equal, 1), func() {
			if len(l.a) <= 2 && l.run.Tail == nil { // the others have no registers to spare
				l.fetchAhead(round, more)
			}
			f.If(more, func() { f.RepeatAlignedWhile(round, more) })
		})
	})
	f.If(k.Is(simd.NotEqual, 0), l.singly)
}

// fetchAhead runs body while the test holds and the panel's list has addresses left, and
// prefetches from one of them each time.
func (w panelWalk) fetchAhead(body func(), more simd.Test) {
	f, left := w.f, w.f.Int(w.p.Field("left"))
	f.While(func() {
		f.Advance(left, -1)
		at := f.Int(f.Index(w.p.Field("ahead"), left))
		for line := range aheadLines(f.Target) {
			f.Prefetch(at.At(64 * line))
		}
		body()
	}, more, left.Is(simd.NotEqual, 0))
	f.StoreInt(w.p.Field("left"), left)
}

// aheadLines is the cache lines that are prefetched in each four steps: one for each 384
// multiply-adds of the widest tile, which is about the pace at which a core can read memory.
func aheadLines(t *simd.Target) int { return t.Lanes * t.Vectors / 128 }

// store applies the epilogue to the sums and stores them.
func (w panelWalk) store(sums []vec) {
	f, p := w.f, w.p
	stride := f.Bytes(p.Field("cStride"))
	storeSums(f, p, w.run, sums, w.column, func(matrix string, body func(sum vec, at simd.Address)) {
		row := w.across(f.Sum(f.Int(p.Field(matrix)), w.offset))
		for i, sum := range sums {
			if i > 0 {
				f.AdvanceBy(row, stride)
			}
			body(sum, row.At(0))
		}
	}, "c")
}

// storeSums applies the epilogue whose fields p has, and stores the sums in its field dst. eachRow
// gives each sum's address in a field. column, if there is one, is the bytes before the run.
func storeSums(
	f *fn, p simd.Value, run simd.Run, sums []vec, column *simd.Int,
	eachRow func(string, func(vec, simd.Address)), dst string,
) {
	given := func(slice string) simd.Test { return f.Len(p.Field(slice)).Is(simd.NotEqual, 0) }
	f.If(given("bias"), func() {
		at := f.Int(p.Field("bias"))
		if column != nil {
			f.AdvanceBy(at, *column)
		}
		bias := f.Load(run, at.At(0))
		for _, sum := range sums {
			f.Set(sum, f.Add(sum, bias))
		}
	})
	f.If(given("add"), func() {
		eachRow("add", func(sum vec, at simd.Address) { f.Set(sum, f.Add(sum, f.Load(run, at))) })
	})
	f.If(f.Int(p.Field("relu")).Is(simd.NotEqual, 0), func() {
		zero := f.Zeros(1)
		for _, sum := range sums {
			f.Set(sum, f.AtLeast(sum, zero))
		}
		f.If(f.Int(p.Field("relu")).Is(simd.Equal, 2), func() {
			ceiling := f.Broadcast(p.Field("ceiling").Address())
			for _, sum := range sums {
				f.Set(sum, f.AtMost(sum, ceiling))
			}
		})
	})
	f.If(given("mask"), func() {
		zero := f.Zeros(1)
		eachRow("mask", func(sum vec, at simd.Address) {
			f.Set(sum, f.Select(f.LessEqual(f.Load(run, at), zero), zero, sum))
		})
	})
	eachRow(dst, func(sum vec, at simd.Address) { f.Store(run, at, sum) })
}
