package translate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/message"
)

// Program is a graph that is ready to run. It never changes, so calls may share it.
type Program struct {
	// Inputs are those of the graph's inputs that no initializer gives.
	Inputs []*onnxfile.Value
	// Unsupported names all that keeps the graph from running.
	Unsupported []string
	// Opset is the version of the standard ops.
	Opset int

	main    *graph
	origins origins
	settled map[string]bool // the values whose elements are needed while tracing
}

// graph is the main graph, a branch of an If, or the body of a Scan or a Loop.
type graph struct {
	inputs, outputs []string
	declared        []*onnxfile.Value // the inputs
	results         []onnxfile.Type   // the outputs' narrow types; nil in a stage that others follow
	stored          []*onnxfile.Tensor
	nodes           []*node        // each after those that it reads
	captures        []string       // the values of outer graphs that it reads
	readers         map[string]int // counts the reads of each value, and its uses as an output
}

type node struct {
	*onnxfile.Node
	def     *definition // nil if the op is not supported
	bodies  map[string]*graph
	types   []onnxfile.Type // of each input if that is narrow, and else 0
	result  onnxfile.Type   // likewise, of its first output
	reads   []string        // its inputs, and what its bodies capture
	settled bool            // an output's elements are needed while tracing
	direct  bool            // it cannot be part of a plan
}

// Compile prepares a model. It is an error if the graph is not well formed. What is
// well formed but cannot be run is listed in the program.
func Compile(m *onnxfile.Model) (*Program, error) {
	c := compiler{domains: map[string]int{}, unsupported: map[string]bool{}}
	for _, o := range m.Opsets {
		if isStandard(o.Domain) {
			c.opset = int(o.Version)
		}
		c.domains[o.Domain] = int(o.Version)
	}
	main, err := c.graph(m.Graph, false)
	switch {
	case err != nil:
		return nil, err
	case len(main.captures) > 0:
		return nil, fmt.Errorf("the graph reads %s, which nothing defines", message.QuoteList(main.captures))
	case len(main.outputs) == 0:
		return nil, fmt.Errorf("the graph has no output")
	}
	p := &Program{Opset: c.opset, main: main, settled: map[string]bool{},
		Unsupported: slices.Sorted(maps.Keys(c.unsupported))}
	p.Inputs = fed(m.Graph)
	main.inferTypes(nil)
	p.origins = originsOf(main, p.Inputs)
	p.settle(main)
	return p, nil
}

// fed returns the inputs that a caller gives. Old files list the initializers as inputs too.
func fed(g *onnxfile.Graph) []*onnxfile.Value {
	stored := map[string]bool{}
	for _, t := range g.Initializers {
		stored[t.Name] = true
	}
	return slices.DeleteFunc(slices.Clone(g.Inputs), func(v *onnxfile.Value) bool { return stored[v.Name] })
}

type compiler struct {
	opset       int
	domains     map[string]int // the opset of each
	unsupported map[string]bool
	captured    int
}

// mostCaptures bounds the work on graphs that each capture much and lie deep.
const mostCaptures = 1 << 21

func (c *compiler) graph(source *onnxfile.Graph, inner bool) (*graph, error) {
	c.checkTypes(source, inner)
	g := &graph{declared: fed(source), stored: source.Initializers, readers: map[string]int{}}
	makers := map[string]*node{} // nil for an input or an initializer
	var err error
	define := func(name string, maker *node) {
		if _, taken := makers[name]; taken {
			err = cmp.Or(err, fmt.Errorf("the graph defines %s twice", message.Quote(name)))
		}
		makers[name] = maker
	}
	for _, v := range g.declared {
		g.inputs = append(g.inputs, v.Name)
		define(v.Name, nil)
	}
	for _, t := range g.stored {
		define(t.Name, nil)
	}
	nodes := make([]*node, len(source.Nodes))
	for i, n := range source.Nodes {
		var failure error
		if nodes[i], failure = c.node(n); failure != nil {
			return nil, fmt.Errorf("%s: %w", describe(n), failure)
		}
		for _, name := range n.Outputs {
			if name != "" {
				define(name, nodes[i])
			}
		}
		for _, name := range nodes[i].reads {
			g.readers[name]++
		}
	}
	for _, v := range source.Outputs {
		g.outputs = append(g.outputs, v.Name)
		g.readers[v.Name]++
	}
	for name := range g.readers {
		if _, defined := makers[name]; !defined {
			g.captures = append(g.captures, name)
		}
	}
	slices.Sort(g.captures)
	c.captured += len(g.captures)
	if c.captured > mostCaptures {
		return nil, fmt.Errorf("the inner graphs read over %d outer values, which is the limit", mostCaptures)
	}
	if err == nil {
		g.nodes, err = order(nodes, makers)
	}
	return g, err
}

func (c *compiler) node(source *onnxfile.Node) (*node, error) {
	n := &node{Node: source, def: c.definition(source)}
	n.reads = slices.DeleteFunc(slices.Clone(source.Inputs), func(name string) bool { return name == "" })
	for _, a := range source.Attributes {
		if a.Graph == nil {
			continue
		}
		body, err := c.graph(a.Graph, true)
		if err != nil {
			return nil, err
		}
		if n.bodies == nil {
			n.bodies = map[string]*graph{}
		}
		n.bodies[a.Name], n.reads = body, append(n.reads, body.captures...)
	}
	if n.def == nil {
		return n, nil
	}
	return n, c.checkNode(n)
}

