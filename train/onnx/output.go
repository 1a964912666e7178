package onnx

import (
	"errors"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
)

var (
	// rearranging ops pass on every element of their first input.
	rearranging = []string{"Identity", "Cast", "Dropout", "Flatten", "Reshape", "Squeeze", "Unsqueeze", "Transpose"}
	// blending ops give probabilities if their first input has them.
	blending = []string{"Gather", "Slice", "Clip", "Resize", "ReduceMean", "GlobalAveragePool", "AveragePool"}
)

// before walks back from the first output through some ops, and returns the first node of another.
func (d *draft) before(ops ...string) *onnxfile.Node {
	n := d.makers[d.Outputs[0].Name]
	for n != nil && slices.Contains(ops, n.Op) {
		n = d.makers[n.Inputs[0]]
	}
	return n
}

// givesProbabilities reports a node that turns logits into probabilities.
func (d *draft) givesProbabilities(n *onnxfile.Node) bool {
	if n != nil && n.Op == "Exp" {
		maker := d.makers[n.Inputs[0]]
		return maker != nil && maker.Op == "LogSoftmax"
	}
	return n != nil && (n.Op == "Sigmoid" || n.Op == "Softmax")
}

// Activation returns "Sigmoid" or "Softmax" if the first output has that op's probabilities, and else "".
func (m *Model) Activation() string {
	d := m.draft()
	switch n := d.before(slices.Concat(rearranging, blending)...); {
	case d.givesProbabilities(n) && n.Op != "Sigmoid":
		return "Softmax"
	case d.givesProbabilities(n) || d.squashes():
		return "Sigmoid"
	}
	return ""
}

// Logits returns the model without the Sigmoid or Softmax that its first output ends in, which
// is what a loss needs. It shares the parameters with m. If there is no such node, it returns m.
func (m *Model) Logits() (*Model, error) {
	d := m.draft()
	n := d.before(rearranging...)
	if !d.givesProbabilities(n) {
		return m, nil
	}
	n.Op, n.Attributes = "Identity", nil
	logits, err := d.model()
	if err != nil {
		return nil, err
	}
	return logits.Cut(d.Outputs[0].Name) // since other outputs may have read the probabilities
}

// The values that [Model.Rescaled] adds.
const (
	unscaledName, scaledName = "pdev.unscaled", "pdev.scaled"
	scaleName, shiftName     = "pdev.scale", "pdev.shift"
)

// Rescaled returns the model with scale·y + shift in place of its first output y, as for a
// regression whose targets were standardised. It shares the parameters with m.
func (m *Model) Rescaled(scale, shift float64) (*Model, error) {
	d := m.draft()
	y := d.Outputs[0]
	dtype := y.Type.DType()
	if d.makers[y.Name] == nil || !dtype.IsFloat() {
		return nil, errors.New("onnx: the graph does not compute its first output as floats")
	}
	d.rename(y.Name, unscaledName)
	by, plus := d.constant(scaleName, eager.Constant(dtype, scale)), d.constant(shiftName, eager.Constant(dtype, shift))
	for _, name := range []string{by, plus} {
		d.makers[name].Attributes[0].Tensor.Type = y.Type // which may be a half
	}
	d.Nodes = append(d.Nodes,
		&onnxfile.Node{Op: "Mul", Inputs: []string{unscaledName, by}, Outputs: []string{scaledName}},
		&onnxfile.Node{Op: "Add", Inputs: []string{scaledName, plus}, Outputs: []string{y.Name}})
	return d.model()
}

// Unscaled undoes [Model.Rescaled], also after a save. It returns any other model as it is.
func (m *Model) Unscaled() (*Model, error) {
	d := m.draft()
	y := d.Outputs[0].Name
	if last := d.makers[y]; last == nil || !slices.Equal(last.Inputs, []string{scaledName, shiftName}) {
		return m, nil
	}
	added := []*onnxfile.Node{d.makers[y], d.makers[scaledName], d.makers[scaleName], d.makers[shiftName]}
	d.Nodes = slices.DeleteFunc(d.Nodes, func(n *onnxfile.Node) bool { return slices.Contains(added, n) })
	d.rename(unscaledName, y)
	return d.model()
}
