package graph

import (
	"slices"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/op"
)

// This file has the passes for a step whose tasks each update their own rows of the weights. The trace of such a
// step has only sums over tasks, cuts and joins. These passes find the cheaper collectives that do the same.

// ReduceScatter is a sum over tasks of which each task gets only its own rows.
type ReduceScatter struct{ op.Structural }

// Name implements op.Op.
func (ReduceScatter) Name() string { return "ReduceScatter" }

// Reduction implements layout.Reducer.
func (ReduceScatter) Reduction() collective.Op { return collective.Sum }

// GatherRows gives every task all of a state of which each has some rows.
type GatherRows struct{ layout.Regroup }

// Name implements op.Op.
func (GatherRows) Name() string { return "AllGather" }

// regroupsRows reports whether a node goes between a shared value and the even division of its rows over tasks.
func regroupsRows(n *Node, whole, parts []*Value) bool {
	o, ok := n.Op.(layout.Regroup)
	if !ok || o.Axis != 0 || o.Repeat != 1 || whole[0].Content.Layout() != nil || !whole[0].Content.DType.IsFloat() {
		return false
	}
	where, spec := parts[0].Content.Layout(), whole[0].Content.Spec
	return where != nil && where.PerTask && spec.Size() > 0 &&
		layout.SameShapes(&parts[0].Content, new(layout.ByTask(where.Topology, spec.Shape[0]).Parts(spec, where)))
}

func cutsRows(n *Node) bool  { return n != nil && regroupsRows(n, n.In, n.Out) }
func joinsRows(n *Node) bool { return n != nil && regroupsRows(n, n.Out, n.In) }

// isLinear reports whether a node gives the sum of its results for several inputs, if it is given their sum.
// These are the ops that lie between a weight's products and its gradient.
func isLinear(n *Node) bool {
	_, builtin := n.Op.(op.Builtin)
	_, reshapes := n.Op.(op.Reshaper)
	adds := n.Op.Name() == "Add" && sameTypes(n.In[:1], n.In[1:])
	return builtin && (reshapes || adds || n.Op.Name() == "Transpose")
}

// ScatterSums turns a sum over tasks, of which each then takes its own rows, into a ReduceScatter.
func ScatterSums(g *Graph, r *mesh.Runner) {
	if !slices.ContainsFunc(g.Nodes, cutsRows) {
		return
	}
	Rewrite(g, r, []Rule{{Rewrite: func(e *Editor, n *Node) []*Value {
		if cutsRows(n) && joinsRows(e.Producer(n.In[0])) {
			return e.Producer(n.In[0]).In
		}
		return nil
	}}})
	DropDead(g)
	uses, cut := g.uses(), map[*Value]bool{} // the values that only lead to a cut
	for _, n := range slices.Backward(g.Nodes) {
		if cutsRows(n) || isLinear(n) && cut[n.Out[0]] {
			for i, v := range n.In {
				cut[v] = cut[v] || n.Traits().ReadsData(i) && uses[v] == 1
			}
		}
	}
	Rewrite(g, r, []Rule{{Rewrite: func(e *Editor, n *Node) []*Value {
		switch {
		case cutsRows(n):
			return scatter(e, n)
		case isLinear(n) && cut[n.Out[0]]:
			return sumLater(e, n)
		}
		return nil
	}}})
	DropDead(g)
}

// summed returns the node that computes v, if that is a sum over tasks which has no other reader.
func summed(e *Editor, v *Value) *Node {
	if p := e.Sole(v); p != nil && IsSum(p) && v.Content.Layout() == nil && p.Layout().Topology.Cluster != nil {
		return p
	}
	return nil
}

func scatter(e *Editor, cut *Node) []*Value {
	if sum := summed(e, cut.In[0]); sum != nil {
		return e.Replace(cut, ReduceScatter{}, sum.In...)
	}
	// A gradient may have a term that every task computes alike, as that of a penalty.
	p := e.Sole(cut.In[0])
	if p == nil || p.Op.Name() != "Add" || !isLinear(p) || summed(e, p.In[0]) == nil && summed(e, p.In[1]) == nil {
		return nil
	}
	return e.Replace(cut, p.Op, e.Replace(cut, cut.Op, p.In[0])[0], e.Replace(cut, cut.Op, p.In[1])[0])
}

