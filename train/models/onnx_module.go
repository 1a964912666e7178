package models

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx"
)

// graphModule fits rows to a graph, and its first output to the target.
type graphModule struct {
	*onnx.Model
	inputs   []onnx.Value
	encoding *data.Encoding
	// output is Logits or Probabilities, for a classifier.
	output string
	// independent is set if each class has a Sigmoid of its own, so that their probabilities need not add up to 1.
	independent bool
	// applied is the graph that runs: the model itself, or that without its last Sigmoid or Softmax.
	applied *onnx.Model `nn:"-"`
}

func newGraphModule(graph *onnx.Model, e *data.Encoding) (g *graphModule, err error) {
	if e.Table != nil { // whose encoding turns a regression's output into its units
		if graph, err = graph.Unscaled(); err != nil {
			return nil, err
		}
	}
	g = &graphModule{Model: graph, inputs: graph.Inputs(), encoding: e, applied: graph}
	if e.Task == data.Regression {
		return g, nil
	}
	switch stated := graph.Metadata[OutputKey]; {
	case stated == Logits || stated == Probabilities:
		g.output = stated
	case stated == "" && graph.Metadata[EncodingKey] != "": // an earlier release tuned its output as logits
		g.output = Logits
	case graph.Activation() != "":
		g.output = Probabilities
	default:
		g.output = Logits
	}
	if g.output == Probabilities {
		shape := graph.Outputs()[0].Shape
		isLone := len(shape) > 0 && !slices.ContainsFunc(shape[1:], func(size int) bool { return size != 1 })
		g.independent = graph.Activation() == "Sigmoid" && !isLone
		g.applied, err = graph.Logits()
	}
	return g, err
}

func (g *graphModule) Forward(p *nn.Pass, x *eager.Tensor) *eager.Tensor {
	return g.run(p, []*eager.Tensor{x})
}

func (g *graphModule) run(p *nn.Pass, fields []*eager.Tensor) *eager.Tensor {
	if len(fields) != len(g.inputs) {
		return g.applied.First(p, fields) // for its error
	}
	inputs := make([]*eager.Tensor, len(fields))
	for i, x := range fields {
		inputs[i] = g.fitInput(p, x, g.inputs[i])
		if inputs[i].Err() != nil {
			return inputs[i]
		}
	}
	y := g.inBatches(p, inputs)
	if y.Err() != nil {
		return y
	}
	rows, shape := inputs[0].Shape()[0], y.Shape()
	if len(shape) == 0 || shape[0] != rows || !y.DType().IsFloat() {
		return eager.Fail(fmt.Errorf("%w: for %d rows the graph's first output is %v%v, and not floats for each row",
			eager.ErrShape, rows, y.DType(), shape))
	}
	if y.DType() != eager.Float32 {
		y = p.Cast(y, eager.Float32)
	}
	if len(shape) != 2 && !slices.ContainsFunc(shape[min(2, len(shape)):], func(size int) bool { return size != 1 }) {
		y = p.Reshape(y, rows, -1)
	}
	if g.encoding.Task == data.Regression {
		return y
	}
	isLone := g.encoding.Task == data.Classification && slices.Equal(y.Shape(), []int{rows, 1})
	if g.output == Probabilities && g.applied == g.Model { // no one node makes them, so their logarithms must do
		if isLone {
			y = p.Concat(1, p.SubFrom(1, y), y)
		}
		log := func(x *eager.Tensor) *eager.Tensor { return p.Log(p.Maximum(x, eager.Scalar[float32](1e-30))) }
		if g.independent {
			return p.Sub(log(y), log(p.SubFrom(1, y)))
		}
		return log(y)
	}
	if isLone && g.independent { // as the graph does not declare its one output
		return p.Concat(1, p.Scale(y, -1), y)
	}
	if isLone {
		return p.Concat(1, p.ZerosLike(y), y) // whose cross-entropy is the binary one
	}
	return y
}

// takesBGR reports whether image files, which are read as RGB, must have their channels reversed.
// Arrays are as their maker laid them out, and an earlier release tuned its graphs on RGB.
func (g *graphModule) takesBGR() bool {
	return g.encoding.Images != nil && !g.encoding.OldReading &&
		strings.EqualFold(g.Metadata["Image.BitmapPixelFormat"], "Bgr8")
}

// fitInput gives rows the dtype and the layout of an input, where they can mean only that.
func (g *graphModule) fitInput(p *nn.Pass, x *eager.Tensor, want onnx.Value) *eager.Tensor {
	if x.Err() != nil || x.Rank() == 0 {
		return x
	}
	if g.takesBGR() && x.Rank() == 4 && x.Shape()[3] == 3 {
		x = p.Concat(3, p.Slice(x, 3, 2, 3), p.Slice(x, 3, 1, 2), p.Slice(x, 3, 0, 1))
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
	case (len(have) == 2 || isImage && have[2] == 1) && g.encoding.Scaled &&
		fits(3, have[0], have[1]): // grey as colour
		return p.BroadcastTo(p.Reshape(x, rows, 1, have[0], have[1]), rows, 3, have[0], have[1])
	case (len(have) <= 1 || len(row) <= 1) && size == (eager.Spec{Shape: row}).Size():
		return p.Reshape(x, append([]int{rows}, row...)...)
	}
	return eager.Fail(fmt.Errorf("%w: the graph's input %s is %v, and a row of the data is %v", eager.ErrShape,
		message.Quote(want.Name), want, have))
}

// inBatches runs a graph with a fixed batch size as often as it takes, and fills the last batch with its last row.
func (g *graphModule) inBatches(p *nn.Pass, inputs []*eager.Tensor) *eager.Tensor {
	shape := inputs[0].Shape()
	if len(shape) == 0 || len(g.inputs[0].Shape) == 0 || g.inputs[0].Shape[0] < 1 || g.inputs[0].Shape[0] == shape[0] {
		return g.applied.First(p, inputs)
	}
	rows, batch := shape[0], g.inputs[0].Shape[0]
	var results []*eager.Tensor
	for first := 0; first < rows; first += batch {
		picked := p.Minimum(p.Range(eager.Int64, float64(first), float64(first+batch), 1), eager.Scalar(int64(rows-1)))
		some := make([]*eager.Tensor, len(inputs))
		for i, x := range inputs {
			some[i] = p.Gather(x, picked, 0)
		}
		results = append(results, g.applied.First(p, some))
	}
	return p.Slice(p.Concat(0, results...), 0, 0, rows)
}
