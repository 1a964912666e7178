package graph

import "slices"

// TakeTurns makes each op whose effect must come in turn, such as a print, wait for the one before it.
func TakeTurns(g *Graph) {
	var last *Value
	for _, n := range g.Nodes {
		if !n.Traits().InTurn {
			continue
		}
		if last != nil {
			n.In = append(slices.Clip(n.In), last)
		}
		if n.Layout() == nil { // an input on each device would make the next op run on each
			last = n.Out[0]
		}
	}
}
