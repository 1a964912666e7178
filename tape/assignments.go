package tape

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/mesh"
)

// assignments remembers what a layer saw assigned, because a later read stands for
// that tensor. A trace hands such a read the tensor itself, and eager code must agree.
type assignments map[*eager.Variable]*assignment

type assignment struct {
	value   *eager.Tensor
	step    *mesh.Step
	earlier *assignment // counts again if step fails
}

// assign passes an assignment on, and notes it.
func (a *assignments) assign(c *eager.Context, v *eager.Variable, value *eager.Tensor) error {
	if err := c.Assign(v, value); err != nil {
		return err
	}
	if *a == nil {
		*a = assignments{}
	}
	step, earlier := mesh.RunnerOf(c).Step, (*a)[v]
	if earlier != nil && earlier.step == step {
		earlier = earlier.earlier
	}
	(*a)[v] = &assignment{value, step, earlier}
	return nil
}

// current returns the tensor that v holds by an assignment, or nil.
func (a assignments) current(v *eager.Variable) *eager.Tensor {
	for last := a[v]; last != nil; last = last.earlier {
		if !last.step.Undone() {
			return last.value
		}
	}
	return nil
}
