package eager

import "sync/atomic"

// Layer intercepts a context's ops and its use of variables, as a tape does. While
// a method runs, the context is without this layer and those pushed after it, so
// the same call on c passes the work on. Inputs never carry an error.
//
// Beneath all layers the context computes, on one device or fanned out to many,
// or else records a trace. Each op gives new tensors, and so does each Read, so
// a layer can tell tensors apart by their pointers.
type Layer interface {
	Apply(c *Context, op Op, in []*Tensor) []*Tensor
	Read(c *Context, v *Variable) *Tensor
	Assign(c *Context, v *Variable, value *Tensor) error
	// Tracks reports whether the layer must see every op on t. A trace that captures
	// such a tensor is not cached, and computing with it on another context is an error.
	Tracks(t *Tensor) bool
}

type layerEntry struct {
	layer   Layer
	below   *layerEntry
	context *Context
	popped  atomic.Bool
}

// With runs f with a layer pushed on the context. Since that is the caller's own
// context, f cannot bypass the layer by way of an outer variable.
func (c *Context) With(layer Layer, f func()) {
	entry := &layerEntry{layer: layer, below: c.top, context: c}
	c.top = entry
	defer func() {
		c.top = entry.below
		entry.layer = nil // tensors point to the entry, and must not keep a tape alive
		entry.popped.Store(true)
	}()
	f()
}

// descend hides the innermost layer, until ascend.
func (c *Context) descend() *layerEntry {
	entry := c.top
	c.top = entry.below
	return entry
}

func (c *Context) ascend(entry *layerEntry) { c.top = entry }

func (c *Context) applyLayer(o Op, in []*Tensor) []*Tensor {
	entry := c.descend()
	defer c.ascend(entry)
	out := entry.layer.Apply(c, o, in)
	for _, t := range out {
		entry.mark(t)
	}
	return out
}

// mark notes in a new tensor that this layer tracks it.
func (e *layerEntry) mark(t *Tensor) *Tensor {
	if t.Err() == nil && t.origin == nil && e.layer.Tracks(t) {
		t.origin = e
	}
	return t
}

// tracks reports whether this layer, or one below it, tracks t.
func (e *layerEntry) tracks(t *Tensor) bool {
	return e != nil && (e.layer.Tracks(t) || e.below.tracks(t))
}
