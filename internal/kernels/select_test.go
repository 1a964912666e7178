package kernels

import (
	"fmt"
	"math"
	"slices"
	"testing"
)

// pairs returns every pair of awkward numbers, which is more than fits whole vectors.
func pairs[T Float]() (a, b []T) {
	values := signed[T](awkward)
	for _, u := range values {
		for _, v := range values {
			a, b = append(a, u), append(b, v)
		}
	}
	return append(a, 1), append(b, 1)
}

func TestClip(t *testing.T) { eachKind(t, testClip[float32], testClip[float64]) }

func testClip[T Float](t *testing.T, s *Set) {
	g, x := pairs[T]()
	for _, limits := range [][2]T{{0, 9}, {-1, -1}, {T(-inf), 0.5}, {-20, T(inf)}} {
		lo, hi := limits[0], limits[1]
		y, dx, wantY, wantDx := dirty[T](len(x)), dirty[T](len(x)), make([]T, len(x)), make([]T, len(x))
		Clip(s, y, x, lo, hi)
		ClipGrad(s, dx, g, x, lo, hi)
		for i, v := range x {
			switch {
			case v < lo:
				wantY[i] = lo
			case v > hi:
				wantY[i] = hi
			case math.IsNaN(float64(v)):
				wantY[i] = v
			default:
				wantY[i], wantDx[i] = v, g[i]
			}
		}
		expectSame(t, fmt.Sprint("Clip to ", limits), y, wantY)
		expectSame(t, fmt.Sprint("ClipGrad of ", limits), dx, wantDx)
	}
}

func TestCompareAndWhere(t *testing.T) {
	eachKind(t, testCompareAndWhere[float32], testCompareAndWhere[float64])
}

func testCompareAndWhere[T Float](t *testing.T, s *Set) {
	all, others := pairs[T]()
	n, one := len(all), []T{1}
	for _, operands := range [][2][]T{{all, others}, {one, others}, {all, one}} {
		a, b := operands[0], operands[1]
		for r := range relations {
			cond, got := make([]uint8, n), dirty[T](n)
			Compare(s, r, cond, a, b)
			Where(s, got, cond, a, b)
			constants := dirty[T](n)
			Where(s, constants, cond, []T{1}, []T{0})
			for i := range n {
				u, v := a[i%len(a)], b[i%len(b)]
				want, wantBit := v, uint8(0)
				if [...]bool{Equal: u == v, NotEqual: u != v, Less: u < v, LessEqual: u <= v}[r] {
					want, wantBit = u, 1
				}
				if cond[i] != wantBit || constants[i] != T(wantBit) || !near(float64(got[i]), float64(want), 0) {
					t.Fatalf("relation %d of %v and %v gives %d, and chooses %v and %v", r,
						u, v, cond[i], got[i], constants[i])
				}
			}
		}
	}
}

func TestFloat32PowersAreRoundedFloat64Ones(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set) {
		r, a := seeded(), signed[float32](awkward)
		b := slices.Repeat([]float32{2.5}, len(a))
		for range 20000 {
			base := []float64{math.Exp2(270*r.Float64() - 145), 1 + 1e-4*r.NormFloat64(), 4 * r.Float64()}[r.IntN(3)]
			a, b = append(a, float32(base)), append(b, float32((330*r.Float64()-170)/math.Log2(base)))
		}
		for _, b := range [][]float32{b, {-2}, {-1}, {0.5}, {1}, {2}, {3}, {4}, {-5}} {
			got := dirty[float32](len(a))
			Binary(s, Pow, got, a, b)
			for i, v := range a {
				want := float32(math.Pow(float64(v), float64(b[i%len(b)])))
				// math.Pow's many squarings lose digits
				if exponent := float64(b[i%len(b)]); exponent > 1000 || exponent < -1000 {
					want = float32(math.Exp(exponent * math.Log(float64(v))))
				}
				subnormalCube := b[0] == 3 && math.Abs(float64(want)) < 1e-30 // its correction underflows
				if !near(float64(got[i]), float64(want),
					float64(bit(subnormalCube))*(0x1p-23*math.Abs(float64(want))+0x1p-149)) {
					t.Fatalf("%v to the %v is %v, want %v", v, b[i%len(b)], got[i], want)
				}
			}
		}
	})
}

func TestFloat32RemaindersAreExact(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set) {
		r := seeded()
		var a, b []float32
		for range 5000 { // tenths divide each other nearly or exactly
			a = append(a, float32(r.IntN(2000)-1000)/10, math.Float32frombits(r.Uint32()))
			b = append(b, float32(r.IntN(40)-20)/10, float32(r.NormFloat64()))
		}
		got := slices.Clone(a)
		Binary(s, Mod, got, got, b)
		for i, v := range got {
			want := float32(binaryCases[Mod].exact(float64(a[i]), float64(b[i])))
			if math.Float32bits(v) != math.Float32bits(want) && (v == v || want == want) {
				t.Fatalf("%v mod %v is %v, want %v", a[i], b[i], v, want)
			}
		}
	})
}

func TestFoldRowsKeepsNaN(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set) {
		const rows, cols = 300, 531
		x := randomSlice[float32](seeded(), rows*cols)
		x[7], x[(rows-1)*cols+530] = float32(nan), float32(nan)
		for op, pick := range map[BinaryOp]func(a, b float64) float64{Maximum: math.Max, Minimum: math.Min} {
			got, want := dirty[float32](cols), convert[float64](x[:cols])
			for i, v := range x {
				want[i%cols] = pick(want[i%cols], float64(v))
			}
			FoldRows(s, new(Workspace), op, got, Dense(x, rows, cols))
			expectNear(t, "extremes", got, want, 0)
		}
	})
}
