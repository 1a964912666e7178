package eager

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/graph"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/split"
)

// ScanOptions configures [Context.Scan].
type ScanOptions struct {
	// Reverse goes from the last step to the first. The results keep the order of the inputs.
	Reverse bool
	// Steps is the number of steps, if there are no sequences to give it.
	Steps int
}

// Scan is a loop whose plan does not grow with its length. For each place along the first
// axis of the sequences xs, step is given the carry, which starts as init, and that element
// of each sequence. It returns the next carry, with the same dtypes and shapes, and any
// results. Scan returns the last carry, and the results stacked along a new first axis.
//
// Step is traced, as a function's body is, so its Go code runs once. It may use tensors from
// outside, and read and assign variables; all get their derivatives, of any order. The
// backward pass keeps each step's carry, and computes the rest of the step again.
func (c *Context) Scan(
	init, xs []*Tensor, o ScanOptions, step func(c *Context, carry, x []*Tensor) (next, y []*Tensor),
) (last, ys []*Tensor, err error) {
	last, ys, err = c.scanClosure(init, xs, o, step)
	if err != nil {
		return nil, nil, c.noteFailure(fmt.Errorf("Scan: %w", err))
	}
	return last, ys, nil
}

// scanClosure traces step, and turns all that it uses from outside into inputs of the loop. The variables
// that it assigns become further carries.
func (c *Context) scanClosure(
	init, xs []*Tensor, o ScanOptions, step func(*Context, []*Tensor, []*Tensor) (next, y []*Tensor),
) (last, ys []*Tensor, err error) {
	if err := cmp.Or(c.Err(), firstError(init), firstError(xs)); err != nil {
		return nil, nil, err
	}
	if step == nil {
		return nil, nil, fmt.Errorf("%w: the step is nil", ErrValue)
	}
	l := loopInputs{ScanOptions: o, carries: slices.Clone(init), xs: slices.Clone(xs)}
	if err := l.prepare(c); err != nil {
		return nil, nil, err
	}
	t, err := c.record("step", func(c *Context, in []*Tensor) ([]*Tensor, error) {
		next, y := step(c, in[:len(init):len(init)], in[len(init):])
		if len(next) != len(init) {
			return nil, cmp.Or(firstError(next),
				fmt.Errorf("%w: the step returns %d carries, and was given %d", ErrShape, len(next), len(init)))
		}
		return slices.Concat(next, y), nil
	}, l.types())
	if err != nil {
		return nil, nil, err
	}

	g := t.graph
	carried, fixed := slices.Clone(g.Inputs[:len(init)]), slices.Clone(g.Constants)
	next := slices.Clone(g.Outputs[:len(init)])
	l.fixed = slices.Clone(t.captures)
	var assigned []*Variable
	for i, state := range g.States {
		if value := c.Read(t.variables[i]); state.After == nil {
			fixed, l.fixed = append(fixed, state.Before), append(l.fixed, value)
		} else {
			carried, l.carries = append(carried, state.Before), append(l.carries, value)
			next, assigned = append(next, state.After), append(assigned, t.variables[i])
		}
	}
	sources, results := slices.Concat(carried, g.Inputs[len(init):], fixed), slices.Concat(next, g.Outputs[len(init):])
	last, ys, err = l.run(c, func(c *Context, in []*Tensor) ([]*Tensor, error) {
		return replayNodes(c, g, nil, sources, in, results)
	})
	for i := 0; err == nil && i < len(assigned); i++ {
		err = c.Assign(assigned[i], last[len(init)+i])
	}
	if err != nil {
		return nil, nil, err
	}
	return last[:len(init):len(init)], ys, nil
}

// replayNodes applies a graph's ops, given tensors for its constants and for other sources,
// and returns some of its values.
func replayNodes(
	c *Context, g *graph.Graph, captures []*Tensor, sources []*graph.Value, in []*Tensor, results []*graph.Value,
) ([]*Tensor, error) {
	tensors := make(map[*graph.Value]*Tensor, len(g.Nodes))
	for i, t := range captures {
		tensors[g.Constants[i]] = t
	}
	for i, v := range sources {
		tensors[v] = in[i]
	}
	for _, node := range g.Nodes {
		if err := replayNode(c, node, tensors); err != nil {
			return nil, err
		}
	}
	out := lookUp(tensors, results)
	return out, firstError(out)
}

// loopInputs is the operands of a loop. Its body takes the carries, an element of each
// sequence and the fixed tensors, and nothing else. It returns the next carries, then its results.
type loopInputs struct {
	ScanOptions
	carries, xs, fixed []*Tensor
}

// prepare finds the number of steps, and joins a sequence whose steps are on different devices.
func (l *loopInputs) prepare(c *Context) error {
	if l.Steps < 0 {
		return fmt.Errorf("%w: Steps is %d", ErrValue, l.Steps)
	}
	for i, x := range l.xs {
		if x.Rank() == 0 || x.spec().Shape[0] < 0 && x.IsParallel() {
			return fmt.Errorf("%w: sequence %d is %v, and needs a first axis with one size on all devices",
				ErrShape, i, x.spec())
		}
		if steps := x.spec().Shape[0]; i == 0 && l.Steps == 0 {
			l.Steps = steps
		} else if steps != l.Steps {
			return fmt.Errorf("%w: sequence %d has %d steps, not %d", ErrShape, i, steps, l.Steps)
		}
		if s := x.value().Split(); s.IsSet() && s.Axis == 0 {
			l.xs[i] = c.Apply(split.Move{}, x)[0]
		}
	}
	return firstError(l.xs)
}

