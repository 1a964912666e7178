package main

import (
	"fmt"
	"math"

	"github.com/pdev/pdev/internal/kernels/asmgen/simd"
)

// A line of a panel has four bytes for each of its rows.
const panelRows, lineBytes = 16, 64

// quantizer describes the routines for integers of some bits.
type quantizer struct {
	*generator
	bits int
}

func (q quantizer) zero() int      { return 1 << (q.bits - 1) }
func (q quantizer) groupSize() int { return int(q.Constant("groupSize")) }
func (q quantizer) lines() int     { return q.groupSize() * q.bits / 32 } // in a group
func (q quantizer) panel() simd.Run {
	return simd.Run{Vectors: panelRows / q.Target.Lanes}
}

// shift returns where in its lane a line has a column.
func (q quantizer) shift(column int) int { return column%4*8 + column/4*q.bits }

func quantized(g *generator) {
	g.routine("searchScales", "(dst, x []float32, groups int)", quantizer{g, 4}.searchScales)
	g.routine("quantizeLeft", "(dst []byte, x []float32, groups, dstStride int, zero float32)",
		quantizer{g, 8}.quantizeLeft)
	for i, bits := range []int{8, 4} {
		q := quantizer{g, bits}
		routine := func(field, signature string, describe func(*fn)) {
			g.set(fmt.Sprintf("%s[%d]", field, i), g.Add(fmt.Sprint(field, bits), signature, describe))
		}
		routine("encodeGroups", "(dst []byte, x, factors []float32, groups, factorStep int)", q.encodeGroups)
		routine("decodeGroups", "(dst []float32, x, factors []byte, rowScales []float32, groups int)", q.decodeGroups)
		tiles := func(field string, height, panels int, dots bool) {
			add := func(table, name string, describe func(integerTile)) {
				g.set(fmt.Sprintf("%s[%d].%s", table, i, field), storedKernels(height, func(rows int) (int, string) {
					return panels * panelRows, g.Add(fmt.Sprint(name, bits, "Rows", rows), storedSignature,
						func(f *fn) { describe(integerTile{q, f, rows, panels, dots}) })
				}))
			}
			add("quantizedTiles", field, integerTile.describe)
			add("roundingTiles", field+"OfBlocks", integerTile.describeForBlocks)
		}
		switch g.Target.Name {
		case "AVX2":
			tiles("integerTiles", 4, 1, false)
			tiles("dotTiles", minHeight, 1, true)
		case "AVX512":
			tiles("dotTiles", maxHeight, 1, true)
			tiles("dotPairs", minHeight, 2, true)
		default:
			tiles("dotTiles", minHeight, 1, true)
		}
	}
}

// rounded returns the integers from lo to hi that are nearest to x, plus the rounder.
func (q quantizer) rounded(f *fn, x vec, lo, hi int) vec {
	return f.Add(f.AtMost(f.AtLeast(x, f.Const(float64(lo))), f.Const(float64(hi))), f.Const(q.Constant("rounder")))
}

