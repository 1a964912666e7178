package translate

import (
	"errors"
	"fmt"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/elements"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/runtime/array"
)

// call is one application of a node: the context for its ops, and its operands.
type call struct {
	*eager.Context
	*run
	node  *node
	scope *scope
	in    []*value // nil for one that is left out
}

// input returns input i, or nil.
func (n *call) input(i int) *value {
	if i < len(n.in) {
		return n.in[i]
	}
	return nil
}

// tensor returns input i as a tensor, or nil.
func (n *call) tensor(i int) *eager.Tensor {
	if v := n.input(i); v != nil {
		return n.plain(v)
	}
	return nil
}

// wants reports whether the node has output i.
func (n *call) wants(i int) bool { return i < len(n.node.Outputs) && n.node.Outputs[i] != "" }

func (n *call) has(name string) bool { return n.node.attribute(name) != nil }

func (n *node) attribute(name string) *onnxfile.Attribute {
	for _, a := range n.Attributes {
		if a.Name == name {
			return a
		}
	}
	return nil
}

func (n *call) integer(name string, otherwise int) int {
	if a := n.node.attribute(name); a != nil {
		return int(a.Int)
	}
	return otherwise
}

func (n *call) flag(name string) bool { return n.integer(name, 0) != 0 }

// number returns a float attribute. The default is a float32 too, as in ONNX's schemas.
func (n *call) number(name string, otherwise float32) float64 {
	if a := n.node.attribute(name); a != nil {
		return float64(a.Float)
	}
	return float64(otherwise)
}

func (n *call) text(name, otherwise string) string {
	if a := n.node.attribute(name); a != nil {
		return a.String
	}
	return otherwise
}

// integers returns a list attribute, or nil.
func (n *call) integers(name string) []int {
	var list []int
	if a := n.node.attribute(name); a != nil {
		for _, v := range a.Ints {
			list = append(list, int(v))
		}
	}
	return list
}

// each returns a list attribute that must have count elements, each at least least, which is their default.
func (n *call) each(name string, count, least int) []int {
	list := n.integers(name)
	if list == nil {
		return slices.Repeat([]int{least}, count)
	}
	if len(list) != count || slices.Min(list) < least || slices.Max(list) > longestAxis {
		failValue("%s is %v, and needs %d numbers from %d to %d", name, list, count, least, longestAxis)
	}
	return list
}

// longestAxis bounds the windows, margins and axes for which a table is made while tracing.
const longestAxis = 1 << 24

// list returns what newer opsets give as input i and older ones as an attribute, or nil.
func (n *call) list(i int, name string) []int {
	if v := n.input(i); v != nil {
		return n.ints(v)
	}
	return n.integers(name)
}

var errOpByOp = fmt.Errorf("the model must run op by op, as with train.Config.Eager or --eager (%w)", eager.ErrTraced)

// settled returns the elements of a value that are needed now.
func (n *call) settled(v *value) eager.Buffer {
	const most = 1 << 20 // since the list is copied outside the memory's budget
	if v.size() > most {
		failShape("a list of sizes, axes or scales has %d elements, and the limit is %d", v.size(), most)
	}
	if v.elements != nil {
		v = known(v.elements)
	}
	return n.contents(v)
}

// contents is settled for a value of any size. The elements are not to be changed.
func (n *call) contents(v *value) eager.Buffer {
	b, err := elements.Shared(n.plain(v))
	if errors.Is(err, eager.ErrTraced) {
		err = fmt.Errorf("a shape or a branch depends on the elements of an input, so %w", errOpByOp)
	}
	if err != nil {
		panic(failure{err})
	}
	return b
}

// ints returns the elements of a value that are needed now, as integers.
func (n *call) ints(v *value) []int {
	b := n.settled(v)
	list, wide := make([]int, v.size()), eager.Data[int64](b)
	for i := range list {
		if wide != nil {
			list[i] = int(wide[i])
		} else {
			list[i] = int(array.Float(b, i))
		}
	}
	return list
}

// floats is ints for floats. It gives nil for an input that is left out.
func (n *call) floats(v *value) []float64 {
	if v == nil {
		return nil
	}
	b := n.settled(v)
	list := make([]float64, v.size())
	for i := range list {
		list[i] = array.Float(b, i)
	}
	return list
}

// only returns the one element of a list.
func only[T any](list []T) T {
	if len(list) != 1 {
		failShape("an input has %d elements in place of one", len(list))
	}
	return list[0]
}

// resolve counts an axis from the start.
func resolve(axis, rank int) int {
	axis, err := array.Axis(axis, rank)
	if err != nil {
		panic(failure{err})
	}
	return axis
}

// resolveAll is resolve for axes that must differ.
func resolveAll(axes []int, rank int) []int {
	resolved := make([]int, len(axes))
	for i, axis := range axes {
		resolved[i] = resolve(axis, rank)
		if slices.Contains(resolved[:i], resolved[i]) {
			failShape("%v names an axis twice", axes)
		}
	}
	return resolved
}

// like returns a scalar with the dtype of t.
func like(t *eager.Tensor, v float64) *eager.Tensor { return eager.Constant(check(t).DType(), v) }

// indices returns a tensor of int64 with the given shape, or a vector.
func indices(list []int, shape ...int) *eager.Tensor {
	wide := make([]int64, len(list))
	for i, v := range list {
		wide[i] = int64(v)
	}
	return eager.FromSlice(wide, shape...)
}

// positions returns 0 to size-1 along one axis of a tensor of the rank, whose other sizes are 1.
func (n *call) positions(size, axis, rank int) *eager.Tensor {
	return n.Reshape(n.Range(eager.Int64, 0, float64(size), 1), alongAxis(size, axis, rank)...)
}

func alongAxis(size, axis, rank int) []int {
	shape := slices.Repeat([]int{1}, rank)
	shape[axis] = size
	return shape
}

func (n *call) cast(t *eager.Tensor, dtype eager.DType) *eager.Tensor {
	if t.DType() == dtype {
		return t
	}
	return n.Cast(t, dtype)
}

func (n *call) scale(t *eager.Tensor, by float64) *eager.Tensor {
	if by == 1 {
		return t
	}
	return n.Scale(t, by)
}
