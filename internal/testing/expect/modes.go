package expect

import (
	"testing"

	"github.com/pdev/pdev/eager"
)

// Body is the body of a function.
type Body = func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error)

// Caller runs a body.
type Caller func(c *eager.Context, in ...*eager.Tensor) ([]*eager.Tensor, error)

// BothModes runs a test op by op, and then traced.
func BothModes(t *testing.T, test func(t *testing.T, eagerly bool)) {
	t.Run("eager", func(t *testing.T) { test(t, true) })
	t.Run("traced", func(t *testing.T) { test(t, false) })
}

// Prepare returns a caller of the body, which runs it op by op or as one function.
func Prepare(eagerly bool, body Body) Caller {
	if eagerly {
		return func(c *eager.Context, in ...*eager.Tensor) ([]*eager.Tensor, error) { return body(c, in) }
	}
	f := eager.NewFunction("test", body)
	return func(c *eager.Context, in ...*eager.Tensor) ([]*eager.Tensor, error) { return c.Call(f, in...) }
}
