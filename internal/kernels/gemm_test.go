package kernels

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func elementOf[T Float](m Matrix[T], i, j int) *T {
	if m.Transposed {
		i, j = j, i
	}
	return &m.Data[i*m.Stride+j]
}

// randomMatrix has NaN in the gaps between its rows, and nothing after the last.
func randomMatrix[T Float](r *rand.Rand, rows, cols, gap int, transposed bool) Matrix[T] {
	if transposed {
		return randomMatrix[T](r, cols, rows, gap, false).T()
	}
	m := Matrix[T]{Data: dirty[T](max(rows*(cols+gap)-gap, 0)), Rows: rows, Cols: cols, Stride: cols + gap}
	for i := range rows {
		copy(m.Data[min(i*m.Stride, len(m.Data)):], randomSlice[T](r, cols))
	}
	return m
}

// product is the definition of Gemm, laid out as c, with c's gaps.
func product[T Float](c, a, b Matrix[T], e Epilogue[T]) []float64 {
	want := convert[float64](c.Data)
	for i := range c.Rows {
		for j := range c.Cols {
			sum, at := 0.0, i*c.Stride+j
			for p := range a.Cols {
				sum += float64(*elementOf(a, i, p)) * float64(*elementOf(b, p, j))
			}
			if e.Bias != nil {
				sum += float64(e.Bias[j])
			}
			if e.Add != nil {
				sum += float64(e.Add[at])
			}
			if e.Relu && sum < 0 || e.Mask != nil && e.Mask[at] <= 0 {
				sum = 0
			}
			if e.Relu && e.Ceiling > 0 {
				sum = min(sum, float64(e.Ceiling))
			}
			want[at] = sum
		}
	}
	return want
}

// checkGemm takes the transposes and the epilogue from the bits of options.
func checkGemm[T Float](t testing.TB, s *Set, w *Workspace, r *rand.Rand, m, n, k, gap, options int) {
	t.Helper()
	has := func(bit int) bool { return options>>bit&1 != 0 }
	a, b := randomMatrix[T](r, m, k, gap, has(0)), randomMatrix[T](r, k, n, gap, has(1))
	c := randomMatrix[T](r, m, n, gap, false)
	e := Epilogue[T]{Relu: has(2)}
	if has(3) {
		e.Bias = randomSlice[T](r, n)
	}
	if has(4) {
		e.Mask = randomMatrix[T](r, m, n, gap, false).Data
	}
	if has(5) {
		e.Add = slices.Clone(c.Data)
	}
	if has(6) {
		e.Add = c.Data
	} else {
		c.Data = dirty[T](len(c.Data))
	}
	want := product(c, a, b, e)
	Gemm(s, w, c, a, b, e)
	expectNear(t, fmt.Sprintf("%dx%dx%d, gap %d, options %07b", m, n, k, gap, options), c.Data, want, 64)
}

func TestGemmCoversEveryTileShape(t *testing.T) {
	eachKind(t, testTileShapes[float32], testTileShapes[float64])
}

func testTileShapes[T Float](t *testing.T, s *Set) {
	var w Workspace
	r := seeded()
	for m := range 18 {
		for n := range tableOf[T](s).width() + 2 {
			checkGemm[T](t, s, &w, r, m, n, r.IntN(7), r.IntN(2), r.IntN(128))
			if n%8 < 2 && m >= 4 && m <= 8 { // each unrolled loop, around its shortest sum
				checkGemm[T](t, s, &w, r, m, n, 15+(3*m+n)%14, r.IntN(2), r.IntN(128)&^1)
			}
		}
	}
}

func TestGemmAcrossBlocks(t *testing.T) {
	eachKind(t, testGemmBlocks[float32], testGemmBlocks[float64])
}

func testGemmBlocks[T Float](t *testing.T, s *Set) {
	var w Workspace
	r, small := seeded(), mustSet(t, s.ISA(), Caches{L1: 1 << 10, L2: 16 << 10})
	for form := range 4 {
		for _, shape := range [][3]int{{53, 19, 530}, {5, 133, 301}, {150, 67, 21}, {9, 10, 1100}} {
			checkGemm[T](t, small, &w, r, shape[0], shape[1], shape[2], form, form|r.IntN(32)<<2)
		}
	}
	checkGemm[T](t, s, &w, r, 300, 5, 256, 0, 0b0111100) // more than one call's work
	for form := range 4 {
		checkGemm[T](t, small, &w, r, 29, 260, 150, 1, form|0b0100000) // a is packed
	}
}

