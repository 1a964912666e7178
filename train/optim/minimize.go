package optim

import (
	"cmp"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/tape"
)

// Minimize takes one [Optimizer.Step] along the gradient of a loss, and returns that loss. One that is
// not finite, or has such a gradient, is [eager.ErrNonFinite], and changes nothing.
func (o *Optimizer) Minimize(c *eager.Context, loss func(c *eager.Context) *eager.Tensor) (*eager.Tensor, error) {
	vars := make([]*eager.Variable, len(o.members))
	for i, m := range o.members {
		vars[i] = m.variable
	}
	var value *eager.Tensor
	err := c.Transaction(func() (err error) {
		var grads []*eager.Tensor
		value, grads, err = tape.Gradient(c, vars, loss)
		if err != nil {
			return err
		}
		err = c.AssertFinite(value, "the loss")
		for _, grad := range grads {
			if grad != nil {
				err = cmp.Or(err, c.AssertFinite(grad, "a gradient"))
			}
		}
		if err != nil {
			return err
		}
		return o.Step(c, grads)
	})
	return value, err
}
