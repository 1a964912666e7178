package tape

import (
	"slices"

	"github.com/pdev/pdev/eager"
)

// script is a block of ops that holds no tensors, only numbered slots for them.
type script struct {
	steps           []step
	inputs, results []int
	slots           int
}

type step struct {
	op      eager.Op
	in, out []int
}

// vjp is the block's gradient: it runs the script again, under a tape.
func (s script) vjp(c *eager.Context, a eager.Application, upstream []*eager.Tensor) []*eager.Tensor {
	// The upstream gradients go through the same fence, so the second run waits until they are ready.
	var wanted []int
	guarded := slices.Clone(a.In)
	for k, g := range upstream {
		if g != nil {
			wanted, guarded = append(wanted, s.results[k]), append(guarded, g)
		}
	}
	guarded = c.Apply(fence{}, guarded...)
	if err := checkResults(guarded); err != nil {
		return failures(err, len(a.In))
	}
	in, seeds := guarded[:len(a.In)], guarded[len(a.In):]
	sources := make([]*eager.Tensor, len(in))
	for i, needed := range a.Needed {
		if needed {
			sources[i] = in[i]
		}
	}
	grads, err := pullBack(c, sources, seeds, reduceLater, func() (out []*eager.Tensor, err error) {
		c.Quietly(func() { out, err = s.run(c, in, wanted) })
		return out, err
	})
	if err != nil {
		return failures(err, len(a.In))
	}
	return grads
}

// run computes the wanted slots, and nothing that they do not need.
func (s script) run(c *eager.Context, in []*eager.Tensor, wanted []int) ([]*eager.Tensor, error) {
	live := make([]bool, s.slots)
	isLive := func(slot int) bool { return live[slot] }
	for _, slot := range wanted {
		live[slot] = true
	}
	for _, step := range slices.Backward(s.steps) {
		if slices.ContainsFunc(step.out, isLive) {
			for _, slot := range step.in {
				live[slot] = true
			}
		}
	}
	values := make([]*eager.Tensor, s.slots)
	for i, slot := range s.inputs {
		values[slot] = in[i]
	}
	for _, step := range s.steps {
		if !slices.ContainsFunc(step.out, isLive) {
			continue
		}
		out := c.Apply(step.op, pick(values, step.in)...)
		if err := checkResults(out); err != nil {
			return nil, err
		}
		for k, slot := range step.out {
			values[slot] = out[k]
		}
	}
	return pick(values, wanted), nil
}

func pick(values []*eager.Tensor, slots []int) []*eager.Tensor {
	picked := make([]*eager.Tensor, len(slots))
	for i, slot := range slots {
		picked[i] = values[slot]
	}
	return picked
}
