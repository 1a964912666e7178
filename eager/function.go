package eager

import "github.com/pdev/pdev/internal/mesh"

// Function is a body that is traced.
type Function struct {
	name string
	body func(c *Context, in []*Tensor) ([]*Tensor, error)
}

// NewFunction returns a function.
func NewFunction(name string, body func(c *Context, in []*Tensor) ([]*Tensor, error)) *Function {
	return &Function{name: name, body: body}
}

// Call runs a function.
func (c *Context) Call(f *Function, in ...*Tensor) (out []*Tensor, err error) {
	err = c.Transaction(func() error {
		if err := firstError(in); err != nil {
			return err
		}
		types := make([]mesh.Value, len(in))
		for i, t := range in {
			types[i] = t.value().Type()
		}
		t, err := c.record(f.name, f.body, types)
		if err == nil {
			out, err = t.replay(c, in)
		}
		return err
	})
	return out, err
}
