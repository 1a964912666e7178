package graph

import (
	"reflect"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Simplify removes the nodes that give back their inputs, and those that repeat an
// earlier node. Opaque nodes are removed only at the end, so that work after one is not taken for a repeat.
func Simplify(g *Graph) {
	type key struct {
		name        string
		first, last *Value
	}
	earlier := map[key][]*Node{}
	g.substitute(func(n *Node) []*Value {
		traits, builtin := op.TraitsOf(n.Op)
		if traits.Opaque || !builtin || len(n.In) == 0 {
			return nil
		}
		if same := identity(n); same != nil {
			return same
		}
		k := key{n.Op.Name(), n.In[0], n.In[len(n.In)-1]}
		const mostCompared = 16 // keeps the pass linear
		for _, twin := range earlier[k][max(0, len(earlier[k])-mostCompared):] {
			if slices.Equal(twin.In, n.In) && reflect.DeepEqual(twin.Op, n.Op) && sameTypes(twin.Out, n.Out) {
				return twin.Out
			}
		}
		earlier[k] = append(earlier[k], n)
		return nil
	})
	g.substitute(identity)
}

func sameTypes(a, b []*Value) bool {
	return slices.EqualFunc(a, b, func(x, y *Value) bool { return layout.SameType(&x.Content, &y.Content) })
}

// identity returns the inputs that a node gives back unchanged, or nil if it does anything else.
func identity(n *Node) []*Value {
	if _, ok := n.Op.(op.Passer); ok {
		return n.In[:len(n.Out)]
	}
	viewer, ok := n.Op.(op.Viewer)
	if !ok || len(n.Out) != 1 || !sameTypes(n.In[:1], n.Out) || !n.Aligned() {
		return nil
	}
	for leaf := range n.Layout().Leaves() {
		input, offset, ok := viewer.View(LeafSpecs(n.In, leaf), LeafSpecs(n.Out, leaf), 0)
		if !ok || input != 0 || offset != 0 {
			return nil
		}
	}
	return n.In[:1]
}

// Aligned reports whether each input is shared or already where the node runs.
func (n *Node) Aligned() bool {
	where := n.Layout()
	return !slices.ContainsFunc(n.In, func(v *Value) bool {
		return v.Content.Layout() != nil && !v.Content.Layout().Equal(where)
	})
}

// LeafSpecs returns the spec that each value has in one leaf.
func LeafSpecs(values []*Value, leaf int) []array.Spec {
	specs := make([]array.Spec, len(values))
	for i, v := range values {
		specs[i] = v.Content.Leaf(leaf).Spec
	}
	return specs
}
