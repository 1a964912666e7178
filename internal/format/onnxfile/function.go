package onnxfile

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/pdev/pdev/internal/message"
)

// A file's own functions are replaced by their nodes as it is read, so nothing else knows of them.

// The numbers of the fields that only functions have.
const (
	modelFunction, nodeOverload, attributeReference = 25, 8, 21

	functionName, functionInput, functionOutput, functionNode        = 1, 4, 5, 7
	functionOpset, functionDomain, functionDefault, functionOverload = 9, 10, 11, 13
)

type functionKey struct{ domain, name, overload string }

// function is a FunctionProto.
type function struct {
	functionKey
	inputs, outputs []string
	nodes           []*Node
	defaults        []*Attribute
	opsets          []Opset
}

func (d *decoder) function(of field) *function {
	fn := new(function)
	for f := range d.message(of) {
		switch f.number {
		case functionName:
			fn.name = d.text(f)
		case functionDomain:
			fn.domain = d.text(f)
		case functionOverload:
			fn.overload = d.text(f)
		case functionInput:
			fn.inputs = append(fn.inputs, d.text(f))
		case functionOutput:
			fn.outputs = append(fn.outputs, d.text(f))
		case functionNode:
			fn.nodes = append(fn.nodes, d.node(f, 0))
		case functionDefault:
			fn.defaults = append(fn.defaults, d.attribute(f, 0))
		case functionOpset:
			fn.opsets = append(fn.opsets, d.opset(f))
		default:
			d.spend(stringCost)
		}
	}
	return fn
}

// inliner makes copies of functions' nodes. They count towards the decoder's limits, as if the file held them.
type inliner struct {
	*decoder
	functions map[functionKey]*function
	opsets    map[string]int64 // the model's
	model     *Model
	taken     map[string]bool // the names of values
	copied    map[*Tensor]bool
	calls     int
}

// inline replaces each call of a function.
func (d *decoder) inline(m *Model, functions []*function) {
	in := &inliner{decoder: d, model: m, functions: map[functionKey]*function{}, opsets: map[string]int64{},
		taken: map[string]bool{}, copied: map[*Tensor]bool{}}
	for _, o := range m.Opsets {
		in.opsets[standardized(o.Domain)] = o.Version
	}
	for _, fn := range functions {
		in.functions[fn.functionKey] = fn
	}
	// A first copy, with no function, finds the names. Each copy counts its nodes anew.
	d.nodes = 0
	(&inliner{decoder: d, taken: in.taken, copied: map[*Tensor]bool{}}).graph(m.Graph, new(frame), 0)
	d.nodes = 0
	m.Graph = in.graph(m.Graph, new(frame), 0)
}

func standardized(domain string) string {
	if domain == "ai.onnx" {
		return ""
	}
	return domain
}

// frame is one call of a function. The zero value is for the model's own graph.
type frame struct {
	*function
	suffix     string
	names      map[string]string
	attributes map[string]*Attribute
	opset      int64 // of the standard ops, or 0 if that is the model's
}

// name returns what a value is called outside its function.
func (in *inliner) name(inner string, f *frame) string {
	outer, ok := f.names[inner]
	switch {
	case f.function == nil || inner == "":
		outer = inner
	case !ok:
		for outer = inner + f.suffix; in.taken[outer] && in.spend(int64(len(outer))); {
			outer += "_"
		}
		f.names[inner] = outer
	}
	in.spend(stringCost + int64(len(outer)))
	in.taken[outer] = true
	return outer
}

func (in *inliner) names(inner []string, f *frame) []string {
	outer := make([]string, len(inner))
	for i, name := range inner {
		outer[i] = in.name(name, f)
	}
	return outer
}

func (in *inliner) graph(source *Graph, f *frame, depth int) *Graph {
	g := *source
	g.Initializers = nil
	for _, t := range source.Initializers {
		t = in.tensor(t)
		t.Name, g.Initializers = in.name(t.Name, f), append(g.Initializers, t)
	}
	for _, list := range []*[]*Value{&g.Inputs, &g.Outputs, &g.Values} {
		*list = slices.Clone(*list)
		for i, v := range *list {
			in.spend(messageCost)
			(*list)[i] = new(*v)
			(*list)[i].Name = in.name(v.Name, f)
		}
	}
	g.Nodes = in.appendNodes(nil, source.Nodes, f, depth)
	return &g
}

