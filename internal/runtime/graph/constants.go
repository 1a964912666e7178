package graph

import (
	"slices"

	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/mesh"
)

// largestFolded bounds the elements per leaf that a plan keeps for one folded node.
const largestFolded = 16 << 10

// FoldConstants computes, once, the small nodes that read only constants. That frees
// the backward pass from waiting for the loss to be reduced: its seed is a constant.
func FoldConstants(g *Graph, r *mesh.Runner) (err error) {
	constant := map[*Value]bool{}
	for _, v := range g.Constants {
		constant[v] = true
	}
	g.substitute(func(n *Node) []*Value {
		traits := n.Traits()
		// Tasks compile at different times, so nothing here may communicate.
		if err != nil || traits.Fallible || layout.Communicates(n.Op) || slices.ContainsFunc(n.Out, tooLargeToFold) {
			return nil
		}
		for i, v := range n.In {
			where := v.Content.Layout()
			if traits.ReadsData(i) && !constant[v] || where != nil && (where.Placed || where.Nested != nil) {
				return nil
			}
		}
		contents := make([]layout.Value, len(n.Out))
		for k, v := range n.Out {
			contents[k] = v.Content
		}
		contents, _, err = r.Run(n.Op, n.Operands(), contents)
		var folded []*Value
		for _, content := range contents {
			v := g.NewValue(content)
			r.Pool.Detach(&v.Content)
			constant[v], folded = true, append(folded, v)
		}
		g.Constants = append(g.Constants, folded...)
		return folded
	})
	return err
}

func tooLargeToFold(v *Value) bool {
	return v.Content.Size() < 0 || v.Content.Size() > largestFolded*v.Content.Leaves()
}