func TestOneRowHasTheBitsThatItHasAmongOthers(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set) {
		var w Workspace
		r, lanes := seeded(), s.f32.lanes
		for i, shape := range [][2]int{
			{1, 2500}, {3, 1280}, {3, 1281}, {lanes, 1600}, {lanes - 1, 2400},
			{rowVectors * lanes, 5}, {2*rowVectors*lanes + 3, 300}, {rowVectors*lanes + 1, 1},
		} {
			n, k := shape[0], shape[1]
			a, b := randomMatrix[float32](r, 2, k, 1, i%2 != 0), randomMatrix[float32](r, k, n, i%3, false)
			all := Epilogue[float32]{
				Bias: randomSlice[float32](r, n), Add: randomSlice[float32](r, 2*n), Mask: randomSlice[float32](r, 2*n),
				Relu: true, Ceiling: 6,
			}
			for _, e := range []Epilogue[float32]{{}, {Bias: all.Bias, Add: all.Add}, all} {
				both, alone := dirty[float32](2*n), dirty[float32](n)
				Gemm(s, &w, Dense(both, 2, n), a, b, e)
				Gemm(s, &w, Dense(alone, 1, n), a.SliceRows(0, 1), b, e)
				expectSame(t, fmt.Sprint(shape), alone, both[:n])
			}
		}
	})
}

func TestSwappedGemmGivesTheSameBits(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set) {
		r, w := seeded(), new(scratch[float32])
		for form := range 4 {
			for _, shape := range [][3]int{{1, 1, 1}, {131, 10, 40}, {17, 400, 5}, {33, 3, 600}} {
				m, n, k := shape[0], shape[1], shape[2]
				a, b := randomMatrix[float32](r, m, k, 1, form&1 != 0), randomMatrix[float32](r, k, n, 1, form&2 != 0)
				got, want := randomMatrix[float32](r, m, n, 2, false), randomMatrix[float32](r, m, n, 2, false)
				e := Epilogue[float32]{Relu: r.IntN(2) == 0}
				if r.IntN(3) > 0 {
					e.Bias = randomSlice[float32](r, n)
				}
				gemmSwapped(s, w, &got, &a, &b, &e)
				gemmBlocked(s, w, &want, &a, &b, &e)
				expectSame(t, fmt.Sprint(shape, form), got.Data, want.Data)
			}
		}
	})
}

func TestGemmBitsIgnoreSplitsAndCaches(t *testing.T) {
	eachKind(t, testGemmBits[float32], testGemmBits[float64])
}

func testGemmBits[T Float](t *testing.T, s *Set) {
	var w Workspace
	generator := rapid.Custom(func(t *rapid.T) [4]int {
		return [4]int{
			rapid.IntRange(2, 70).Draw(t, "m"), rapid.IntRange(2, 80).Draw(t, "n"),
			rapid.SampledFrom([]int{3, 64, 257, 600}).Draw(t, "k"), rapid.IntRange(1, 1<<16).Draw(t, "cache"),
		}
	})
	r := seeded()
	for seed := range 16 {
		draw := generator.Example(seed)
		m, n, k, other := draw[0], draw[1], draw[2], mustSet(t, s.ISA(), Caches{L1: draw[3], L2: draw[3]})
		a, b := randomMatrix[T](r, m, k, 0, seed&1 != 0), randomMatrix[T](r, k, n, 0, seed&2 != 0)
		whole, parts := Dense(dirty[T](m*n), m, n), Dense(dirty[T](m*n), m, n)
		Gemm(s, &w, whole, a, b, Epilogue[T]{})
		columns := func(x Matrix[T], at [2]int) Matrix[T] { return x.T().SliceRows(at[0], at[1]).T() }
		i, j := 1+r.IntN(m-1), 1+r.IntN(n-1)
		for _, rows := range [][2]int{{0, i}, {i, m}} {
			for _, cols := range [][2]int{{0, j}, {j, n}} {
				Gemm(other, &w, columns(parts.SliceRows(rows[0], rows[1]), cols),
					a.SliceRows(rows[0], rows[1]), columns(b, cols), Epilogue[T]{})
			}
		}
		expectSame(t, fmt.Sprint(draw), parts.Data, whole.Data)
	}
}

