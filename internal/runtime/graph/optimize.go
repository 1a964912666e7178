package graph

import (
	"slices"

	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Optimize returns a graph with the same results, up to rounding, and less work.
// It leaves g as it is. The runner computes what depends on constants alone.
func Optimize(g *Graph, r *mesh.Runner) (*Graph, error) {
	g = g.clone()
	DropDead(g)
	Simplify(g)
	if err := FoldConstants(g, r); err != nil {
		return nil, err
	}
	HoistReductions(g)
	DropDead(g)
	JoinSums(g)
	FuseEpilogues(g)
	FuseChains(g)
	return g, nil
}

// clone copies all that a pass may change. Values never change, and are shared.
func (g *Graph) clone() *Graph {
	clone := &Graph{g.Name, g.Inputs, slices.Clone(g.Constants), slices.Clone(g.States), nil, slices.Clone(g.Outputs)}
	for _, n := range g.Nodes {
		clone.Nodes = append(clone.Nodes, &Node{n.Op, slices.Clone(n.In), slices.Clone(n.Out), n.Site})
	}
	return clone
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

// Traits returns those of the node's op.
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

// merge offers each node, in order, the producers of its inputs that serve it
// alone. If fuse has changed the node to do the producer's work, the producer goes.
func (g *Graph) merge(fuse func(n, producer *Node, input int) bool) {
	uses, producers, merged := g.uses(), map[*Value]*Node{}, map[*Node]bool{}
	for _, n := range g.Nodes {
		for i := 0; i < len(n.In); i++ {
			v := n.In[i]
			p := producers[v]
			if p != nil && uses[v] == 1 && n.Traits().ReadsData(i) && v.Content.Layout().Equal(n.Layout()) && fuse(n, p, i) {
				merged[p], i = true, -1
			}
		}
		if len(n.Out) == 1 {
			producers[n.Out[0]] = n
		}
	}
	g.Nodes = slices.DeleteFunc(g.Nodes, func(n *Node) bool { return merged[n] })
}

// Layout returns where an ordinary op runs.
func (n *Node) Layout() (where *layout.Layout) {
	for _, v := range n.In {
		where, _ = layout.Meet(where, v.Content.Layout()) // the tracer has checked
	}
	return where
}