func (in *inliner) tensor(t *Tensor) *Tensor {
	in.spend(messageCost)
	if in.copied[t] { // each further copy is a constant in memory, which a small file must not fill
		in.spend(t.source.message.size())
	}
	in.copied[t] = true
	return new(*t)
}

func (in *inliner) appendNodes(list, nodes []*Node, f *frame, depth int) []*Node {
	if depth > MaxNesting {
		in.fail(fmt.Errorf("functions and graphs are nested over %d deep, which is the limit", MaxNesting))
	}
	for _, source := range nodes {
		if !in.countNode() {
			break
		}
		n := *source
		n.Inputs, n.Outputs, n.Attributes = in.names(n.Inputs, f), in.names(n.Outputs, f), nil
		for _, a := range source.Attributes {
			if a = in.attribute(a, f, depth); a != nil {
				n.Attributes = append(n.Attributes, a)
			}
		}
		if n.Name != "" {
			n.Name += f.suffix
		}
		in.spend(messageCost + int64(len(n.Name)))
		if fn := in.functions[functionKey{n.Domain, n.Op, n.overload}]; fn != nil {
			list = in.appendCall(list, &n, fn, depth)
		} else {
			in.checkOpset(&n, f)
			list = append(list, &n)
		}
	}
	return list
}

// attribute returns a copy, or nil for a reference to an attribute that the call does not have.
func (in *inliner) attribute(source *Attribute, f *frame, depth int) *Attribute {
	name := source.Name
	if source.reference != "" && f.function != nil {
		source, f = f.attributes[source.reference], new(frame) // a graph in it already has its names
	}
	if source == nil || in.err != nil {
		return nil
	}
	a := *source
	a.Name = name
	in.spend(messageCost + int64(8*len(a.Ints)+4*len(a.Floats)+stringCost*len(a.Strings)))
	if a.Tensor != nil {
		a.Tensor = in.tensor(a.Tensor)
	}
	if a.Graph != nil {
		a.Graph = in.graph(a.Graph, f, depth+1)
	}
	return &a
}

func (in *inliner) appendCall(list []*Node, call *Node, fn *function, depth int) []*Node {
	if len(call.Inputs) > len(fn.inputs) || len(call.Outputs) > len(fn.outputs) {
		in.fail(fmt.Errorf("the function %s is called with too many inputs or outputs", message.Quote(fn.name)))
		return list
	}
	in.calls++
	in.spend(stringCost * int64(len(fn.inputs)+len(fn.defaults)+len(fn.opsets)))
	f := &frame{function: fn, suffix: "/" + strconv.Itoa(in.calls), names: map[string]string{},
		attributes: map[string]*Attribute{}}
	for _, a := range slices.Concat(fn.defaults, call.Attributes) {
		f.attributes[a.Name] = a
	}
	for _, o := range fn.opsets {
		domain := standardized(o.Domain)
		if _, listed := in.opsets[domain]; !listed {
			in.opsets[domain], in.model.Opsets = o.Version, append(in.model.Opsets, o)
		} else if domain == "" {
			f.opset = o.Version
		}
	}
	for i, name := range fn.inputs {
		f.names[name] = ""
		if i < len(call.Inputs) {
			f.names[name] = call.Inputs[i]
		}
	}
	var copies []*Node // for an output that is an input, or an earlier output
	for i, outer := range call.Outputs {
		if other, named := f.names[fn.outputs[i]]; named && outer != "" {
			copies = append(copies, &Node{Op: "Identity", Inputs: []string{other}, Outputs: []string{outer}})
			in.countNode()
		} else if outer != "" {
			f.names[fn.outputs[i]] = outer
		}
	}
	return append(in.appendNodes(list, fn.nodes, f, depth+1), copies...)
}

// changes gives the opsets at which an op's meaning changed, though a node of it may look the same.
var changes = map[string]int64{
	"Softmax": 13, "LogSoftmax": 13, "Hardmax": 13, "Resize": 11, "OneHot": 11, "Dropout": 10, "Scan": 9,
	"BatchNormalization": 14, "RoiAlign": 16, "DFT": 20, "GroupNormalization": 21,
}

// checkOpset refuses a function's node that would mean something else at the model's opset, which it gets.
func (in *inliner) checkOpset(n *Node, f *frame) {
	models, change := in.opsets[""], changes[n.Op]
	if standardized(n.Domain) == "" && (cmp.Or(f.opset, models) < change) != (models < change) {
		in.fail(fmt.Errorf("the function %s has opset %d and the model %d, between which %s changed its meaning",
			message.Quote(f.name), f.opset, models, n.Op))
	}
}
