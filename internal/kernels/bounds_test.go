//go:build unix

package kernels

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// fenced returns memory with an unmapped page on either side.
func fenced(t testing.TB) []float32 {
	t.Helper()
	page := os.Getpagesize()
	memory, err := unix.Mmap(-1, 0, 3*page, unix.PROT_NONE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(memory) })
	if err := unix.Mprotect(memory[page:2*page], unix.PROT_READ|unix.PROT_WRITE); err != nil {
		t.Fatal(err)
	}
	return unsafe.Slice((*float32)(unsafe.Pointer(&memory[page])), page/4)
}

// boundsCase calls a kernel on slices of 3·n elements, or on their last thirds.
type boundsCase func(s *Set, w *Workspace, n int, x [][]float32)

func boundsCases() map[string]boundsCase {
	type slices = [][]float32
	cases := map[string]boundsCase{
		"Fill": func(s *Set, _ *Workspace, n int, x slices) { Fill(s, x[0][2*n:], 3) },
		"Scale": func(s *Set, _ *Workspace, n int, x slices) {
			bytes := unsafe.Slice((*uint8)(unsafe.Pointer(unsafe.SliceData(x[1]))), 12*n)
			Scale(s, x[0][2*n:], bytes[11*n:], 0.01)
		},
		"bytes": func(s *Set, w *Workspace, n int, x slices) {
			a, b, r := bytesOfFloats(x[1])[11*n:], bytesOfFloats(x[2])[11*n:], Rounding{Scale: 0.1, Most: 255}
			RoundToBytes(s, a, x[0][2*n:], r)
			AddBytes(s, b, Scaled{a, 1, 2}, Scaled{a, 3, 4}, r)
			one := [2]int{1, 1}
			pixel := Placement{Images: 1, Channels: n, Size: one, Stride: one, Out: one}
			MaxPoolBytes(s, a, b, pixel, one, 0, 1)
			ScaleBytes(s, x[0][2*n:], a, 0.5, 3)
			if n > 0 {
				f := ByteFilter{Filters: n, Channels: n, Groups: 1, Window: one, Dilation: one}
				product := ByteProduct{
					Placement: pixel, Filter: f, X: a, Weights: make([]byte, f.PackedBytes()), WeightZeros: b,
					Offsets: []int32{1}, Scales: x[3][2*n:], Bias: x[4][2*n:], Add: x[5][2*n:], Floats: x[0][2*n:],
				}
				ConvBytes(s, w, &product, Part{})
				product.Floats, product.Add, product.Bytes = nil, nil, bytesOfFloats(x[5])[11*n:]
				ConvBytes(s, w, &product, Part{})
			}
		},
		"reductions": func(s *Set, _ *Workspace, n int, x slices) {
			a, b := x[1][2*n:], x[2][2*n:]
			copy(x[0], []float32{Sum(s, a), Dot(s, a, b), Max(s, a), Min(s, a), Product(s, a[max(n-5, 0):])})
		},
		"short runs": func(s *Set, w *Workspace, n int, x slices) {
			terms := NewTerms(s, w, Dense(x[0], 1, 3*n), Dense(x[1], 1, 3*n), max(n, 1))
			if n > 0 {
				terms.Put(2*n, 0, 2, false)
				terms.Put(2*n, 2*n, 3, true)
			}
			terms.Flush()
			if rows := 3 * n / 5; rows > 0 {
				MultiplyColumn(s, w, x[3][3*n-rows:], Dense(x[1][3*n%5:], rows, 5), x[5][3*n-5:])
			}
			a, b := Dense(x[1], 1, 3), Dense(x[3], 3, 1)
			if p, ok := NewSmallProducts(s, w, &a, &b, 3, 3, 128); ok {
				p.Multiply(x[2][2*n:], x[1], x[3], 0)
			}
			for i := PickSlices(s, x[4], x[5], Slices{1, n, 3, 3*n - 3, -3, 0, 0}); i < n; i++ {
				copy(x[4][3*i:][:3], x[5][3*(n-1-i):])
			}
		},
		"SumRows":   func(s *Set, w *Workspace, n int, x slices) { SumRows(s, w, x[0][2*n:], Dense(x[1], 3, n)) },
		"Transpose": func(s *Set, _ *Workspace, n int, x slices) { Transpose(s, Dense(x[0], 3, n), Dense(x[1], n, 3)) },
		"Gemm": func(s *Set, w *Workspace, n int, x slices) {
			if n >= 3 {
				e := Epilogue[float32]{Bias: x[3][2*n:], Add: x[4], Mask: x[5], Relu: true}
				Gemm(s, w, Dense(x[0], 3, n), Dense(x[1][3*n-9:], 3, 3), Dense(x[2], 3, n), e)
				Gemm(s, w, Dense(x[3], n, 3), Dense(x[1], 3, n).T(), Dense(x[2][3*n-9:], 3, 3).T(), Epilogue[float32]{})
			}
		},
		"softmax": func(s *Set, w *Workspace, n int, x slices) {
			Softmax(s, w, x[0], x[1], n)
			LogSoftmax(s, w, x[2], x[1], n)
			SoftmaxGrad(s, w, x[3], x[1], x[0], n)
		},
		"LayerNorm": func(s *Set, w *Workspace, n int, x slices) {
			LayerNorm(s, w, x[0], x[1], x[2][2*n:], x[3][2*n:], 1)
			LayerNormGrad(s, w, x[3], x[4][2*n:], x[5][2*n:], x[0], x[1], x[2][2*n:], 1)
		},
		"selections": func(s *Set, _ *Workspace, n int, x slices) {
			a, b := x[4][2*n:], x[5][2*n:]
			cond := unsafe.Slice((*uint8)(unsafe.Pointer(unsafe.SliceData(x[3]))), 12*n)[11*n:]
			Clip(s, x[0][2*n:], a, 1, 2)
			ClipGrad(s, x[1][2*n:], a, b, 1, 2)
			Compare(s, Less, cond, a, b)
			Where(s, x[2][2*n:], cond, a, b)
		},
		"folds and conversions": func(s *Set, w *Workspace, n int, x slices) {
			FoldRows(s, w, Maximum, x[0][2*n:], Dense(x[1], 3, n))
			Binary(s, Pow, x[2][2*n:], x[1][2*n:], []float32{3})
			Truncate(s, unsafe.Slice((*int32)(unsafe.Pointer(unsafe.SliceData(x[3]))), 3*n)[2*n:], x[4][2*n:])
			Widen(s, make([]float64, n), x[4][2*n:])
			Narrow(s, x[5][2*n:], make([]float64, n))
		},
		"channels": func(s *Set, w *Workspace, n int, x slices) {
			a, sums := Affine[float32]{x[3][2*n:], x[4][2*n:], x[5][2*n:], -100, 100}, make([]float64, 2*n)
			ChannelMoments(s, w, sums[:n], sums[n:], Dense(x[1], 3, n))
			ChannelSums(s, w, sums[:n], sums[n:], Dense(x[1], 3, n), Dense(x[2], 3, n), a)
			Normalize(s, w, x[0], x[1], x[2], a)
			NormalizeGrad(s, w, x[1], x[1], x[2], a, a.Scale, a.Shift)
		},
		"cells": func(s *Set, _ *Workspace, n int, x slices) {
			state := func(i int) []float32 { return x[i][3*n-3*n/4:] }
			gates := func(i int) []float32 { return x[i][3*n%4:] }
			LSTMCell(s, state(0), state(1), gates(2), state(3))
			LSTMCellGrad(s, gates(4), state(5), state(0), state(1), gates(2), state(3))
			GRUCell(s, state(0), gates(2), state(3))
			GRUCellGrad(s, gates(4), state(5), gates(2), state(3))
		},
		"Fourier": func(s *Set, w *Workspace, n int, x slices) {
			Fourier(s, w, x[0][n:], x[1][n:], Transform{Length: max(n, 1), Inverse: n%2 == 0})
		},
		"Rotate": func(s *Set, _ *Workspace, n int, x slices) {
			Rotate(s, x[0][n:], x[1][n:], x[2][2*n:], x[3][2*n:], n%3 == 0)
		},
		"optimizers": func(s *Set, _ *Workspace, n int, x slices) {
			w, m, v, g := x[0][2*n:], x[1][2*n:], x[2][2*n:], x[3][2*n:]
			Adam(s, w, m, v, w, m, v, g, AdamParams{Beta1: 0.9, Beta2: 0.9, Eps: 1, StepSize: 1, Correction2: 1})
			SGD(s, w, m, w, m, g, SGDParams{Rate: 0.1, Momentum: 0.5})
		},
	}
	for op, c := range unaryCases {
		cases[c.name] = func(s *Set, _ *Workspace, n int, x slices) { Unary(s, UnaryOp(op), x[0][2*n:], x[1][2*n:]) }
	}
	for op, c := range binaryCases {
		cases[c.name] = func(s *Set, _ *Workspace, n int, x slices) {
			a, b := x[4][2*n:], x[5][2*n:]
			Binary(s, BinaryOp(op), x[0][2*n:], a, b)
			Binary(s, BinaryOp(op), x[1][2*n:], a[max(n-1, 0):], b)
			Binary(s, BinaryOp(op), x[2][2*n:], a, b[max(n-1, 0):])
		}
	}
	return cases
}

