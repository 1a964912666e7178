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
	// The Parameters include weights that are quantized.
	Parameters, Constants []Value
	// Size counts the numbers in the Parameters, some of which may be packed several to an element.
	Size int
	// Guesses is as from [Model.Guesses].
	Guesses []string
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
		Producer: file.Producer, Opset: l.program.Opset, Metadata: metadataOf(file.Model), External: file.External,
		Inputs: describe(l.program.Inputs), Outputs: describe(file.Graph.Outputs),
		Unsupported: l.program.Unsupported, Origins: map[string]string{},
	}
	if l.faulty != nil {
		s.Unsupported = append(s.Unsupported, l.faulty.Error())
	}
	for _, n := range file.Graph.Nodes {
		s.Nodes = append(s.Nodes, Node{n.Op, n.Inputs, n.Outputs})
	}
	notes, quantized := l.notes(), translate.Quantized(file.Graph)
	for _, t := range file.Graph.Initializers {
		size, isQuantized := quantized[t.Name]
		trained := size > 0
		switch {
		case isQuantized:
		case t.Type.DType().IsFloat():
			elements, err := l.read(t)
			if err != nil {
				return Summary{}, fileError(path, err)
			}
			size, trained = elements.Size(), l.judge.IsWeight(t, elements)
		}
		v := Value{Name: t.Name, DType: t.Type.DType(), Shape: append([]int{}, t.Shape...), Type: narrowName(t.Type)}
		if notes[t.Name].guessed && !isQuantized {
			s.Guesses = append(s.Guesses, t.Name)
		}
		if !trained {
			s.Constants = append(s.Constants, v)
			continue
		}
		s.Parameters, s.Size = append(s.Parameters, v), s.Size+size
		if origin := notes[t.Name].origin(t.Name); origin != "" {
			s.Origins[t.Name] = origin
		}
	}
	return s, nil
}
