package mesh

import (
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
)

func (r *Runner) route(o op.Op, router layout.Router, in []*layout.Value) ([]layout.Value, error) {
	routes, err := router.Route(in)
	if err != nil {
		return nil, r.Describe(o.Name(), layout.Specs(in), -1, op.Here(), err)
	}
	out := r.results[:0]
	for _, route := range routes {
		v, err := r.follow(route, in)
		if err != nil {
			return nil, err
		}
		out = append(out, v)
	}
	r.results = out
	return out, nil
}

// follow builds a route's value. A leaf that crosses tasks is broadcast, once.
func (r *Runner) follow(route layout.Route, in []*layout.Value) (layout.Value, error) {
	leaves := make([]array.Array, len(route.Leaves))
	var received map[[2]int]array.Array
	for k, source := range route.Leaves {
		leaves[k].Spec = source.Spec
		if source.Input < 0 {
			continue
		}
		from := in[source.Input]
		leaf := *from.Leaf(source.Leaf)
		if sender := layout.Sender(from.Layout(), source.Leaf, route.Layout, k); sender >= 0 {
			key := [2]int{source.Input, source.Leaf}
			if _, ok := received[key]; !ok {
				if !from.Layout().Here(source.Leaf) {
					leaf = r.Pool.New(leaf.Spec, false)
				}
				if err := from.Layout().Topology.Cluster.Broadcast(array.Bytes(leaf), sender); err != nil {
					return layout.Value{}, err
				}
				if received == nil {
					received = map[[2]int]array.Array{}
				}
				received[key] = leaf
			}
			leaf = received[key]
		}
		if route.Layout.Here(k) {
			leaves[k] = array.View(leaf, source.Offset, source.Spec)
		}
	}
	return layout.NewValue(route.Layout, leaves), nil
}

// align brings the inputs that are not shared into the layout of their op.
func (r *Runner) align(in []*layout.Value, where *layout.Layout) ([]*layout.Value, error) {
	for i, v := range in {
		if v.Layout() != nil && !v.Layout().Equal(where) {
			route, _ := layout.SpreadRoute(v, i, where) // Meet made sure that it can
			moved, err := r.follow(route, in)
			if err != nil {
				return nil, err
			}
			in = slices.Clone(in)
			in[i] = &moved
		}
	}
	return in, nil
}
