package main

import (
	"fmt"

	"github.com/pdev/pdev/internal/kernels/asmgen/simd"
)

// blockRoutines describes those for a BlockMatrix, apart from the products of integers.
func blockRoutines(g *generator) {
	const height = 3 // More rows repay decoding the weights into memory.
	panels := 1
	if g.Target.Lanes == panelRows { // so that there are enough sums to hide their latency
		panels = 4
	}
	for i, bits := range []int{2, 4, 8} {
		q := quantizer{g, bits}
		g.set(fmt.Sprintf("decodeBlocks[%d]", i),
			g.Add(fmt.Sprint("decodeBlocks", bits), "(r *blockRun)", q.decodeBlocks))
		g.set(fmt.Sprintf("blockTiles[%d]", i), storedKernels(height, func(rows int) (int, string) {
			return panels * panelRows, g.Add(fmt.Sprint("blockTile", bits, "Rows", rows), storedSignature,
				func(f *fn) { q.blockTile(f, rows, panels) })
		}))
	}
}

// weight returns what integer k of each lane of a line stands for.
func (q quantizer) weight(f *fn, line vec, k int, zeros, scales vec) vec {
	if k > 0 {
		line = f.ShiftRight(line, q.shift(k))
	}
	return f.Mul(f.Sub(f.ToFloat(f.And(line, f.Bits(1<<q.bits-1))), zeros), scales)
}

func (q quantizer) decodeBlocks(f *fn) {
	r := f.Deref(f.Arg("r"))
	dst, x, dstStride := f.Int(r.Field("dst")), f.Int(r.Field("x")), f.Bytes(r.Field("dstStride"))
	scalesAt, zerosAt, zeroStride := f.Int(r.Field("scales")), f.Int(r.Field("zeros")), f.Bytes(r.Field("zeroStride"))
	f.Repeat(f.Int(r.Field("blocks")), func() {
		scales, zeros := f.Load(q.panel(), scalesAt.At(0)), f.Load(q.panel(), zerosAt.At(0))
		f.Repeat(f.Int(r.Field("lines")), func() {
			line := f.Load(q.panel(), x.At(0))
			f.Prefetch(x.At(streamAhead))
			for k := range 32 / q.bits {
				f.Store(q.panel(), dst.At(0), q.weight(f, line, k, zeros, scales))
				f.AdvanceBy(dst, dstStride)
			}
			f.Advance(x, lineBytes)
		})
		f.Advance(scalesAt, lineBytes)
		f.AdvanceBy(zerosAt, zeroStride)
	})
}

// blockTable walks the scales or the zero points of a storedTile.
type blockTable struct {
	at     simd.Int
	fields simd.Value
}

func tableOf(f *fn, p simd.Value, name string) blockTable {
	return blockTable{f.Int(p.Field(name).Field("data")), p.Field(name)}
}

// load loads the values of a block for some panels.
func (t blockTable) load(f *fn, panels int) (v vec) {
	at := f.Copy(t.at)
	for i := range panels {
		if i > 0 {
			f.AdvanceBy(at, f.Int(t.fields.Field("panelBytes")))
		}
		v = append(v, f.Load(simd.Run{Vectors: panelRows / f.Lanes}, at.At(0))...)
		f.Prefetch(at.At(streamAhead))
	}
	return v
}

// advance moves on to the next block.
func (t blockTable) advance(f *fn) { f.AdvanceBy(t.at, f.Int(t.fields.Field("blockBytes"))) }

// blockTile describes a micro-kernel that decodes weights in its registers, and multiplies floats.
func (q quantizer) blockTile(f *fn, rows, panels int) {
	p, inPanel := f.Deref(f.Arg("x")), q.panel().Vectors
	a, w, ahead := f.Int(p.Field("a")), f.Int(p.Field("b")), f.Int(p.Field("ahead"))
	across := f.Strides(f.Int(p.Field("bStride")), panels)
	scaleTable, zeroTable, sums := tableOf(f, p, "scales"), tableOf(f, p, "zeros"), make([]vec, rows)
	for i := range sums {
		sums[i] = f.Zeros(panels * inPanel)
	}
	f.Repeat(f.Int(p.Field("blocks")), func() {
		scales, zeros := scaleTable.load(f, panels), zeroTable.load(f, panels)
		scaleTable.advance(f)
		zeroTable.advance(f)
		f.RepeatAligned(f.Int(p.Field("steps")), func() {
			for k := range 32 / q.bits {
				for v := range scales {
					line := f.Load(oneVector, across.From(w, v/inPanel).Plus(4*f.Lanes*(v%inPanel)))
					weight := q.weight(f, line, k, zeros[v:v+1], scales[v:v+1])
					for i, sum := range sums {
						f.AddScaled(sum[v:v+1], weight, a.At(4*(k*rows+i)))
					}
				}
			}
			for i := range panels {
				f.Prefetch(across.From(ahead, i))
			}
			f.Advance(w, lineBytes)
			f.Advance(ahead, lineBytes)
			f.Advance(a, 4*32/q.bits*rows)
		})
	})
	storeTile(f, p, sums)
}

// describeForBlocks is describe for a BlockMatrix.
func (t integerTile) describeForBlocks() {
	f, p := t.f, t.f.Deref(t.f.Arg("x"))
	sums, weights := t.startSums(p), t.each(p, f.Int(p.Field("b")))
	ahead, left := f.Int(p.Field("ahead")), f.Int(p.Field("left"))
	scales, zeros := tableOf(f, p, "scales"), tableOf(f, p, "zeros")
	f.Repeat(f.Int(p.Field("blocks")), func() {
		f.RepeatAligned(f.Int(p.Field("steps")), func() {
			exact := t.multiply(weights, left)
			for i := range weights {
				for line := range t.lines() {
					f.Prefetch(ahead.At(lineBytes * (i*t.lines() + line)))
				}
				f.Advance(weights[i], t.lines()*lineBytes)
			}
			f.Advance(ahead, t.panels*t.lines()*lineBytes)
			// The sums are for a zero point in the middle of the range. The left factor has its own sum times
			// minus that, of which any other adds a multiple.
			shifts := zeros.load(f, t.panels)
			for v := range shifts {
				one := f.Mul(shifts[v:v+1], f.Const(1/float64(t.zero())))
				shifts[v] = f.Sub(one, f.Const(1))[0]
			}
			for row := range exact {
				start := f.ToFloat(f.Broadcast(t.leftOf(left, row, t.groupSize()+4)))
				for v := range shifts {
					exact[row][v] = f.FMA(shifts[v:v+1], start, f.ToFloat(exact[row][v:v+1]))[0]
				}
			}
			factors := scales.load(f, t.panels)
			for row := range exact {
				scale := f.Broadcast(t.leftOf(left, row, t.groupSize()))
				for v := range factors {
					sums.add(row, v, f.Mul(exact[row][v:v+1], factors[v:v+1]), scale)
				}
			}
			f.AdvanceBy(left, f.Int(p.Field("leftStride")))
		})
		scales.advance(f)
		zeros.advance(f)
	})
	storeTile(f, p, sums.result())
}
