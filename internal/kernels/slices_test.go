package kernels

import (
	"fmt"
	"math"
	"slices"
	"testing"
)

func TestPickSlicesCopiesWhatItReports(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set) {
		r, picked := seeded(), 0
		for range rounds(400) {
			p := Slices{Rows: 1 + r.IntN(3), Count: r.IntN(40), Size: 1 + r.IntN(8), Stride: r.IntN(19) - 9}
			if r.IntN(40) == 0 {
				p.Count = 40000 // which takes several calls
			}
			p.From = max(-p.Stride*(p.Count-1), 0)
			p.DstRow = p.Count*p.Size + r.IntN(3)
			p.XRow = max(p.Stride, -p.Stride)*p.Count + p.Size + 9
			x, dst := randomSlice[float32](r, p.Rows*p.XRow), dirty[float32](p.Rows*p.DstRow+maxLanes)
			done := PickSlices(s, dst, x, p)
			picked += done
			for at, v := range dst {
				row, i := at/max(p.DstRow, 1), at%max(p.DstRow, 1)
				outside := row >= p.Rows || i >= p.Count*p.Size
				if outside && !math.IsNaN(float64(v)) ||
					!outside && i < done*p.Size && v != x[row*p.XRow+p.From+i/p.Size*p.Stride+i%p.Size] {
					t.Fatalf("%+v: with %d done, element %d of row %d is %v", p, done, i, row, v)
				}
			}
		}
		if (picked > 0) != (s.ISA() != Portable) {
			t.Errorf("it copied %d slices", picked)
		}
	})
}

func TestTermsApplyInOrder(t *testing.T) { eachKind(t, testTerms[float32], testTerms[float64]) }

func testTerms[T Float](t *testing.T, s *Set) {
	var w Workspace
	r := seeded()
	for _, size := range []int{1, 8, 19, 64, 2100} {
		const lines = 2
		cols := 3*size + 1
		dst, x := randomSlice[T](r, lines*cols), randomSlice[T](r, lines*cols)
		want := convert[float64](dst)
		terms := NewTerms(s, &w, Dense(dst, lines, cols), Dense(x, lines, cols), size)
		for range 150 {
			to, from, weight, add := r.IntN(3)*size, r.IntN(2*size+2), T(r.Float64()), r.IntN(4) > 0
			terms.Put(to, from, weight, add)
			for i := range lines * size {
				at := i/size*cols + i%size
				want[at+to] = want[at+to]*float64(bit(add)) + float64(weight)*float64(x[at+from])
			}
		}
		terms.Flush()
		expectNear(t, fmt.Sprint("terms of ", size), dst, want, 8)
	}
}

func TestSmallProducts(t *testing.T) {
	eachKind(t, testSmallProducts[float32], testSmallProducts[float64])
}

func testSmallProducts[T Float](t *testing.T, s *Set) {
	var w Workspace
	r, taken := seeded(), 0
	for range rounds(300) {
		m, n, k, count := pick(r, 1, 1, 2, 3, 4, 9, 20), pick(r, 1, 1, 2, 3, 4, 7, 18), 1+r.IntN(6), 1+r.IntN(40)
		a, b := randomMatrix[T](r, m, k, 0, r.IntN(2) == 0), randomMatrix[T](r, k, n, 0, r.IntN(2) == 0)
		aStep, bStep := pick(r, 0, m*k, m*k), pick(r, 0, k*n, k*n)
		lefts, rights := randomSlice[T](r, (count-1)*aStep+m*k), randomSlice[T](r, (count-1)*bStep+k*n)
		var want []float64
		tiles := dirty[T](count * m * n)
		for i := range count {
			c := Dense(tiles[i*m*n:][:m*n], m, n)
			a.Data, b.Data = lefts[i*aStep:], rights[i*bStep:]
			want = append(want, product(c, a, b, Epilogue[T]{})...)
			Gemm(s, &w, c, a, b, Epilogue[T]{})
		}
		p, ok := NewSmallProducts(s, &w, &a, &b, aStep, bStep, 128)
		if !ok {
			continue
		}
		taken++
		cuts := []int{0, r.IntN(count * m), r.IntN(count * m), count * m}
		slices.Sort(cuts)
		got, what := dirty[T](count*m*n), fmt.Sprint(count, m, n, k, a.Transposed, b.Transposed, aStep, bStep, cuts)
		for i := 2; i >= 0; i-- {
			lo := cuts[i]
			p.Multiply(got[lo*n:cuts[i+1]*n], lefts[lo/m*aStep:], rights[lo/m*bStep:], lo%m)
		}
		expectNear(t, what, got, want, 16)
		if p.t.multiplyLanes != nil {
			expectSame(t, what, got, tiles)
		}
	}
	if taken == 0 {
		t.Error("it took no product")
	}
}

func TestMultiplyColumn(t *testing.T) {
	eachKind(t, testMultiplyColumn[float32], testMultiplyColumn[float64])
}

func testMultiplyColumn[T Float](t *testing.T, s *Set) {
	var w Workspace
	r := seeded()
	for k := 1; k < 34; k++ {
		m := pick(r, 1, 16, 37, 1100)
		a, b := randomMatrix[T](r, m, k, r.IntN(2), k%5 == 0), Dense(randomSlice[T](r, k), k, 1)
		got, tiles := dirty[T](m), Dense(dirty[T](m), m, 1)
		MultiplyColumn(s, &w, got, a, b.Data)
		expectNear(t, fmt.Sprint(m, k), got, product(tiles, a, b, Epilogue[T]{}), 16)
		if tableOf[T](s).rowsByColumn != nil {
			Gemm(s, &w, tiles, a, b, Epilogue[T]{})
			expectSame(t, fmt.Sprint(m, k), got, tiles.Data)
		}
	}
}

func TestProducts(t *testing.T) { eachKind(t, testProducts[float32], testProducts[float64]) }

func testProducts[T Float](t *testing.T, s *Set) {
	r := seeded()
	for _, shape := range [][2]int{{1, 1}, {3, 23}, {2, 4200}, {300, 70}} {
		rows, cols := shape[0], shape[1]
		x := make([]T, rows*cols)
		ofRows, ofColumns := slices.Repeat([]float64{1}, rows), slices.Repeat([]float64{1}, cols)
		for i := range x { // powers of two, so that any order is exact
			x[i] = T(pick(r, 1, -1))
			if r.IntN(max(rows, cols)) < 20 {
				x[i] *= T(pick(r, 4, 1)) / 2
			}
			ofRows[i/cols] *= float64(x[i])
			ofColumns[i%cols] *= float64(x[i])
		}
		got := dirty[T](cols)
		FoldRows(s, new(Workspace), Mul, got, Dense(x, rows, cols))
		expectNear(t, "columns", got, ofColumns, 0)
		for i := range ofRows {
			expectNear(t, "a row", []T{Product(s, x[i*cols:][:cols])}, ofRows[i:i+1], 0)
		}
	}
}
