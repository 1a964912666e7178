package eager

import (
	"fmt"
	"sync/atomic"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
)

// scopeIDs numbers the contexts that use scopes. A number fits in a tensor's padding,
// where a pointer would make every tensor larger.
var scopeIDs atomic.Uint32

var released = &absence{err: ErrReleased}

// Scope runs f, and then takes back the memory of the tensors that the context made
// meanwhile, for the next scope to use. That frees an eager loop from the garbage
// collector's pace. Values that are assigned to variables or passed to
// [Context.Keep] stay; using any other afterwards is [ErrReleased].
func (c *Context) Scope(f func() error) error {
	if f == nil {
		return fmt.Errorf("%w: Scope was given a nil closure", ErrValue)
	}
	for c.scopeID == 0 {
		c.scopeID = scopeIDs.Add(1)
	}
	pool := &c.runner().Pool
	mark, first := pool.Open(), len(c.scoped)
	c.scopes++
	defer func() {
		c.scopes--
		for _, t := range c.scoped[first:] {
			if t.scope != 0 {
				*t.value(), t.absent = layout.Value{}, released
			}
		}
		clear(c.scoped[first:])
		c.scoped = c.scoped[:first]
		pool.Close(mark)
	}()
	return c.explainPanic(f)
}

// Keep makes t outlive the context's open scopes, and returns it. If t is on borrowed memory,
// it gets a copy of its own.
func (c *Context) Keep(t *Tensor) *Tensor {
	if t.Err() == nil && t.lent {
		if err := array.Reserve(t.value().LocalBytes(), "a copy of the tensor"); err != nil {
			return Fail(c.noteFailure(fmt.Errorf("Keep: %w", err)))
		}
		*t.value(), t.lent = t.value().Clone(), false
	}
	return c.detach(t)
}

// detach takes t out of the context's scopes.
func (c *Context) detach(t *Tensor) *Tensor {
	if t.Err() == nil && t.scope != 0 && t.scope == c.scopeID {
		t.scope = 0
		c.runner().Pool.Detach(t.value())
	}
	return t
}

// inOthersScope reports whether another context will take t's memory back. Whatever
// c makes must then not share that memory.
func (c *Context) inOthersScope(t *Tensor) bool { return t.scope != 0 && t.scope != c.scopeID }

// newResult returns an empty tensor, which belongs to the innermost scope if there is one.
func (c *Context) newResult() *Tensor {
	if c.scopes == 0 {
		return new(Tensor)
	}
	// A scope's tensors are allocated several at a time. One that is kept holds on
	// to its neighbours, but by then they hold no memory.
	if len(c.spare) == 0 {
		c.spare = make([]Tensor, 21) // which fill a size class of the allocator
	}
	t := &c.spare[0]
	t.scope = c.scopeID
	c.spare, c.scoped = c.spare[1:], append(c.scoped, t)
	return t
}

// newList returns room for a call's results. In a scope, lists too are allocated several at a time.
func (c *Context) newList(n int) []*Tensor {
	if c.scopes == 0 {
		return make([]*Tensor, n)
	}
	if len(c.spareLists) < n {
		c.spareLists = make([]*Tensor, max(n, 64))
	}
	list := c.spareLists[:n:n]
	c.spareLists = c.spareLists[n:]
	return list
}
