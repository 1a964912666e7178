package onnx

import (
	"fmt"
	"maps"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/message"
)

// Run computes the outputs for inputs, both by name. It traces the graph once for each
// set of shapes, and from then on runs a compiled plan on all of c's devices. An input that is
// [Model.Optional] takes the place of its stored value.
//
// Where a size or a branch depends on elements, as after a NonZero or for a sample rate, one plan
// ends and the next begins. That one is compiled for each size or value, within the same budget.
func (m *Model) Run(c *eager.Context, inputs map[string]*eager.Tensor) (map[string]*eager.Tensor, error) {
	g, err := m.graphFor(inputs)
	if err != nil {
		return nil, err
	}
	in := make([]*eager.Tensor, len(g.inputs))
	for i, v := range g.inputs {
		in[i] = inputs[v.Name]
	}
	if len(inputs) != len(in) || slices.Contains(in, nil) {
		return nil, fmt.Errorf("%w: the model takes the inputs [%s], and was given [%s]",
			eager.ErrValue, message.QuoteList(names(g.inputs)), message.QuoteList(slices.Sorted(maps.Keys(inputs))))
	}
	if err := g.accept(in); err != nil {
		return nil, err
	}
	out, err := g.runner().Run(c, in)
	if err != nil {
		return nil, err
	}
	outputs := make(map[string]*eager.Tensor, len(out))
	for i, v := range g.file.Graph.Outputs {
		outputs[v.Name] = out[i]
	}
	return outputs, nil
}

// graphFor returns the graph without the initializers that the inputs replace.
func (m *Model) graphFor(inputs map[string]*eager.Tensor) (*graph, error) {
	if len(inputs) <= len(m.graph.inputs) {
		return m.graph, nil
	}
	last := m.graph.overridden.Load()
	lacks := func(v Value) bool { return inputs[v.Name] == nil }
	if last != nil && len(last.inputs) == len(inputs) && !slices.ContainsFunc(last.inputs, lacks) {
		return last, nil
	}
	replaced := map[string]bool{}
	for _, v := range m.Optional() {
		replaced[v.Name] = !lacks(v)
	}
	d := m.draft()
	d.Initializers = slices.DeleteFunc(d.Initializers, func(t *onnxfile.Tensor) bool { return replaced[t.Name] })
	other, err := d.model()
	if err != nil {
		return nil, err
	}
	m.graph.overridden.Store(other.graph)
	return other.graph, nil
}
