package kernels

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// randomParts returns parts that make up a whole, in any order.
func randomParts(r *rand.Rand) (parts []Part) {
	of, inOrder := pick(r, 2, 3, 64, 20160), r.IntN(4) == 0
	cuts := []int{0, of}
	for range pick(r, 1, 2, 9) {
		cuts = append(cuts, r.IntN(of+1))
	}
	slices.Sort(cuts)
	for _, i := range r.Perm(len(cuts) - 1) {
		parts = append(parts, Part{cuts[i], cuts[i+1], of, inOrder})
	}
	return parts
}

// expectSameInParts checks that parts store each of n elements once, with the bits of the whole.
func expectSameInParts[T Float](t *testing.T, r *rand.Rand, what string, n int, kernel func(dst []T, p Part)) {
	t.Helper()
	whole, joined := written(t, n, func(dst []T) { kernel(dst, Part{}) }), dirty[T](n)
	for _, p := range randomParts(r) {
		for i, v := range written(t, n, func(dst []T) { kernel(dst, p) }) {
			if v == v && joined[i] == joined[i] {
				t.Fatalf("%s: element %d is in two parts", what, i)
			} else if v == v {
				joined[i] = v
			}
		}
	}
	expectSame(t, what, joined, whole)
}

func TestPartsCoverAGridOnce(t *testing.T) {
	r := seeded()
	for range 500 {
		g := grid{r.IntN(90), r.IntN(70), pick(r, 1, 2, 6, 16), pick(r, 1, 16, 64), pick(r, 1, 7, 24, 256)}
		counts := make([]int, g.rows*g.cols)
		for _, p := range randomParts(r) {
			for b := g.share(p); b.next(); {
				if b.rows.size() <= 0 || b.cols.size() <= 0 || b.rows.lo%g.rowGrain != 0 && !p.InOrder ||
					b.cols.lo%g.colGrain != 0 {
					t.Fatalf("%v of %v has the block %v", p, g, b.block)
				}
				for i := range b.rows.size() * b.cols.size() {
					counts[(b.rows.lo+i/b.cols.size())*g.cols+b.cols.lo+i%b.cols.size()]++
				}
			}
		}
		if i := slices.IndexFunc(counts, func(n int) bool { return n != 1 }); i >= 0 {
			t.Fatalf("element %d of %v is in %d blocks", i, g, counts[i])
		}
	}
}

func TestCoresGetEvenSharesOfAProduct(t *testing.T) {
	for _, shape := range [][2]int{{1024, 1536}, {1, 4096}, {65536, 24}, {384, 384}, {1000, 700}} {
		for _, cores := range []int{2, 3, 12, 64} {
			for core := range cores {
				size := 0
				for b := productGrid(shape[0], shape[1]).share(Part{core, core + 1, cores, false}); b.next(); {
					size += b.rows.size() * b.cols.size()
				}
				if share := float64(size*cores) / float64(shape[0]*shape[1]); share > 1.1 {
					t.Errorf("core %d of %d gets %.2f times its share of %v", core, cores, share, shape)
				}
			}
		}
	}
}

func TestAPartInOrderHasJustItsImages(t *testing.T) {
	s, w := mustSet(t, testedSets(t)[0], Caches{}), new(Workspace)
	for _, c := range []ConvShape{
		squareConv(7, 9, 16, 40, 3, 1, 1, 1), squareConv(7, 5, 3, 70, 1, 1, 0, 1), squareConv(7, 7, 3, 40, 3, 2, 1, 1),
	} {
		ny, nx, nf := c.sizes()
		for image := range c.Images {
			y := dirty[float32](ny)
			ConvPart(s, w, y, make([]float32, nx), make([]float32, nf), c, Epilogue[float32]{},
				Part{3 * image, 3*image + 3, 3 * c.Images, true})
			for i, v := range y {
				if (v == 0) != (i/(ny/c.Images) == image) {
					t.Fatalf("the part for image %d of %v leaves %v in element %d", image, c, v, i)
				}
			}
		}
	}
}

