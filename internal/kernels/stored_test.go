package kernels

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

var formats = []Format{Float16, Bfloat16, Qint8, Qint4}

// eachStoredSet also runs each set without its instruction for dot products.
func eachStoredSet(t *testing.T, test func(*testing.T, *Set)) {
	t.Helper()
	eachSet(t, func(t *testing.T, s *Set) {
		test(t, s)
		if s.f32.dots && s.isa != NEON {
			plain := *s
			plain.f32.dots = false
			t.Run("without dot products", func(t *testing.T) { test(t, &plain) })
		}
	})
}

func store(s *Set, f Format, x Matrix[float32]) Stored {
	b := Stored{slices.Repeat([]byte{0xff}, f.Bytes(x.Rows, x.Cols)), f, x.Rows, x.Cols}
	if !f.quantized() {
		ToHalves(b.Data, x.Data, f)
		return b
	}
	var w Workspace
	for top := 0; top < x.Rows; top += PanelRows {
		Quantize(s, &w, b, top/PanelRows, x.SliceRows(top, min(top+PanelRows, x.Rows)))
	}
	return b
}

func decoded(s *Set, b Stored) Matrix[float32] {
	x := Dense(dirty[float32](b.Rows*b.Cols), b.Rows, b.Cols)
	for i := range b.Rows {
		DecodeRow(s, x.Data[i*b.Cols:][:b.Cols], b, i)
	}
	return x
}

func randomDense(r *rand.Rand, rows, cols int) Matrix[float32] {
	return Dense(randomSlice[float32](r, rows*cols), rows, cols)
}

func TestEveryHalfIsConvertedExactly(t *testing.T) {
	halves := make([]byte, 2<<16)
	for i := range 1 << 16 {
		halves[2*i], halves[2*i+1] = byte(i), byte(i>>8)
	}
	eachSet(t, func(t *testing.T, s *Set) {
		for f, fraction := range map[Format]int{Float16: 10, Bfloat16: 7} {
			got, back, top := dirty[float32](1<<16), make([]byte, len(halves)), 1<<(15-fraction)-1
			FromHalves(s, got, halves, f)
			ToHalves(back, got, f)
			for i, v := range got {
				exponent, digits := i>>fraction&top, i&(1<<fraction-1)
				want := math.Ldexp(float64(digits+min(exponent, 1)<<fraction), max(exponent, 1)-top/2-fraction)
				if exponent == top {
					want = [...]float64{inf, nan}[min(digits, 1)]
				}
				want *= float64(1 - i>>15*2)
				if math.IsNaN(want) && math.IsNaN(float64(v)) && math.IsNaN(float64(Half(back[2*i:], f))) {
					continue
				}
				if float64(v) != want || int(back[2*i])|int(back[2*i+1])<<8 != i {
					t.Fatalf("format %d: %#x gives %v, want %v", f, i, v, want)
				}
			}
		}
	})
}

// These bytes are in users' files.
func TestQuantizedLayoutIsAsDescribed(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set) {
		x := Dense(make([]float32, 18*40), 18, 40)
		x.Data[17*40+37], x.Data[17*40+32] = -127, 63.5
		b := store(s, Qint8, x)
		panel := b.Data[64+2*512:]
		if len(panel) != 64+2*512 || floatAt(panel[4:]) != 1 || panel[64+512+64+4+1] != 1 || panel[64+512+4] != 192 {
			t.Errorf("8 bits: %v", panel)
		}
		b = Stored{make([]byte, 2*(128+2*256)), Qint4, 18, 40}
		panel = b.Data[128+2*256:]
		putFloat(panel[4:], 3)
		panel[64+32+2+1], panel[128+256+4+1] = 0xc0, 0x2f // -2 as a float16
		if row := decoded(s, b).Data[17*40:]; row[33] != 7*-6 || row[37] != -6*-6 {
			t.Errorf("4 bits: %v", row)
		}
	})
}

