package optim

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
)

// Optimizer applies an [Algorithm] to a list of variables.
type Optimizer struct {
	rule    rule
	vars    []*eager.Variable
	moments [][]*eager.Variable // by variable
	rate    *eager.Variable
	steps   *eager.Variable // a count for each variable, so that one op advances all
}

// New returns an optimizer for float variables, each listed once.
func New(c *eager.Context, a Algorithm, vars []*eager.Variable) (*Optimizer, error) {
	r, err := ruleOf(a)
	if err != nil {
		return nil, err
	}
	o := &Optimizer{
		rule:    r,
		vars:    slices.Clone(vars),
		moments: make([][]*eager.Variable, len(vars)),
		rate:    eager.NewVariable("rate", eager.Scalar(r.rate)),
		steps:   eager.NewVariable("steps", eager.FromSlice(make([]int64, len(vars)))),
	}
	seen := make(map[*eager.Variable]bool, len(vars))
	for i, v := range vars {
		switch {
		case v.Err() != nil:
			return nil, fmt.Errorf("optim: %w", v.Err())
		case !v.DType().IsFloat():
			return nil, fmt.Errorf("optim: %w: variable %q holds %v", eager.ErrDType, v.Name(), v.DType())
		case seen[v]:
			return nil, fmt.Errorf("optim: %w: variable %q is listed twice", eager.ErrValue, v.Name())
		}
		seen[v] = true
		for _, name := range r.moments {
			moment := eager.NewVariable(fmt.Sprintf("%d.%s", i, name), zerosLike(c, c.Read(v)))
			if err := moment.Err(); err != nil {
				return nil, fmt.Errorf("optim: %w", err)
			}
			o.moments[i] = append(o.moments[i], moment)
		}
	}
	return o, nil
}

// zerosLike leaves a shared tensor's zeros unwritten, so that they take no memory
// beside the variable's copy of them.
func zerosLike(c *eager.Context, x *eager.Tensor) *eager.Tensor {
	if _, placed := parallel.DeviceOf(x); placed || x.IsParallel() {
		return c.ZerosLike(x)
	}
	zeros, err := eager.NewBuffer(eager.Spec{DType: x.DType(), Shape: x.Shape()})
	if err != nil {
		return eager.Fail(err)
	}
	return eager.Borrow(zeros)
}

// Step updates the variables, given a gradient for each, as one transaction. A nil
// gradient leaves its variable, with its moments and its step count, alone.
func (o *Optimizer) Step(c *eager.Context, grads []*eager.Tensor) error {
	return c.Transaction(func() error {
		if len(grads) != len(o.vars) {
			return fmt.Errorf("optim: %w: %d gradients for %d variables", eager.ErrShape, len(grads), len(o.vars))
		}
		var steps *eager.Tensor
		if o.rule.counted {
			steps = c.Add(c.Read(o.steps), present(grads))
			if err := c.Assign(o.steps, steps); err != nil {
				return err
			}
		}
		rate := c.Read(o.rate)
		for i, grad := range grads {
			if grad == nil {
				continue
			}
			if err := o.update(c, i, grad, rate, steps); err != nil {
				return err
			}
		}
		return nil
	})
}

func (o *Optimizer) update(c *eager.Context, i int, grad, rate, steps *eager.Tensor) error {
	moments := make([]*eager.Tensor, len(o.moments[i]))
	for k, moment := range o.moments[i] {
		moments[k] = c.Read(moment)
	}
	var step *eager.Tensor
	if steps != nil {
		step = c.Squeeze(c.Slice(steps, 0, i, i+1), 0)
	}
	err := c.Assign(o.vars[i], o.rule.update(c, c.Read(o.vars[i]), grad, rate, step, moments))
	for k, moment := range o.moments[i] {
		err = cmp.Or(err, c.Assign(moment, moments[k]))
	}
	return err
}

// present returns 1 for each gradient that there is, and 0 for the others.
func present(grads []*eager.Tensor) *eager.Tensor {
	flags := make([]int64, len(grads))
	for i, grad := range grads {
		if grad != nil {
			flags[i] = 1
		}
	}
	return eager.FromSlice(flags)
}

// BaseRate returns the algorithm's learning rate, which a [Schedule] scales.
func (o *Optimizer) BaseRate() float64 { return o.rule.rate }

// SetRate sets the learning rate of later steps. Call it outside a traced function,
// which would keep the number that it first saw.
func (o *Optimizer) SetRate(c *eager.Context, rate float64) error {
	if err := check("learning rate", rate); err != nil {
		return err
	}
	return c.Assign(o.rate, eager.Scalar(rate))
}

// State returns the optimizer's own variables, for a checkpoint: "rate", "steps",
// and moments such as "0.exp_avg", which belongs to the first variable.
func (o *Optimizer) State() map[string]*eager.Variable {
	state := map[string]*eager.Variable{"rate": o.rate, "steps": o.steps}
	for _, moments := range o.moments {
		for _, moment := range moments {
			state[moment.Name()] = moment
		}
	}
	return state
}
