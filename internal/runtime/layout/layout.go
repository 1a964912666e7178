package layout

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrPlacement matches an error about where a tensor lives.
var ErrPlacement = errors.New("wrong placement")

// Layout says where a value's leaves live. A nil Layout is shared: one leaf that
// every device sees. Otherwise the value is placed, with one leaf on one device,
// or parallel, with a component on each. A component that is itself parallel has
// several leaves, which its device computes in turn.
type Layout struct {
	Topology *Topology
	Devices  []int     // the device of each leaf
	Nested   []*Layout // the layout within each component; nil if all are single leaves
	Placed   bool
	// PerTask: a leaf belongs to all devices of a task, of which Devices has the first. It
	// is how a split tensor is stored in a cluster, and no user's tensor has it.
	PerTask bool
}

// Parallel reports whether there is a component per device.
func (l *Layout) Parallel() bool { return l != nil && !l.Placed }

// Leaves returns the number of leaves.
func (l *Layout) Leaves() int {
	if l == nil {
		return 1
	}
	return len(l.Devices)
}

// Component returns the layout within component i of a parallel value.
func (l *Layout) Component(i int) *Layout {
	if l.Nested == nil {
		return nil
	}
	return l.Nested[i]
}

// Here reports whether this task holds the leaf.
func (l *Layout) Here(leaf int) bool { return l == nil || l.Topology.Owns(l.Devices[leaf]) }

// Equal reports whether two layouts are the same.
func (l *Layout) Equal(other *Layout) bool {
	if l == other || l == nil || other == nil {
		return l == other
	}
	return l.Topology == other.Topology && l.Placed == other.Placed && l.PerTask == other.PerTask &&
		slices.Equal(l.Devices, other.Devices) &&
		slices.EqualFunc(l.Nested, other.Nested, (*Layout).Equal)
}

func (l *Layout) String() string {
	switch {
	case l == nil:
		return "shared"
	case l.Placed:
		return "on " + l.Topology.Name(l.Devices[0]).String()
	case l.PerTask:
		return fmt.Sprintf("in parts on %d tasks", len(l.Devices))
	case l.Nested == nil:
		return fmt.Sprintf("parallel on %d devices", len(l.Devices))
	}
	parts := make([]string, len(l.Nested))
	for i, inner := range l.Nested {
		parts[i] = inner.String()
	}
	return "nested (" + strings.Join(parts, ", ") + ")"
}

// Nest returns the parallel layout whose components have the given layouts.
func (t *Topology) Nest(components []*Layout) *Layout {
	if !slices.ContainsFunc(components, (*Layout).Parallel) {
		return t.parallel
	}
	nested := &Layout{Topology: t, Nested: components}
	for device, inner := range components {
		for range inner.Leaves() {
			nested.Devices = append(nested.Devices, device)
		}
	}
	return nested
}

// Meet returns the layout of an op on values of layouts a and b. A parallel
// layout wins over a placed one, and that over shared; of two placed, the first.
func Meet(a, b *Layout) (*Layout, error) {
	switch {
	case a == b || b == nil:
		return a, nil
	case a == nil:
		return b, nil
	case a.Topology != b.Topology:
		return nil, fmt.Errorf("%w: the tensors belong to different parallel devices", ErrPlacement)
	case b.Placed || a.Equal(b):
		return a, nil
	case a.Placed:
		return b, nil
	}
	components := make([]*Layout, a.Topology.Len())
	for i := range components {
		var err error
		if components[i], err = Meet(a.Component(i), b.Component(i)); err != nil {
			return nil, err
		}
	}
	return a.Topology.Nest(components), nil
}

// Spread returns, for each leaf of the layout to, the leaf of from that it
// repeats. It reports false if from has components that to does not keep apart.
func Spread(from, to *Layout) ([]int, bool) {
	if !from.Parallel() {
		return make([]int, to.Leaves()), true
	}
	if from.Equal(to) {
		sources := make([]int, to.Leaves())
		for leaf := range sources {
			sources[leaf] = leaf
		}
		return sources, true
	}
	if !to.Parallel() || from.Topology != to.Topology {
		return nil, false
	}
	var sources []int
	first := 0
	for i := range from.Topology.Len() {
		inner, ok := Spread(from.Component(i), to.Component(i))
		if !ok {
			return nil, false
		}
		for _, leaf := range inner {
			sources = append(sources, first+leaf)
		}
		first += from.Component(i).Leaves()
	}
	return sources, true
}

// Device returns the device of a leaf, or -1 if all of a task's devices share it.
func (l *Layout) Device(leaf int) int {
	if l == nil || l.PerTask {
		return -1
	}
	return l.Devices[leaf]
}

// Span returns the range of devices, out of t's, whose parts of a split tensor a leaf holds.
func (l *Layout) Span(leaf int, t *Topology) (lo, hi int) {
	switch {
	case l == nil:
		return 0, t.Len()
	case leaf+1 < len(l.Devices):
		return l.Devices[leaf], l.Devices[leaf+1]
	}
	return l.Devices[leaf], t.Len()
}
