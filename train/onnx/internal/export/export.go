// Package export writes a traced function as an ONNX graph.
//
// A layer records the function's ops while it is traced, and each op's entry in a table
// adds the nodes that stand for it. Only what the outputs need is translated.
//
// A trace has fixed sizes, and a model's code may use them as numbers. So the function is
// traced at several sizes of each free axis, and the graphs are compared: a number that
// follows the sizes is computed from the inputs' shapes (sizes.go). The rules that are found
// near the example's sizes must then hold at small and far ones (probe.go).
package export

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/message"
)

// The versions that are written, which ONNX Runtime reads from 1.17 on.
const (
	Opset     = 20
	IRVersion = 9
)

// Request says what to export.
type Request struct {
	Function *eager.Function
	// Inputs have the sizes of an example, and a name on each axis that is free.
	Inputs []*onnxfile.Value
	// Outputs names the outputs, or the first few.
	Outputs []string
	// Names names the variables that are not to go by their own names.
	Names map[*eager.Variable]string
	// Fixed holds the variables that become constants. The rest become initializers.
	Fixed map[*eager.Variable]bool
	// Agrees reports whether the graph computes what the function does, for inputs of these shapes.
	// It is asked only about the sizes at which the function's trace has another form.
	Agrees func(g *onnxfile.Graph, inputs []eager.Spec) bool
}

// Graph returns the function's graph.
func Graph(r Request) (*onnxfile.Graph, error) {
	axes, err := freeAxes(r.Inputs)
	if err != nil {
		return nil, err
	}
	var trials []*trial
	for _, sizes := range trialSizes(axes) {
		t, err := r.translate(axes, sizes)
		if err != nil && len(axes) > 0 {
			return nil, fmt.Errorf("with %s: %w", describeSizes(axes, sizes), err)
		} else if err != nil {
			return nil, err
		}
		trials = append(trials, t)
	}
	if err := compare(axes, trials); err != nil {
		return nil, err
	}
	far, err := r.farTrials(axes, trials[0].sizes)
	if err != nil {
		return nil, err
	}
	trials = append(trials, far...)
	doubtful := r.doubtfulTrials(axes, trials)
	g, err := generalize(axes, trials)
	if err != nil {
		return nil, err
	}
	for _, t := range doubtful {
		if !r.Agrees(g, t.specs) {
			return nil, refuse("the function follows another rule", axes, trials[0], t)
		}
	}
	return g, nil
}

// trial is the graph for some sizes of the free axes.
type trial struct {
	*builder
	sizes   []int
	specs   []eager.Spec
	inputs  []*onnxfile.Value
	outputs []*onnxfile.Value
}

// translate returns no trial if the function does not take these sizes.
func (r Request) translate(axes []freeAxis, sizes []int) (*trial, error) {
	specs := make([]eager.Spec, len(r.Inputs))
	t := &trial{sizes: sizes, specs: specs}
	for i, v := range r.Inputs {
		input := &onnxfile.Value{Name: v.Name, Type: v.Type, HasShape: true, Shape: slices.Clone(v.Shape)}
		specs[i].DType, t.inputs = v.Type.DType(), append(t.inputs, input)
		for k, dim := range v.Shape {
			if dim.Name != "" {
				axis := slices.IndexFunc(axes, func(a freeAxis) bool { return a.name == dim.Name })
				dim.Size, input.Shape[k].Size = sizes[axis], -1
			}
			specs[i].Shape = append(specs[i].Shape, dim.Size)
		}
	}
	rec, err := record(r.Function, specs)
	if err != nil {
		return nil, err
	}
	if len(rec.outputs) == 0 || len(r.Outputs) > len(rec.outputs) {
		return nil, fmt.Errorf("%w: the function has %d outputs, and %d are named", eager.ErrValue, len(rec.outputs),
			len(r.Outputs))
	}
	t.builder = newBuilder(r, rec)
	for i, x := range rec.outputs {
		v := &onnxfile.Value{Name: DefaultName("output", i), Type: onnxfile.TypeOf(x.DType()), HasShape: true}
		if i < len(r.Outputs) {
			v.Name = r.Outputs[i]
		}
		for _, size := range x.Shape() {
			v.Shape = append(v.Shape, onnxfile.Dim{Size: size})
		}
		t.outputs = append(t.outputs, v)
	}
	for _, v := range slices.Concat(t.inputs, t.outputs) {
		if t.unique(v.Name) != v.Name {
			return nil, fmt.Errorf("%w: the name %s is empty, or is given twice", eager.ErrValue, message.Quote(v.Name))
		}
	}
	for i, x := range rec.inputs {
		t.names[x] = t.inputs[i].Name
	}
	for i, x := range rec.outputs {
		t.add("Identity", []string{t.name(x)}, 1)
		t.nodes[len(t.nodes)-1].Outputs[0] = t.outputs[i].Name
	}
	return t, t.failure()
}

// DefaultName returns "input", "input_1" and so on.
func DefaultName(kind string, i int) string {
	if i == 0 {
		return kind
	}
	return fmt.Sprint(kind, "_", i)
}
