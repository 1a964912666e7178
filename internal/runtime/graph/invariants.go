package graph

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Invariant describes a value that is the same in every run, as long as some states are.
type Invariant struct {
	// Key is equal for values of different graphs that are computed in the same way.
	Key    [sha256.Size]byte
	States []int // the states that it depends on
	// Constants are those that the Key knows by their address. Whoever keeps the Key must keep them, or
	// another constant could come to lie there.
	Constants []array.Array
}

// TakeInvariants moves the work that need not be repeated in every run into a graph of its own. That is
// whatever depends only on constants, and on the inputs and states that have a name in names, which lists
// the inputs first. The new graph has the same inputs and states as g, and its outputs become further
// inputs of g. It is nil if there is nothing to move.
func TakeInvariants(g *Graph, names []string) (*Graph, []Invariant) {
	known := map[*Value]*Invariant{}
	for _, v := range g.Constants {
		known[v] = describeConstant(v.Content.Array)
	}
	for i, v := range g.Inputs {
		if name := names[i]; name != "" {
			known[v] = &Invariant{Key: sha256.Sum256([]byte(name))}
		}
	}
	for i, state := range g.States {
		if name := names[len(g.Inputs)+i]; name != "" && state.After == nil {
			known[state.Before] = &Invariant{Key: sha256.Sum256([]byte(name)), States: []int{i}}
		}
	}
	before := &Graph{Name: g.Name, Inputs: g.Inputs, Constants: g.Constants}
	computed := map[*Value]bool{}
	g.Nodes = slices.DeleteFunc(g.Nodes, func(n *Node) bool {
		if !n.describeInvariant(known) {
			return false
		}
		// Two kinds of node are copied and not moved: a view, which is free, and an op on a few numbers,
		// such as a learning rate, which may well change for every run.
		before.Nodes = append(before.Nodes, &Node{Op: n.Op, In: slices.Clone(n.In), Out: n.Out, Site: n.Site})
		const few = 16
		isLarge := func(v *Value) bool { return v.Content.Size() > few }
		moves := !n.isView() && slices.ContainsFunc(slices.Concat(n.In, n.Out), isLarge)
		for _, v := range n.Out {
			computed[v] = moves
		}
		return moves
	})
	DropDead(g)
	uses := g.uses()
	var invariants []Invariant
	for _, n := range before.Nodes {
		for _, v := range n.Out {
			if computed[v] && uses[v] > 0 {
				before.Outputs, invariants = append(before.Outputs, v), append(invariants, *known[v])
			}
		}
	}
	if invariants == nil {
		return nil, nil
	}
	for _, state := range g.States {
		before.States = append(before.States, State{Name: state.Name, Before: state.Before})
	}
	DropDead(before)
	g.Inputs = slices.Concat(g.Inputs, before.Outputs)
	return before, invariants
}

// describeInvariant adds a node's outputs to the known values, if they are worth keeping.
func (n *Node) describeInvariant(known map[*Value]*Invariant) bool {
	// Packing a filter for Winograd's method takes four times its size. What grows more, such
	// as a weight repeated for each row of a batch, is cheaper to make again than to hold.
	const mostGrowth, slack = 5, 4 << 10
	traits := n.Traits()
	if traits.Fallible || traits.Effect || n.Layout() != nil || layout.Communicates(n.Op) {
		return false
	}
	read := 0
	for i, v := range n.In {
		if traits.ReadsData(i) {
			read += v.Content.Size()
			if known[v] == nil {
				return false
			}
		}
	}
	unfit := func(v *Value) bool { return v.Content.Layout() != nil || v.Content.Size() > mostGrowth*read+slack }
	if slices.ContainsFunc(n.Out, unfit) {
		return false
	}
	text := fmt.Appendf(nil, "%#v", n.Op)
	var states []int
	var constants []array.Array
	for i, v := range n.In {
		text = fmt.Append(text, v.Content.Spec)
		if traits.ReadsData(i) {
			text, states = append(text, known[v].Key[:]...), append(states, known[v].States...)
			constants = append(constants, known[v].Constants...)
		}
	}
	slices.Sort(states)
	states = slices.Compact(states)
	byAddress := func(a, b array.Array) int { return cmp.Compare(array.Address(a), array.Address(b)) }
	slices.SortFunc(constants, byAddress)
	constants = slices.CompactFunc(constants, func(a, b array.Array) bool { return byAddress(a, b) == 0 })
	for k, v := range n.Out {
		known[v] = &Invariant{sha256.Sum256(fmt.Append(text, k, v.Content.Spec)), states, constants}
	}
	return true
}

// describeConstant identifies a constant: a small one by its elements, and a large one by its address.
func describeConstant(a array.Array) *Invariant {
	const mostHashed = 1 << 10
	if bytes := array.Bytes(a); len(bytes) <= mostHashed {
		return &Invariant{Key: sha256.Sum256(append([]byte("elements "), bytes...))}
	}
	return &Invariant{Key: sha256.Sum256(fmt.Append(nil, "memory ", array.Address(a))), Constants: []array.Array{a}}
}

func (n *Node) isView() bool {
	_, regroups := n.Op.(layout.Regroup) // here its input is shared, so it copies nothing
	viewer, ok := n.Op.(op.Viewer)
	if ok {
		_, _, ok = viewer.View(LeafSpecs(n.In, 0), LeafSpecs(n.Out, 0), 0)
	}
	return ok || regroups
}