// Each slice ends at an unmapped page, and then a varying way short of it, so
// that starts and ends meet every alignment. The whole of its surroundings must
// come out as they do with the portable twin.
func TestKernelsStayInsideTheirSlices(t *testing.T) {
	const operands, margin = 6, 16
	eachSet(t, func(t *testing.T, s *Set) {
		if s.ISA() == Portable {
			return // the reference, which Go's bounds checks confine
		}
		var w Workspace
		portable, values := mustSet(t, Portable, Caches{}), randomSlice[float32](seeded(), 1024)
		Unary(portable, Abs, values, values)
		var pages [operands][]float32
		for i := range pages {
			pages[i] = fenced(t)
		}
		for name, call := range boundsCases() {
			for n := range 5*s.f32.lanes + 2 {
				for _, gap := range []int{0, 1 + n*7%15} {
					var got, want, gotSlices, wantSlices [operands][]float32
					for i, page := range pages {
						got[i] = page[len(page)-(margin+3*n+gap):]
						copy(got[i], values[100*i:])
						want[i] = slices.Clone(got[i])
						gotSlices[i], wantSlices[i] = got[i][margin:][:3*n], want[i][margin:][:3*n]
					}
					call(s, &w, n, gotSlices[:])
					call(portable, &w, n, wantSlices[:])
					for i := range got {
						if !slices.Equal(got[i], want[i]) {
							expectNear(t, fmt.Sprintf("%s of %d, operand %d", name, n, i),
								got[i], convert[float64](want[i]), 32)
						}
					}
				}
			}
		}
	})
}

