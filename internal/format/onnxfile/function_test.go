package onnxfile

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/pdev/pdev/internal/testing/expect"
)

func callOf(op, in, out string) *Node {
	return &Node{Op: op, Domain: "my", Inputs: []string{in}, Outputs: []string{out}}
}

// withFunctions returns a model of opset 17 that calls f0. Function i, from x to y, has the nodes bodies[i].
func withFunctions(opset int64, bodies ...[]*Node) []byte {
	var file bytes.Buffer
	g := &Graph{Nodes: []*Node{callOf("f0", "t/1", "y")}, Inputs: []*Value{{Name: "t/1"}}}
	expect.Must(0, Write(&file, &Model{Opsets: []Opset{{Version: 17}}, Graph: g}))
	var e encoder
	for i, nodes := range bodies {
		messages(&e, modelFunction, func(e *encoder, nodes []*Node) {
			e.texts(functionName, fmt.Sprint("f", i))
			e.texts(functionDomain, "my")
			e.texts(functionInput, "x")
			e.texts(functionOutput, "y")
			messages(e, functionNode, (*encoder).node, nodes...)
			messages(e, functionOpset, func(e *encoder, v int64) { e.integer(opsetVersion, v) }, opset)
		}, nodes)
	}
	for _, p := range e.pieces {
		file.Write(p.bytes)
	}
	return file.Bytes()
}

func TestAFunctionsValuesGetNamesOfTheirOwn(t *testing.T) {
	file := expect.Must(OpenBytes(withFunctions(18, []*Node{callOf("A", "x", "t"), callOf("B", "t", "y")})))
	a, b := file.Graph.Nodes[0], file.Graph.Nodes[1]
	if a.Inputs[0] != "t/1" || a.Outputs[0] == "t/1" || !slices.Equal(a.Outputs, b.Inputs) || b.Outputs[0] != "y" {
		t.Errorf("the nodes are %v and %v", a, b)
	}
}

func TestFunctionsThatCannotBeInlined(t *testing.T) {
	var doubling [][]*Node
	for i := range 30 {
		next := fmt.Sprint("f", i+1)
		doubling = append(doubling, []*Node{callOf(next, "x", "t"), callOf(next, "t", "y")})
	}
	for cause, file := range map[string][]byte{
		"32 deep":              withFunctions(17, []*Node{callOf("f0", "x", "y")}),
		"nodes, which is the":  withFunctions(17, doubling...),
		"Softmax changed":      withFunctions(11, []*Node{{Op: "Softmax"}}),
		"with too many inputs": withFunctions(17, []*Node{{Op: "f1", Domain: "my", Inputs: []string{"x", "x"}}}, nil),
	} {
		_, err := OpenBytes(file)
		expect.Error(t, err, cause)
	}
}

func FuzzFunctions(f *testing.F) {
	branch := &Node{Op: "If", Attributes: []*Attribute{{Kind: KindGraph, Graph: &Graph{
		Nodes: []*Node{callOf("f1", "x", "z")}, Outputs: []*Value{{Name: "z"}},
	}}}}
	f.Add(withFunctions(17, []*Node{callOf("f1", "x", "y"), branch}, []*Node{callOf("A", "x", "y")}))
	f.Fuzz(func(t *testing.T, content []byte) {
		if file, err := OpenBytes(content); err == nil && len(file.Graph.Nodes) > MaxNodes {
			t.Errorf("the graph has %d nodes", len(file.Graph.Nodes))
		}
	})
}