func TestQuantizingLosesLittle(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set) {
		for _, size := range []float32{1, 1e-20, 1e20} {
			r, x := seeded(), Dense(make([]float32, 37*300), 37, 300)
			for i := range x.Data[x.Cols:] { // The last row is zeros.
				x.Data[i] = size * float32(r.NormFloat64())
			}
			for i, v := range decoded(s, store(s, Qint8, x)).Data {
				row := x.Data[i/x.Cols*x.Cols:][:x.Cols]
				step := max(slices.Max(row), -slices.Min(row)) / 127
				if !(max(v-x.Data[i], x.Data[i]-v) <= 0.501*step) {
					t.Fatalf("8 bits: %v became %v", x.Data[i], v)
				}
			}
			// The search must beat the scale that puts each group's largest weight at -8.
			var searched, plain float64
			got := decoded(s, store(s, Qint4, x)).Data
			for i, v := range convert[float64](x.Data[:36*x.Cols]) {
				group := x.Data[i-i%x.Cols%32 : min(i-i%x.Cols%32+32, i-i%x.Cols+x.Cols)]
				step := float64(slices.Max(group)) / -8
				if -slices.Min(group) > slices.Max(group) {
					step = float64(slices.Min(group)) / -8
				}
				plain += math.Abs(v) * math.Pow(min(math.Round(v/step), 7)*step-v, 2)
				searched += math.Abs(v) * math.Pow(float64(got[i])-v, 2)
			}
			if !(searched < 0.9*plain) || slices.Max(got[36*x.Cols:]) != 0 {
				t.Errorf("4 bits: an error of %g, against %g", searched, plain)
			}
		}
		for _, bad := range []float64{nan, inf, -inf} {
			x := randomDense(seeded(), 3, 50)
			x.Data[77] = float32(bad)
			if Quantize(s, new(Workspace), Stored{make([]byte, Qint4.Bytes(3, 50)), Qint4, 3, 50}, 0, x) {
				t.Errorf("%v was quantized", bad)
			}
		}
	})
}

// roundedGroups returns a as an integer product sees it.
func roundedGroups(a Matrix[float32]) Matrix[float32] {
	a.Data = slices.Clone(a.Data)
	for i := range a.Rows {
		for group := range slices.Chunk(a.Data[i*a.Stride:][:a.Cols], 32) {
			most := max(slices.Max(group), -slices.Min(group))
			for j, v := range group {
				group[j] = float32(math.RoundToEven(float64(v*(127/most)))) * most / 127
			}
		}
	}
	return a
}

func TestStoredProducts(t *testing.T) {
	shapes := [][3]int{{3, 5, 7}, {2, 70, 33}, {1, 80, 520}, {17, 48, 264}, {25, 67, 290}, {140, 33, 64}, {30, 290, 40}}
	for m := 1; m <= 9; m++ {
		shapes = append(shapes, [3]int{m, 50, 72})
	}
	eachStoredSet(t, func(t *testing.T, s *Set) {
		r, w := seeded(), new(Workspace)
		for _, f := range formats {
			for i, shape := range shapes {
				m, n, k := shape[0], shape[1], shape[2]
				for _, transposed := range []bool{true, false} {
					what, a := fmt.Sprintf("format %d, %v, %v", f, shape, transposed),
						randomMatrix[float32](r, m, k, i%2, false)
					b := store(s, f, randomDense(r, k, n))
					right := decoded(s, b)
					if transposed {
						b = store(s, f, randomDense(r, n, k))
						right = decoded(s, b).T()
					}
					var e Epilogue[float32]
					if i%3 > 0 {
						e.Bias, e.Add = randomSlice[float32](r, n), randomSlice[float32](r, m*n)
					}
					if i%3 > 1 {
						e.Relu, e.Mask = true, randomSlice[float32](r, m*n)
					}
					got, want := Dense(dirty[float32](m*n), m, n), Dense(dirty[float32](m*n), m, n)
					GemmStored(s, w, got, a, b, transposed, e, Part{})
					if transposed && f.quantized() {
						for at, v := range product(want, roundedGroups(a), right, e) {
							if !(math.Abs(float64(got.Data[at])-v) < 1e-6*float64(9*k)) {
								t.Fatalf("%s: element %d is %v, want %v", what, at, got.Data[at], v)
							}
						}
					} else {
						Gemm(s, w, want, a, right, e)
						expectSame(t, what, got.Data, want.Data)
					}
					expectSameInParts(t, r, what, m*n, func(dst []float32, p Part) {
						GemmStored(s, w, Dense(dst, m, n), a, b, transposed, e, p)
					})
					GemmStored(s, w, want.SliceRows(m-1, m), a.SliceRows(m-1, m), b, transposed,
						e.from((m-1)*n, 0), Part{})
					expectSame(t, what+", one row", want.Data[(m-1)*n:], got.Data[(m-1)*n:])
					if testing.AllocsPerRun(1, func() { GemmStored(s, w, got, a, b, transposed, e, Part{}) }) > 0 {
						t.Errorf("%s allocates", what)
					}
				}
			}
		}
	})
}

