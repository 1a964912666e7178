package tape

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/eager"
)

// Custom returns forward's results on the inputs, with backward as their gradient
// for those inputs. Variables that forward reads, and tensors that it closes over,
// keep their ordinary gradient.
//
// In a traced function backward may run long after the body, so it must take the
// body's tensors from its arguments alone. Forward mode and higher derivatives come
// from differentiating it.
func Custom(
	c *eager.Context, inputs []*eager.Tensor, forward func(c *eager.Context, in []*eager.Tensor) []*eager.Tensor,
	backward Rule,
) ([]*eager.Tensor, error) {
	if forward == nil || backward == nil {
		return nil, fmt.Errorf("tape.Custom: %w", errNilClosure)
	}
	detached := c.Apply(detach{}, inputs...)
	if err := checkResults(detached); err != nil {
		return nil, err
	}
	marker := &attach{name: "Custom", rule: checked(backward)}
	return marker.apply(c, forward(c, detached), inputs)
}

// checked wraps a user's rule so that a gradient of the wrong count, shape or dtype is an error.
func checked(backward Rule) Rule {
	return func(c *eager.Context, a eager.Application, upstream []*eager.Tensor) []*eager.Tensor {
		fillZeros(c, upstream, a.Out)
		grads := backward(c, a, upstream)
		if err := checkGradients(grads, a); err != nil {
			return failures(err, len(a.In))
		}
		return grads
	}
}

// failures returns a failed tensor for each input, which is how a rule reports an error.
func failures(err error, inputs int) []*eager.Tensor {
	return slices.Repeat([]*eager.Tensor{eager.Fail(err)}, inputs)
}
