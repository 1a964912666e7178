package eager

import (
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"slices"

	"github.com/pdev/pdev/internal/format/savedfunc"
	"github.com/pdev/pdev/internal/iface"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/graph"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Save writes f and the present values of its variables, for [LoadFunction]. The
// examples are shared tensors that f accepts. It traces f on one device, with the
// first axis of each input unknown, and then runs the examples, changing no variable,
// to check that the body did not use that size as a number.
//
// A [Context.Scan] is stored step by step. An op of your own is stored as its name and its JSON,
// and is refused if those do not give it back. Nothing is written if f cannot be saved.
func (f *Function) Save(w io.Writer, examples ...*Tensor) error {
	program, err := f.program(examples)
	if err == nil && iface.IsNil(w) {
		err = fmt.Errorf("%w: the writer is nil", ErrValue)
	}
	if err == nil {
		err = savedfunc.Write(w, program)
	}
	if err != nil {
		return fmt.Errorf("saving a function: %w", err)
	}
	return nil
}

func (f *Function) program(examples []*Tensor) (*savedfunc.Program, error) {
	specs := make([]Spec, len(examples))
	for i, x := range examples {
		example, err := x.buffer()
		if err != nil {
			return nil, fmt.Errorf("input %d: %w", i, err)
		}
		specs[i] = example.Spec
		if x.Rank() > 0 {
			specs[i].Shape = array.WithDim(example.Shape, 0, array.Unknown)
		}
	}
	general, err := f.traceSpecs(&Context{unrolls: true}, specs)
	if err != nil {
		return nil, fmt.Errorf("with the batch size unknown: %w", err)
	}
	values := snapshotTogether(general.variables)
	if err := firstError(values); err != nil {
		return nil, err
	}
	program, err := general.program(values)
	if err != nil {
		return nil, err
	}
	return program, f.checkGeneral(general, values, examples)
}

// snapshotTogether reads variables between two steps, even while another goroutine trains.
func snapshotTogether(variables []*Variable) []*Tensor {
	c, values := NewContext(), make([]*Tensor, len(variables))
	_ = c.Transaction(func() error { // a failed read shows in its tensor
		for i, v := range variables {
			values[i] = c.Read(v)
		}
		return nil
	})
	return values
}

// program returns the trace as it is stored, with these values for its variables.
func (t *trace) program(values []*Tensor) (*savedfunc.Program, error) {
	g, numbers := t.graph, t.graph.Numbers()
	number := func(values []*graph.Value) []int {
		list := make([]int, len(values))
		for i, v := range values {
			list[i] = numbers[v]
		}
		return list
	}
	p := &savedfunc.Program{Name: g.Name, Outputs: number(g.Outputs)}
	for _, v := range g.Inputs {
		shape := append([]int{}, v.Content.Shape...) // never nil, so that a scalar's is written as []
		p.Inputs = append(p.Inputs, savedfunc.Input{DType: v.Content.DType.String(), Shape: shape})
	}
	for i, state := range g.States {
		content, err := values[i].buffer()
		if err != nil {
			return nil, fmt.Errorf("variable %q: %w", state.Name, err)
		}
		tensor := p.AddTensor(state.Name, content)
		p.Variables = append(p.Variables, savedfunc.Variable{Name: state.Name, Tensor: tensor})
		if state.After != nil {
			assigned := numbers[state.After]
			p.Variables[i].Assigned = &assigned
		}
	}
	for i, capture := range t.captures {
		content, err := capture.buffer()
		if err != nil {
			return nil, fmt.Errorf("a tensor that the body captures: %w", err)
		}
		p.Constants = append(p.Constants, p.AddTensor(fmt.Sprint("constant/", i), content))
	}
	userTypes := map[string]reflect.Type{}
	for _, node := range withStorableMarkers(g.Nodes) {
		stored, err := storeOp(node.Op, userTypes)
		if err != nil {
			return nil, fmt.Errorf("%w: the op %q cannot be stored: %w", ErrValue, node.Op.Name(), err)
		}
		stored.In, stored.Outputs = number(node.In), len(node.Out)
		p.Nodes = append(p.Nodes, stored)
	}
	return p, nil
}

func isBuiltin(o Op) bool { return reflect.TypeOf(builtins[o.Name()]) == reflect.TypeOf(o) }

// storeOp encodes an op, and notes its type under its name if it is a user's.
func storeOp(o Op, userTypes map[string]reflect.Type) (node savedfunc.Node, err error) {
	node.Op, node.User = o.Name(), !isBuiltin(o)
	prototype := builtins[node.Op]
	if node.User {
		if _, library := o.(op.Builtin); library {
			return node, errors.New("it is tied to this process's devices")
		}
		if other := userTypes[node.Op]; other != nil && other != reflect.TypeOf(o) {
			return node, fmt.Errorf("both %v and %T have that name", other, o)
		}
		userTypes[node.Op], prototype = reflect.TypeOf(o), savedfunc.Blank(o)
	}
	node.Attributes, err = savedfunc.EncodeOp(o, prototype)
	return node, err
}

// checkGeneral compares a trace for any batch size with the body's own on the
// examples. They differ if the body took the -1 in a Shape for a size.
func (f *Function) checkGeneral(general *trace, values, examples []*Tensor) error {
	c := NewContext()
	particular, err := c.traceLike(f, examples)
	if err != nil {
		return err
	}
	before := map[*Variable]*Tensor{}
	for i, v := range general.variables {
		before[v] = values[i]
	}
	want, wantAfter, err := particular.rehearse(c, before, examples)
	if err != nil {
		return fmt.Errorf("on the examples: %w", err)
	}
	got, gotAfter, err := general.rehearse(c, before, examples)
	if err != nil {
		return fmt.Errorf("with the batch size unknown: %w", err)
	}
	same := slices.EqualFunc(got, want, nearlyEqual) && len(gotAfter) == len(wantAfter)
	for v, value := range wantAfter {
		same = same && gotAfter[v] != nil && nearlyEqual(gotAfter[v], value)
	}
	if !same {
		return fmt.Errorf("%w: the results change when the batch size is unknown; take it from a tensor, "+
			"as Mean and ReshapeLike do, because Shape then holds -1", ErrShape)
	}
	return nil
}

// rehearse replays a trace from the given values of variables, and returns its
// assignments in place of committing them.
func (t *trace) rehearse(
	c *Context, before map[*Variable]*Tensor, in []*Tensor,
) (out []*Tensor, after map[*Variable]*Tensor, err error) {
	outer, start := c.txn, new(transaction)
	defer func() { c.txn = outer }()
	for v, value := range before {
		start.write(v, value)
	}
	c.txn = &transaction{outer: start}
	out, err = t.replay(c, in)
	return out, c.txn.pending, err
}

// nearlyEqual reports whether two tensors are equal, apart from what another order of operations does to rounding.
func nearlyEqual(a, b *Tensor) bool {
	x, y := a.value().Array, b.value().Array
	if !array.Same(x.Spec, y.Spec) {
		return false
	}
	if same := slices.Equal(array.Bytes(x), array.Bytes(y)); same || !x.DType.IsFloat() {
		return same
	}
	const tolerance = 1e-4
	var scale float64
	for i := range array.Len(y) {
		if size := math.Abs(array.Float(y, i)); size > scale && !math.IsInf(size, 0) {
			scale = size
		}
	}
	for i := range array.Len(y) {
		p, q := array.Float(x, i), array.Float(y, i)
		if near := p == q || math.IsNaN(p) && math.IsNaN(q) || math.Abs(p-q) <= tolerance*scale; !near {
			return false
		}
	}
	return true
}
