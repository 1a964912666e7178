package eager

import (
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/internal/runtime/split"
)

// To every op a split tensor is one whole tensor; the runtime beneath the layers sees to that. This file has
// the few places where a split tensor is turned into another kind, which is an op that the layers must see.

// partsForParallel returns an op's inputs. If one is parallel, each split input is replaced by the
// parallel tensor of its parts.
func (c *Context) partsForParallel(o Op, in []*Tensor) []*Tensor {
	var anySplit, anyParallel bool
	for _, t := range in {
		if v := t.value(); !v.Plain() {
			anySplit = anySplit || v.Split().IsSet()
			anyParallel = anyParallel || v.Layout().Parallel()
		}
	}
	if !anySplit || !anyParallel {
		return in
	}
	switch o.(type) {
	case op.Passer, layout.Router, mesh.Program:
		return in
	}
	parts := slices.Clone(in)
	for i, t := range in {
		if part := c.partsOf(t); part.Err() == nil { // if that fails, the op itself will report the cause
			parts[i] = part
		}
	}
	return parts
}

// partsOf returns the parallel tensor of a split one's parts, and any other as it is.
func (c *Context) partsOf(t *Tensor) *Tensor {
	if s := split.Of(t.value(), c.runner().Topology()); s.IsSet() && s.Topology != nil {
		return c.Apply(split.Move{To: s, Parts: true}, t)[0]
	}
	return t
}

// unsplitFor converts a value to the form in which the variable holds it: whole, parallel or divided.
func (c *Context) unsplitFor(v *Variable, value *Tensor) *Tensor {
	switch {
	case v.Err() != nil || value.Err() != nil:
		return value
	case c.assignsParts(v) && array.Same(value.spec(), v.typ.Spec):
		return c.splitByTask(value)
	case !value.value().Split().IsSet():
		return value
	case v.typ.Layout().Parallel():
		return c.partsOf(value)
	}
	return c.Apply(split.Move{}, value)[0]
}

// gather returns all of a tensor that is split over tasks, each of which must call it.
func gather(v *layout.Value) (Buffer, error) {
	stored := v.Stored()
	r := new(Context).runner()
	r.Mesh = &mesh.Mesh{Topology: stored.Layout().Topology}
	if r.Mesh.Closed() {
		return Buffer{}, layout.ErrClosed
	}
	s := v.Split()
	join := layout.Regroup{Label: split.Join, Axis: s.Axis, Repeat: s.Repeat, Gathers: true}
	whole, _, err := r.Run(join, []*layout.Value{&stored}, []layout.Value{layout.Shared(v.Array)})
	if err != nil {
		return Buffer{}, err
	}
	return whole[0].Array, nil
}
