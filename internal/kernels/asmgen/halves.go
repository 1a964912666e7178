package main

import (
	"fmt"
	"strings"

	"github.com/pdev/pdev/internal/kernels/asmgen/simd"
)

const storedSignature = "(x *storedTile[float32])"

var oneVector = simd.Run{Vectors: 1}

func halves(g *generator) {
	for i, name := range []string{"Float16", "Bfloat16"} {
		brain := name == "Bfloat16"
		g.set(fmt.Sprintf("widenHalves[%d]", i), g.Add("widen"+name,
			"(dst []float32, x []byte, rows, cols, dstStride, xStride int)", func(f *fn) { widenHalves(f, brain) }))
		g.set(fmt.Sprintf("halfTiles[%d]", i), storedKernels(maxHeight, func(rows int) (int, string) {
			vectors := max(8/g.Target.Lanes, 1)
			if rows <= 3 { // More sums hide their latency, but over 16 rows of weights crowd the L1 cache's sets.
				vectors = 16 / g.Target.Lanes
			}
			return vectors * g.Target.Lanes, g.Add(fmt.Sprint("tile", name, "Rows", rows), storedSignature,
				func(f *fn) {
					halfTile(f, brain, rows, vectors, int(g.Constant("halfStep")))
				})
		}))
	}
}

// storedKernels returns the list of the micro-kernels for each number of rows up to a height.
func storedKernels(height int, add func(rows int) (cols int, name string)) string {
	var list strings.Builder
	for rows := 1; rows <= height; rows++ {
		cols, name := add(rows)
		fmt.Fprintf(&list, "{%d, %s},\n", cols, name)
	}
	return "[]storedKernel[float32]{\n" + list.String() + "}"
}

func widenHalves(f *fn, brain bool) {
	dstRow, xRow := pointer(f, "dst"), pointer(f, "x")
	dstStride, xStride := f.Bytes(f.Arg("dstStride")), f.Times(f.Int(f.Arg("xStride")), 2)
	f.Repeat(f.Int(f.Arg("rows")), func() {
		dst, x, n := f.Copy(dstRow), f.Copy(xRow), f.Int(f.Arg("cols"))
		f.While(func() {
			f.Store(oneVector, dst.At(0), f.LoadHalves(x.At(0), brain))
			f.Advance(dst, 4*f.Lanes)
			f.Advance(x, 2*f.Lanes)
			f.Advance(n, -f.Lanes)
		}, n.Is(simd.Greater, 0))
		f.AdvanceBy(dstRow, dstStride)
		f.AdvanceBy(xRow, xStride)
	})
}

// halfTile transposes pairs of halves as if they were float32, as transpose does, and takes them apart.
func halfTile(f *fn, brain bool, rows, vectors, step int) {
	p, quads := f.Deref(f.Arg("x")), f.Lanes/4
	stride, groups := f.Int(p.Field("bStride")), []simd.Int{f.Int(p.Field("b"))}
	for len(groups) < vectors*quads {
		groups = append(groups, f.Sum(groups[len(groups)-1], f.Times(stride, 4)))
	}
	down, a, ahead := f.Strides(stride, 4), f.Int(p.Field("a")), f.Int(p.Field("ahead"))
	// A line of each row lasts four steps, so each step prefetches for a quarter of the rows.
	quarter, toNextLine, stepsLeft := f.Times(stride, len(groups)), f.Times(stride, -4*len(groups)), f.Number(4)
	f.Advance(toNextLine, 64)
	sums := make([]vec, rows)
	for i := range sums {
		sums[i] = f.Zeros(vectors)
	}
	f.RepeatAligned(f.Int(p.Field("steps")), func() {
		for v := range vectors {
			var block vec
			for i := range 4 {
				block = append(block, f.LoadQuads(func(q int) simd.Address {
					return down.From(groups[v*quads+q], i)
				})...)
			}
			block = f.TransposeQuads(block)
			for k := range step {
				column := halfOf(f, block[k/2:k/2+1], k%2 == 1, brain)
				for i, sum := range sums {
					f.AddScaled(sum[v:v+1], column, a.At(4*(k*rows+i)))
				}
			}
		}
		for i, group := range groups {
			f.Prefetch(down.From(ahead, i))
			f.Advance(group, 2*step)
		}
		f.AdvanceBy(ahead, quarter)
		f.Advance(stepsLeft, -1)
		f.If(stepsLeft.Is(simd.Equal, 0), func() {
			f.AdvanceBy(ahead, toNextLine)
			f.Advance(stepsLeft, 4)
		})
		f.Advance(a, 4*step*rows)
	})
	storeTile(f, p, sums)
}

// halfOf converts the lower or the upper half of each lane.
func halfOf(f *fn, pairs vec, upper, brain bool) vec {
	if !upper {
		pairs = f.ShiftLeft(pairs, 16)
	}
	switch {
	case !brain:
		return f.FromFloat16(f.ShiftRight(pairs, 16))
	case upper:
		return f.And(pairs, f.Bits(0xffff0000))
	}
	return pairs
}

// storeTile applies a storedTile's epilogue to the sums of its rows, and stores them.
func storeTile(f *fn, p simd.Value, sums []vec) {
	stride := f.Bytes(p.Field("cStride"))
	storeSums(f, p, simd.Run{Vectors: len(sums[0])}, sums, nil, func(matrix string, body func(vec, simd.Address)) {
		row := f.Int(p.Field(matrix))
		for i, sum := range sums {
			if i > 0 {
				f.AdvanceBy(row, stride)
			}
			body(sum, row.At(0))
		}
	}, "c")
}
