package models

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx"
)

// ONNX is the kind of a model that was read from an ONNX file. [Build] cannot make one.
const ONNX = "onnx"

// The metadata that an ONNX file gets. The first two are JSON.
const (
	EncodingKey = "pdev.encoding"
	ClassesKey  = "classes"
	// OutputKey says what the first output has: [Logits], [Probabilities] or "values".
	OutputKey = "pdev.output"
)

// What a classifier's graph gives.
const (
	Logits        = "logits"
	Probabilities = "probabilities"
)

// FromONNX returns a predictor for a graph whose first output has a row's logits, probabilities or values.
// With a nil encoding it takes the one that [Predictor.WriteONNX] stored, and is
// [ErrNoDescription] if there is none.
//
// Its module gives rows to the graph in the layout and dtype that the graph declares, so
// images of package data may meet an NCHW graph, and in batches of any fixed size. A lone
// logit stands for two classes. The module's parameters are the graph's.
func FromONNX(graph *onnx.Model, encoding *data.Encoding) (*Predictor, error) {
	if len(graph.Inputs()) == 0 {
		return nil, errors.New("the graph has no input to give rows to")
	}
	if encoding == nil {
		text, ok := graph.Metadata[EncodingKey]
		if !ok {
			return nil, fmt.Errorf("the graph %w", ErrNoDescription)
		}
		encoding = new(data.Encoding)
		if err := encoding.UnmarshalJSON([]byte(text)); err != nil {
			return nil, err
		}
	}
	module, err := newGraphModule(graph, encoding)
	if err != nil {
		return nil, err
	}
	p, err := NewPredictor(module, encoding)
	if err == nil {
		p.description = Description{Kind: ONNX, Input: encoding.Shape, Outputs: encoding.Outputs}
	}
	return p, err
}

func withStoredEncoding(graph *onnx.Model, err error) (*Predictor, error) {
	if err != nil {
		return nil, err
	}
	return FromONNX(graph, nil)
}

// Forward runs the model on a batch's fields, which begin with its inputs. It has the form
// of train.Config's Forward, which a graph of several inputs needs.
func (p *Predictor) Forward(pass *nn.Pass, fields []*eager.Tensor) *eager.Tensor {
	if g, ok := p.module.(*graphModule); ok {
		return g.run(pass, fields[:min(len(fields), len(g.inputs))])
	}
	if len(fields) == 0 {
		return eager.Fail(fmt.Errorf("models: %w: a row has no input", eager.ErrShape))
	}
	return p.module.Forward(pass, fields[0])
}

// WriteONNX writes the model as ONNX, with its encoding and its classes as metadata. A model
// from ONNX keeps its graph. Any other goes from its encoded "input" to its "logits" or,
// for a regression, its "output", with a free batch size and, for a GPT, a free length.
// The output of a table's regression is in the table's units.
func (p *Predictor) WriteONNX(w io.Writer) error {
	e := p.encoding
	metadata, err := p.metadata()
	if err != nil {
		return err
	}
	isStandardised := e.Task == data.Regression && e.Table != nil
	var graph *onnx.Model
	if g, ok := p.module.(*graphModule); ok {
		graph = new(*g.Model)
		graph.Metadata = maps.Clone(g.Metadata)
		delete(graph.Metadata, ClassesKey)
		maps.Copy(graph.Metadata, metadata)
	} else if !isStandardised {
		return p.export(w, metadata)
	} else {
		var file bytes.Buffer
		if err := p.export(&file, metadata); err != nil {
			return err
		}
		if graph, err = onnx.Read(file.Bytes()); err != nil {
			return err
		}
	}
	if isStandardised {
		if graph, err = graph.Rescaled(e.Table.Label.Scale, e.Table.Label.Mean); err != nil {
			return err
		}
	}
	return graph.Save(w)
}

func (p *Predictor) metadata() (map[string]string, error) {
	e := p.encoding
	encoding, err := json.Marshal(e)
	if err != nil {
		return nil, err
	}
	metadata := map[string]string{EncodingKey: string(encoding), OutputKey: Logits}
	if g, ok := p.module.(*graphModule); ok && g.output != "" {
		metadata[OutputKey] = g.output
	}
	switch e.Task {
	case data.Regression:
		metadata[OutputKey] = "values"
	case data.Classification:
		names := make([]string, e.Outputs)
		for class := range names {
			names[class] = e.ClassName(class)
		}
		text, _ := json.Marshal(names) // strings cannot fail
		metadata[ClassesKey] = string(text)
	}
	return metadata, nil
}

func (p *Predictor) export(w io.Writer, metadata map[string]string) error {
	o := onnx.ExportOptions{Inputs: []string{"input"}, Outputs: []string{"logits"}, Metadata: metadata}
	dtype := eager.Float32
	switch p.encoding.Task {
	case data.Regression:
		o.Outputs[0] = "output"
	case data.NextToken:
		dtype, o.Axes = eager.Int32, map[string]map[int]string{"input": {0: "batch", 1: "length"}}
	}
	return onnx.ExportModel(w, p.module, o, eager.NewContext().Fill(dtype, 0, append([]int{1}, p.encoding.Shape...)...))
}

// Independent reports a graph that gives each class a probability of its own, by a Sigmoid. Its
// module's logits are for a binary cross-entropy each, and not for a softmax.
func (p *Predictor) Independent() bool {
	g, ok := p.module.(*graphModule)
	return ok && g.independent
}
