package export

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/elements"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/message"
)

// builder adds the nodes for a recording's tensors, as they are asked for.
type builder struct {
	request Request
	*recording

	nodes        []*onnxfile.Node
	initializers []*onnxfile.Tensor
	constants    map[*onnxfile.Node]*eager.Tensor // of the Constant nodes that are no variable
	names        map[*eager.Tensor]string
	stored       map[*eager.Variable]string
	taken        map[string]bool
	unsupported  map[string]bool
	err          error
}

func newBuilder(r Request, rec *recording) *builder {
	return &builder{
		request: r, recording: rec, constants: map[*onnxfile.Node]*eager.Tensor{}, names: map[*eager.Tensor]string{},
		stored: map[*eager.Variable]string{}, taken: map[string]bool{"": true}, unsupported: map[string]bool{},
	}
}

func (b *builder) failure() error {
	if len(b.unsupported) > 0 {
		return fmt.Errorf("%w: ONNX has no form of the ops %s", errors.ErrUnsupported,
			strings.Join(slices.Sorted(maps.Keys(b.unsupported)), ", "))
	}
	return b.err
}

// unique takes the wanted name or, if that is taken, a numbered one.
func (b *builder) unique(wanted string) string {
	name := wanted
	for n := len(b.taken); b.taken[name]; n++ {
		name = fmt.Sprint(wanted, "_", n)
	}
	b.taken[name] = true
	return name
}

// name returns the graph's value for a tensor.
func (b *builder) name(t *eager.Tensor) string {
	if name, ok := b.names[t]; ok {
		return name
	}
	if v := b.variables[t]; v != nil {
		return b.variable(v)
	}
	s := b.makers[t]
	if s == nil {
		b.names[t] = b.constant(t)
		return b.names[t]
	}
	n := &operation{b, s}
	for i, name := range n.translate() {
		b.names[s.out[i]] = name
	}
	if _, ok := b.names[t]; !ok {
		b.unsupported[message.Printable(s.kind.Name())], b.names[t] = true, ""
		n.all() // for any other op that is not supported
	}
	return b.names[t]
}

func (b *builder) variable(v *eager.Variable) string {
	if b.stored[v] != "" {
		return b.stored[v]
	}
	name := b.unique(cmp.Or(b.request.Names[v], v.Name()))
	t := &onnxfile.Tensor{Name: name, Type: onnxfile.TypeOf(v.DType()), Shape: v.Shape()}
	t.Variable, t.Content = v, func() (eager.Buffer, error) { return elements.Of(eager.NewContext().Read(v)) }
	b.stored[v] = name
	if b.request.Fixed[v] {
		b.nodes = append(b.nodes, &onnxfile.Node{Op: "Constant", Outputs: []string{name},
			Attributes: []*onnxfile.Attribute{attribute("value", t)}})
	} else {
		b.initializers = append(b.initializers, t)
	}
	return name
}

func (b *builder) constant(t *eager.Tensor) string {
	b.err = cmp.Or(b.err, t.Err())
	content := func() (eager.Buffer, error) { return elements.Of(t) }
	name := b.add("Constant", nil, 1,
		attribute("value", &onnxfile.Tensor{Type: onnxfile.TypeOf(t.DType()), Shape: t.Shape(), Content: content}))[0]
	b.constants[b.nodes[len(b.nodes)-1]] = t
	return name
}

// ints adds a vector of int64.
func (b *builder) ints(list ...int) string { return b.constant(eager.FromSlice(widen(list))) }

func widen(list []int) []int64 {
	wide := make([]int64, len(list))
	for i, v := range list {
		wide[i] = int64(v)
	}
	return wide
}

// add adds a node with so many outputs, and returns their names.
func (b *builder) add(op string, inputs []string, outputs int, attributes ...*onnxfile.Attribute) []string {
	n := &onnxfile.Node{Op: op, Inputs: inputs, Attributes: attributes}
	for range outputs {
		n.Outputs = append(n.Outputs, b.unique(strings.ToLower(op)))
	}
	b.nodes = append(b.nodes, n)
	return slices.Clone(n.Outputs)
}

// op is add for one output and no attribute.
func (b *builder) op(op string, inputs ...string) string { return b.add(op, inputs, 1)[0] }

