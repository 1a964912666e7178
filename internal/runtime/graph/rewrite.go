package graph

import (
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Rule is one entry of a table of rewrites. Rewrite is offered each built-in node with the
// name Op, or every one if that is empty. It returns values to take the place of the node's
// outputs, with their types, or nil to leave the node alone. The nodes that it has added are
// offered to the table in turn, so no rule may undo another.
//
// Every task of a cluster must come to the same graph, so a rule does not look at which
// leaves are this task's.
type Rule struct {
	Op      string
	Rewrite func(e *Editor, n *Node) []*Value
}

// Editor is what a rule knows of the graph, and how it adds to it.
type Editor struct {
	graph     *Graph
	runner    *mesh.Runner
	rules     []Rule
	uses      map[*Value]int
	producers map[*Value]*Node
	constants map[*Value]bool
	replaced  map[*Value]*Value
	places    map[*Node]int // each node's position in the program

	node   *Node // the one that is being offered to a rule
	added  []*Node
	freed  int // the last place of a node that has lost its readers, or -1
	failed bool
}

// Rewrite applies the first rule that fits to each node, in order.
func Rewrite(g *Graph, r *mesh.Runner, rules []Rule) {
	e := &Editor{
		graph:     g,
		runner:    r,
		rules:     rules,
		uses:      g.uses(),
		producers: map[*Value]*Node{},
		constants: map[*Value]bool{},
		replaced:  map[*Value]*Value{},
	}
	for _, v := range g.Constants {
		e.constants[v] = true
	}
	nodes := g.Nodes
	g.Nodes, e.places = nil, make(map[*Node]int, len(nodes))
	for place, n := range nodes {
		e.visit(n, place)
	}
	slices.SortStableFunc(g.Nodes, func(a, b *Node) int { return e.places[a] - e.places[b] })
	for i, v := range g.Outputs {
		g.Outputs[i] = e.current(v)
	}
	for i, state := range g.States {
		g.States[i].After = e.current(state.After)
	}
}

func (e *Editor) current(v *Value) *Value {
	for e.replaced[v] != nil {
		v = e.replaced[v]
	}
	return v
}

// visit offers a node to the rules. If none takes it, the node goes at the given place, or right after
// the last node that it reads if that is later.
func (e *Editor) visit(n *Node, place int) {
	for i, v := range n.In {
		n.In[i] = e.current(v)
		place = max(place, e.places[e.producers[n.In[i]]])
	}
	e.places[n] = place
	if _, builtin := n.Op.(op.Builtin); builtin {
		name := n.Op.Name()
		for _, rule := range e.rules {
			if (rule.Op == name || rule.Op == "") && e.try(rule, n) {
				return
			}
		}
	}
	for _, v := range n.Out {
		e.producers[v] = n
	}
	e.graph.Nodes = append(e.graph.Nodes, n)
}

func (e *Editor) try(rule Rule, n *Node) bool {
	e.node, e.added, e.failed = n, nil, false
	values := rule.Rewrite(e, n)
	if values == nil || e.failed || !sameTypes(values, n.Out) {
		return false
	}
	added := e.added
	for _, node := range added {
		e.count(node, 1)
	}
	for k, v := range values {
		e.replaced[n.Out[k]] = v
		e.uses[v] += e.uses[n.Out[k]]
	}
	e.freed = -1
	e.count(n, -1)
	// Work that is taken over from earlier nodes stays early, or their inputs would live longer.
	place := e.places[n]
	if e.freed >= 0 {
		place = e.freed
	}
	for _, node := range added {
		e.visit(node, place)
	}
	return true
}

// count notes that a node starts or stops reading its inputs. A producer that is left with no
// reader stops too.
func (e *Editor) count(n *Node, change int) {
	traits := n.Traits()
	for i, v := range n.In {
		if !traits.ReadsData(i) {
			continue
		}
		e.uses[v] += change
		if p := e.producers[v]; change < 0 && p != nil && !p.Traits().Effect && !slices.ContainsFunc(p.Out, e.Used) {
			e.freed = max(e.freed, e.places[p])
			e.count(p, -1)
		}
	}
}

// Used reports whether anything reads v's elements.
func (e *Editor) Used(v *Value) bool { return e.uses[v] > 0 }

// Producer returns the node that computes v, or nil.
func (e *Editor) Producer(v *Value) *Node { return e.producers[v] }

// Sole returns the node that computes v, if it has no other output and v has one reader.
func (e *Editor) Sole(v *Value) *Node {
	if p := e.producers[v]; p != nil && len(p.Out) == 1 && e.uses[v] == 1 {
		return p
	}
	return nil
}

// HoldsMore reports whether joining p into n would raise the use of memory. It would if n waits for a much
// later input, and p's inputs, which must then live that long, are larger than p's result. That happens
// when gradients add up over a long time.
func (e *Editor) HoldsMore(p, n *Node) bool {
	const near = 16
	held, ready := 0, 0
	for _, v := range p.In {
		if e.producers[v] != nil {
			held += v.Content.Size()
		}
	}
	for _, v := range n.In {
		ready = max(ready, e.places[e.producers[v]])
	}
	return held > p.Out[0].Content.Size()*3/2 && ready > e.places[p]+near
}

// Scalar returns the value of v, if it is a shared constant with one element.
func (e *Editor) Scalar(v *Value) (_ float64, ok bool) {
	if !e.constants[v] || array.Len(v.Content.Array) != 1 {
		return 0, false
	}
	return array.Float(v.Content.Array, 0), true
}

// Constant adds a constant.
func (e *Editor) Constant(content layout.Value) *Value {
	v := e.graph.NewValue(content)
	e.graph.Constants, e.constants[v] = append(e.graph.Constants, v), true
	return v
}

// StandIn returns a value like v whose elements nothing may read.
func (e *Editor) StandIn(v *Value) *Value { return e.graph.NewValue(v.Content.Type()) }

// Add adds a node with outputs of the given types.
func (e *Editor) Add(o op.Op, types []layout.Value, in ...*Value) []*Value {
	n := &Node{Op: o, In: slices.Clone(in), Site: e.node.Site}
	for _, typ := range types {
		n.Out = append(n.Out, e.graph.NewValue(typ))
	}
	e.added = append(e.added, n)
	return slices.Clone(n.Out)
}

// Replace adds a node with outputs like those of another. Its op's Infer is not called.
func (e *Editor) Replace(like *Node, o op.Op, in ...*Value) []*Value {
	types := make([]layout.Value, len(like.Out))
	for k, v := range like.Out {
		types[k] = v.Content.Type()
	}
	return e.Add(o, types, in...)
}

// Apply adds a node, and returns its outputs. If the op refuses its inputs, the rewrite is
// dropped, and the result is a list of stand-ins.
func (e *Editor) Apply(o op.Op, in ...*Value) []*Value {
	types, err := e.runner.Infer(o, (&Node{In: in}).Operands())
	if err != nil {
		const mostOutputs = 8
		e.failed = true
		return slices.Repeat(e.node.Out[:1], mostOutputs)
	}
	return e.Add(o, types, in...)
}
