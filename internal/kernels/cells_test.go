package kernels

import (
	"math"
	"math/cmplx"
	"slices"
	"testing"
)

func complexSigmoid(x complex128) complex128 { return 1 / (1 + cmplx.Exp(-x)) }

// A cellFormula maps an element's four gates and its state before to h and c.
type cellFormula func(v [5]complex128) (h, c complex128)

func lstmFormula(v [5]complex128) (h, c complex128) {
	c = complexSigmoid(v[1])*v[4] + complexSigmoid(v[0])*cmplx.Tanh(v[2])
	return complexSigmoid(v[3]) * cmplx.Tanh(c), c
}

func gruFormula(v [5]complex128) (h, c complex128) {
	update := complexSigmoid(v[1])
	return (1-update)*cmplx.Tanh(v[3]+complexSigmoid(v[0])*v[2]) + update*v[4], 0
}

// solveCell returns h, c, and the gradient of Σ h·dh + c·dc for the gates and the
// state, by complex steps, which have no cancellation.
func solveCell[T Float](formula cellFormula, inputs, dh, dc []T) (h, c, grads []float64) {
	const step = 1e-30
	n := len(dh)
	h, c, grads = make([]float64, n), make([]float64, n), make([]float64, 5*n)
	for at := range grads {
		var v [5]complex128
		i := at % n
		for k := range v {
			v[k] = complex(float64(inputs[k*n+i]), 0)
		}
		v[at/n] += complex(0, step)
		nextH, nextC := formula(v)
		h[i], c[i], grads[at] = real(nextH), real(nextC), (imag(nextH)*float64(dh[i])+imag(nextC)*float64(dc[i]))/step
	}
	return h, c, grads
}

func TestCells(t *testing.T) { eachKind(t, testCells[float32], testCells[float64]) }

func testCells[T Float](t *testing.T, s *Set) {
	for _, n := range []int{1, 16, 83, cellSpan + 5} {
		r := seeded()
		inputs, dh, dc := randomSlice[T](r, 5*n), randomSlice[T](r, n), randomSlice[T](r, n)
		h, c, grads, before := dirty[T](n), dirty[T](n), dirty[T](5*n), inputs[4*n:]

		wantH, wantC, wantGrads := solveCell(lstmFormula, inputs, dh, dc)
		gates := slices.Clone(inputs[:4*n])
		LSTMCell(s, h, c, gates, before)
		copy(grads[4*n:], dc)
		LSTMCellGrad(s, grads[:4*n], grads[4*n:], dh, c, gates, before)
		expectNear(t, "LSTM's h", h, wantH, 4)
		expectNear(t, "LSTM's c", c, wantC, 4)
		expectNear(t, "LSTM's gradients", grads, wantGrads, 8)

		wantH, _, wantGrads = solveCell(gruFormula, inputs, dh, dc)
		copy(gates, inputs)
		GRUCell(s, h, gates, before)
		copy(grads[4*n:], dh)
		GRUCellGrad(s, grads[:4*n], grads[4*n:], gates, before)
		expectNear(t, "GRU's h", h, wantH, 4)
		expectNear(t, "GRU's gradients", grads, wantGrads, 8)
	}
	for at := range 5 {
		inputs, h := []T{1, 1, 1, 1, 1}, make([]T, 3)
		inputs[at] = T(nan)
		LSTMCell(s, h[:1], h[2:], slices.Clone(inputs[:4]), inputs[4:])
		GRUCell(s, h[1:2], inputs[:4], inputs[4:])
		if !math.IsNaN(float64(h[0])) || !math.IsNaN(float64(h[1])) {
			t.Errorf("a NaN in input %d gives %v", at, h[:2])
		}
	}
}