func TestPackingStaysInsideItsMatrix(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set) {
		var w Workspace
		r, page, tiny := seeded(), fenced(t), mustSet(t, s.ISA(), Caches{L1: 1})
		for n := 1; n <= 66; n++ {
			k := 4 + n%9
			for _, data := range [][]float32{page[:n*k], page[len(page)-n*k:]} {
				copy(data, randomSlice[float32](r, n*k))
				for _, b := range []Matrix[float32]{Dense(data, k, n), Dense(data, n, k).T()} {
					a, c := randomMatrix[float32](r, 9, k, 0, false), Dense(dirty[float32](9*n), 9, n)
					Gemm(tiny, &w, c, a, b, Epilogue[float32]{})
					expectNear(t, "product", c.Data, product(c, a, b, Epilogue[float32]{}), 16)
				}
			}
		}
	})
}

func TestStoredProductsStayInsideTheirMatrices(t *testing.T) {
	memory := [3][]float32{fenced(t), fenced(t), fenced(t)}
	last := func(i, n int) []float32 { return memory[i][len(memory[i])-n:] }
	eachStoredSet(t, func(t *testing.T, s *Set) {
		var w Workspace
		for _, f := range formats {
			for _, shape := range [][3]int{{1, 32, 8}, {2, 16, 40}, {8, 19, 33}, {13, 32, 64}, {26, 17, 5}} {
				m, n, k := shape[0], shape[1], shape[2]
				x := Dense(last(0, min(n, 15)*k), min(n, 15), k)
				Fill(s, x.Data, 1)
				store(s, f, x)
				b, all := store(s, f, randomDense(seeded(), n, k)), bytesOfFloats(memory[2])
				b.Data = append(all[len(all)-len(b.Data):][:0], b.Data...)
				a, c := Dense(last(0, m*k), m, k), Dense(last(1, m*n), m, n)
				Fill(s, a.Data, 1)
				GemmStored(s, &w, c, a, b, true, Epilogue[float32]{}, Part{})
				want := float64(Sum(s, decoded(s, b).Data[(n-1)*k:]))
				if got := float64(c.Data[m*n-1]); !(got-want < 1e-3 && want-got < 1e-3) {
					t.Errorf("format %d, %v: got %v, want %v", f, shape, got, want)
				}
				GemmStored(s, &w, a, c, b, false, Epilogue[float32]{}, Part{})
			}
		}
	})
}
