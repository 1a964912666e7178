// Package placement has the differentiable ops that cross devices, which package
// parallel builds on and package tape needs to give a gradient its source's
// placement. All are linear, so each is its own JVP.
package placement

import (
	"fmt"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
)

// moved gives the VJP of an op that changes only placement: the tape puts the
// upstream gradient back where the input is.
type moved struct{ op.Structural }

func (moved) VJP(_ *eager.Context, _ eager.Application, upstream []*eager.Tensor) []*eager.Tensor {
	return upstream
}

// Spread repeats or moves its input into the layout To.
type Spread struct {
	moved
	To *layout.Layout
}

// Name implements eager.Op.
func (s Spread) Name() string {
	if s.To.Parallel() {
		return "Replicate"
	}
	return "Copy"
}

// Gathers implements layout.Router.
func (s Spread) Gathers() bool { return !s.To.Parallel() }

// Route implements layout.Router.
func (s Spread) Route(in []*layout.Value) ([]layout.Route, error) {
	route, err := layout.SpreadRoute(in[0], 0, s.To)
	return []layout.Route{route}, err
}

// JVP implements eager.JVPOp.
func (s Spread) JVP(c *eager.Context, _ eager.Application, tangents []*eager.Tensor) []*eager.Tensor {
	return c.Apply(s, tangents...)
}

// Sum adds up the leaves of each of its parallel inputs.
type Sum struct{ moved }

// Name implements eager.Op.
func (Sum) Name() string { return "AllReduce" }

// Reduction implements layout.Reducer.
func (Sum) Reduction() collective.Op { return collective.Sum }

// JVP implements eager.JVPOp.
func (s Sum) JVP(c *eager.Context, a eager.Application, tangents []*eager.Tensor) []*eager.Tensor {
	return c.Apply(s, orZeros(c, tangents, a.In)...)
}

// Pack makes its inputs the components of a parallel tensor.
type Pack struct {
	op.Structural
	Topology *layout.Topology
}

// Name implements eager.Op.
func (Pack) Name() string { return "Pack" }

// Gathers implements layout.Router.
func (Pack) Gathers() bool { return false }

// Route implements layout.Router.
func (p Pack) Route(in []*layout.Value) ([]layout.Route, error) {
	if len(in) != p.Topology.Len() {
		return nil, fmt.Errorf("%w: %d components for %d devices", eager.ErrShape, len(in), p.Topology.Len())
	}
	var leaves []layout.Source
	nested := make([]*layout.Layout, len(in))
	for i, v := range in {
		switch where := v.Layout(); {
		case v.DType != in[0].DType:
			return nil, fmt.Errorf("%w: component 0 is %v, and %d is %v", eager.ErrDType, in[0].DType, i, v.DType)
		case len(v.Shape) != len(in[0].Shape):
			return nil, fmt.Errorf("%w: component 0 has rank %d, and %d has rank %d",
				eager.ErrShape, len(in[0].Shape), i, len(v.Shape))
		case where.Parallel() && where.Topology == p.Topology:
			return nil, fmt.Errorf("%w: component %d is already parallel on this device", eager.ErrPlacement, i)
		case where != nil && where.Topology.Closed():
			return nil, fmt.Errorf("%w: component %d: %w", eager.ErrPlacement, i, layout.ErrClosed)
		case where != nil && where.Topology != p.Topology && where.Topology.Cluster != nil:
			return nil, fmt.Errorf("%w: component %d is of a device that spans tasks, which cannot be nested",
				eager.ErrPlacement, i)
		case where.Parallel():
			nested[i] = where
		}
		for leaf := range v.Leaves() {
			leaves = append(leaves, layout.Source{Input: i, Leaf: leaf, Spec: v.Leaf(leaf).Spec})
		}
	}
	return []layout.Route{{Layout: p.Topology.Nest(nested), Leaves: leaves}}, nil
}

// VJP implements eager.VJPOp.
func (Pack) VJP(c *eager.Context, _ eager.Application, upstream []*eager.Tensor) []*eager.Tensor {
	return c.Apply(Unpack{}, upstream...)
}

// JVP implements eager.JVPOp.
func (p Pack) JVP(c *eager.Context, a eager.Application, tangents []*eager.Tensor) []*eager.Tensor {
	return c.Apply(p, orZeros(c, tangents, a.In)...)
}

// Unpack gives the components of its parallel input, which every task then holds.
type Unpack struct{ op.Structural }

// Name implements eager.Op.
func (Unpack) Name() string { return "Unpack" }

// Gathers implements layout.Router.
func (Unpack) Gathers() bool { return true }

// Route implements layout.Router.
func (Unpack) Route(in []*layout.Value) ([]layout.Route, error) {
	where, leaf := in[0].Layout(), 0
	routes := make([]layout.Route, where.Topology.Len())
	for i := range routes {
		routes[i].Layout = where.Component(i)
		for range routes[i].Layout.Leaves() {
			routes[i].Leaves = append(routes[i].Leaves, layout.Source{Leaf: leaf, Spec: in[0].Leaf(leaf).Spec})
			leaf++
		}
	}
	return routes, nil
}

// VJP implements eager.VJPOp.
func (Unpack) VJP(c *eager.Context, a eager.Application, upstream []*eager.Tensor) []*eager.Tensor {
	return c.Apply(Pack{Topology: LayoutOf(a.In[0]).Topology}, upstream...)
}

// JVP implements eager.JVPOp.
func (u Unpack) JVP(c *eager.Context, _ eager.Application, tangents []*eager.Tensor) []*eager.Tensor {
	return c.Apply(u, tangents...)
}

func orZeros(c *eager.Context, tangents, like []*eager.Tensor) []*eager.Tensor {
	all := make([]*eager.Tensor, len(like))
	for i := range all {
		all[i] = tangents[i]
		if all[i] == nil {
			all[i] = Zeros(c, like[i])
		}
	}
	return all
}
