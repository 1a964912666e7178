package kernels

import (
	"fmt"
	"math"
	"slices"
	"testing"
)

// channelShapes have rows that are joined with and without a rest, several runs of
// rows, and more columns than one call takes.
var channelShapes = [][2]int{
	{0, 3}, {1, 1}, {5, 3}, {1003, 1}, {70, 16}, {2100, 7}, {37, 24}, {300, 67}, {9, 600}, {2, 8300},
}

func TestChannelMoments(t *testing.T) {
	eachKind(t, testChannelMoments[float32], testChannelMoments[float64])
}

func testChannelMoments[T Float](t *testing.T, s *Set) {
	var w Workspace
	for _, shape := range channelShapes {
		for _, offset := range []T{0, 1e4} { // E[x²] - E[x]² would keep no digit of the second
			rows, cols := shape[0], shape[1]
			x := randomSlice[T](seeded(), rows*cols)
			for i := range x {
				x[i] += offset + T(8*i/len(x)) // the first rows are not typical
			}
			wantMean, wantSquares := make([]float64, cols), make([]float64, cols)
			for i, v := range x {
				wantMean[i%cols] += float64(v-offset) / float64(rows)
			}
			for i, v := range x {
				wantSquares[i%cols] += math.Pow(float64(v-offset)-wantMean[i%cols], 2)
			}
			mean, squares := dirty[float64](cols), dirty[float64](cols)
			ChannelMoments(s, &w, mean, squares, Dense(x, rows, cols))
			for j := range mean {
				if rows > 0 && !near(mean[j]-float64(offset), wantMean[j], 64*roundoff[T]()+0x1p-52*float64(offset)) ||
					!near(squares[j], wantSquares[j], 32*roundoff[T]()*max(wantSquares[j], 1)) {
					t.Fatalf("column %d of %v has %v and %v, want %v and %v", j, shape, mean[j],
						squares[j], wantMean[j]+float64(offset), wantSquares[j])
				}
			}
			if cols > stripWidth {
				alone := make([]float64, 2)
				ChannelMoments(s, &w, alone[:1], alone[1:], Matrix[T]{Data: x[5:], Rows: rows, Cols: 1, Stride: cols})
				expectSame(t, "a column alone", alone, []float64{mean[5], squares[5]})
			}
		}
	}
	x, got := []T{1, 2, 3, T(nan), 5, 6}, make([]float64, 4)
	ChannelMoments(s, &w, got[:2], got[2:], Dense(x, 3, 2))
	expectSame(t, "with a NaN", got, []float64{3, nan, 8, nan})
}

func TestNormalize(t *testing.T) { eachKind(t, testNormalize[float32], testNormalize[float64]) }

func testNormalize[T Float](t *testing.T, s *Set) {
	var w Workspace
	for _, shape := range channelShapes {
		r, rows, cols := seeded(), shape[0], shape[1]
		// Sixteenths make the mapped x exact, so that some lie on a limit and no rounding decides a gate.
		coarse := func(n int) []T {
			x := randomSlice[T](r, n)
			for i, v := range x {
				x[i] = T(math.Round(float64(v)*16) / 16)
			}
			return x
		}
		x, g := coarse(rows*cols), randomSlice[T](r, rows*cols)
		slope, level := randomSlice[T](r, cols), randomSlice[T](r, cols)
		if rows > 1 {
			x[cols] = T(nan)
		}
		limited := Affine[T]{coarse(cols), coarse(cols), coarse(cols), 0, 2}
		for _, a := range []Affine[T]{limited, limited.NoLimits()} {
			var y, added, dx []float64
			sums, products := make([]float64, cols), make([]float64, cols)
			for i, v := range x {
				j, lo, hi := i%cols, float64(a.Lo), float64(a.Hi)
				centred, passed := float64(v-a.Mean[j]), float64(g[i])
				z := centred*float64(a.Scale[j]) + float64(a.Shift[j])
				if a.Lo == 0 && !(lo <= z && z <= hi) {
					passed = 0
				}
				y, added = append(y, min(max(z, lo), hi)), append(added, min(max(z+float64(g[i]), lo), hi))
				dx = append(dx, passed*float64(a.Scale[j])+centred*float64(slope[j])+float64(level[j]))
				sums[j], products[j] = sums[j]+passed, products[j]+passed*centred
			}
			what, got := fmt.Sprint(shape, " up to ", a.Hi), slices.Clone(x)
			Normalize(s, &w, got, got, nil, a)
			expectNear(t, what, got, y, 0)
			Normalize(s, &w, got, x, g, a)
			expectNear(t, "with an addend "+what, got, added, 1)
			NormalizeGrad(s, &w, got, g, x, a, slope, level)
			expectNear(t, "gradient "+what, got, dx, 2)
			first, second := dirty[float64](cols), dirty[float64](cols)
			ChannelSums(s, &w, first, second, Dense(g, rows, cols), Dense(x, rows, cols), a)
			for j := range cols {
				tolerance := 16 * roundoff[T]() * float64(rows)
				if !near(first[j], sums[j], tolerance) || !near(second[j], products[j], tolerance) {
					t.Fatalf("%s: column %d has the sums %v and %v, want %v and %v", what, j,
						first[j], second[j], sums[j], products[j])
				}
			}
		}
	}
}
