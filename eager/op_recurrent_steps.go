package eager

import (
	"fmt"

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
	for row, n := range s.lengths {
		if n < 0 || n > int64(s.time) {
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

// state returns a sequence's row of an array [batch, width].
func (s *sequences[T]) state(b Buffer, row int) []T { return Data[T](b)[row*s.width:][:s.width] }

// allStates returns all the rows of such an array.
func (s *sequences[T]) allStates(b Buffer) kernels.Matrix[T] {
	return kernels.Dense(Data[T](b)[s.lo*s.width:s.hi*s.width], s.hi-s.lo, s.width)
}

// gates returns what the weight makes of all the gates at a place.
func (s *sequences[T]) gates(b Buffer, place int) kernels.Matrix[T] {
	n := gateRuns * s.width
	return kernels.Matrix[T]{Data: Data[T](b)[(s.lo*s.time+place)*n:], Rows: s.hi - s.lo, Cols: s.weightRuns() * s.width, Stride: s.time * n}
}

func (s *sequences[T]) weight(b Buffer) kernels.Matrix[T] {
	return kernels.Dense(Data[T](b), s.weightRuns()*s.width, s.width)
}

// packOnce packs the right factor of every step's product, into the op's scratch memory.
func packOnce[T kernels.Float](env *Env, b kernels.Matrix[T]) []T {
	packed := op.ScratchOf[T](env, kernels.PackedSize(b.Rows, b.Cols))
	kernels.PackMatrix(env.Kernels, env.Workspace, packed, b)
	return packed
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
	weight := packOnce(env, s.weight(in[1]).T())
	for step, longest := 0, s.longest(); step < s.time; step++ {
		place := s.place(step)
		if place < longest {
			added := kernels.Epilogue[T]{Add: s.gates(x, place).Data}
			kernels.GemmPacked(env.Kernels, env.Workspace, s.gates(gates, place), s.allStates(h), weight, added, kernels.Part{})
		}
		for row := s.lo; row < s.hi; row++ {
			y, sums := s.at(outputs, row, place), s.at(gates, row, place)
			switch {
			case place >= s.length(row):
				clear(y)
				for _, saved := range out[1+s.states():] {
					clear(s.at(saved, row, place))
				}
				continue
			case s.gru:
				copy(sums[3*s.width:], s.at(x, row, place)[3*s.width:]) // the run that the weight adds nothing to
				kernels.GRUCell(env.Kernels, y, sums, s.state(h, row))
			default:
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
	weight := packOnce(env, s.weight(inputs[1]))
	for step, longest := s.time-1, s.longest(); step >= 0; step-- {
		place := s.place(step)
		for row := s.lo; row < s.hi; row++ {
			dSums, dState := s.at(dGates, row, place), s.state(out[1], row)
			if place >= s.length(row) {
				clear(dSums)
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
		}
		if place < longest {
			kernels.GemmPacked(env.Kernels, env.Workspace, dh, s.gates(dGates, place), weight, kernels.Epilogue[T]{Add: dh.Data}, kernels.Part{})
		}
	}
	return nil
}