func TestIntegerProductsDoNotSaturate(t *testing.T) {
	const m, n, k = 9, 48, 96
	eachStoredSet(t, func(t *testing.T, s *Set) {
		for _, f := range []Format{Qint8, Qint4} {
			for _, integers := range []byte{0, 0xff} {
				b, l := Stored{slices.Repeat([]byte{integers}, f.Bytes(n, k)), f, n, k}, f.layout(k)
				for panel := range slices.Chunk(b.Data, l.bytes) {
					ToHalves(panel[:l.weights], slices.Repeat([]float32{1}, l.weights/2), Float16)
					for row := range PanelRows {
						putFloat(panel[4*row:], 1)
					}
				}
				weight := -f.zero() + int(integers)%(2*f.zero())
				for _, left := range []float32{127, -127} {
					got := dirty[float32](m * n)
					GemmStored(s, new(Workspace), Dense(got, m, n),
						Dense(slices.Repeat([]float32{left}, m*k), m, k), b, true,
						Epilogue[float32]{}, Part{})
					expectSame(t, fmt.Sprint(left, " times ", weight), got,
						slices.Repeat([]float32{left * float32(weight*k)}, m*n))
				}
			}
		}
	})
}

func TestIntegerProductsKeepZerosAndNaNToTheirRows(t *testing.T) {
	eachStoredSet(t, func(t *testing.T, s *Set) {
		b, a := store(s, Qint8, randomDense(seeded(), 16, 64)), Dense(make([]float32, 4*64), 4, 64)
		a.Data[64+3], a.Data[2*64+40], a.Data[3*64+63] = float32(nan), float32(inf), float32(-inf)
		got := dirty[float32](4 * 16)
		GemmStored(s, new(Workspace), Dense(got, 4, 16), a, b, true, Epilogue[float32]{}, Part{})
		for at, v := range got {
			if at < 16 && v != 0 || at >= 16 && !math.IsNaN(float64(v)) {
				t.Fatalf("row %d has %v", at/16, v)
			}
		}
	})
}

func TestStoredProductsInBfloat16(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set) {
		s, err := s.WithBfloat16()
		if err != nil {
			t.Skip(err)
		}
		r, w := seeded(), new(Workspace)
		a, b := randomDense(r, 3, 530), store(s, Bfloat16, randomDense(r, 70, 530))
		got, want := Dense(dirty[float32](3*70), 3, 70), Dense(dirty[float32](3*70), 3, 70)
		GemmStored(s, w, got, a, b, true, Epilogue[float32]{}, Part{})
		Gemm(s, w, want, a, decoded(s, b).T(), Epilogue[float32]{})
		expectSame(t, "x·wᵀ", got.Data, want.Data)
	})
}
