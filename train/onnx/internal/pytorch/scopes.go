package pytorch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pdev/pdev/internal/format/onnxfile"
)

// scopes reads the old exporter's names of nodes, such as /layer1/layer1.0/fc/MatMul.
type scopes struct {
	*graph
	ops     map[string]map[string]int // how often each op occurs in a scope, or below it
	modules map[string]string         // the true names of scopes, where a weight has shown them
	layer   map[*onnxfile.Node]int    // the number of a recurrent node within its module
}

// pathOf returns the modules around a node, from the outermost in.
func pathOf(n *onnxfile.Node) (path []string) {
	const deepest = 64
	if !strings.HasPrefix(n.Name, "/") {
		return nil
	}
	parts := strings.Split(n.Name[1:], "/")
	var previous string
	for _, part := range parts[:min(len(parts)-1, deepest)] {
		// A member of a Sequential repeats its parent's name.
		path = append(path, strings.TrimPrefix(part, previous+"."))
		previous = part
	}
	return path
}

func scopeOf(n *onnxfile.Node) string { return strings.Join(pathOf(n), ".") }

func newScopes(g *graph) scopes {
	s := scopes{g, map[string]map[string]int{}, map[string]string{}, map[*onnxfile.Node]int{}}
	for _, n := range g.Nodes {
		path := pathOf(n)
		if n.Op == "LSTM" || n.Op == "GRU" || n.Op == "RNN" {
			s.layer[n] = s.ops[scopeOf(n)][n.Op]
		}
		for depth := range len(path) + 1 {
			scope := strings.Join(path[:depth], ".")
			if s.ops[scope] == nil {
				s.ops[scope] = map[string]int{}
			}
			s.ops[scope][n.Op]++
		}
		for _, name := range n.Inputs {
			if g.stored[name] != nil && !IsInvented(name) {
				module, _ := split(name)
				s.learn(path, module)
			}
		}
	}
	return s
}

// learn notes the true names of the modules on a path. A path lacks the modules that were never
// called, such as a ModuleDict.
func (s scopes) learn(path []string, module string) {
	for ; len(path) > 0; path = path[:len(path)-1] {
		parent, ok := strings.CutSuffix("."+module, "."+path[len(path)-1])
		if !ok {
			return
		}
		scope := strings.Join(path, ".")
		s.modules[scope] = cmp.Or(s.modules[scope], module)
		module = strings.TrimPrefix(parent, ".")
	}
}

func (s scopes) moduleOf(n *onnxfile.Node) string {
	path := pathOf(n)
	for depth := len(path); depth > 0; depth-- {
		if module := s.modules[strings.Join(path[:depth], ".")]; module != "" {
			return join(module, strings.Join(path[depth:], "."))
		}
	}
	return strings.Join(path, ".")
}

// isLayer reports a node whose module does nothing else, as a Linear or an Embedding.
func (s scopes) isLayer(n *onnxfile.Node) bool {
	own := []string{"MatMul", "Gemm", "Add", "Transpose"}
	if n.Op == "Gather" {
		own = []string{"Gather"}
	}
	for op, count := range s.ops[scopeOf(n)] {
		if op != "Constant" && (count > 1 || !slices.Contains(own, op)) {
			return false
		}
	}
	return strings.HasPrefix(n.Name, "/")
}

func (s scopes) source(t *onnxfile.Tensor) Source {
	readers := s.readers[t.Name]
	isFoldedBias := len(readers) > 0 && readers[0].is(2, layers...) && t.Name == readers[0].Inputs[0]+"_bias"
	if !IsInvented(t.Name) && !isFoldedBias {
		return Source{Names: []string{t.Name}, Tied: s.tied(t), Layout: Same, Saved: true}
	}
	if len(readers) == 0 {
		return Source{}
	}
	u := readers[0]
	module := s.moduleOf(u.Node)
	parameter := func(field string, layout Layout) Source {
		names := []string{join(module, field)}
		return Source{Names: names, Layout: layout, Stated: true, Parameter: true, Saved: layout != Computed}
	}
	isNorm := s.ops[scopeOf(u.Node)]["InstanceNormalization"] == 1 && s.ops[scopeOf(u.Node)][u.Op] == 1
	_, isRecurrent := s.layer[u.Node]
	switch {
	case !strings.HasPrefix(u.Name, "/"):
		if u.is(2, layers...) && !IsInvented(u.Inputs[1]) { // the new exporter's, whose notes were stripped
			module, _ = split(u.Inputs[1])
			return Source{Names: []string{join(module, "bias")}}
		}
		return Source{}
	case u.is(1, "Conv", "ConvTranspose"):
		return parameter("weight", Computed)
	case u.is(2, "Conv", "ConvTranspose"):
		return parameter("bias", Computed)
	case u.is(1, "PRelu"), isNorm && u.Op == "Mul":
		return parameter("weight", Vector)
	case isNorm && u.Op == "Add":
		return parameter("bias", Vector)
	case isRecurrent && u.input >= 1 && u.input <= 3:
		return s.gates(u, t, module)
	case u.is(1, "MatMul") && len(t.Shape) == 2 && s.isLayer(u.Node):
		return parameter("weight", Transposed)
	case u.is(1, "MatMul") && len(t.Shape) == 2 && t.Shape[1] == 3*t.Shape[0] &&
		s.stored[join(module, "out_proj.weight")] != nil:
		return parameter("in_proj_weight", Transposed)
	case u.is(2, "Gemm"):
		return Source{Names: []string{join(module, "bias")}}
	}
	return Source{Names: []string{join(module, "weight")}}
}

// tied returns the other layers' names for a table that is both an embedding and a head.
func (s scopes) tied(t *onnxfile.Tensor) (names []string) {
	uses := s.usersOf(t.Name)
	if !slices.ContainsFunc(uses, func(u use) bool { return u.is(0, "Gather") }) {
		return nil
	}
	for _, u := range uses {
		name := join(s.moduleOf(u.Node), "weight")
		isAgain := callNumber.MatchString(scopeOf(u.Node)) &&
			s.ops[callNumber.ReplaceAllString(scopeOf(u.Node), "")] != nil
		isUser := u.is(0, "Gather") || u.is(1, "MatMul", "Gemm")
		if isUser && s.isLayer(u.Node) && !isAgain && s.stored[name] == nil && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

var gateOrders = map[string][]int{"LSTM": {0, 2, 3, 1}, "GRU": {1, 0, 2}, "RNN": {0}}

func (s scopes) gates(u use, t *onnxfile.Tensor, module string) Source {
	source := Source{Order: gateOrders[u.Op], Stated: true, Parameter: true}
	fields := [][]string{1: {"weight_ih"}, 2: {"weight_hh"}, 3: {"bias_ih", "bias_hh"}}[u.input]
	if len(t.Shape) != 4-len(fields) || t.Shape[0] < 1 || t.Shape[0] > 2 ||
		t.Shape[1]%(len(fields)*len(source.Order)) != 0 {
		return source
	}
	for _, direction := range []string{"", "_reverse"}[:t.Shape[0]] {
		for _, field := range fields {
			source.Names = append(source.Names, join(module, fmt.Sprint(field, "_l", s.layer[u.Node], direction)))
		}
	}
	source.Layout, source.Saved = Gates, true
	return source
}