// types returns the types of the body's inputs.
func (l *loopInputs) types() (types []layout.Value) {
	for i, t := range slices.Concat(l.carries, l.xs, l.fixed) {
		types = append(types, t.value().Type())
		if isSequence := i >= len(l.carries) && i < len(l.carries)+len(l.xs); isSequence {
			types[i] = reshapeType(&types[i], -1, func(shape []int) []int { return shape[1:] })
		}
	}
	return types
}

// reshapeType returns a type with other shapes, in which the axes have moved by so many places.
func reshapeType(v *layout.Value, moved int, reshape func([]int) []int) layout.Value {
	if s := v.Split(); s.IsSet() {
		return layout.SplitType(Spec{DType: v.DType, Shape: reshape(v.Shape)}, s.On(s.Axis+moved))
	}
	leaves := make([]Buffer, v.Leaves())
	for i := range leaves {
		leaves[i].Spec = Spec{DType: v.DType, Shape: reshape(v.Leaf(i).Shape)}
	}
	return layout.NewValue(v.Layout(), leaves)
}

// run applies the loop with a body.
func (l *loopInputs) run(
	c *Context, body func(*Context, []*Tensor) ([]*Tensor, error),
) (last, ys []*Tensor, err error) {
	o := &scanOp{Steps: l.Steps, Reverse: l.Reverse, carries: len(l.carries), xs: len(l.xs)}
	o.history = c.top != nil || c.trace != nil
	// A carry that starts shared may come back split, or per-device. Then it must start that way too, so
	// trace again until nothing changes.
	for settled := false; !settled; {
		if err := firstError(slices.Concat(l.carries, l.xs, l.fixed)); err != nil {
			return nil, nil, err
		}
		o.body, err = c.record("Scan", o.keepingTypes(body), l.types())
		if err != nil {
			return nil, nil, err
		}
		settled = true
		for i, carry := range l.carries {
			if next := &o.body.graph.Outputs[i].Content; spread(next) > spread(carry.value()) {
				l.carries[i], settled = c.heldLike(carry, newTensor(next.Type())), false
			}
		}
	}
	if o.body.transient || len(o.body.variables) > 0 {
		return nil, nil, fmt.Errorf("%w: a gradient rule in the step uses a tensor or a variable "+
			"that it was not given", ErrTraced)
	}
	for k, v := range o.body.graph.Outputs {
		o.outputs = append(o.outputs, v.Content.Type())
		if k >= o.carries {
			o.outputs[k] = reshapeType(&v.Content, 1, func(shape []int) []int {
				return slices.Concat([]int{o.Steps}, shape)
			})
			if err := array.Check(o.outputs[k].Spec); err != nil {
				return nil, nil, err
			}
		}
	}
	out := c.Apply(o, slices.Concat(l.carries, l.xs, l.fixed)...)
	if err := firstError(out); err != nil {
		return nil, nil, err
	}
	if o.history {
		out = out[:len(out)-o.carries]
	}
	return out[:o.carries:o.carries], slices.Clip(out[o.carries:]), nil
}

// keepingTypes wraps a body so that each next carry has the placement of the one that came in, unless it
// is spread further. If the loop keeps a history, the carries that came in are added to the results.
func (o *scanOp) keepingTypes(
	body func(*Context, []*Tensor) ([]*Tensor, error),
) func(*Context, []*Tensor) ([]*Tensor, error) {
	return func(c *Context, in []*Tensor) ([]*Tensor, error) {
		out, err := body(c, in)
		if err != nil {
			return nil, err
		}
		for i, carry := range in[:o.carries] {
			have, want := out[i].value(), carry.value()
			if spread(have) <= spread(want) && have.DType == want.DType && array.Compatible(have.Shape, want.Shape) {
				out[i] = c.heldLike(out[i], carry)
				have = out[i].value()
			}
			switch {
			case out[i].Err() != nil:
			case have.DType != want.DType:
				return nil, fmt.Errorf("%w: carry %d is %v, and the step makes it %v",
					ErrDType, i, want.Spec, have.Spec)
			case spread(have) <= spread(want) && !layout.SameType(have, want),
				len(have.Shape) != len(want.Shape),
				have.Layout() == nil && !slices.Equal(have.Shape, want.Shape) && have.Size() >= 0:
				return nil, fmt.Errorf("%w: carry %d is %v, and the step makes it %v",
					ErrShape, i, want.Spec, have.Spec)
			}
		}
		if o.history {
			out = append(out, in[:o.carries]...)
		}
		return out, nil
	}
}

// spread orders the placements: shared, split, placed, parallel, and nested.
func spread(v *layout.Value) int {
	switch where := v.Layout(); {
	case where.Parallel():
		return 2 + where.Leaves()
	case where != nil:
		return 2
	case v.Split().IsSet():
		return 1
	}
	return 0
}

// heldLike returns x with the placement of like, which is spread at least as far.
func (c *Context) heldLike(x, like *Tensor) *Tensor {
	switch want := like.value(); {
	case layout.SameType(x.value(), want):
		return x
	case want.Layout() == nil && want.Size() >= 0:
		return c.Apply(split.Move{To: want.Split()}, x)[0]
	}
	return c.BroadcastLike(x, like)
}
