package onnx

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/elements"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx/internal/pytorch"
	"github.com/pdev/pdev/train/onnx/internal/translate"
)

// Parameters are a graph's weights, by their names in it.
type Parameters map[string]*nn.Parameter

// Model is a graph with its weights. It is an [nn.Module], and safe for concurrent calls.
type Model struct {
	// Parameters leaves out the constants, such as BatchNorm's statistics. To keep a weight
	// as it is, set its Frozen; the map itself is not to be changed.
	Parameters
	// Metadata is the file's, and what [Model.Save] writes.
	Metadata map[string]string

	graph *graph `nn:"-"`
}

// graph is all of a model that does not change.
type graph struct {
	file    *onnxfile.Model
	program *translate.Program
	stored  storage
	notes   map[string]note
	inputs  []Value
	runner  func() *translate.Runner
	// overridden is the graph that Run used last for inputs that replace initializers.
	overridden atomic.Pointer[graph]
}

// note is what is known of an initializer.
type note struct {
	pytorch.Source
	guessed bool // whether it is to be trained
}

// origin returns the tensor's name in PyTorch, if that is known and is not its name in the graph.
func (n note) origin(name string) string {
	if len(n.Names) == 0 || n.Names[0] == name {
		return ""
	}
	return n.Names[0]
}

// storage holds the tensors of a file, once it is loaded.
type storage = map[*onnxfile.Tensor]translate.Stored

func newModel(file *onnxfile.Model, program *translate.Program, stored storage, notes map[string]note) *Model {
	m := &Model{Parameters: Parameters{}, Metadata: metadataOf(file)}
	m.graph = &graph{file: file, program: program, stored: storage{}, notes: notes, inputs: describe(program.Inputs)}
	m.graph.runner = sync.OnceValue(func() *translate.Runner {
		return translate.NewRunner(program, translate.Options{Stored: m.graph.stored})
	})
	file.Graph.Tensors(func(t *onnxfile.Tensor) {
		m.graph.stored[t] = stored[t]
		if stored[t].Parameter != nil {
			m.Parameters[t.Name] = stored[t].Parameter
		}
		if adapter := stored[t].Adapter; adapter != nil {
			m.Parameters[t.Name+adapterA], m.Parameters[t.Name+adapterB] = adapter.A, adapter.B
		}
	})
	return m
}

func metadataOf(file *onnxfile.Model) map[string]string {
	metadata := map[string]string{}
	for _, e := range file.Metadata {
		metadata[e.Key] = e.Value
	}
	return metadata
}

func entries(metadata map[string]string) (list []onnxfile.Entry) {
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		list = append(list, onnxfile.Entry{Key: key, Value: metadata[key]})
	}
	return list
}

// Inputs describes what the model takes, in order.
func (m *Model) Inputs() []Value {
	return describe(m.graph.program.Inputs)
}

// Outputs describes what the model gives, in order.
func (m *Model) Outputs() []Value {
	return describe(m.graph.file.Graph.Outputs)
}

// Origins gives the name that a parameter had in PyTorch, for those that the exporter renamed
// when it transposed them or folded a BatchNorm into them: "val_7" may be "fc.weight".
func (m *Model) Origins() map[string]string {
	origins := map[string]string{}
	for name := range m.Parameters {
		if origin := m.graph.notes[name].origin(name); origin != "" {
			origins[name] = origin
		}
	}
	return origins
}

// Guesses lists the initializers of which the file does not say whether they are weights or constants.
// Those that are among the Parameters were taken for weights. [WithParameters] overrules a guess.
func (m *Model) Guesses() (names []string) {
	for _, t := range m.graph.file.Graph.Initializers {
		if m.graph.notes[t.Name].guessed {
			names = append(names, t.Name)
		}
	}
	return names
}

// Optional describes the inputs that have a stored value, which [Model.Run] may be given too.
func (m *Model) Optional() []Value {
	required := m.graph.program.Inputs
	return describe(slices.DeleteFunc(slices.Clone(m.graph.file.Graph.Inputs), func(v *onnxfile.Value) bool {
		return slices.Contains(required, v)
	}))
}

// Apply applies the graph's ops to its inputs, in the order of [Model.Inputs], as part of
// a larger model or of a training step. It returns the outputs in the order of [Model.Outputs].
func (m *Model) Apply(p *nn.Pass, inputs ...*eager.Tensor) ([]*eager.Tensor, error) {
	if err := m.graph.accept(inputs); err != nil {
		return nil, err
	}
	return m.graph.program.Apply(p, inputs, translate.Options{Stored: m.graph.stored, BothBranches: true})
}

func (g *graph) accept(inputs []*eager.Tensor) error {
	if len(inputs) != len(g.inputs) {
		return fmt.Errorf("%w: the model takes the inputs %s, and was given %d", eager.ErrShape,
			message.QuoteList(names(g.inputs)), len(inputs))
	}
	for i, v := range g.inputs {
		if err := v.accept(inputs[i]); err != nil {
			return err
		}
	}
	return nil
}

// First is [Model.Apply] for the first output alone. It has the form of train.Config's
// Forward, for a model of several inputs.
func (m *Model) First(p *nn.Pass, inputs []*eager.Tensor) *eager.Tensor {
	outputs, err := m.Apply(p, inputs...)
	if err == nil {
		return outputs[0]
	}
	return p.StopGradient(eager.Fail(err)) // so that the context knows of it, as of a failed op
}

// Forward implements [nn.Module]. It is [Model.First] for a model of one input.
func (m *Model) Forward(p *nn.Pass, x *eager.Tensor) *eager.Tensor {
	return m.First(p, []*eager.Tensor{x})
}

// Save writes the graph with its weights as they are now, as one file.
func (m *Model) Save(w io.Writer) error {
	file := *m.graph.file
	file.Metadata = entries(m.Metadata)
	return writeOneStep(w, &file)
}

// writeOneStep writes a model with the weights of one step, though another goroutine may be training them.
func writeOneStep(w io.Writer, m *onnxfile.Model) error {
	c, values := eager.NewContext(), map[*onnxfile.Tensor]func() *eager.Tensor{}
	if err := c.Transaction(func() error {
		m.Graph.Tensors(func(t *onnxfile.Tensor) {
			switch v := t.Variable.(type) {
			case *eager.Variable:
				value := c.Read(v)
				values[t] = func() *eager.Tensor { return value }
			case translate.Stored:
				values[t] = v.Snapshot(c)
			}
		})
		return nil
	}); err != nil {
		return err
	}
	return onnxfile.WriteFrom(w, m, func(t *onnxfile.Tensor) (eager.Buffer, error) {
		if value := values[t]; value != nil {
			return elements.Of(value())
		}
		return t.Content()
	})
}
