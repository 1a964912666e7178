package eager

import (
	"fmt"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/kernels"
)

// sequences is the part of a batch that one Eval of a recurrent op takes through time.
type sequences[T kernels.Float] struct {
	recurrence
	lo, hi      int
	time, width int
	lengths     []int64 // nil if all have every step
}

// sequencesOf takes the inputs of a recurrentOp, and checks the lengths.
func sequencesOf[T kernels.Float](r recurrence, env *Env, in []Buffer) (sequences[T], error) {
	s := sequences[T]{recurrence: r, time: in[0].Shape[1], width: in[1].Shape[1]}
	s.lo, s.hi = op.Range(env)
	if len(in) > 2+r.states() {
		s.lengths = Data[int64](in[len(in)-1])
	}
	for row := s.lo; row < s.hi && s.lengths != nil; row++ {
		if n := s.lengths[row]; n < 0 || n > int64(s.time) {
			return s, fmt.Errorf("%w: the length %d of sequence %d is outside [0, %d]", ErrValue, n, op.Place(env, len(in)-1, row), s.time)
		}
	}
	return s, nil
}

func (s *sequences[T]) length(row int) int {
	if s.lengths == nil {
		return s.time
	}
	return int(s.lengths[row])
}

// longest returns how many steps some sequence has.
func (s *sequences[T]) longest() (steps int) {
	for row := s.lo; row < s.hi; row++ {
		steps = max(steps, s.length(row))
	}
	return steps
}

// place returns where on the time axis a step lies.
func (s *sequences[T]) place(step int) int {
	if s.Reverse {
		return s.time - 1 - step
	}
	return step
}

// at returns a sequence's elements at a place in an array [batch, time, ...].
func (s *sequences[T]) at(b Buffer, row, place int) []T {
	n := b.Shape[2]
	return Data[T](b)[(row*s.time+place)*n:][:n]
}

// allAt is at for all the sequences.
func (s *sequences[T]) allAt(b Buffer, place int) kernels.Matrix[T] {
	n := b.Shape[2]
	return kernels.Matrix[T]{Data: Data[T](b)[(s.lo*s.time+place)*n:], Rows: s.hi - s.lo, Cols: n, Stride: s.time * n}
}

// state returns a sequence's row of an array [batch, width].
func (s *sequences[T]) state(b Buffer, row int) []T { return Data[T](b)[row*s.width:][:s.width] }

// allStates returns all the rows of such an array.
func (s *sequences[T]) allStates(b Buffer) kernels.Matrix[T] {
	return kernels.Dense(Data[T](b)[s.lo*s.width:s.hi*s.width], s.hi-s.lo, s.width)
}

// prepare returns the packed weight, perhaps transposed, and room for what it makes of one step's
// gates. That is dense, so that a product finds it in the cache however long the sequences are.
func (s *sequences[T]) prepare(env *Env, weight Buffer, transposed bool) (packed []T, gates kernels.Matrix[T]) {
	b := kernels.Dense(Data[T](weight), s.weightRuns()*s.width, s.width)
	gates = kernels.Matrix[T]{Rows: s.hi - s.lo, Cols: b.Rows, Stride: gateRuns*s.width + array.CacheLine/4}
	if transposed {
		b = b.T()
	}
	size := kernels.PackedSize(b.Rows, b.Cols)
	scratch := op.ScratchOf[T](env, size+gates.Rows*gates.Stride)
	packed, gates.Data = scratch[:size], scratch[size:]
	kernels.PackMatrix(env.Kernels, env.Workspace, packed, b)
	return packed, gates
}

// before returns the state that a sequence has as it comes to a place.
func (s *sequences[T]) before(trail, first Buffer, row, place int) []T {
	previous := place - 1
	if s.Reverse {
		previous = place + 1
	}
	if previous < 0 || previous >= s.length(row) {
		return s.state(first, row)
	}
	return s.at(trail, row, previous)
}