func TestGemmPassesNaNOn(t *testing.T) { eachKind(t, testGemmNaN[float32], testGemmNaN[float64]) }

func testGemmNaN[T Float](t *testing.T, s *Set) {
	const n = 33
	for _, bad := range []float64{nan, inf} {
		b, c, want := slices.Repeat([]T{1}, 2*n), dirty[T](n), slices.Repeat([]float64{1}, n)
		b[5], want[5] = T(bad), nan // it meets a zero
		Gemm(s, new(Workspace), Dense(c, 1, n), Dense([]T{0, 1}, 1, 2), Dense(b, 2, n), Epilogue[T]{Relu: true})
		expectNear(t, "product", c, want, 0)
	}
}

func TestGemmIsAccurateOverALongK(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set) {
		const k = 100_000
		a, b, c := slices.Repeat([]float32{0.1}, 2*k), slices.Repeat([]float32{1}, 2*k), dirty[float32](4)
		Gemm(s, new(Workspace), Dense(c, 2, 2), Dense(a, k, 2).T(), Dense(b, k, 2), Epilogue[float32]{})
		expectNear(t, "product", c, []float64{1e4, 1e4, 1e4, 1e4}, 100) // one running sum is 1,200 off
	})
}

func TestTileSumsItsSegments(t *testing.T) { eachKind(t, testSegments[float32], testSegments[float64]) }

func testSegments[T Float](t *testing.T, s *Set) {
	var w Workspace
	r := seeded()
	a, b := randomSlice[T](r, 1000), randomSlice[T](r, 1000)
	for range 100 {
		x := tile[T]{a: a, b: b, m: 1 + r.IntN(20), n: 1 + r.IntN(80), k: r.IntN(6),
			aStride: r.IntN(9), aStep: r.IntN(3), bStride: r.IntN(100), cStride: 80}
		for range r.IntN(4) {
			x.segments = append(x.segments, segment{r.IntN(500), r.IntN(400)})
		}
		x.c = dirty[T](x.m * x.cStride)
		want := convert[float64](x.c)
		for i := range x.m {
			for j := range x.n {
				sum := 0.0
				for _, g := range x.segments {
					for p := range x.k {
						sum += float64(a[g.a+i*x.aStride+p*x.aStep]) * float64(b[g.b+p*x.bStride+j])
					}
				}
				want[i*x.cStride+j] = sum
			}
		}
		x.run(s, &w)
		expectNear(t, "tile", x.c, want, 16)
	}
}

func TestTranspose(t *testing.T) { eachKind(t, testTranspose[float32], testTranspose[float64]) }

func TestTransposeOfPairs(t *testing.T) { eachKind(t, testPairs[float32], testPairs[float64]) }

func testPairs[T Float](t *testing.T, s *Set) {
	for _, n := range []int{15, 16, 17, 50, span + 3, span + 20} {
		pairs, rows := randomMatrix[T](seeded(), n, 2, 0, false), randomMatrix[T](seeded(), 2, n, 3, false)
		want := slices.Clone(rows.Data)
		for i := range n {
			want[i], want[rows.Stride+i] = pairs.Data[2*i], pairs.Data[2*i+1]
		}
		Transpose(s, rows, pairs)
		expectSame(t, fmt.Sprint(n, " pairs to rows"), rows.Data, want)
		want = slices.Clone(pairs.Data)
		clear(pairs.Data)
		Transpose(s, pairs, rows)
		expectSame(t, fmt.Sprint("rows to ", n, " pairs"), pairs.Data, want)
	}
}

func testTranspose[T Float](t *testing.T, s *Set) {
	r, sides := seeded(), []int{0, 1, 2, 3, 4, 7, 8, 15, 16, 17, 37, 64, 85}
	for _, rows := range sides {
		for _, cols := range sides {
			x := randomMatrix[T](r, rows, cols, r.IntN(3), r.IntN(5) == 0)
			dst := randomMatrix[T](r, cols, rows, r.IntN(3), false)
			want := dst
			want.Data = slices.Clone(dst.Data)
			for i := range rows {
				for j := range cols {
					*elementOf(want, j, i) = *elementOf(x, i, j)
				}
			}
			Transpose(s, dst, x)
			expectSame(t, fmt.Sprint(rows, "x", cols), dst.Data, want.Data)
		}
	}
}
