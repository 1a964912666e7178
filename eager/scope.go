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

// newResult returns an empty tensor, which belongs to the innermost scope if there is one.
func (c *Context) newResult() *Tensor {
	if c.scopes == 0 {
		return new(Tensor)
	}
	// A scope's tensors are allocated several at a time. One that is kept holds on
	// to its neighbours, but by then they hold no memory.
	if len(c.spare) == 0 {
		c.spare = make([]Tensor, 16)
	}
	t := &c.spare[0]
	c.spare, c.scoped = c.spare[1:], append(c.scoped, t)
	return t
}