// searchScales has a row in each lane.
func (q quantizer) searchScales(f *fn) {
	dst, x := pointer(f, "dst"), pointer(f, "x")
	eachColumn := func(body func(v vec)) {
		const unrolled = 4
		at := f.Copy(x)
		f.Repeat(f.Number(q.groupSize()/unrolled), func() {
			for j := range unrolled {
				body(f.Load(oneVector, at.At(lineBytes*j)))
			}
			f.Advance(at, lineBytes*unrolled)
		})
	}
	f.Repeat(f.Int(f.Arg("groups")), func() {
		f.Repeat(f.Number(q.panel().Vectors), func() {
			low, high := f.Zeros(1), f.Copies(f.Const(q.Constant("leastRange")), 1)
			eachColumn(func(v vec) {
				f.Set(low, f.AtMost(low, v))
				f.Set(high, f.AtLeast(high, v))
			})
			largest := f.Select(f.Less(high, f.Sub(f.Const(0), low)), low, high)
			inverse := f.Div(f.Const(-1), largest)
			best, scale, place := f.Zeros(1), f.Zeros(1), f.Copies(f.Const(q.Constant("firstPlace")), 1)
			f.Repeat(f.Number(int(q.Constant("searchPlaces"))), func() {
				products, squares := f.Zeros(1), f.Zeros(1)
				eachColumn(func(v vec) {
					v = f.Mul(v, inverse)
					n := f.Sub(q.rounded(f, f.Mul(v, place), -8, 7), f.Const(q.Constant("rounder")))
					weighted := f.Mul(n, f.And(v, f.Bits(math.MaxInt32)))
					f.Set(products, f.FMA(weighted, v, products))
					f.Set(squares, f.FMA(weighted, n, squares))
				})
				fit := f.Div(products, f.AtLeast(squares, f.Const(1)))
				gain := f.Mul(fit, products)
				better := f.Less(best, gain)
				f.Set(scale, f.Select(better, fit, scale))
				f.Set(best, f.AtLeast(best, gain))
				f.Set(place, f.Add(place, f.Const(q.Constant("placeStep"))))
			})
			f.Store(oneVector, dst.At(0), f.Mul(f.Sub(f.Const(0), scale), largest))
			f.Advance(dst, 4*f.Lanes)
			f.Advance(x, 4*f.Lanes)
		})
		f.Advance(x, (q.groupSize()-1)*lineBytes)
	})
}

func (q quantizer) encodeGroups(f *fn) {
	dst, x, factors, step := pointer(f, "dst"), pointer(f, "x"), pointer(f, "factors"), f.Bytes(f.Arg("factorStep"))
	origin := math.Float32bits(float32(q.Constant("rounder"))) - uint32(q.zero())
	f.Repeat(f.Int(f.Arg("groups")), func() {
		factor := f.Load(q.panel(), factors.At(0))
		f.Repeat(f.Number(q.lines()), func() {
			line := f.Zeros(len(factor))
			for j := range 32 / q.bits {
				n := q.rounded(f, f.Mul(f.Load(q.panel(), x.At(lineBytes*j)), factor), -q.zero(), q.zero()-1)
				line = f.Or(line, f.ShiftLeft(f.SubBits(n, f.Bits(origin)), q.shift(j)))
			}
			f.Store(q.panel(), dst.At(0), line)
			f.Advance(dst, lineBytes)
			f.Advance(x, 32/q.bits*lineBytes)
		})
		f.AdvanceBy(factors, step)
	})
}

// groupFactors loads the float16 of a group of a panel.
func (q quantizer) groupFactors(f *fn, at simd.Int) (factors vec) {
	for v := range q.panel().Vectors {
		factors = append(factors, f.LoadHalves(at.At(2*f.Lanes*v), false)...)
	}
	return factors
}

func (q quantizer) decodeGroups(f *fn) {
	dst, x, factors := pointer(f, "dst"), pointer(f, "x"), pointer(f, "factors")
	rowScales := f.Load(q.panel(), pointer(f, "rowScales").At(0))
	f.Repeat(f.Int(f.Arg("groups")), func() {
		scales := rowScales
		if q.bits == 4 {
			scales = f.Mul(scales, q.groupFactors(f, factors))
			f.Advance(factors, 2*panelRows)
		}
		f.Repeat(f.Number(q.lines()), func() {
			// With its top bit flipped, an integer is in two's complement.
			line := f.Xor(f.Load(q.panel(), x.At(0)), f.Bits(math.MaxUint32/(1<<q.bits-1)*uint32(q.zero())))
			for j := range 32 / q.bits {
				n := f.ShiftRight(f.ShiftLeft(line, 32-q.bits-q.shift(j)), 32-q.bits)
				f.Store(q.panel(), dst.At(lineBytes*j), f.Mul(f.ToFloat(n), scales))
			}
			f.Advance(x, lineBytes)
			f.Advance(dst, 32/q.bits*lineBytes)
		})
	})
}

