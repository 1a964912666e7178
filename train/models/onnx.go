package models

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx"
)

// ONNX is the kind of a model that was read from an ONNX file. [Build] cannot make one.
const ONNX = "onnx"

// The metadata that an ONNX file gets, each as JSON.
const (
	encodingKey = "pdev.encoding"
	classesKey  = "classes"
)

// FromONNX returns a predictor for a graph whose first output has a row's logits or values.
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
		text, ok := graph.Metadata[encodingKey]
		if !ok {
			return nil, fmt.Errorf("the graph %w", ErrNoDescription)
		}
		encoding = new(data.Encoding)
		if err := encoding.UnmarshalJSON([]byte(text)); err != nil {
			return nil, err
		}
	}
	p, err := NewPredictor(&graphModule{graph, graph.Inputs(), encoding}, encoding)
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
func (p *Predictor) WriteONNX(w io.Writer) error {
	e := p.encoding
	encoding, err := json.Marshal(e)
	if err != nil {
		return err
	}
	metadata := map[string]string{encodingKey: string(encoding)}
	if e.Task == data.Classification {
		names := make([]string, e.Outputs)
		for class := range names {
			names[class] = e.ClassName(class)
		}
		text, _ := json.Marshal(names) // strings cannot fail
		metadata[classesKey] = string(text)
	}
	if g, ok := p.module.(*graphModule); ok {
		graph := *g.Model
		for key, value := range graph.Metadata {
			if key != encodingKey && key != classesKey {
				metadata[key] = value
			}
		}
		graph.Metadata = metadata
		return graph.Save(w)
	}
	o := onnx.ExportOptions{Inputs: []string{"input"}, Outputs: []string{"logits"}, Metadata: metadata}
	dtype := eager.Float32
	switch e.Task {
	case data.Regression:
		o.Outputs[0] = "output"
	case data.NextToken:
		dtype, o.Axes = eager.Int32, map[string]map[int]string{"input": {0: "batch", 1: "length"}}
	}
	return onnx.ExportModel(w, p.module, o, eager.NewContext().Fill(dtype, 0, append([]int{1}, e.Shape...)...))
}

// graphModule fits rows to a graph, and its first output to the target.
type graphModule struct {
	*onnx.Model
	inputs   []onnx.Value
	encoding *data.Encoding
}

func (g *graphModule) Forward(p *nn.Pass, x *eager.Tensor) *eager.Tensor {
	return g.run(p, []*eager.Tensor{x})
}

func (g *graphModule) run(p *nn.Pass, fields []*eager.Tensor) *eager.Tensor {
	if len(fields) != len(g.inputs) {
		return g.First(p, fields) // for its error
	}
	inputs := make([]*eager.Tensor, len(fields))
	for i, x := range fields {
		if inputs[i] = g.fitInput(p, x, g.inputs[i]); inputs[i].Err() != nil {
			return inputs[i]
		}
	}
	y := g.inBatches(p, inputs)
	if y.Err() != nil {
		return y
	}
	rows, shape := inputs[0].Shape()[0], y.Shape()
	if len(shape) == 0 || shape[0] != rows || !y.DType().IsFloat() {
		return eager.Fail(fmt.Errorf("%w: for %d rows the graph's first output is %v%v, and not floats for each row", eager.ErrShape, rows, y.DType(), shape))
	}
	if y.DType() != eager.Float32 {
		y = p.Cast(y, eager.Float32)
	}
	if len(shape) != 2 && !slices.ContainsFunc(shape[min(2, len(shape)):], func(size int) bool { return size != 1 }) {
		y = p.Reshape(y, rows, -1)
	}
	if g.encoding.Task == data.Classification && slices.Equal(y.Shape(), []int{rows, 1}) {
		return p.Concat(1, p.ZerosLike(y), y) // whose cross-entropy is the binary one
	}
	return y
}

// fitInput gives rows the dtype and the layout of an input, where they can mean only that.
func (g *graphModule) fitInput(p *nn.Pass, x *eager.Tensor, want onnx.Value) *eager.Tensor {
	if x.Err() != nil || x.Rank() == 0 {
		return x
	}
	if want.DType != 0 && x.DType() != want.DType {
		if g.encoding.Scaled && !want.DType.IsFloat() {
			x = p.Round(p.Scale(x, 255))
		}
		x = p.Cast(x, want.DType)
	}
	if len(want.Shape) == 0 {
		return x
	}
	rows, have, row := x.Shape()[0], x.Shape()[1:], want.Shape[1:]
	fits := func(shape ...int) bool {
		return slices.EqualFunc(shape, row, func(size, want int) bool { return want < 0 || size == want })
	}
	size := eager.Spec{Shape: have}.Size()
	switch isImage := len(have) == 3 && have[2] <= 4; {
	case fits(have...) && (g.encoding.Images == nil || !isImage || row[2] >= 0):
		return x
	case isImage && fits(have[2], have[0], have[1]):
		return p.Transpose(x, 0, 3, 1, 2)
	case len(have) == 2 && fits(1, have[0], have[1]):
		return p.ExpandDims(x, 1)
	case len(have) == 2 && fits(have[0], have[1], 1):
		return p.ExpandDims(x, 3)
	case (len(have) == 2 || isImage && have[2] == 1) && g.encoding.Scaled && fits(3, have[0], have[1]): // grey as colour
		return p.BroadcastTo(p.Reshape(x, rows, 1, have[0], have[1]), rows, 3, have[0], have[1])
	case (len(have) <= 1 || len(row) <= 1) && size == (eager.Spec{Shape: row}).Size():
		return p.Reshape(x, append([]int{rows}, row...)...)
	}
	return eager.Fail(fmt.Errorf("%w: the graph's input %s is %v, and a row of the data is %v", eager.ErrShape, message.Quote(want.Name), want, have))
}

// inBatches runs a graph with a fixed batch size as often as it takes, and fills the last batch with its last row.
func (g *graphModule) inBatches(p *nn.Pass, inputs []*eager.Tensor) *eager.Tensor {
	shape := inputs[0].Shape()
	if len(shape) == 0 || len(g.inputs[0].Shape) == 0 || g.inputs[0].Shape[0] < 1 || g.inputs[0].Shape[0] == shape[0] {
		return g.First(p, inputs)
	}
	rows, batch := shape[0], g.inputs[0].Shape[0]
	var results []*eager.Tensor
	for first := 0; first < rows; first += batch {
		picked := p.Minimum(p.Range(eager.Int64, float64(first), float64(first+batch), 1), eager.Scalar(int64(rows-1)))
		some := make([]*eager.Tensor, len(inputs))
		for i, x := range inputs {
			some[i] = p.Gather(x, picked, 0)
		}
		results = append(results, g.First(p, some))
	}
	return p.Slice(p.Concat(0, results...), 0, 0, rows)
}
