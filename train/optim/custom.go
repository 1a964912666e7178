package optim

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/iface"
)

// Rule is an optimizer of your own, written with ops for one parameter. [Custom] makes an
// [Algorithm] of it, which runs traced, and whose state checkpoints keep.
//
// Its type and exported fields, or else its method String, are the settings that a run
// must share with the checkpoint that it resumes.
type Rule interface {
	// Start returns a parameter's first state, by name: any tensors, or none.
	Start(c *eager.Context, weight *eager.Tensor) map[string]*eager.Tensor
	// Update returns the new weight, and replaces the tensors of u.State that change. In a
	// traced step it is called once, so all that changes between steps belongs in the state.
	Update(c *eager.Context, u Update) *eager.Tensor
}

// Update is what a [Rule] is given for one parameter in one step.
type Update struct {
	Weight, Gradient *eager.Tensor
	// Rate is the scheduled learning rate, a scalar of the weight's dtype.
	Rate *eager.Tensor
	// Step counts the parameter's updates from 1, as an int64 scalar.
	Step  *eager.Tensor
	State map[string]*eager.Tensor
}

// Custom is the [Algorithm] of a [Rule].
type Custom struct {
	Rule Rule
	Rate float64 // 0: 0.001
	// Whole keeps all of the rule's state on every task of a cluster. Otherwise the rule is given
	// tensors whose rows are split over the tasks, unless one of its ops needs all rows together.
	Whole bool
}

// String implements [Algorithm].
func (a Custom) String() string {
	var settings string
	if s, ok := a.Rule.(fmt.Stringer); ok && !iface.IsNil(a.Rule) {
		settings = s.String()
	} else {
		fields, _ := json.Marshal(a.Rule) // what JSON cannot hold goes unchecked, as code does
		settings = fmt.Sprintf("%T%s", a.Rule, fields)
	}
	return fmt.Sprintf("%s at rate %v", settings, cmp.Or(a.Rate, defaultRate))
}

func (a Custom) rule() (rule, error) {
	if iface.IsNil(a.Rule) {
		return rule{}, fmt.Errorf("optim: %w: Custom has no Rule", eager.ErrValue)
	}
	r := rule{rate: cmp.Or(a.Rate, defaultRate), counted: true, start: a.Rule.Start}
	r.update = func(c *eager.Context, w, grad, rate, step *eager.Tensor, state map[string]*eager.Tensor) *eager.Tensor {
		if err := grad.Err(); err != nil {
			return grad
		}
		return a.Rule.Update(c, Update{
			Weight: w, Gradient: grad, Rate: c.Cast(rate, w.DType()), Step: step, State: state,
		})
	}
	return r, check("learning rate", a.Rate)
}
