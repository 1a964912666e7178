package tape

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/eager"
)

// Recompute returns f's results, and keeps its intermediate tensors off every tape:
// the backward pass computes them again. That trades time for memory.
//
// f itself runs once. It is its ops that are repeated, on the same variable snapshots
// and so the same random state, and without its assignments. Variables that it reads
// and tensors that it closes over get their usual gradients.
//
// A float tensor that f computes and stores outside itself would lack its gradient, so
// using it afterwards is [eager.ErrReleased]. Return it, or store its StopGradient.
func Recompute(c *eager.Context, f func(c *eager.Context) []*eager.Tensor) ([]*eager.Tensor, error) {
	if f == nil {
		return nil, fmt.Errorf("tape.Recompute: %w", errNilClosure)
	}
	t := &transcriber{slots: map[*eager.Tensor]int{}}
	var results []*eager.Tensor
	c.With(t, func() { results = f(c) })
	if err := checkResults(results); err != nil {
		return nil, err
	}

	// What f assigned counts as a result, because a later read of the variable needs its gradient too.
	count := len(results)
	results = slices.Clone(results)
	var assigned []*eager.Variable
	for _, v := range t.variables {
		if value := t.assigned.current(v); value.DType().IsFloat() {
			assigned, results = append(assigned, v), append(results, value)
		}
	}
	for k, y := range results {
		slot := t.slot(c, y)
		t.script.results, results[k] = append(t.script.results, slot), t.values[slot]
	}
	t.script.slots = len(t.values)

	marker := &attach{name: "Recompute", rule: t.script.vjp} // a copy, which holds none of the tensors
	results, err := marker.apply(c, results, t.inputs)
	if err != nil {
		return nil, err
	}
	for i, v := range assigned {
		if err := c.Assign(v, results[count+i]); err != nil {
			return nil, err
		}
	}
	t.release()
	return results[:count:count], nil
}

// transcriber is the layer that writes a block down as a script. It detaches all that
// enters the block, so that the tapes beneath it record nothing.
type transcriber struct {
	script script
	slots  map[*eager.Tensor]int
	values []*eager.Tensor // by slot, all detached
	inputs []*eager.Tensor // what entered, as the tapes know it
	hidden []*eager.Tensor // what would have had a gradient

	assigned  assignments
	variables []*eager.Variable // in the order of their first assignment
}

// slot returns x's place in the script. If it has none, it becomes an input.
func (t *transcriber) slot(c *eager.Context, x *eager.Tensor) int {
	if slot, ok := t.slots[x]; ok {
		return slot
	}
	slot := t.define(x, c.Apply(detach{}, x)[0])
	t.inputs, t.script.inputs = append(t.inputs, x), append(t.script.inputs, slot)
	return slot
}

func (t *transcriber) define(x, value *eager.Tensor) int {
	t.slots[x], t.values = len(t.values), append(t.values, value)
	return len(t.values) - 1
}

func (t *transcriber) hide(x *eager.Tensor) {
	if x.DType().IsFloat() {
		t.hidden = append(t.hidden, x)
	}
}

// release turns the block's intermediates into errors, wherever they have been stored.
func (t *transcriber) release() {
	for _, y := range t.hidden {
		*y = *eager.Fail(leakError{})
	}
}

type leakError struct{}

func (leakError) Unwrap() error { return eager.ErrReleased }

func (leakError) Error() string {
	return "the tensor was computed inside tape.Recompute, and has no gradient outside; return it from the block, " +
		"or store its StopGradient"
}

func (t *transcriber) Tracks(x *eager.Tensor) bool {
	_, ok := t.slots[x]
	return ok
}

func (t *transcriber) Apply(c *eager.Context, o eager.Op, in []*eager.Tensor) []*eager.Tensor {
	s := step{op: o, in: make([]int, len(in))}
	for i, x := range in {
		s.in[i] = t.slot(c, x)
	}
	out := c.Apply(o, pick(t.values, s.in)...)
	if checkResults(out) != nil {
		return out
	}
	for _, y := range out {
		s.out = append(s.out, t.define(y, y))
		if !stops(o) {
			t.hide(y)
		}
	}
	t.script.steps = append(t.script.steps, s)
	return out
}

func (t *transcriber) Read(c *eager.Context, v *eager.Variable) *eager.Tensor {
	x := c.Read(v)
	if value := t.assigned.current(v); value != nil && x.Err() == nil {
		t.slots[x] = t.slot(c, value)
		t.hide(x)
	}
	return x
}

func (t *transcriber) Assign(c *eager.Context, v *eager.Variable, value *eager.Tensor) error {
	first := t.assigned[v] == nil
	err := t.assigned.assign(c, v, value)
	if err == nil && first {
		t.variables = append(t.variables, v)
	}
	return err
}
