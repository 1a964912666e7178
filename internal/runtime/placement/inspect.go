package placement

import (
	"errors"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/split"
)

// Inspect traces a body, which computes nothing and involves no other task. It shows each op to see, with
// the variable that each input was read from, or nil.
func Inspect(
	c *eager.Context, in []*eager.Tensor, body func(in []*eager.Tensor) error,
	see func(o eager.Op, in, out []*eager.Tensor, from []*eager.Variable),
) error {
	err := c.Err()
	// Outdated only traces, and the error keeps it from doing so again.
	_, _ = c.Outdated(eager.NewFunction("inspect", func(_ *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		c.With(inspector{see, map[*eager.Tensor]*eager.Variable{}}, func() { err = body(in) })
		return nil, errors.ErrUnsupported
	}), nil, in...)
	return err
}

type inspector struct {
	see   func(o eager.Op, in, out []*eager.Tensor, from []*eager.Variable)
	reads map[*eager.Tensor]*eager.Variable
}

func (inspector) Tracks(*eager.Tensor) bool { return false }

func (inspector) Assign(c *eager.Context, v *eager.Variable, value *eager.Tensor) error {
	return c.Assign(v, value)
}

func (i inspector) Read(c *eager.Context, v *eager.Variable) *eager.Tensor {
	x := c.Read(v)
	i.reads[x] = v
	return x
}

func (i inspector) Apply(c *eager.Context, o eager.Op, in []*eager.Tensor) []*eager.Tensor {
	out, from := c.Apply(o, in...), make([]*eager.Variable, len(in))
	for k, x := range in {
		from[k] = i.reads[x]
	}
	i.see(o, in, out, from)
	return out
}

// Joins reports whether an op has to bring the parts of one of its inputs together.
func Joins(c *eager.Context, o eager.Op, in []*eager.Tensor, input int) bool {
	values := make([]*layout.Value, len(in))
	for i, x := range in {
		values[i] = layout.ValueOf(x)
	}
	if _, loops := o.(mesh.Program); loops || !split.Applies(o, values) {
		return false
	}
	recipe, _ := mesh.RunnerOf(c).Recipe(o, values) // the op itself reports an error
	return recipe.Joins(input)
}