// with is add for one output and one attribute.
func (b *builder) with(op, name string, value any, inputs ...string) string {
	return b.add(op, inputs, 1, attribute(name, value))[0]
}

func attribute(name string, value any) *onnxfile.Attribute {
	a := &onnxfile.Attribute{Name: name}
	switch v := value.(type) {
	case bool:
		a.Kind = onnxfile.KindInt
		if v {
			a.Int = 1
		}
	case int:
		a.Kind, a.Int = onnxfile.KindInt, int64(v)
	case []int:
		a.Kind, a.Ints = onnxfile.KindInts, widen(v)
	case float64:
		a.Kind, a.Float = onnxfile.KindFloat, float32(v)
	case string:
		a.Kind, a.String = onnxfile.KindString, v
	case []string:
		a.Kind, a.Strings = onnxfile.KindStrings, v
	case eager.DType:
		a.Kind, a.Int = onnxfile.KindInt, int64(onnxfile.TypeOf(v))
	case *onnxfile.Tensor:
		a.Kind, a.Tensor = onnxfile.KindTensor, v
	case *onnxfile.Graph:
		a.Kind, a.Graph = onnxfile.KindGraph, v
	}
	return a
}

// operation is a step that is being translated.
type operation struct {
	*builder
	*step
}

// translations gives the values for an op's outputs, or for the first few. An op is found
// by its name and read by its JSON fields, which saved functions keep from ever changing.
var translations = map[string]func(n *operation) []string{}

// define adds ops with one output to the table: var _ = define(...).
func define(ops map[string]func(n *operation) string) struct{} {
	for name, translate := range ops {
		translations[name] = func(n *operation) []string { return []string{translate(n)} }
	}
	return struct{}{}
}

// defineMany is define for ops with several outputs.
func defineMany(ops map[string]func(n *operation) []string) struct{} {
	maps.Copy(translations, ops)
	return struct{}{}
}

func (n *operation) translate() []string {
	builtin := reflect.TypeOf(n.kind).PkgPath() == reflect.TypeFor[eager.Tensor]().PkgPath()
	if translate := translations[n.kind.Name()]; translate != nil && builtin {
		return translate(n)
	}
	if _, passes := n.kind.(interface{ Passes(int) int }); passes { // it matters only to derivatives
		return n.some(n.in[:len(n.out)])
	}
	return nil
}

// x returns the value for input i.
func (n *operation) x(i int) string { return n.name(n.in[i]) }

func (n *operation) all() []string { return n.some(n.in) }

func (n *operation) some(tensors []*eager.Tensor) []string {
	names := make([]string, len(tensors))
	for i, t := range tensors {
		names[i] = n.name(t)
	}
	return names
}

// number adds a scalar with the dtype of the first input.
func (n *operation) number(v float64) string { return n.constant(eager.Constant(n.in[0].DType(), v)) }

// setting returns one of the op's JSON fields.
func setting[T any](n *operation, name string) (value T) {
	var fields map[string]json.RawMessage
	text, err := json.Marshal(n.kind)
	if err = cmp.Or(err, json.Unmarshal(text, &fields), json.Unmarshal(fields[name], &value)); err != nil {
		n.err = cmp.Or(n.err, fmt.Errorf("the field %s of the op %s: %w", name, n.kind.Name(), err))
	}
	return value
}

// axis returns the op's axis, counted from the start of the first input.
func (n *operation) axis() int {
	axis := setting[int](n, "axis")
	if axis < 0 {
		return axis + n.in[0].Rank()
	}
	return axis
}

// madeBy returns the operation that made t, if its op has one of the names.
func (b *builder) madeBy(t *eager.Tensor, names ...string) *operation {
	if s := b.makers[t]; s != nil && slices.Contains(names, s.kind.Name()) {
		return &operation{b, s}
	}
	return nil
}

func (b *builder) cast(x string, dtype eager.DType) string { return b.with("Cast", "to", dtype, x) }

func (b *builder) transpose(x string, perm ...int) string {
	if slices.IsSorted(perm) {
		return x
	}
	return b.with("Transpose", "perm", perm, x)
}

// size returns the size of an axis, as a vector of one element.
func (b *builder) size(x string, axis int) string {
	return b.op("Gather", b.op("Shape", x), b.ints(axis))
}

func between(from, to int) []int {
	list := []int{}
	for i := from; i < to; i++ {
		list = append(list, i)
	}
	return list
}
