package graph

import (
	"slices"

	"github.com/pdev/pdev/internal/runtime/layout"
)

// Unchanging reports whether v is computed, in a few nodes at most, from constants and from states that
// the graph does not assign. A plan computes what follows from such values only when they change.
func (e *Editor) Unchanging(v *Value) bool {
	budget := 64 // which keeps the search from walking a whole network
	var search func(v *Value) bool
	search = func(v *Value) bool {
		n := e.producers[v]
		budget--
		switch {
		case budget < 0 || v.Content.Layout() != nil:
			return false
		case n == nil:
			isUnassigned := func(s State) bool { return s.Before == v && s.After == nil }
			return e.constants[v] || slices.ContainsFunc(e.graph.States, isUnassigned)
		}
		traits := n.Traits()
		for i, input := range n.In {
			if traits.ReadsData(i) && !search(input) {
				return false
			}
		}
		return !traits.Fallible && !traits.Effect && !layout.Communicates(n.Op)
	}
	return search(v)
}