func (q quantizer) quantizeLeft(f *fn) {
	dst, x, stride := pointer(f, "dst"), pointer(f, "x"), f.Int(f.Arg("dstStride"))
	minusZero := f.Sub(f.Const(0), f.Broadcast(f.Arg("zero").Address()))
	f.Repeat(f.Int(f.Arg("groups")), func() {
		v, rounder := f.Load(simd.Run{Vectors: q.groupSize() / f.Lanes}, x.At(0)), f.Const(q.Constant("rounder"))
		most := f.AtLeast(f.Fold(f.And(v, f.Bits(math.MaxInt32)), (*fn).AtLeast), f.Const(q.Constant("leastRange")))
		n := f.Sub(f.Add(f.Mul(v, f.Div(f.Const(127), most)), rounder), rounder)
		for i := range n {
			f.StoreBytes(dst.At(f.Lanes*i), f.ToInt(n[i:i+1]))
		}
		sum := f.Fold(n, (*fn).Add) // It is NaN if an element is not finite.
		f.StoreFirst(dst.At(q.groupSize()), f.Add(f.Mul(most, f.Const(1.0/127)), f.Mul(sum, f.Const(0))))
		f.StoreFirst(dst.At(q.groupSize()+4), f.ToInt(f.Mul(sum, minusZero)))
		f.Advance(x, 4*q.groupSize())
		f.AdvanceBy(dst, stride)
	})
}

// integerTile describes a micro-kernel. Its registers hold the exact sums of one group, which it scales and
// adds to float32 sums. Those are in memory if there is no room for both.
type integerTile struct {
	quantizer
	f            *fn
	rows, panels int
	dots         bool // The processor has an instruction for dot products.
}

// signed reports whether the weights are made signed, so that their sums need no correction.
func (t integerTile) signed() bool { return t.bits == 8 && (!t.dots || t.Target.SignedDots) }

func (t integerTile) leftOf(left simd.Int, row, offset int) simd.Address {
	return left.At(row*int(t.Constant("leftBytes")) + offset)
}

// each returns a pointer for each panel, given that of the first.
func (t integerTile) each(p simd.Value, start simd.Int) []simd.Int {
	if t.panels == 1 {
		return []simd.Int{start}
	}
	return []simd.Int{start, t.f.Sum(start, t.f.Int(p.Field("bStride")))}
}

// floatSums are the float32 sums of an integerTile.
type floatSums struct {
	f      *fn
	run    simd.Run
	rows   []vec
	spills bool
	memory simd.Address
}

// startSums clears the sums, and asks for the place of the result.
func (t integerTile) startSums(p simd.Value) floatSums {
	f, run := t.f, simd.Run{Vectors: t.panels * t.panel().Vectors}
	s := floatSums{f, run, make([]vec, t.rows), 2*(t.rows+1)*run.Vectors+4 > f.Vectors, p.Field("sums").Address()}
	c, cStride := f.Int(p.Field("c")), f.Bytes(p.Field("cStride"))
	for row := range s.rows {
		f.PrefetchRun(run, c.At(0))
		f.AdvanceBy(c, cStride)
		if s.spills {
			f.Store(run, s.at(row, 0), f.Zeros(1))
		} else {
			s.rows[row] = f.Zeros(run.Vectors)
		}
	}
	return s
}

func (s floatSums) at(row, v int) simd.Address {
	return s.memory.Plus(4 * s.f.Lanes * (s.run.Vectors*row + v))
}

// add adds a·b to vector v of a row.
func (s floatSums) add(row, v int, a, b vec) {
	if f := s.f; s.spills {
		f.Store(oneVector, s.at(row, v), f.FMA(a, b, f.Load(oneVector, s.at(row, v))))
	} else {
		f.Set(s.rows[row][v:v+1], f.FMA(a, b, s.rows[row][v:v+1]))
	}
}

// result returns the sums in registers.
func (s floatSums) result() []vec {
	for row := 0; s.spills && row < len(s.rows); row++ {
		s.rows[row] = s.f.Load(s.run, s.at(row, 0))
	}
	return s.rows
}

