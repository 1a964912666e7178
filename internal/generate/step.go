package generate

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/bits"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/train/nn"
)

// chunk is the most tokens of a prompt in one step. It is enough to hide the reading of the weights behind their
// products, and bounds both a step's memory and the wait of the other generations.
const chunk = 256

// row is a sequence's part in a step.
type row struct {
	*sequence
	tokens  int
	next    int32 // if the row reaches the end of the sequence
	failure error
}

// stepper runs the model, one step at a time.
type stepper struct {
	model    Model
	context  *eager.Context
	function *eager.Function
	table    eager.KVTable
	inputs   map[[2]int]*inputs // by their tokens and rows
	rows     []row
	tray     tray
}

// inputs are tensors of one size, on memory that each step fills anew.
type inputs struct {
	ids, positions, offsets []int32
	tensors                 []*eager.Tensor
}

func newStepper(c *eager.Context, m Model) *stepper {
	s := &stepper{model: m, context: c, inputs: map[[2]int]*inputs{}}
	s.tray.kernels = mesh.RunnerOf(c).Kernels
	s.function = eager.NewFunction("generate", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		sequences := nn.Sequences{Positions: in[1], Offsets: in[2]}
		if m.NewCache != nil {
			sequences.Caches = &s.table
		}
		logits := m.Next(nn.Evaluation(c), in[0], sequences)
		return []*eager.Tensor{logits}, logits.Err()
	})
	return s
}

// roundUp gives one of the few sizes that have a plan: 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, and the multiples of 32.
func roundUp(n int) int {
	step := min(max(1, 1<<bits.Len(uint(n))/4), 32)
	return (n + step - 1) / step * step
}

func (s *stepper) inputsFor(tokens, rows int) *inputs {
	in := s.inputs[[2]int{tokens, rows}]
	if in == nil {
		in = &inputs{ids: make([]int32, tokens), positions: make([]int32, tokens), offsets: make([]int32, rows+1)}
		for _, values := range [][]int32{in.ids, in.positions, in.offsets} {
			buffer, _ := eager.BufferOf(values, 1, len(values)) // whose shape fits
			in.tensors = append(in.tensors, eager.Borrow(buffer))
		}
		s.inputs[[2]int{tokens, rows}] = in
	}
	return in
}

// run gives each row its failure, or else its keys and values and, where that is due, its next token.
func (s *stepper) run(rows []row) {
	s.rows = rows
	if len(rows) == 0 {
		return
	}
	in := s.fill(rows)
	// A step that serves one generation ends when that is cancelled.
	mesh.RunnerOf(s.context).Cancel = context.Background()
	if len(rows) == 1 {
		mesh.RunnerOf(s.context).Cancel = rows[0].ctx
	}
	err := s.context.Scope(func() error {
		out, err := s.context.Call(s.function, in.tensors...)
		if err != nil {
			return err
		}
		// The logits are the scope's own, so they are sampled where they lie.
		return s.sample(rows, eager.Data[float32](*layout.ValueOf(out[0]).Leaf(0)), len(in.offsets)-1)
	})
	clear(s.table.Caches)
	for i := range rows {
		rows[i].failure = cmp.Or(rows[i].failure, err)
	}
}

// fill makes the inputs and the table ready for the rows. One whose cache cannot grow gets no tokens.
func (s *stepper) fill(rows []row) *inputs {
	tokens := roundUp(len(rows))
	if len(rows) == 1 {
		tokens = min(roundUp(rows[0].tokens), s.model.Context)
	}
	in, at := s.inputsFor(tokens, roundUp(len(rows))), 0
	clear(in.ids)
	clear(in.positions)
	s.table.Caches = s.table.Caches[:0]
	for i := range rows {
		r := &rows[i]
		if keys := r.cache.keys; keys != nil {
			r.failure = cmp.Or(keys.SetLen(r.done-r.start), keys.Grow(r.tokens))
		}
		for t := 0; t < r.tokens && r.failure == nil; t++ {
			in.ids[at], in.positions[at] = r.ids[r.done+t], int32(r.done+t-r.start)
			at++
		}
		in.offsets[i+1], s.table.Caches = int32(at), append(s.table.Caches, r.cache.keys)
	}
	for i := len(rows) + 1; i < len(in.offsets); i++ {
		in.offsets[i] = int32(at)
	}
	return in
}

func (s *stepper) sample(rows []row, logits []float32, allRows int) error {
	words := s.model.Vocabulary
	if len(logits) != allRows*words {
		return fmt.Errorf("%w: the model gave %d logits in float32 for %d rows, and has %d tokens",
			eager.ErrShape, len(logits), allRows, words)
	}
	for i := range rows {
		r, own := &rows[i], logits[i*words:][:words]
		if r.failure != nil || r.done+r.tokens < len(r.ids) {
			continue
		}
		forbid(own, s.model.Never)
		if len(r.ids)-r.prompt < r.sampler.MinTokens {
			forbid(own, s.model.Ends)
		}
		r.next, r.failure = r.sampler.next(&s.tray, own)
	}
	return nil
}

func forbid(logits []float32, ids []int32) {
	for _, id := range ids {
		if id >= 0 && int(id) < len(logits) {
			logits[id] = float32(math.Inf(-1))
		}
	}
}
