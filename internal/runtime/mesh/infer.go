package mesh

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Most ops compute each leaf of their outputs from the same leaf of their inputs.
// All that crosses devices is built from two other kinds: Router and Reducer.

// Router is an op that computes nothing: each leaf of an output is a run of
// elements in some leaf of an input. Within a task that costs no copy.
type Router interface {
	Route(in []*Value) ([]Route, error)
	// Gathers reports whether routing may need the other tasks.
	Gathers() bool
}

// Route is one output of a Router.
type Route struct {
	Layout *Layout
	Leaves []Source
}

// Source is where a leaf comes from. Input is -1 for a leaf that another task supplies.
type Source struct {
	Input, Leaf, Offset int
	Spec                array.Spec
}

// Type returns the route's value, without elements.
func (route Route) Type() Value {
	leaves := make([]array.Array, len(route.Leaves))
	for i, source := range route.Leaves {
		leaves[i].Spec = source.Spec
	}
	return NewValue(route.Layout, leaves)
}

// Sender returns the task that must send a leaf of the layout from, so that it
// can be a leaf of the layout to, or -1 if it is where it is needed.
func Sender(from *Layout, fromLeaf int, to *Layout, toLeaf int) int {
	if from == nil || from.Mesh.Cluster == nil {
		return -1
	}
	task := from.Mesh.Name(from.Devices[fromLeaf]).Task
	if to != nil && to.Mesh == from.Mesh && to.Mesh.Name(to.Devices[toLeaf]).Task == task {
		return -1
	}
	return task
}

// SpreadRoute returns the route that repeats or moves input i into a layout.
func SpreadRoute(v *Value, i int, to *Layout) (Route, error) {
	leaves, ok := Spread(v.Layout(), to)
	if !ok {
		return Route{}, fmt.Errorf("%w: a tensor that is %v cannot become %v", ErrPlacement, v.Layout(), to)
	}
	route := Route{to, make([]Source, len(leaves))}
	for k, leaf := range leaves {
		route.Leaves[k] = Source{Input: i, Leaf: leaf, Spec: v.Leaf(leaf).Spec}
	}
	return route, nil
}

// Reducer is an op that folds all leaves of each parallel input, in order, into
// a shared output.
type Reducer interface{ Reduction() collective.Op }

// Communicates reports whether other tasks may be waiting for this one in the op.
func Communicates(o op.Op) bool {
	if router, ok := o.(Router); ok {
		return router.Gathers()
	}
	_, ok := o.(Reducer)
	return ok
}

// Infer returns the types of an op's outputs.
func (r *Runner) Infer(o op.Op, in []*Value) ([]Value, error) {
	out, device, err := r.infer(o, in)
	if err != nil {
		return nil, r.Describe(o.Name(), Specs(in), device, op.Here(), err)
	}
	return out, nil
}

func (r *Runner) infer(o op.Op, in []*Value) (out []Value, device int, err error) {
	switch special := o.(type) {
	case op.Passer:
		for _, v := range in[:special.Passes(len(in))] {
			out = append(out, v.Type())
		}
	case Router:
		routes, err := special.Route(in)
		for _, route := range routes {
			out = append(out, route.Type())
		}
		return out, -1, err
	case Reducer:
		for _, v := range in {
			if err := r.checkReduction(v); err != nil {
				return nil, -1, err
			}
			out = append(out, Shared(array.Array{Spec: v.Spec}))
		}
	default:
		return r.inferLeaves(o, in)
	}
	return out, -1, nil
}

func (r *Runner) checkReduction(v *Value) error {
	if err := r.Accept(v); err != nil {
		return err
	}
	if v.DType == array.Bool {
		return fmt.Errorf("%w: bool has no arithmetic; cast it first", array.ErrDType)
	}
	for leaf := range v.Leaves() {
		if first, other := v.Leaf(0).Shape, v.Leaf(leaf).Shape; !slices.Equal(first, other) {
			return fmt.Errorf("%w: components must have one shape, but 0 is %v and %d is %v", array.ErrShape, first, leaf, other)
		}
	}
	return nil
}

// layoutOf returns the layout in which an ordinary op runs.
func (r *Runner) layoutOf(in []*Value) (layout *Layout, err error) {
	for _, v := range in {
		if err := r.Accept(v); err != nil {
			return nil, err
		}
		if layout, err = Meet(layout, v.Layout()); err != nil {
			return nil, err
		}
	}
	return layout, nil
}

func (r *Runner) inferLeaves(o op.Op, given []*Value) (out []Value, device int, err error) {
	layout, err := r.layoutOf(given)
	if err != nil {
		return nil, -1, err
	}
	in := given
	for i, v := range given {
		if v.Layout() != nil && !v.Layout().Equal(layout) {
			route, _ := SpreadRoute(v, i, layout) // Meet made sure that it can
			spread := route.Type()
			in = slices.Clone(in)
			in[i] = &spread
		}
	}
	count := layout.Leaves()
	specs := make([]array.Spec, len(in))
	var leaves []array.Array // by output, then by leaf
	var result []array.Spec
	for leaf := range count {
		same := leaf > 0
		for i, v := range in {
			same = same && array.Same(specs[i], v.Leaf(leaf).Spec)
			specs[i] = v.Leaf(leaf).Spec
		}
		if !same {
			if result, err = op.Infer(o, specs); err != nil {
				return nil, layout.Device(leaf), err
			}
		}
		if leaf == 0 {
			leaves = make([]array.Array, len(result)*count)
		}
		for k, spec := range result {
			if first := leaves[min(k*count, len(leaves)-1)]; len(result)*count != len(leaves) ||
				leaf > 0 && (first.DType != spec.DType || len(first.Shape) != len(spec.Shape)) {
				return nil, layout.Device(leaf), fmt.Errorf("%w: the components' results differ in number, dtype or rank", array.ErrShape)
			}
			leaves[k*count+leaf].Spec = spec
		}
	}
	out = make([]Value, len(result))
	for k := range out {
		out[k] = NewValue(layout, leaves[k*count:(k+1)*count])
	}
	return out, -1, nil
}