func (t integerTile) describe() {
	f, p := t.f, t.f.Deref(t.f.Arg("x"))
	sums, each := t.startSums(p), func(start simd.Int) []simd.Int { return t.each(p, start) }
	weights, ahead := each(f.Sum(f.Int(p.Field("b")), f.Int(p.Field("weights")))), each(f.Int(p.Field("ahead")))
	factors, left, leftStride := each(f.Int(p.Field("b"))), f.Int(p.Field("left")), f.Int(p.Field("leftStride"))
	for i := range ahead {
		f.Prefetch(ahead[i].At(0))
		f.Advance(ahead[i], lineBytes)
		f.Advance(factors[i], lineBytes)
	}
	f.RepeatAligned(f.Int(p.Field("steps")), func() {
		exact := t.multiply(weights, left)
		var factor vec
		for i := range weights {
			bytes := t.lines() * lineBytes
			f.Advance(weights[i], bytes)
			if t.bits == 4 {
				factor, bytes = append(factor, t.groupFactors(f, factors[i])...), bytes+2*panelRows
				f.Advance(factors[i], 2*panelRows)
			}
			for at := 0; at < bytes; at += lineBytes {
				f.Prefetch(ahead[i].At(at))
			}
			f.Advance(ahead[i], bytes)
		}
		for row, integers := range exact {
			scale := f.Broadcast(t.leftOf(left, row, t.groupSize()))
			for v := range integers {
				sum := f.ToFloat(integers[v : v+1])
				if t.bits == 4 {
					sum = f.Mul(sum, factor[v:v+1])
				}
				sums.add(row, v, sum, scale)
			}
		}
		f.AdvanceBy(left, leftStride)
	})
	rowScales, rows := t.loadLine(each(f.Int(p.Field("b"))), 0), sums.result()
	for row := range rows {
		rows[row] = f.Mul(rows[row], rowScales)
	}
	storeTile(f, p, rows)
}

func (t integerTile) loadLine(panels []simd.Int, line int) (v vec) {
	for _, panel := range panels {
		v = append(v, t.f.Load(t.panel(), panel.At(lineBytes*line))...)
	}
	return v
}

// columns returns, as bytes, the weights of the columns 4i to 4i+3 of a group.
func (t integerTile) columns(panels []simd.Int, i int) vec {
	f, line := t.f, t.loadLine(panels, i*t.bits/8)
	switch {
	case t.signed():
		return f.Xor(line, f.Bits(0x80808080))
	case t.bits == 8:
		return line
	case i%2 == 1:
		line = f.ShiftRight(line, 4)
	}
	return f.And(line, f.Bits(0x0f0f0f0f))
}

// multiply returns each row's sums for a group.
//
// Without dot products it uses MulBytes, which cannot saturate here, since the left factor is never -128.
// With 8 bits it is given the weights' magnitudes, and 2·128·127 < 2¹⁵. With 4 bits a word even holds a
// whole group's sum: 16·15·127 < 2¹⁵.
func (t integerTile) multiply(panels []simd.Int, left simd.Int) []vec {
	f, sums, vectors := t.f, make([]vec, t.rows), t.panels*t.panel().Vectors
	start := func(row int) vec { return f.Broadcast(t.leftOf(left, row, t.groupSize()+4)) }
	for row := range sums {
		if t.signed() || !t.dots {
			sums[row] = f.Zeros(vectors)
			continue
		}
		for sums[row] = start(row); len(sums[row]) < vectors; {
			sums[row] = append(sums[row], f.Copies(sums[row][:1], 1)...)
		}
	}
	for i := range t.groupSize() / 4 {
		w := t.columns(panels, i)
		magnitudes := w
		if !t.dots && t.signed() {
			magnitudes = f.WithSigns(w, w)
		}
		for row, sum := range sums {
			if t.dots {
				f.AddDots(sum, w, t.leftOf(left, row, 4*i))
				continue
			}
			a := f.Broadcast(t.leftOf(left, row, 4*i))
			for v := range sum {
				if one := sum[v : v+1]; t.signed() {
					f.Set(one, f.AddBits(one, f.SumWords(f.MulBytes(magnitudes[v:v+1], f.WithSigns(a, w[v:v+1])))))
				} else {
					f.Set(one, f.AddWords(one, f.MulBytes(w[v:v+1], a)))
				}
			}
		}
	}
	for row := 0; !t.dots && !t.signed() && row < t.rows; row++ {
		sums[row] = f.AddBits(f.SumWords(sums[row]), start(row))
	}
	return sums
}
