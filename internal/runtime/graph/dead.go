package graph

import "slices"

// DropDead removes the nodes whose elements reach no output, state or effect.
func DropDead(g *Graph) {
	live := map[*Value]bool{}
	for _, v := range g.results() {
		live[v] = true
	}
	var kept []*Node
	for _, n := range slices.Backward(g.Nodes) {
		traits := n.Traits()
		if !traits.Effect && !slices.ContainsFunc(n.Out, func(v *Value) bool { return live[v] }) {
			continue
		}
		for i, v := range n.In {
			live[v] = live[v] || traits.ReadsData(i)
		}
		kept = append(kept, n)
	}
	slices.Reverse(kept)
	g.Nodes = kept
}
