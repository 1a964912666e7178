package optim

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
)

// Optimizer applies an [Algorithm] to a list of variables, and perhaps others to more.
type Optimizer struct {
	members  []member
	has      map[*eager.Variable]bool
	baseRate float64
	rate     *eager.Variable
	counted  bool // some rule needs the counts of steps

	growing sync.Mutex
	steps   *eager.Variable // a count for each variable, so that one op advances all; see counts
}

// member is a variable, with how it is updated.
type member struct {
	variable *eager.Variable
	rule     rule
	names    []string // of the moments, sorted
	moments  map[string]*eager.Variable
	divided  bool // each task updates its own rows
}

// New returns an optimizer for float variables, each listed once.
func New(c *eager.Context, a Algorithm, vars []*eager.Variable) (*Optimizer, error) {
	r, err := ruleOf(a)
	if err != nil {
		return nil, err
	}
	o := &Optimizer{
		has:      map[*eager.Variable]bool{},
		baseRate: r.rate,
		rate:     eager.NewVariable("rate", eager.Scalar(r.rate)),
		steps:    eager.NewVariable("steps", eager.FromSlice([]int64{})),
	}
	if err := o.Add(c, a, vars); err != nil {
		return nil, err
	}
	return o, nil
}

// Add appends a group of variables with an algorithm of their own. Their rate stays in
// proportion to the first algorithm's. A step that was traced before must be traced anew.
func (o *Optimizer) Add(c *eager.Context, a Algorithm, vars []*eager.Variable) error {
	return o.add(c, a, vars, false)
}

func (o *Optimizer) add(c *eager.Context, a Algorithm, vars []*eager.Variable, divided bool) error {
	r, err := ruleOf(a)
	if err != nil {
		return err
	}
	members, listed := o.members, map[*eager.Variable]bool{}
	for _, v := range vars {
		switch {
		case v.Err() != nil:
			return fmt.Errorf("optim: %w", v.Err())
		case !v.DType().IsFloat():
			return fmt.Errorf("optim: %w: variable %q holds %v", eager.ErrDType, v.Name(), v.DType())
		case o.has[v] || listed[v]:
			return fmt.Errorf("optim: %w: variable %q is listed twice", eager.ErrValue, v.Name())
		}
		m := member{variable: v, rule: r, divided: divided}
		if err := m.start(c, len(members)); err != nil {
			return fmt.Errorf("optim: %w", err)
		}
		members, listed[v] = append(members, m), true
	}
	maps.Copy(o.has, listed)
	o.members, o.counted = members, o.counted || r.counted
	return nil
}

// Remove drops variables and their moments. The others keep their order and their state.
// A step that was traced before must be traced anew.
func (o *Optimizer) Remove(vars []*eager.Variable) error {
	before, err := eager.ToSlice[int64](eager.NewContext().Read(o.counts()))
	if err != nil {
		return fmt.Errorf("optim: %w", err)
	}
	for _, v := range vars {
		delete(o.has, v)
	}
	var members []member
	var counts []int64
	for i, m := range o.members {
		if o.has[m.variable] {
			members, counts = append(members, m), append(counts, before[i])
		}
	}
	o.members, o.steps = members, eager.NewVariable("steps", eager.FromSlice(counts))
	return nil
}

// counts returns the variable with each member's count of steps. It grows here and not in Add,
// where adding variables one by one would copy it for each.
func (o *Optimizer) counts() *eager.Variable {
	o.growing.Lock()
	defer o.growing.Unlock()
	if o.steps.Err() == nil && o.steps.Shape()[0] < len(o.members) {
		c := eager.NewContext()
		zeros := eager.FromSlice(make([]int64, len(o.members)-o.steps.Shape()[0]))
		o.steps = eager.NewVariable("steps", c.Concat(0, c.Read(o.steps), zeros))
	}
	return o.steps
}

// start makes the member's moments.
func (m *member) start(c *eager.Context, index int) error {
	first := byName{}
	if m.rule.start != nil {
		first = m.rule.start(c, m.read(c, m.variable))
	}
	m.names, m.moments = slices.Sorted(maps.Keys(first)), map[string]*eager.Variable{}
	if m.rule.start == nil {
		m.names = slices.Sorted(slices.Values(m.rule.moments))
	}
	for _, name := range m.names {
		value, title := first[name], fmt.Sprintf("%d.%s", index, name)
		if m.rule.start == nil {
			value = m.zeros(c)
		}
		if m.divided && slices.Equal(value.Shape(), m.variable.Shape()) {
			m.moments[name] = eager.NewDividedVariable(c, title, value)
		} else {
			m.moments[name] = eager.NewVariable(title, value)
		}
		if err := m.moments[name].Err(); err != nil {
			return err
		}
	}
	return nil
}

// Step updates the variables, given a gradient for each, as one transaction. A nil
// gradient leaves its variable, with its moments and its step count, alone.
func (o *Optimizer) Step(c *eager.Context, grads []*eager.Tensor) error {
	for {
		if err := o.step(c, grads); !errors.Is(err, eager.ErrConflict) {
			return err
		}
	}
}

func (o *Optimizer) step(c *eager.Context, grads []*eager.Tensor) error {
	return c.Transaction(func() error {
		if len(grads) != len(o.members) {
			return fmt.Errorf("optim: %w: %d gradients for %d variables", eager.ErrShape, len(grads), len(o.members))
		}
		var steps *eager.Tensor
		if o.counted {
			counts := o.counts()
			steps = c.Add(c.Read(counts), present(grads))
			if err := c.Assign(counts, steps); err != nil {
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
	m := o.members[i]
	moments := make(map[string]*eager.Tensor, len(m.names))
	for _, name := range m.names {
		moments[name] = m.read(c, m.moments[name])
	}
	var step *eager.Tensor
	if m.rule.counted {
		step = c.Squeeze(c.Slice(steps, 0, i, i+1), 0)
	}
	if m.rule.rate != o.baseRate {
		rate = c.Scale(rate, m.rule.rate/o.baseRate)
	}
	if m.divided && slices.Equal(grad.Shape(), m.variable.Shape()) {
		grad = parallel.SplitByTask(c, grad)
	}
	err := c.Assign(m.variable, m.rule.update(c, m.read(c, m.variable), grad, rate, step, moments))
	for _, name := range m.names {
		err = cmp.Or(err, c.Assign(m.moments[name], moments[name]))
	}
	if err == nil && len(moments) > len(m.names) {
		return fmt.Errorf("optim: %w: the rule's Update set the state %q, and its Start gave only %q",
			eager.ErrValue, slices.Sorted(maps.Keys(moments)), m.names)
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

// BaseRate returns the first algorithm's learning rate, which a [Schedule] scales.
func (o *Optimizer) BaseRate() float64 { return o.baseRate }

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
	state := map[string]*eager.Variable{"rate": o.rate, "steps": o.counts()}
	for i, m := range o.members {
		for name, moment := range m.moments {
			state[fmt.Sprintf("%d.%s", i, name)] = moment
		}
	}
	return state
}
