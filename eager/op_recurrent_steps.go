package eager

import (
	"fmt"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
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
			return s, fmt.Errorf("%w: the length %d of sequence %d is outside [0, %d]",
				ErrValue, n, op.Place(env, len(in)-1, row), s.time)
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

// longest returns the length of the longest sequence.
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

// at returns the sequences' elements at a place in an array [batch, time, ...].
func (s *sequences[T]) at(b Buffer, place int) kernels.Matrix[T] {
	n := b.Shape[2]
	return kernels.Matrix[T]{Data: Data[T](b)[(s.lo*s.time+place)*n:], Rows: s.hi - s.lo, Cols: n, Stride: s.time * n}
}

// stateOf returns the sequences' rows of an array [batch, width].
func (s *sequences[T]) stateOf(b Buffer) kernels.Matrix[T] {
	return kernels.Dense(Data[T](b)[s.lo*s.width:s.hi*s.width], s.hi-s.lo, s.width)
}

// prepare returns the packed weight, perhaps transposed, and room for one step's gates. That room is one
// dense block, so that a product finds it in the cache however long the sequences are.
func (s *sequences[T]) prepare(env *Env, weight Buffer, transposed bool) (packed []T, gates kernels.Matrix[T]) {
	b := kernels.Dense(Data[T](weight), s.weightRuns()*s.width, s.width)
	gates = kernels.Matrix[T]{Rows: s.hi - s.lo, Cols: b.Rows, Stride: s.gateRuns()*s.width + array.CacheLine/4}
	if transposed {
		b = b.T()
	}
	size := kernels.PackedSize(b.Rows, b.Cols)
	scratch := op.ScratchOf[T](env, size+gates.Rows*gates.Stride)
	packed, gates.Data = scratch[:size], scratch[size:]
	kernels.PackMatrix(env.Kernels, env.Workspace, packed, b)
	return packed, gates
}

func rowOf[T kernels.Float](m *kernels.Matrix[T], i int) []T { return m.Data[i*m.Stride:][:m.Cols] }

func evalRecurrent[T kernels.Float](r recurrence, env *Env, in, out []Buffer) error {
	s, err := sequencesOf[T](r, env, in)
	if err != nil || s.lo == s.hi || s.width == 0 {
		return err
	}
	for k := range s.states() {
		copy(s.stateOf(out[1+k]).Data, s.stateOf(in[2+k]).Data)
	}
	h, c := s.stateOf(out[1]), s.stateOf(out[s.states()]) // only an LSTM has both
	weight, made := s.prepare(env, in[1], true)
	for step, longest := 0, s.longest(); step < s.time; step++ {
		place := s.place(step)
		here := [...]kernels.Matrix[T]{
			s.at(in[0], place), s.at(out[1+s.states()], place), s.at(out[0], place), s.at(out[len(out)-1], place),
		}
		x, gates, outputs, cells := &here[0], &here[1], &here[2], &here[3]
		if place < longest {
			kernels.StepProduct(env.Kernels, env.Workspace, made, h, weight, kernels.Epilogue[T]{}, here[:2+s.states()])
		}
		for i := range h.Rows {
			y, sums := rowOf(outputs, i), rowOf(gates, i)
			if place >= s.length(s.lo+i) {
				clear(y)
				clear(sums)
				clear(rowOf(cells, i))
				continue
			}
			n, given := made.Cols, rowOf(x, i)
			kernels.Binary(env.Kernels, kernels.Add, sums[:n], given[:n], rowOf(&made, i))
			copy(sums[n:], given[n:])
			switch s.cell {
			case gruCell:
				kernels.GRUCell(env.Kernels, y, sums, rowOf(&h, i))
			case tanhCell:
				kernels.Unary(env.Kernels, kernels.Tanh, y, sums)
			case reluCell:
				kernels.Unary(env.Kernels, kernels.Relu, y, sums)
			case lstmCell:
				kernels.LSTMCell(env.Kernels, y, rowOf(cells, i), sums, rowOf(&c, i))
				copy(rowOf(&c, i), rowOf(cells, i))
			}
			copy(rowOf(&h, i), y)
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
	for k := range s.states() {
		copy(s.stateOf(out[1+k]).Data, s.stateOf(in[3+k]).Data)
	}
	dh, dc, first := s.stateOf(out[1]), s.stateOf(out[s.states()]), s.stateOf(inputs[1+s.states()])
	weight, dMade := s.prepare(env, inputs[1], false)
	for step, longest := s.time-1, s.longest(); step >= 0; step-- {
		place, previous := s.place(step), s.place(max(step-1, 0))
		gates, trail, earlier := s.at(in[0], place), s.at(in[1], place), s.at(in[1], previous)
		dOutputs, dGates := s.at(in[2], place), s.at(out[0], place)
		for i := range dh.Rows {
			dSums, dState, length := dMade.Data[i*dMade.Stride:][:s.gateRuns()*s.width], rowOf(&dh, i), s.length(s.lo+i)
			if place >= length {
				clear(dSums)
				clear(rowOf(&dGates, i))
				continue
			}
			kernels.Binary(env.Kernels, kernels.Add, dState, dState, rowOf(&dOutputs, i))
			before := rowOf(&earlier, i)
			if step == 0 || previous >= length {
				before = rowOf(&first, i)
			}
			switch s.cell {
			case gruCell:
				kernels.GRUCellGrad(env.Kernels, dSums, dState, rowOf(&gates, i), before)
			case tanhCell:
				kernels.Binary(env.Kernels, kernels.TanhGrad, dSums, dState, rowOf(&trail, i))
			case reluCell:
				kernels.Binary(env.Kernels, kernels.ReluGrad, dSums, dState, rowOf(&trail, i))
			case lstmCell:
				kernels.LSTMCellGrad(env.Kernels, dSums, rowOf(&dc, i), dState,
					rowOf(&trail, i), rowOf(&gates, i), before)
			}
			if s.cell != gruCell {
				clear(dState) // h reaches the next step through the gates alone
			}
			copy(rowOf(&dGates, i), dSums)
		}
		if place < longest {
			next := [...]kernels.Matrix[T]{
				s.at(in[0], previous), s.at(out[0], previous), s.at(in[2], previous),
				s.at(in[1], s.place(max(step-2, 0))),
			}
			addToH := kernels.Epilogue[T]{Add: dh.Data}
			kernels.StepProduct(env.Kernels, env.Workspace, dh, dMade, weight, addToH, next[:])
		}
	}
	return nil
}
