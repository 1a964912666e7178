package optim

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/placement"
	"github.com/pdev/pdev/parallel"
)

// AddDivided is [Optimizer.Add] for a variable of which each task of a cluster updates its own rows, and keeps
// only their moments. Every task makes the call. If the algorithm cannot work on a task's rows, the variable is
// added whole, and the result says why.
func (o *Optimizer) AddDivided(c *eager.Context, a Algorithm, v *eager.Variable) (whyWhole string, err error) {
	custom, isCustom := a.(Custom)
	if pointer, ok := a.(*Custom); ok && pointer != nil {
		custom, isCustom = *pointer, true
	}
	if custom.Whole {
		return "it asks for that", o.Add(c, a, []*eager.Variable{v})
	}
	if err := o.add(c, a, []*eager.Variable{v}, true); err != nil || !isCustom {
		return "", err
	}
	if name := o.members[len(o.members)-1].needsWhole(c); name != "" {
		return fmt.Sprintf("its %s needs all rows of a weight", name), o.Undivide(v)
	}
	return "", nil
}

// Undivide gives this task all rows of a variable's moments, and has it update all of them from now on.
// Every task makes the call. A step that was traced before must be traced anew.
func (o *Optimizer) Undivide(v *eager.Variable) error {
	at := slices.IndexFunc(o.members, func(m member) bool { return m.variable == v && m.divided })
	if at < 0 {
		return nil
	}
	m, c, moments := &o.members[at], eager.NewContext(), map[string]*eager.Variable{}
	for name, moment := range m.moments {
		moments[name] = eager.NewVariable(moment.Name(), c.Read(moment))
		if err := moments[name].Err(); err != nil {
			return fmt.Errorf("optim: %w", err)
		}
	}
	m.moments, m.divided = moments, false
	return nil
}

// read returns the member's variable, or one of its moments, in the form in which it is updated.
func (m member) read(c *eager.Context, v *eager.Variable) *eager.Tensor {
	if m.divided && slices.Equal(v.Shape(), m.variable.Shape()) {
		return c.ReadSplit(v)
	}
	return c.Read(v)
}

// needsWhole names the first op of the rule that would bring a whole weight together on every task. The
// result would be right, but a step would send the moments as well as the weights.
func (m member) needsWhole(c *eager.Context) (name string) {
	size := eager.Spec{Shape: m.variable.Shape()}.Size()
	_ = placement.Inspect(c, nil, func([]*eager.Tensor) error { // a step reports the rule's errors
		w, moments := m.read(c, m.variable), byName{}
		for key, moment := range m.moments {
			moments[key] = m.read(c, moment)
		}
		return m.rule.update(c, w, w, eager.Scalar(m.rule.rate), eager.Scalar[int64](1), moments).Err()
	}, func(o eager.Op, in, _ []*eager.Tensor, _ []*eager.Variable) {
		for i, x := range in {
			if name == "" && (eager.Spec{Shape: x.Shape()}).Size() >= size && placement.Joins(c, o, in, i) {
				name = o.Name()
			}
		}
	})
	return name
}

// zeros returns the first value of one of the member's moments. Those of a shared variable are left
// unwritten, so that they take no memory beside the moment's copy of them.
func (m member) zeros(c *eager.Context) *eager.Tensor {
	now := eager.NewSnapshot(m.variable) // after a read, the first step would copy the variable
	defer now.Close()
	x := now.Local(m.variable)
	if _, placed := parallel.DeviceOf(x); placed || x.IsParallel() {
		return c.ZerosLike(x)
	}
	if m.divided {
		return placement.ZerosByTask(c, eager.Spec{DType: x.DType(), Shape: m.variable.Shape()})
	}
	zeros, err := eager.NewBuffer(eager.Spec{DType: x.DType(), Shape: m.variable.Shape()})
	if err != nil {
		return eager.Fail(err)
	}
	return eager.Borrow(zeros)
}