// order puts each node after those that it reads, and otherwise keeps the file's order.
func order(nodes []*node, makers map[string]*node) ([]*node, error) {
	type visit struct {
		*node
		next int // of its reads
	}
	const open, done = 1, 2
	state, ordered := make(map[*node]int, len(nodes)), make([]*node, 0, len(nodes))
	for _, root := range nodes {
		for path := []visit{{node: root}}; len(path) > 0 && state[root] != done; {
			at := &path[len(path)-1]
			state[at.node] = open
			if at.next == len(at.reads) {
				state[at.node], ordered, path = done, append(ordered, at.node), path[:len(path)-1]
				continue
			}
			name := at.reads[at.next]
			at.next++
			if maker := makers[name]; state[maker] == open {
				return nil, fmt.Errorf("the graph has a cycle through %s", message.Quote(name))
			} else if maker != nil && state[maker] != done {
				path = append(path, visit{node: maker})
			}
		}
	}
	return ordered, nil
}

// settle marks, from the outputs back, what shapes and branches are computed from. It stops at
// a value that needs the inputs' elements, which an earlier plan must compute.
func (p *Program) settle(g *graph) {
	isSettled := func(name string) bool { return p.settled[name] && p.origins[name] != 0 }
	for _, n := range slices.Backward(g.nodes) {
		n.settled = slices.ContainsFunc(n.Outputs, isSettled)
		if n.Op == "Loop" && n.def != nil {
			p.settleLoop(n)
		}
		for i, name := range n.Inputs {
			role := n.role(i)
			if role == roleShape || p.origins[name] != 0 && (role == roleSizing || n.settled && role != roleLike) {
				p.settled[name] = name != ""
			}
		}
		for _, body := range n.bodies {
			if n.Op != "Loop" {
				for i, name := range body.outputs {
					p.settled[name] = p.settled[name] || i < len(n.Outputs) && isSettled(n.Outputs[i])
				}
				p.settle(body)
			}
		}
	}
}

// settleLoop settles a Loop's condition and, if any of what it carries or gives is needed, all of that.
func (p *Program) settleLoop(n *node) {
	body := n.bodies["body"]
	if len(body.inputs) < 2 || len(body.outputs) == 0 {
		return
	}
	p.settled[body.outputs[0]] = true
	p.settle(body)
	n.settled = n.settled || slices.ContainsFunc(body.inputs[2:], func(name string) bool { return p.settled[name] })
	if n.settled && slices.ContainsFunc(body.outputs, func(name string) bool { return !p.settled[name] }) {
		for _, name := range body.outputs {
			p.settled[name] = true
		}
		p.settle(body)
	}
}

// Cut returns the graph as far as the named values, which become its outputs, with
// only the nodes, initializers and inputs that those need.
func (p *Program) Cut(source *onnxfile.Graph, outputs []*onnxfile.Value) (*onnxfile.Graph, error) {
	defined, needed, kept := map[string]bool{}, map[string]bool{}, map[*onnxfile.Node]bool{}
	for _, v := range outputs {
		if needed[v.Name] {
			return nil, fmt.Errorf("%s is named twice", message.Quote(v.Name))
		}
		needed[v.Name] = true
	}
	cut := *source
	cut.Nodes, cut.Outputs = nil, outputs
	for _, n := range slices.Backward(p.main.nodes) {
		for _, name := range n.Outputs {
			defined[name], kept[n.Node] = name != "", kept[n.Node] || needed[name]
		}
		if kept[n.Node] {
			cut.Nodes = append(cut.Nodes, n.Node)
			for _, name := range n.reads {
				needed[name] = true
			}
		}
	}
	slices.Reverse(cut.Nodes)
	unused := func(v *onnxfile.Value) bool { return !needed[v.Name] }
	cut.Inputs, cut.Values = slices.DeleteFunc(slices.Clone(source.Inputs), unused),
		slices.DeleteFunc(slices.Clone(source.Values), unused)
	cut.Initializers = slices.DeleteFunc(slices.Clone(source.Initializers), func(t *onnxfile.Tensor) bool {
		return !needed[t.Name]
	})
	for _, v := range cut.Inputs {
		defined[v.Name] = true
	}
	for _, t := range cut.Initializers {
		defined[t.Name] = true
	}
	for _, v := range outputs {
		if !defined[v.Name] {
			return nil, fmt.Errorf("%w: the graph has no value %s", eager.ErrValue, message.Quote(v.Name))
		}
	}
	return &cut, nil
}

// describe names a node in an error.
func describe(n *onnxfile.Node) string {
	name := n.Name
	if name == "" && len(n.Outputs) > 0 {
		name = n.Outputs[0]
	}
	return fmt.Sprintf("the node %s (%s)", message.Quote(name), brief(n.Op))
}

// brief returns a name from a file, without quotes if it is a plain one.
func brief(name string) string {
	if quoted := message.Quote(name); name == "" || quoted != `"`+name+`"` {
		return quoted
	}
	return name
}
