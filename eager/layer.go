package eager

import (
	"fmt"
	"sync/atomic"
)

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
// context, f cannot bypass the layer by way of an outer variable. If the layer or f is nil,
// it runs nothing, and fails the enclosing transaction.
func (c *Context) With(layer Layer, f func()) {
	if layer == nil || f == nil {
		_ = c.failStep(fmt.Errorf("%w: With was given a nil layer or closure", ErrValue))
		return
	}
	entry := c.entryFor(layer)
	entry.layer, entry.below = layer, c.top
	c.top = entry
	if w, ok := layer.(watcher); ok {
		defer entry.watch(w)()
	}
	defer func() {
		c.top = entry.below
		entry.layer, entry.below = nil, nil // tensors point to the entry, and must not keep a tape alive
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
	if t.Err() == nil && (t.origin == nil || t.unseen) && e.layer.Tracks(t) {
		t.origin, t.stray, t.unseen = e, false, false
	}
	return t
}

// tracks reports whether this layer, or one below it, tracks t.
func (e *layerEntry) tracks(t *Tensor) bool {
	return e != nil && (e.layer.Tracks(t) || e.below.tracks(t))
}

// isElsewhere reports whether the layer, which may be nil, is now on another context than c.
func (e *layerEntry) isElsewhere(c *Context) bool {
	return e != nil && e.context != c && !e.popped.Load()
}

// resumer is a layer that may be pushed again, and then still tracks the tensors of the time before.
type resumer interface {
	// Entry returns a place that the layer keeps for the context.
	Entry() *any
}

// entryFor gives a layer that resumes its old entry, to which its tensors point.
func (c *Context) entryFor(layer Layer) *layerEntry {
	r, resumes := layer.(resumer)
	if !resumes {
		return &layerEntry{context: c}
	}
	entry, _ := (*r.Entry()).(*layerEntry)
	if entry == nil || entry.context != c || !entry.popped.Swap(false) {
		entry = &layerEntry{context: c}
		*r.Entry() = entry
	}
	return entry
}

// watcher is a layer that takes derivatives.
type watcher interface {
	// Announce passes each of its sources, a *Tensor or a *Variable, to notice: those that it has
	// now, and any that it gains while it is on the context.
	Announce(notice func(source any))
}

// watch tells each of the layer's sources that it is being watched, until stop is called.
func (e *layerEntry) watch(w watcher) (stop func()) {
	type watched struct {
		by     *atomic.Pointer[layerEntry]
		before *layerEntry
	}
	list := make([]watched, 0, 32)
	w.Announce(func(source any) {
		switch s := source.(type) {
		case *Variable:
			list = append(list, watched{&s.watcher, s.watcher.Swap(e)})
		case *Tensor:
			list = append(list, watched{&s.watcher, s.watcher.Swap(e)})
		}
	})
	return func() {
		for _, w := range list {
			if w.before != nil && w.before.popped.Load() {
				w.before = nil // a source must not keep a context alive
			}
			w.by.CompareAndSwap(e, w.before)
		}
	}
}

// markUnseen notes in the outputs of a read or a compiled call that they come from a variable or a tensor
// which a layer of another context is watching. That layer would take them for constants, so
// using them there is an error while it lasts. Anywhere else they are ordinary.
func (c *Context) markUnseen(out []*Tensor, variables []*Variable, operands ...[]*Tensor) {
	var source *layerEntry
	for _, v := range variables {
		if w := v.watcher.Load(); w.isElsewhere(c) {
			source = w
		}
	}
	for _, list := range operands {
		for _, t := range list {
			if w := t.watcher.Load(); w.isElsewhere(c) {
				source = w
			} else if t.unseen && !t.origin.popped.Load() {
				source = t.origin
			}
		}
	}
	for i := 0; source != nil && i < len(out); i++ {
		if out[i].DType().IsFloat() {
			out[i].origin, out[i].stray, out[i].unseen = source, true, true
		}
	}
}
