package layout

import (
	"fmt"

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
	if from == nil || from.Topology.Cluster == nil {
		return -1
	}
	task := from.Topology.Name(from.Devices[fromLeaf]).Task
	if to != nil && to.Topology == from.Topology && to.Topology.Name(to.Devices[toLeaf]).Task == task {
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

// Regroup is the op that cuts a tensor along an axis, or joins its parts. The leaves of its
// input and those of its output each cover the same tensor, in the order of the devices.
// The axis passes Repeat times through each leaf's part.
type Regroup struct {
	op.Structural
	Label        string `json:"-"`
	Axis, Repeat int
	// Gathers: the parts of other tasks are needed.
	Gathers bool `json:"-"`
}

// Name implements op.Op.
func (r Regroup) Name() string { return r.Label }

func (r Regroup) gathers() bool { return r.Gathers }

// Communicates reports whether other tasks may be waiting for this one in the op.
func Communicates(o op.Op) bool {
	if router, ok := o.(Router); ok {
		return router.Gathers()
	}
	if regroup, ok := o.(interface{ gathers() bool }); ok {
		return regroup.gathers()
	}
	_, ok := o.(Reducer)
	return ok
}
