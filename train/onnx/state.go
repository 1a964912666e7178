package onnx

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/train/onnx/internal/pytorch"
)

// savedAs says how a state_dict holds an initializer. It has no Names if it does not.
func (m *Model) savedAs(t *onnxfile.Tensor) (pytorch.Source, error) {
	s, trained := m.graph.notes[t.Name].Source, m.graph.stored[t].IsWeight()
	switch {
	case s.Saved:
		return s, nil
	case !trained:
		return pytorch.Source{}, nil
	case m.graph.file.Producer != pytorch.Producer || s.Layout == pytorch.Same:
		return pytorch.Source{Names: []string{t.Name}, Layout: pytorch.Same}, nil
	}
	return s, fmt.Errorf("%w: PyTorch's exporter folded other tensors into %s, so the module's own are lost; "+
		"export it with optimize=False or, in the old exporter, do_constant_folding=False",
		errors.ErrUnsupported, message.Quote(cmp.Or(m.graph.notes[t.Name].origin(t.Name), t.Name)))
}

// StateDict returns the weights and buffers under the names and in the layouts that they have in
// PyTorch, for checkpoint.SaveModel. They are copies. It is an error if the exporter folded some
// together. A graph of another program gives its parameters as they are.
func (m *Model) StateDict() (map[string]*eager.Variable, error) {
	c, state := eager.NewContext(), map[string]*eager.Variable{}
	for _, t := range m.graph.file.Graph.Initializers {
		s, err := m.savedAs(t)
		if err != nil {
			return nil, err
		}
		if len(s.Names) == 0 {
			continue
		}
		for i, part := range toPyTorch(c, s, m.graph.stored[t].Snapshot(c)()) {
			v := eager.NewVariable(s.Names[i], part)
			if err := v.Err(); err != nil {
				return nil, err
			}
			for _, name := range slices.Concat(s.Names[i:i+1], s.Tied) {
				state[name] = v
			}
		}
	}
	return state, nil
}

// WithStateDict returns the model with the values of a [Model.StateDict], into which a file may
// have been loaded. It shares no weight with m.
func (m *Model) WithStateDict(state map[string]*eager.Variable) (*Model, error) {
	c, d := eager.NewContext(), m.draft()
	for _, t := range m.graph.file.Graph.Initializers {
		s, err := m.savedAs(t)
		if err != nil {
			return nil, err
		}
		if len(s.Names) == 0 {
			continue
		}
		parts := make([]*eager.Tensor, len(s.Names))
		for i, name := range s.Names {
			if state[name] == nil {
				return nil, fmt.Errorf("%w: the state has no %s", eager.ErrValue, message.Quote(name))
			}
			parts[i] = c.Read(state[name])
		}
		x := fromPyTorch(c, s, parts, t.Shape)
		if x.Err() != nil || x.DType() != t.Type.Held() || !slices.Equal(x.Shape(), t.Shape) {
			return nil, fmt.Errorf("%w: %s does not fit the graph's %v", eager.ErrShape, message.Quote(s.Names[0]),
				t.Spec())
		}
		d.replace(t, x)
	}
	return d.model()
}

// toPyTorch returns a tensor for each of the source's names.
func toPyTorch(c *eager.Context, s pytorch.Source, x *eager.Tensor) []*eager.Tensor {
	switch s.Layout {
	case pytorch.Transposed:
		x = c.Transpose(x, 1, 0)
	case pytorch.Vector:
		x = c.Reshape(x, -1)
	case pytorch.Gates:
		shape := append([]int{-1}, x.Shape()[2:]...)
		gates := c.Gather(c.Reshape(x, len(s.Names), len(s.Order), -1), places(s.Order, false), 1)
		parts := make([]*eager.Tensor, len(s.Names))
		for i := range parts {
			parts[i] = c.Reshape(c.Slice(gates, 0, i, i+1), shape...)
		}
		return parts
	}
	return []*eager.Tensor{x}
}

func fromPyTorch(c *eager.Context, s pytorch.Source, parts []*eager.Tensor, shape []int) *eager.Tensor {
	switch s.Layout {
	case pytorch.Transposed:
		return c.Transpose(parts[0], 1, 0)
	case pytorch.Vector:
		return c.Reshape(parts[0], shape...)
	case pytorch.Gates:
		gates := c.Reshape(c.Concat(0, parts...), len(parts), len(s.Order), -1)
		return c.Reshape(c.Gather(gates, places(s.Order, true), 1), shape...)
	}
	return parts[0]
}

// places returns a permutation, or its inverse, as indices.
func places(order []int, inverse bool) *eager.Tensor {
	list := make([]int64, len(order))
	for i, place := range order {
		if inverse {
			i, place = place, i
		}
		list[i] = int64(place)
	}
	return eager.FromSlice(list)
}
