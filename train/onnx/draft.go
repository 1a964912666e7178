package onnx

import (
	"maps"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx/internal/translate"
)

// draft is a copy of a model's main graph, to be changed into another model.
// It shares the tensors, and the nodes' attributes.
type draft struct {
	*onnxfile.Graph
	from   *Model
	stored storage
	notes  map[string]note
	makers map[string]*onnxfile.Node
}

func (m *Model) draft() *draft {
	g := *m.graph.file.Graph
	g.Initializers, g.Nodes = slices.Clone(g.Initializers), cloneEach(g.Nodes)
	g.Inputs, g.Outputs, g.Values = cloneEach(g.Inputs), cloneEach(g.Outputs), slices.Clone(g.Values)
	d := &draft{&g, m, maps.Clone(m.graph.stored), maps.Clone(m.graph.notes), map[string]*onnxfile.Node{}}
	for _, n := range g.Nodes {
		n.Inputs, n.Outputs = slices.Clone(n.Inputs), slices.Clone(n.Outputs)
		for _, name := range n.Outputs {
			d.makers[name] = n
		}
	}
	return d
}

func cloneEach[T any](list []*T) []*T {
	clones := make([]*T, len(list))
	for i, item := range list {
		clones[i] = new(*item)
	}
	return clones
}

func (d *draft) model() (*Model, error) {
	file := *d.from.graph.file
	file.Graph = d.Graph
	program, err := translate.Compile(&file)
	if err != nil {
		return nil, err
	}
	m := newModel(&file, program, d.stored, d.notes)
	m.Metadata = maps.Clone(d.from.Metadata)
	return m, nil
}

func (d *draft) initializer(name string) *onnxfile.Tensor {
	for _, t := range d.Initializers {
		if t.Name == name {
			return t
		}
	}
	return nil
}

// tensor returns a stored tensor with a value. It is a parameter if like is not nil.
func (d *draft) tensor(name string, value *eager.Tensor, like *nn.Parameter) *onnxfile.Tensor {
	t := &onnxfile.Tensor{Name: name, Type: onnxfile.TypeOf(value.DType()), Shape: value.Shape()}
	s := translate.Stored{Constant: value}
	if like != nil {
		s = translate.Stored{Parameter: nn.NewParameter(name, value)}
		s.Parameter.Aliases, s.Parameter.Frozen, t.Variable = like.Aliases, like.Frozen, s.Parameter.Variable
	}
	d.stored[t], t.Content = s, s.Elements
	return t
}

// replace gives an initializer another value, which may have another shape.
func (d *draft) replace(old *onnxfile.Tensor, value *eager.Tensor) {
	like := d.stored[old].Parameter
	if like == nil && d.stored[old].IsWeight() {
		like = &nn.Parameter{Aliases: d.notes[old.Name].Names}
	}
	t := d.tensor(old.Name, value, like)
	t.Type, d.Initializers[slices.Index(d.Initializers, old)] = old.Type, t
	if slices.Equal(old.Shape, value.Shape()) {
		return
	}
	for _, list := range [][]*onnxfile.Value{d.Inputs, d.Values} {
		if at := slices.IndexFunc(list, func(v *onnxfile.Value) bool { return v.Name == old.Name }); at >= 0 {
			list[at] = new(*list[at])
			list[at].Shape = nil
			for _, size := range value.Shape() {
				list[at].Shape = append(list[at].Shape, onnxfile.Dim{Size: size})
			}
		}
	}
}

// constant adds a Constant node, which no program takes for a weight.
func (d *draft) constant(name string, value *eager.Tensor) string {
	a := &onnxfile.Attribute{Name: "value", Kind: onnxfile.KindTensor, Tensor: d.tensor("", value, nil)}
	n := &onnxfile.Node{Op: "Constant", Outputs: []string{name}, Attributes: []*onnxfile.Attribute{a}}
	d.Nodes, d.makers[name] = slices.Insert(d.Nodes, 0, n), n
	return name
}

// rename gives a computed value another name, but leaves the graph's outputs as they are.
func (d *draft) rename(from, to string) {
	for _, n := range d.Nodes {
		for _, list := range [][]string{n.Inputs, n.Outputs} {
			for i, name := range list {
				if name == from {
					list[i] = to
				}
			}
		}
	}
}
