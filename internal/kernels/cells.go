package kernels

import "math"

// These kernels are one row's step of a recurrent layer, after its matrix product.
// A row of gates is four runs, each as long as the state.

// cellSpan is span for routines that do five transcendental functions an element.
const cellSpan = span / 4

// LSTMCell takes the gates' sums, in the order input, forget, candidate and output,
// and the cell state before. It stores the next h and c, and activates the gates in place.
func LSTMCell[T Float](s *Set, h, c, gates, before []T) {
	n := len(h)
	require(len(c) == n && len(before) == n && len(gates) == 4*n, "LSTMCell: the lengths differ")
	for i := 0; i < n; i += cellSpan {
		end := min(i+cellSpan, n)
		tableOf[T](s).lstm(h[i:end], c[i:end], before[i:], gates[i:], gates[n+i:], gates[2*n+i:], gates[3*n+i:])
	}
}

// LSTMCellGrad stores the gradient of the gates' sums, given that of h and what [LSTMCell]
// took and left. It turns dc from the gradient of c into that of the cell state before.
func LSTMCellGrad[T Float](s *Set, dGates, dc, dh, c, gates, before []T) {
	n := len(dh)
	require(len(dc) == n && len(c) == n && len(before) == n && len(gates) == 4*n &&
		len(dGates) == 4*n, "LSTMCellGrad: the lengths differ")
	for i := 0; i < n; i += cellSpan {
		end := min(i+cellSpan, n)
		tableOf[T](s).lstmGrad(dGates[i:end], dGates[n+i:], dGates[2*n+i:], dGates[3*n+i:3*n+end],
			dc[i:], dh[i:], c[i:], before[i:],
			gates[i:], gates[n+i:], gates[2*n+i:], gates[3*n+i:])
	}
}

// GRUCell takes the sums of the reset and update gates, the candidate's term from the
// state before and its term from the input, in that order. It stores the next h, and
// in place of all but the third run the activated gates and candidate.
func GRUCell[T Float](s *Set, h, gates, before []T) {
	n := len(h)
	require(len(before) == n && len(gates) == 4*n, "GRUCell: the lengths differ")
	for i := 0; i < n; i += cellSpan {
		end := min(i+cellSpan, n)
		tableOf[T](s).gru(h[i:end], before[i:], gates[i:], gates[n+i:], gates[3*n+i:3*n+end], gates[2*n+i:])
	}
}

// GRUCellGrad is [LSTMCellGrad] for [GRUCell]. It turns dh into the part of the gradient
// of the state before that does not pass through the gates.
func GRUCellGrad[T Float](s *Set, dGates, dh, gates, before []T) {
	n := len(dh)
	require(len(before) == n && len(gates) == 4*n && len(dGates) == 4*n, "GRUCellGrad: the lengths differ")
	for i := 0; i < n; i += cellSpan {
		end := min(i+cellSpan, n)
		tableOf[T](s).gruGrad(dGates[i:end], dGates[n+i:n+end], dGates[3*n+i:], dGates[2*n+i:], dh[i:], before[i:],
			gates[i:], gates[n+i:], gates[3*n+i:], gates[2*n+i:])
	}
}

// StepProduct is [GemmPacked] for one step of a recurrent layer. As it multiplies, it prefetches
// the matrices that the cells will read and write next, which would otherwise wait for memory.
func StepProduct[T Float](s *Set, w *Workspace, c, a Matrix[T], packed []T, e Epilogue[T], next []Matrix[T]) {
	require(a.Rows == c.Rows && a.Cols > 0 && len(packed) == PackedSize(a.Cols, c.Cols) &&
		!c.Transposed, "StepProduct: the shapes do not match")
	require(a.valid() && e.fits(len(c.Data), c.Rows, c.Cols, c.Stride), "StepProduct: a matrix does not fit its slice")
	ws := scratchOf[T](w)
	for _, m := range next {
		ws.expect(tableOf[T](s), m)
	}
	g := blockedProduct[T]{c: c, a: a, packed: packedPanels[T]{packed, a.Cols, c.Cols}, listed: true}
	g.run(s, ws, &e)
}

// cellRoutines is the part of a table that this file uses.
type cellRoutines[T Float] struct {
	lstm     func(h, c, before, in, forget, candidate, out []T)
	lstmGrad func(dIn, dForget, dCandidate, dOut, dc, dh, c, before, in, forget, candidate, out []T)
	gru      func(h, before, reset, update, candidate, hidden []T)
	gruGrad  func(dReset, dUpdate, dCandidate, dHidden, dh, before, reset, update, candidate, hidden []T)
}

func portableCells[T Float]() cellRoutines[T] {
	return cellRoutines[T]{lstmGo[T], lstmGradGo[T], gruGo[T], gruGradGo[T]}
}

func sigmoidOf[T Float](x T) T { return T(sigmoid(float64(x))) }
func tanhOf[T Float](x T) T    { return T(math.Tanh(float64(x))) }

func lstmGo[T Float](h, c, before, in, forget, candidate, out []T) {
	for i := range h {
		in[i], forget[i] = sigmoidOf(in[i]), sigmoidOf(forget[i])
		candidate[i], out[i] = tanhOf(candidate[i]), sigmoidOf(out[i])
		c[i] = forget[i]*before[i] + in[i]*candidate[i]
		h[i] = out[i] * tanhOf(c[i])
	}
}

func lstmGradGo[T Float](dIn, dForget, dCandidate, dOut, dc, dh, c, before, in, forget, candidate, out []T) {
	for i := range dIn {
		squashed := tanhOf(c[i])
		d := dc[i] + dh[i]*out[i]*(1-squashed*squashed)
		dOut[i] = dh[i] * squashed * out[i] * (1 - out[i])
		dIn[i] = d * candidate[i] * in[i] * (1 - in[i])
		dCandidate[i] = d * in[i] * (1 - candidate[i]*candidate[i])
		dForget[i] = d * before[i] * forget[i] * (1 - forget[i])
		dc[i] = d * forget[i]
	}
}

func gruGo[T Float](h, before, reset, update, candidate, hidden []T) {
	for i := range h {
		reset[i], update[i] = sigmoidOf(reset[i]), sigmoidOf(update[i])
		candidate[i] = tanhOf(candidate[i] + reset[i]*hidden[i])
		h[i] = candidate[i] + update[i]*(before[i]-candidate[i])
	}
}

func gruGradGo[T Float](dReset, dUpdate, dCandidate, dHidden, dh, before, reset, update, candidate, hidden []T) {
	for i := range dReset {
		d := dh[i] * (1 - update[i]) * (1 - candidate[i]*candidate[i])
		dUpdate[i] = dh[i] * (before[i] - candidate[i]) * update[i] * (1 - update[i])
		dReset[i] = d * hidden[i] * reset[i] * (1 - reset[i])
		dCandidate[i], dHidden[i] = d, d*reset[i]
		dh[i] *= update[i]
	}
}
