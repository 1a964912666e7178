package kernels

import (
	"fmt"
	"math"
	"slices"
	"testing"
)

func TestAdam(t *testing.T) { eachKind(t, testAdam[float32], testAdam[float64]) }

func testAdam[T Float](t *testing.T, s *Set) {
	const n, rate, beta1, beta2, eps = span + 21, 0.01, 0.9, 0.999, 1e-3
	r := seeded()
	for _, decay := range [][2]float64{{0, 0}, {0.1, 0}, {0, 0.1}} {
		w, m, v := randomSlice[T](r, n), make([]T, n), make([]T, n)
		wantW, wantM, wantV := convert[float64](w), make([]float64, n), make([]float64, n)
		for step := 1.0; step <= 3; step++ {
			g := randomSlice[T](r, n)
			c1, c2 := 1-math.Pow(beta1, step), 1-math.Pow(beta2, step)
			for i := range g {
				grad := float64(g[i]) + decay[0]*wantW[i]
				wantM[i] += (1 - beta1) * (grad - wantM[i])
				wantV[i] += (1 - beta2) * (grad*grad - wantV[i])
				wantW[i] -= rate * (decay[1]*wantW[i] + wantM[i]/c1/(math.Sqrt(wantV[i]/c2)+eps))
			}
			p := AdamParams{
				Beta1: beta1, Beta2: beta2, Eps: eps, StepSize: rate / c1, Correction2: c2,
				L2: decay[0], Decay: rate * decay[1],
			}
			w2, m2, v2 := dirty[T](n), dirty[T](n), dirty[T](n)
			Adam(s, w2, m2, v2, w, m, v, g, p)
			Adam(s, w, m, v, w, m, v, g, p)
			expectSame(t, "in place", slices.Concat(w, m, v), slices.Concat(w2, m2, v2))
		}
		expectNear(t, fmt.Sprint("w, m, v with decay ", decay), slices.Concat(w, m, v),
			slices.Concat(wantW, wantM, wantV), 8)
	}
}

func TestSGD(t *testing.T) { eachKind(t, testSGD[float32], testSGD[float64]) }

func testSGD[T Float](t *testing.T, s *Set) {
	const n = span + 21
	r := seeded()
	for _, p := range []SGDParams{
		{Rate: 0.1}, {Rate: 0.1, L2: 0.2}, {Rate: 0.1, Momentum: 0.9},
		{Rate: 0.1, Momentum: 0.9, L2: 0.2, Nesterov: true},
	} {
		w, m, g := randomSlice[T](r, n), randomSlice[T](r, n), randomSlice[T](r, n)
		wantW, wantM := convert[float64](w), convert[float64](m)
		for i := range g {
			grad := float64(g[i]) + p.L2*wantW[i]
			wantM[i] = p.Momentum*wantM[i] + grad
			if p.Nesterov {
				wantW[i] -= p.Rate * (grad + p.Momentum*wantM[i])
			} else {
				wantW[i] -= p.Rate * wantM[i]
			}
		}
		if p.Momentum == 0 {
			m, wantM = nil, nil
		}
		SGD(s, w, m, w, m, g, p)
		expectNear(t, fmt.Sprintf("%+v", p), slices.Concat(w, m), slices.Concat(wantW, wantM), 4)
	}
}

func TestMomentsSkipTheSubnormals(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set) {
		const n = 37
		all := func(v float32) []float32 { return slices.Repeat([]float32{v}, n) }
		w, m, v, momentum, g := all(1), all(1e-37), all(1e-37), all(1e-37), all(0)
		for range 10 {
			Adam(s, w, m, v, w, m, v, g, AdamParams{Beta1: 0.7, Beta2: 0.7, Eps: 1e-8, StepSize: 1e-3, Correction2: 1})
			SGD(s, w, momentum, w, momentum, g, SGDParams{Rate: 0.1, Momentum: 0.7})
		}
		expectSame(t, "w, m, v, momentum", slices.Concat(w, m, v, momentum), slices.Concat(all(1), g, g, g))

		tiny := all(0x1p-126)
		Binary(s, Mul, tiny, tiny, []float32{0.25})
		if math.Float32bits(tiny[0]) != 1<<21 {
			t.Error("the processor was left flushing subnormal numbers")
		}
	})
}