func TestGemmBitsIgnoreParts(t *testing.T) {
	eachKind(t, testGemmParts[float32], testGemmParts[float64])
}

func testGemmParts[T Float](t *testing.T, s *Set) {
	var w Workspace
	r := seeded()
	for range rounds(24) {
		m, n, k := pick(r, 1, 9, 40, 270), pick(r, 1, 10, 70, 130), pick(r, 0, 5, 5, 261)
		if m*n < 1000 {
			k *= 3
		}
		a, b := randomMatrix[T](r, m, k, 1, r.IntN(2) == 0), randomMatrix[T](r, k, n, 1, r.IntN(2) == 0)
		e := randomEpilogue[T](r, make([]float64, m*n), n)
		expectSameInParts(t, r, fmt.Sprint(m, n, k), m*n, func(c []T, p Part) {
			if p == (Part{}) {
				Gemm(s, &w, Dense(c, m, n), a, b, e)
			} else {
				GemmPart(s, &w, Dense(c, m, n), a, b, e, p)
			}
		})
		packed := written(t, PackedSize(k, n), func(packed []T) { PackMatrix(s, &w, packed, b) })
		expectSameInParts(t, r, fmt.Sprint("packed ", m, n, k), m*n, func(c []T, p Part) {
			if p == (Part{}) {
				Gemm(s, &w, Dense(c, m, n), a, b, e)
			} else {
				GemmPacked(s, &w, Dense(c, m, n), a, packed, e, p)
			}
		})
	}
}

func TestConvBitsIgnorePartsAndCaches(t *testing.T) {
	eachKind(t, testConvParts[float32], testConvParts[float64])
}

func testConvParts[T Float](t *testing.T, s *Set) {
	var w Workspace
	r, small := seeded(), mustSet(t, s.ISA(), Caches{L1: 1 << 10, L2: 4 << 10})
	small.f32.rounds = s.f32.rounds
	cases := convCases()[:rounds(48)]
	if sizeOf[T]() == 4 {
		cases = append(cases, winogradCases()...)
	}
	for _, c := range cases {
		ny, nx, nf := c.sizes()
		x, filter, g := randomSlice[T](r, nx), randomSlice[T](r, nf), randomSlice[T](r, ny)
		set := func(p Part) *Set { return map[bool]*Set{true: s, false: small}[p == Part{}] }
		e := randomEpilogue[T](r, convert[float64](written(t, ny, func(y []T) {
			Conv(s, &w, y, x, filter, c, Epilogue[T]{})
		})), c.Filters)
		expectSameInParts(t, r, fmt.Sprint("Conv ", c), ny, func(y []T, p Part) {
			ConvPart(set(p), &w, y, x, filter, c, e, p)
		})
		packed := written(t, PackedFilterSize[T](c), func(packed []T) { PackFilter(s, &w, packed, filter, c) })
		fromPacked := func(y []T, p Part) { ConvPacked(set(p), &w, y, x, packed, c, e, p) }
		want := written(t, ny, func(y []T) { Conv(s, &w, y, x, filter, c, e) })
		expectNear(t, fmt.Sprint("ConvPacked ", c), written(t, ny, func(y []T) { fromPacked(y, Part{}) }),
			convert[float64](want), 32)
		expectSameInParts(t, r, fmt.Sprint("ConvPacked ", c), ny, fromPacked)
		e = randomEpilogue[T](r, make([]float64, nx), c.Channels)
		expectSameInParts(t, r, fmt.Sprint("input ", c), nx, func(dx []T, p Part) {
			ConvInputGradPart(set(p), &w, dx, g, filter, c, e, p)
		})
		expectSameInParts(t, r, fmt.Sprint("filter ", c), nf, func(df []T, p Part) {
			ConvFilterGradPart(set(p), &w, df, g, x, c, p)
		})
	}
}
