package eager

import "github.com/pdev/pdev/internal/mesh"

// Scope runs f, and then takes back the memory of the tensors that the context made
// meanwhile, for the next scope to use. That frees an eager loop from the garbage
// collector's pace. Values that are assigned to variables or passed to
// [Context.Keep] stay; using any other afterwards is [ErrReleased].
func (c *Context) Scope(f func() error) error {
	pool := &c.runner().Pool
	mark, first := pool.Open(), len(c.scoped)
	c.scopes++
	defer func() {
		c.scopes--
		for _, t := range c.scoped[first:] {
			if !t.kept {
				*t.value(), t.err = mesh.Value{}, ErrReleased
			}
		}
		clear(c.scoped[first:])
		c.scoped = c.scoped[:first]
		pool.Close(mark)
	}()
	return f()
}

// Keep makes t outlive the open scopes, and returns it.
func (c *Context) Keep(t *Tensor) *Tensor {
	if c.scopes > 0 && t.Err() == nil {
		for i := len(c.scoped) - 1; i >= 0; i-- {
			if c.scoped[i] == t { // only then is t ours to change
				t.kept = true
				c.runner().Pool.Detach(t.value())
				break
			}
		}
	}
	return t
}

// adopt gives a new tensor to the innermost scope, if there is one.
func (c *Context) adopt(t *Tensor) *Tensor {
	if c.scopes > 0 {
		c.scoped = append(c.scoped, t)
	}
	return t
}
