package onnx

import (
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/train/onnx/internal/translate"
)

// Summary describes a file, whether or not it can be run.
type Summary struct {
	Producer        string
	Opset           int
	Inputs, Outputs []Value
	// Parameters are the initializers that would be trained, and Constants are the rest.
	Parameters, Constants []Value
	// Origins is as from [Model.Origins].
	Origins map[string]string
	// Nodes lists the main graph's nodes, whose outputs are where it can be cut.
	Nodes []Node
	// Unsupported names each op, attribute, dtype and opset that keeps the model from loading.
	Unsupported []string
	// External lists the files of external data, by their paths from the model's folder.
	External []string
	Metadata map[string]string
}

// Node is one application of an op.
type Node struct {
	Op              string
	Inputs, Outputs []string
}

// Inspect describes the model at a path. It holds one tensor in memory at a time.
func Inspect(path string) (Summary, error) {
	file, err := onnxfile.Open(path)
	if err != nil {
		return Summary{}, fileError(path, err)
	}
	defer file.Close()
	l, err := newLoader(file, nil)
	if err != nil {
		return Summary{}, fileError(path, err)
	}
	s := Summary{
		Producer: file.Producer, Opset: l.program.Opset, Inputs: describe(l.program.Inputs), Outputs: describe(file.Graph.Outputs),
		Unsupported: l.program.Unsupported, External: file.External, Metadata: metadataOf(file.Model), Origins: map[string]string{},
	}
	origins := translate.Origins(file.Graph)
	for _, n := range file.Graph.Nodes {
		s.Nodes = append(s.Nodes, Node{n.Op, n.Inputs, n.Outputs})
	}
	for _, t := range file.Graph.Initializers {
		list := &s.Constants
		if t.Type.DType().IsFloat() {
			elements, err := l.read(t)
			if err != nil {
				return Summary{}, fileError(path, err)
			}
			if l.trains(t, elements) {
				if list = &s.Parameters; origins[t.Name] != "" {
					s.Origins[t.Name] = origins[t.Name]
				}
			}
		}
		*list = append(*list, Value{Name: t.Name, DType: t.Type.DType(), Shape: append([]int{}, t.Shape...)})
	}
	return s, nil
}
