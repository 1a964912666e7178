package graph

import (
	"slices"

	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Optimize returns a graph with the same results, up to rounding, and less work. None of its
// values is split. It leaves g as it is. The runner computes what depends on constants alone.
func Optimize(g *Graph, r *mesh.Runner, rules []Rule) (*Graph, error) {
	g = Partition(g)
	DropDead(g)
	Simplify(g)
	if err := FoldConstants(g, r); err != nil {
		return nil, err
	}
	HoistReductions(g)
	DropDead(g)
	ScatterSums(g, r)
	GatherAfterCommit(g)
	DropDead(g)
	Rewrite(g, r, append([]Rule{JoinSums, {ReduceScatter{}.Name(), JoinSums.Rewrite}}, rules...))
	DropDead(g)
	GatherLate(g)
	UseSumsLate(g)
	TakeTurns(g)
	return g, nil
}

// results returns the values that leave the graph.
func (g *Graph) results() []*Value {
	results := slices.Clone(g.Outputs)
	for _, state := range g.States {
		if state.After != nil {
			results = append(results, state.After)
		}
	}
	return results
}

// Traits returns the traits of the node's op.
func (n *Node) Traits() op.Traits {
	traits, _ := op.TraitsOf(n.Op)
	return traits
}

// Operands returns the content of each input.
func (n *Node) Operands() []*layout.Value {
	operands := make([]*layout.Value, len(n.In))
	for i, v := range n.In {
		operands[i] = &v.Content
	}
	return operands
}

// uses counts how often each value's elements are read, or leave the graph.
func (g *Graph) uses() map[*Value]int {
	uses := map[*Value]int{}
	for _, v := range g.results() {
		uses[v]++
	}
	for _, n := range g.Nodes {
		traits := n.Traits()
		for i, v := range n.In {
			if traits.ReadsData(i) {
				uses[v]++
			}
		}
	}
	return uses
}

// substitute visits the nodes in order. Where replace returns values, they take
// the place of the node's outputs, and the node is dropped.
func (g *Graph) substitute(replace func(*Node) []*Value) {
	replaced := map[*Value]*Value{}
	update := func(v *Value) *Value {
		if next := replaced[v]; next != nil {
			return next
		}
		return v
	}
	var kept []*Node
	for _, n := range g.Nodes {
		for i, v := range n.In {
			n.In[i] = update(v)
		}
		values := replace(n)
		for i, v := range values {
			replaced[n.Out[i]] = v
		}
		if values == nil {
			kept = append(kept, n)
		}
	}
	g.Nodes = kept
	for i, v := range g.Outputs {
		g.Outputs[i] = update(v)
	}
	for i, state := range g.States {
		g.States[i].After = update(state.After)
	}
}

// Layout returns where an ordinary op runs.
func (n *Node) Layout() (where *layout.Layout) {
	for _, v := range n.In {
		where, _ = layout.Meet(where, v.Content.Layout()) // the tracer has checked
	}
	return where
}