// sumLater applies a linear op to each task's terms, and sums the results.
func sumLater(e *Editor, n *Node) []*Value {
	var first *Node
	in := slices.Clone(n.In)
	for i, v := range in {
		if !n.Traits().ReadsData(i) {
			continue
		}
		sum := summed(e, v)
		if sum == nil || first != nil && !first.Layout().Equal(sum.Layout()) {
			return nil
		}
		first, in[i] = sum, sum.In[0]
	}
	if first == nil {
		return nil
	}
	return e.Replace(n, first.Op, e.Apply(n.Op, in...)...)
}

// GatherAfterCommit leaves out the join of a whole state's next value. Each task writes its own rows, which
// an update can do in place, and the others' rows follow the commit.
func GatherAfterCommit(g *Graph) {
	joined := map[*Value]*Value{}
	for _, n := range g.Nodes {
		if joinsRows(n) {
			joined[n.Out[0]] = n.In[0]
		}
	}
	for i, state := range g.States {
		if parts := joined[state.After]; parts != nil {
			g.States[i].After = parts
		}
	}
}

// Gathered reports whether the state is whole, and the graph computes only this task's rows of its next value.
func (s State) Gathered() bool {
	return s.After != nil && s.Before.Content.Layout() == nil && s.After.Content.Layout() != nil
}

// leastKept is how many bytes of other weights may be gathered between two uses of one, before it is dropped
// and gathered again. So a small model is gathered once a step.
const leastKept = 16 << 20

// GatherLate puts each join of a divided state right before its use, and repeats it for a use that comes much
// later, as in the backward pass. It does the same with the views and transposes of the state, which would keep
// it in memory as well.
func GatherLate(g *Graph) {
	l := lateGathers{graph: g, source: map[*Value]*Node{}, copies: map[*Value]*lateCopy{}, kept: leastKept}
	divided := map[*Value]bool{}
	for _, state := range g.States {
		divided[state.Before] = state.Before.Content.Layout() != nil
	}
	nodes := g.Nodes
	g.Nodes = nil
	for _, n := range nodes {
		if joinsRows(n) && divided[n.In[0]] {
			n.Op, l.source[n.Out[0]] = GatherRows{n.Op.(layout.Regroup)}, n
			l.kept = max(l.kept, n.Out[0].Content.LocalBytes())
		}
	}
	for _, n := range nodes {
		switch _, gathers := n.Op.(GatherRows); {
		case gathers:
		case len(n.In) > 0 && l.source[n.In[0]] != nil && isLinear(n) && n.Op.Name() != "Add":
			l.source[n.Out[0]] = n
		default:
			l.add(n)
		}
	}
	for i, v := range g.Outputs {
		g.Outputs[i] = l.use(v)
	}
	for i, state := range g.States {
		g.States[i].After = l.use(state.After)
	}
}

type lateGathers struct {
	graph    *Graph
	source   map[*Value]*Node // of each value that is made where it is used
	copies   map[*Value]*lateCopy
	gathered int // bytes so far
	kept     int
}

type lateCopy struct {
	value *Value
	used  int // how many bytes had been gathered by then
}

func (l *lateGathers) add(n *Node) {
	for i, v := range n.In {
		if n.Traits().ReadsData(i) {
			n.In[i] = l.use(v)
		}
	}
	l.graph.Nodes = append(l.graph.Nodes, n)
}

// use returns the copy of v that the next node is to read.
func (l *lateGathers) use(v *Value) *Value {
	n := l.source[v]
	if n == nil {
		return v
	}
	if c := l.copies[v]; c == nil || l.gathered-c.used > l.kept {
		l.copies[v] = &lateCopy{value: l.graph.NewValue(v.Content)}
		l.add(&Node{Op: n.Op, In: slices.Clone(n.In), Out: []*Value{l.copies[v].value}, Site: n.Site})
		if _, gathers := n.Op.(GatherRows); gathers {
			l.gathered += v.Content.LocalBytes()
		}
	}
	l.copies[v].used = l.gathered
	return l.copies[v].value
}
