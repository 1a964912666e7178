package graph

import (
	"slices"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
)

// HoistReductions gives each reduced tensor a node of its own, right after the node
// that makes it, so that gradients can travel while the backward pass goes on.
func HoistReductions(g *Graph) {
	following := map[*Value][]*Node{}
	produced := map[*Value]bool{}
	var others []*Node
	for _, n := range g.Nodes {
		if _, ok := n.Op.(layout.Reducer); !ok {
			others = append(others, n)
			for _, v := range n.Out {
				produced[v] = true
			}
			continue
		}
		for i, v := range n.In {
			single := &Node{n.Op, []*Value{v}, n.Out[i : i+1], n.Site}
			if produced[v] {
				following[v] = append(following[v], single)
			} else {
				others = append(others, single)
			}
		}
	}
	g.Nodes = nil
	for _, n := range others {
		g.Nodes = append(g.Nodes, n)
		for _, v := range n.Out {
			g.Nodes = append(g.Nodes, following[v]...)
		}
	}
}

// JoinedSum is a sum over devices of a RowSummer, computed by applying that op once
// to the rows of all of a task's devices. It is a node's op only on the way to a plan.
type JoinedSum struct{ op.Op }

// JoinSums uses JoinedSum wherever keeping the op's inputs takes less memory than
// a result per device. For a weight's gradient, memory and traffic then stay flat
// as devices are added, and each core computes the slice that it will update.
func JoinSums(g *Graph) {
	uses, producers, joined := g.uses(), map[*Value]*Node{}, map[*Node]bool{}
	for _, n := range g.Nodes {
		if reducer, ok := n.Op.(layout.Reducer); ok && reducer.Reduction() == collective.Sum {
			if p := producers[n.In[0]]; p != nil && uses[n.In[0]] == 1 && worthJoining(p) {
				n.Op, n.In, joined[p] = JoinedSum{p.Op}, p.In, true
			}
		} else if len(n.Out) == 1 {
			producers[n.Out[0]] = n
		}
	}
	g.Nodes = slices.DeleteFunc(g.Nodes, func(n *Node) bool { return joined[n] })
}

func worthJoining(n *Node) bool {
	summer, ok := n.Op.(op.RowSummer)
	where := n.Layout()
	if !ok || !where.Parallel() || !summer.SumsRows(layout.Specs(n.Operands())) {
		return false
	}
	here := 0
	for leaf := range where.Leaves() {
		if where.Here(leaf) {
			here++
		}
	}
	inputs := 0
	for _, v := range n.In {
		if !v.Content.Layout().Equal(where) {
			return false
		}
		inputs += v.Content.Size()
	}
	return here > 1 && inputs < n.Out[0].Content.Size()
}
