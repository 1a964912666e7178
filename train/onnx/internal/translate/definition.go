package translate

import (
	"strings"

	"github.com/pdev/pdev/internal/format/onnxfile"
)

// definition is an entry in the table of ops.
type definition struct {
	since      int    // the first opset in which the op means what is done here
	roles      []role // of each input
	required   int    // inputs
	variadic   bool   // the last input repeats
	attributes map[string]attribute
	apply      func(*call) []*value
}

// role is what an op does with an input.
type role byte

const (
	roleData    role = 'x' // computes with it
	roleMoved   role = 'm' // passes its elements on
	roleWeight  role = 'w' // uses it as a layer's weight
	roleSetting role = 'k' // computes with it, but it is nothing to learn
	roleShape   role = 's' // needs its elements while tracing
	roleSizing  role = 'e' // needs its elements to know the size of its result
	roleList    role = 'q' // passes on the elements of a sequence
	roleLike    role = 'l' // uses only its dtype and shape
)

type attribute struct {
	kind     onnxfile.Kind
	required bool
	dtype    bool     // it is the number of an element type
	choices  []string // nil for any
}

// definitions holds each op's entries by its [qualified] name. An op whose meaning has changed has several.
var definitions = map[string][]*definition{}

// qualified returns the name of a node's op, after its domain unless that is the standard one.
func qualified(n *onnxfile.Node) string {
	if isStandard(n.Domain) {
		return n.Op
	}
	return n.Domain + "." + n.Op
}

// limits holds, by op, what tells the nodes that fit its definition and still cannot be run.
var limits = map[string]func(*node) []string{}

// limit adds to the checks on loading: var _ = limit(...). unsupported returns what a node has that
// cannot be run, in phrases such as "input beam_width" or "attribute bits=3", to which the op's name is added.
func limit(op string, unsupported func(*node) []string) struct{} {
	limits[op] = unsupported
	return struct{}{}
}

// define adds an op with one output to the table: var _ = define(...). An op of another domain is
// named as "com.microsoft.FusedConv", and since then counts that domain's opsets. An op may
// be defined again with another since; a file gets the newest entry that its opset has reached.
//
// inputs has a role's letter for each input. Those after a ? may be left out, and a
// final * repeats the last. attributes has words of the form name:type, with a final !
// if the attribute is required. A type is int, ints, float, floats, string, tensor, graph,
// dtype, a string's choices as a|b, or those of a list of strings as [a|b].
func define(op string, since int, inputs, attributes string, apply func(*call) *value) struct{} {
	return defineMany(op, since, inputs, attributes, func(n *call) []*value { return []*value{apply(n)} })
}

// defineMany is define for an op with several outputs.
func defineMany(op string, since int, inputs, attributes string, apply func(*call) []*value) struct{} {
	def := &definition{since: since, attributes: map[string]attribute{}, apply: apply}
	inputs, def.variadic = strings.CutSuffix(inputs, "*")
	required, optional, _ := strings.Cut(inputs, "?")
	def.roles, def.required = []role(required+optional), len(required)
	for _, word := range strings.Fields(attributes) {
		name, kind, _ := strings.Cut(word, ":")
		def.attributes[name] = parseAttribute(kind)
	}
	definitions[op] = append(definitions[op], def)
	return struct{}{}
}

func parseAttribute(kind string) (a attribute) {
	kinds := map[string]onnxfile.Kind{
		"int": onnxfile.KindInt, "ints": onnxfile.KindInts, "float": onnxfile.KindFloat, "floats": onnxfile.KindFloats,
		"string": onnxfile.KindString, "tensor": onnxfile.KindTensor, "graph": onnxfile.KindGraph,
		"dtype": onnxfile.KindInt,
	}
	kind, a.required = strings.CutSuffix(kind, "!")
	a.kind, a.dtype = kinds[kind], kind == "dtype"
	if a.kind == 0 {
		a.kind, a.choices = onnxfile.KindString, strings.Split(strings.Trim(kind, "[]"), "|")
		if kind[0] == '[' {
			a.kind = onnxfile.KindStrings
		}
	}
	return a
}

// role returns that of input i. An op that is not supported is taken to compute with all of its inputs.
func (n *node) role(i int) role {
	if n.def == nil {
		return roleData
	}
	return n.def.roles[min(i, len(n.def.roles)-1)]
}
