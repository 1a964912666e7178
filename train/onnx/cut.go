package onnx

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx/internal/translate"
)

// Cut returns the part of the model that computes the named values, which become its
// outputs. It has only the inputs and parameters that they need, and shares the parameters with m.
func (m *Model) Cut(outputs ...string) (*Model, error) {
	whole := m.graph.file.Graph
	described := slices.Concat(whole.Outputs, whole.Inputs, whole.Values)
	values := make([]*onnxfile.Value, len(outputs))
	for i, name := range outputs {
		values[i] = &onnxfile.Value{Name: name}
		if at := slices.IndexFunc(described, func(v *onnxfile.Value) bool { return v.Name == name }); at >= 0 {
			*values[i] = *described[at]
		}
	}
	file := *m.graph.file
	var program *translate.Program
	var err error
	file.Graph, err = m.graph.program.Cut(whole, values)
	if err == nil {
		program, err = translate.Compile(&file)
	}
	if err != nil {
		return nil, fmt.Errorf("cutting a model: %w", err)
	}
	cut := newModel(&file, program, m.graph.stored, m.graph.notes)
	cut.Metadata = maps.Clone(m.Metadata)
	cut.describeOutputs(values)
	return cut, nil
}

// describeOutputs fills in the dtypes and shapes that the file does not give, by tracing
// at two sizes. They stay unknown for a graph that does not take those sizes.
func (m *Model) describeOutputs(outputs []*onnxfile.Value) {
	if !slices.ContainsFunc(outputs, func(v *onnxfile.Value) bool { return v.Type == 0 || !v.HasShape }) {
		return
	}
	f := eager.NewFunction("shapes", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		return m.Apply(nn.Evaluation(c), in...)
	})
	// Images are halved several times on their way, and a text may have a short context.
	batches, lengths := [2]int{3, 5}, [2]int{32, 64}
	axes, results := map[[2]int]string{}, [2][]eager.Spec{}
	for trial := range results {
		specs := make([]eager.Spec, len(m.graph.inputs))
		for i, v := range m.graph.inputs {
			specs[i] = eager.Spec{DType: v.DType, Shape: slices.Clone(v.Shape)}
			for axis, size := range v.Shape {
				if size < 0 && axis == 0 {
					specs[i].Shape[axis], axes[batches] = batches[trial], v.Axes[axis]
				} else if size < 0 {
					specs[i].Shape[axis] = lengths[trial]
				}
			}
		}
		var err error
		if results[trial], err = f.Infer(specs...); err != nil {
			return
		}
	}
	for i, v := range outputs {
		small, large := results[0][i], results[1][i]
		v.Type = cmp.Or(v.Type, m.graph.program.NarrowResult(i), onnxfile.TypeOf(small.DType))
		if v.HasShape || len(small.Shape) != len(large.Shape) {
			continue
		}
		v.HasShape = true
		for axis, size := range small.Shape {
			dim := onnxfile.Dim{Size: size}
			if sizes := [2]int{size, large.Shape[axis]}; sizes[0] != sizes[1] {
				dim = onnxfile.Dim{Size: -1, Name: axes[sizes]}
			}
			v.Shape = append(v.Shape, dim)
		}
	}
}
