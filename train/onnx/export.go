package onnx

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx/internal/export"
	"github.com/pdev/pdev/train/onnx/internal/translate"
)

// ExportOptions describe the graph that is exported. The zero value gives it a free batch size.
type ExportOptions struct {
	// Inputs and Outputs name them. The defaults are "input", "input_1", "output" and so on.
	Inputs, Outputs []string
	// Axes names the axes whose sizes are free, by input and axis, as the dynamic_axes of
	// torch.onnx.export do. Axes of one name have one size. With nil, the first axis of the
	// first input is "batch", and so is that of each input whose example has the same size.
	Axes map[string]map[int]string
	// Metadata is stored in the file.
	Metadata map[string]string
	// Forward is for [ExportModel], to run a model that is not an [nn.Module].
	Forward func(p *nn.Pass, inputs []*eager.Tensor) *eager.Tensor
}

// Export writes a function and the present values of its variables as an ONNX model of
// opset 20. The examples give the inputs' dtypes and shapes.
//
// The function is traced at several sizes of each free axis, from 1 to the largest that it takes,
// and may use those sizes in shapes, slices and scales. It is an error, which matches
// [errors.ErrUnsupported], if no one graph holds at all those sizes, if the function assigns a
// variable, or if it has an op with no form in ONNX. Nothing is written then.
func Export(w io.Writer, f *eager.Function, o ExportOptions, examples ...*eager.Tensor) error {
	return o.write(w, export.Request{Function: f}, examples)
}

// ExportModel is [Export] for a model in evaluation mode. Its parameters keep the names
// that [nn.StateDict] gives them; those that are frozen, and its buffers, become constants.
func ExportModel(w io.Writer, model any, o ExportOptions, examples ...*eager.Tensor) error {
	state, err := nn.StateDict(model)
	if err != nil {
		return err
	}
	trained, err := nn.Trainable(model)
	if err != nil {
		return err
	}
	forward := o.Forward
	if module, ok := model.(nn.Module); forward == nil && ok && len(examples) == 1 {
		forward = func(p *nn.Pass, in []*eager.Tensor) *eager.Tensor { return module.Forward(p, in[0]) }
	} else if forward == nil {
		return fmt.Errorf("onnx: %w: %T with %d inputs needs ExportOptions.Forward", eager.ErrValue, model,
			len(examples))
	}
	r := export.Request{Names: map[*eager.Variable]string{}, Fixed: map[*eager.Variable]bool{}}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(state))) { // a tied parameter gets its first name
		r.Names[state[name]], r.Fixed[state[name]] = name, true
	}
	for _, v := range trained {
		r.Fixed[v] = false
	}
	r.Function = eager.NewFunction("model", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		return []*eager.Tensor{forward(nn.Evaluation(c), in)}, nil
	})
	return o.write(w, r, examples)
}

func (o ExportOptions) write(w io.Writer, r export.Request, examples []*eager.Tensor) (err error) {
	m := &onnxfile.Model{
		IRVersion: export.IRVersion, Opsets: []onnxfile.Opset{{Version: export.Opset}},
		Producer: translate.Producer, Metadata: entries(o.Metadata),
	}
	r.Outputs = o.Outputs
	r.Agrees = func(g *onnxfile.Graph, specs []eager.Spec) bool {
		file := *m
		file.Graph = g
		return agrees(&file, r.Function, resized(examples, specs))
	}
	r.Inputs, err = o.inputs(examples)
	if err == nil {
		m.Graph, err = export.Graph(r)
	}
	if err == nil {
		err = writeOneStep(w, m)
	}
	if err != nil {
		return fmt.Errorf("exporting to ONNX: %w", err)
	}
	return nil
}

func (o ExportOptions) inputs(examples []*eager.Tensor) ([]*onnxfile.Value, error) {
	if len(o.Inputs) > len(examples) {
		return nil, fmt.Errorf("%w: there are %d examples, and %d inputs are named", eager.ErrValue, len(examples),
			len(o.Inputs))
	}
	inputs, byName := make([]*onnxfile.Value, len(examples)), map[string]*onnxfile.Value{}
	for i, x := range examples {
		if err := x.Err(); err != nil {
			return nil, fmt.Errorf("example %d: %w", i, err)
		}
		v := &onnxfile.Value{Name: export.DefaultName("input", i), Type: onnxfile.TypeOf(x.DType())}
		if i < len(o.Inputs) {
			v.Name = o.Inputs[i]
		}
		for _, size := range x.Shape() {
			if size < 0 {
				return nil, fmt.Errorf("%w: example %d has a component per device", eager.ErrPlacement, i)
			}
			v.Shape = append(v.Shape, onnxfile.Dim{Size: size})
		}
		inputs[i], byName[v.Name] = v, v
		first := inputs[0].Shape
		if o.Axes == nil && len(first) > 0 && len(v.Shape) > 0 && v.Shape[0].Size == first[0].Size {
			v.Shape[0].Name = "batch"
		}
	}
	for input, axes := range o.Axes {
		for axis, name := range axes {
			v := byName[input]
			if v == nil || axis < 0 || axis >= len(v.Shape) || name == "" {
				return nil, fmt.Errorf(
					"%w: Axes gives the name %s to axis %d of %s, and needs a name, an axis and an input that exist",
					eager.ErrValue, message.Quote(name), axis, message.Quote(input))
			}
			v.Shape[axis].Name = name
		}
	}
	return inputs, nil
}