func evalRecurrent[T kernels.Float](r recurrence, env *Env, in, out []Buffer) error {
	s, err := sequencesOf[T](r, env, in)
	if err != nil || s.lo == s.hi || s.width == 0 {
		return err
	}
	x, outputs, h, gates := in[0], out[0], out[1], out[1+s.states()]
	for k := range s.states() {
		copy(s.allStates(out[1+k]).Data, s.allStates(in[2+k]).Data)
	}
	weight, made := s.prepare(env, in[1], true)
	for step, longest := 0, s.longest(); step < s.time; step++ {
		place := s.place(step)
		if place < longest {
			next := [...]kernels.Matrix[T]{s.allAt(x, place), s.allAt(gates, place), s.allAt(outputs, place), s.allAt(out[len(out)-1], place)}
			kernels.StepProduct(env.Kernels, env.Workspace, made, s.allStates(h), weight, kernels.Epilogue[T]{}, next[:2+s.states()])
		}
		for row := s.lo; row < s.hi; row++ {
			y, sums := s.at(outputs, row, place), s.at(gates, row, place)
			if place >= s.length(row) {
				clear(y)
				for _, saved := range out[1+s.states():] {
					clear(s.at(saved, row, place))
				}
				continue
			}
			n, given := made.Cols, s.at(x, row, place)
			kernels.Binary(env.Kernels, kernels.Add, sums[:n], given[:n], made.Data[(row-s.lo)*made.Stride:][:n])
			copy(sums[n:], given[n:])
			if s.gru {
				kernels.GRUCell(env.Kernels, y, sums, s.state(h, row))
			} else {
				cell := s.at(out[4], row, place)
				kernels.LSTMCell(env.Kernels, y, cell, sums, s.state(out[2], row))
				copy(s.state(out[2], row), cell)
			}
			copy(s.state(h, row), y)
		}
	}
	return nil
}

func evalRecurrentGrad[T kernels.Float](o recurrentGradOp, env *Env, in, out []Buffer) error {
	inputs := in[o.firstInput():]
	s, err := sequencesOf[T](o.recurrence, env, inputs)
	if err != nil || s.lo == s.hi || s.width == 0 {
		return err
	}
	gates, trail, dOutputs, dGates, dh := in[0], in[1], in[2], out[0], s.allStates(out[1])
	for k := range s.states() {
		copy(s.allStates(out[1+k]).Data, s.allStates(in[3+k]).Data)
	}
	weight, dMade := s.prepare(env, inputs[1], false)
	for step, longest := s.time-1, s.longest(); step >= 0; step-- {
		place := s.place(step)
		for row := s.lo; row < s.hi; row++ {
			dSums, dState := dMade.Data[(row-s.lo)*dMade.Stride:][:gateRuns*s.width], s.state(out[1], row)
			if place >= s.length(row) {
				clear(dSums)
				clear(s.at(dGates, row, place))
				continue
			}
			kernels.Binary(env.Kernels, kernels.Add, dState, dState, s.at(dOutputs, row, place))
			before := s.before(trail, inputs[1+s.states()], row, place)
			if s.gru {
				kernels.GRUCellGrad(env.Kernels, dSums, dState, s.at(gates, row, place), before)
			} else {
				kernels.LSTMCellGrad(env.Kernels, dSums, s.state(out[2], row), dState, s.at(trail, row, place), s.at(gates, row, place), before)
				clear(dState) // h reaches the next step through the gates alone
			}
			copy(s.at(dGates, row, place), dSums)
		}
		if place < longest {
			place = s.place(max(step-1, 0))
			next := [...]kernels.Matrix[T]{s.allAt(gates, place), s.allAt(dGates, place), s.allAt(dOutputs, place), s.allAt(trail, s.place(max(step-2, 0)))}
			kernels.StepProduct(env.Kernels, env.Workspace, dh, dMade, weight, kernels.Epilogue[T]{Add: dh.Data}, next[:])
		}
	}
	return nil
}
