package graph

import (
	"slices"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/internal/runtime/array"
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
			single := &Node{Op: n.Op, In: []*Value{v}, Out: n.Out[i : i+1], Site: n.Site}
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

// UseSumsLate puts off the small nodes that read a sum over tasks, until something else needs them. The loss
// then travels with the gradients, and the tasks do not wait for each other between the two passes.
func UseSumsLate(g *Graph) {
	const few = 16
	summed, late := map[*Value]bool{}, map[*Value]*Node{}
	var nodes, waiting []*Node
	var add func(n *Node)
	add = func(n *Node) {
		for _, v := range n.Out {
			delete(late, v)
		}
		for i, v := range n.In {
			if late[v] != nil && n.Traits().ReadsData(i) {
				add(late[v])
			}
		}
		nodes = append(nodes, n)
	}
	for _, n := range g.Nodes {
		_, reduces := n.Op.(layout.Reducer)
		if reduces && n.Layout().Topology.Cluster != nil {
			summed[n.Out[0]] = true
		}
		follows := slices.ContainsFunc(n.In, func(v *Value) bool { return summed[v] || late[v] != nil })
		large := func(v *Value) bool { return v.Content.Layout() != nil || v.Content.Size() > few }
		if traits := n.Traits(); !follows || traits.Fallible || traits.Effect || len(n.Out) != 1 ||
			slices.ContainsFunc(n.In, large) || large(n.Out[0]) {
			add(n)
		} else {
			late[n.Out[0]], waiting = n, append(waiting, n)
		}
	}
	for _, n := range waiting {
		if late[n.Out[0]] != nil {
			add(n)
		}
	}
	g.Nodes = nodes
}

// JoinSums rewrites an op that sums over rows on each device, followed by a sum over the devices. It joins
// the rows of all of a task's devices and applies the op once, if those inputs take less memory than the
// devices' results would. For a weight's gradient, memory and traffic then stay flat as devices are added.
var JoinSums = Rule{"AllReduce", func(e *Editor, n *Node) []*Value {
	p := e.Sole(n.In[0])
	where := n.In[0].Content.Layout()
	if p == nil || !IsSum(n) || where.PerTask || where.Nested != nil {
		return nil
	}
	cut, ok := SummedRows(p)
	inputs := 0
	for i := 0; ok && i < len(cut); i++ {
		if cut[i] {
			inputs += p.In[i].Content.Size()
		}
	}
	if !ok || inputs >= p.Out[0].Content.Size() {
		return nil
	}
	tasks := where.Topology.PerTask()
	sum := e.OnJoinedRows(p, cut, tasks)
	if tasks == nil {
		return sum
	}
	return e.Replace(n, n.Op, sum...)
}}

// IsSum reports whether a node adds up the leaves of its input.
func IsSum(n *Node) bool {
	reducer, ok := n.Op.(layout.Reducer)
	return ok && reducer.Reduction() == collective.Sum
}

// SummedRows reports whether the sum of a node's results on all leaves equals its op applied once to their
// joined rows. If so, cut marks the inputs whose rows are to be joined.
func SummedRows(n *Node) (cut []bool, ok bool) {
	where := n.Layout()
	cut, specs := make([]bool, len(n.In)), make([]array.Spec, len(n.In))
	first := -1
	for i, v := range n.In {
		specs[i] = v.Content.Spec
		if v.Content.Layout() == nil {
			continue
		}
		if !v.Content.Layout().Equal(where) || len(specs[i].Shape) == 0 || array.Size(specs[i].Shape[1:]) < 0 {
			return nil, false
		}
		cut[i] = true
		if first < 0 {
			first = i
		}
		rows := 0
		for leaf := range where.Leaves() {
			leafRows := v.Content.Leaf(leaf).Shape[0]
			if leafRows != n.In[first].Content.Leaf(leaf).Shape[0] {
				return nil, false
			}
			rows += leafRows
		}
		specs[i].Shape = array.WithDim(specs[i].Shape, 0, rows)
	}
	if _, builtin := n.Op.(op.Builtin); first < 0 || len(n.Out) != 1 || !builtin {
		return nil, false
	}
	// With one row on each leaf, a result that has a row for each can look like a sum over them.
	if out, err := op.Infer(n.Op, specs); err != nil || len(out) != 1 || !array.Same(out[0], n.Out[0].Content.Spec) {
		return nil, false
	}
	along, ok := op.AlongOf(n.Op, specs, []array.Spec{n.Out[0].Content.Spec}, first, 0)
	return cut, ok && along.SumsRows(cut)
}

// OnJoinedRows applies a node's op again, to the cut inputs' rows joined into the leaves of
// another layout: one for each task, or a shared one.
func (e *Editor) OnJoinedRows(n *Node, cut []bool, to *layout.Layout) []*Value {
	in := slices.Clone(n.In)
	for i, v := range in {
		if !cut[i] {
			continue
		}
		from := v.Content.Layout()
		leaves, k := make([]array.Array, to.Leaves()), -1
		for leaf, device := range from.Devices {
			if k+1 < len(leaves) && (to == nil || to.Devices[k+1] == device) {
				k++
				leaves[k].Spec = array.Spec{DType: v.Content.DType, Shape: array.WithDim(v.Content.Shape, 0, 0)}
			}
			leaves[k].Shape[0] += v.Content.Leaf(leaf).Shape[0]
		}
		regroup := layout.Regroup{Label: "Unite", Repeat: 1, Gathers: to == nil && from.Topology.Cluster != nil}
		in[i] = e.Add(regroup, []layout.Value{layout.NewValue(to, leaves)}, v)[0]
	}
	sum := slices.Repeat([]array.Array{{Spec: n.Out[0].Content.Spec}}, to.Leaves())
	out := e.Add(n.Op, []layout.Value{layout.NewValue(to, sum)}, in...)
	e.added[len(e.added)-1].Site = n.Site
	return out
}
