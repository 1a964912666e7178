package eager

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/graph"
	"github.com/pdev/pdev/internal/runtime/layout"
)

// Infer returns the dtype and shape of each output on one device, and computes
// nothing. A size of -1 is unknown, in the inputs and in the outputs.
func (f *Function) Infer(in ...Spec) ([]Spec, error) {
	t, err := f.traceSpecs(new(Context), in)
	if err != nil {
		return nil, err
	}
	out := make([]Spec, len(t.graph.Outputs))
	for i, v := range t.graph.Outputs {
		out[i] = Spec{DType: v.Content.DType, Shape: slices.Clone(v.Content.Shape)}
	}
	return out, nil
}

// Listing returns the ops that f applies to inputs like these, a line each, with
// their dtypes, shapes and placements. It computes nothing, and shows the ops as
// the body applies them, before any are fused. It is for reading, not for parsing.
func (c *Context) Listing(f *Function, like ...*Tensor) (string, error) {
	return c.render(f, like, (*graph.Graph).Listing)
}

// Graphviz returns [Context.Listing] as a drawing, in the language of Graphviz's dot.
func (c *Context) Graphviz(f *Function, like ...*Tensor) (string, error) {
	return c.render(f, like, (*graph.Graph).Dot)
}

func (c *Context) render(f *Function, like []*Tensor, text func(*graph.Graph) string) (string, error) {
	t, err := c.traceLike(f, like)
	if err != nil {
		return "", err
	}
	return text(t.graph), nil
}

// traceLike traces f afresh, for inputs with the types of these tensors.
func (c *Context) traceLike(f *Function, like []*Tensor) (*trace, error) {
	types := make([]layout.Value, len(like))
	for i, t := range like {
		if err := t.Err(); err != nil {
			return nil, fmt.Errorf("input %d: %w", i, err)
		}
		types[i] = t.value().Type()
	}
	return c.traceTypes(f, types)
}

// traceSpecs traces f afresh on a context of one device, for inputs whose sizes may be unknown.
func (f *Function) traceSpecs(c *Context, in []Spec) (*trace, error) {
	types := make([]layout.Value, len(in))
	for i, spec := range in {
		if err := array.Check(spec); err != nil {
			return nil, fmt.Errorf("input %d: %w", i, err)
		}
		types[i] = layout.Shared(Buffer{Spec: Spec{DType: spec.DType, Shape: slices.Clone(spec.Shape)}})
	}
	return c.traceTypes(f, types)
}

func (c *Context) traceTypes(f *Function, types []layout.Value) (*trace, error) {
	return c.record(f.name, f.body, types)
}
