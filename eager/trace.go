package eager

import (
	"cmp"
	"fmt"
	"sync/atomic"

	"github.com/pdev/pdev/internal/runtime/graph"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/internal/runtime/split"
)

// trace is a function's body, recorded for one signature.
type trace struct {
	graph     *graph.Graph
	captures  []*Tensor   // the tensor behind each of the graph's constants
	variables []*Variable // the variable behind each of its states
	// transient says that the trace is good for this call only, because it has captured a tensor that is traced,
	// watched or soon to be overwritten.
	transient bool
	script    atomic.Pointer[script] // what [Context.Outdated] compares with
}

// tracer records ops in place of running them.
type tracer struct {
	trace
	outer     *tracer
	layers    *layerEntry // those that were on the context outside the body
	site      op.Site     // of the node that is being replayed, if any
	constants map[*Tensor]*graph.Value
	states    map[*Variable]int
	partsOver *layout.Topology // the variables that are divided over its tasks are split states, and not whole
	rehearsal *rehearsal       // set while a body is compared with an earlier trace
}

// record traces a body on inputs of the given types.
func (c *Context) record(
	name string, body func(*Context, []*Tensor) ([]*Tensor, error), types []layout.Value,
) (*trace, error) {
	return c.newTracer(name).record(c, body, types)
}

func (t *tracer) record(
	c *Context, body func(*Context, []*Tensor) ([]*Tensor, error), types []layout.Value,
) (*trace, error) {
	if body == nil {
		return nil, fmt.Errorf("%w: the function has no body", ErrValue)
	}
	for _, typ := range types {
		t.graph.Inputs = append(t.graph.Inputs, t.graph.NewValue(typ))
	}
	if err := t.run(c, body); err != nil {
		return nil, err
	}
	return &t.trace, nil
}

func (c *Context) newTracer(name string) *tracer {
	t := &tracer{outer: c.trace, layers: c.top, constants: map[*Tensor]*graph.Value{}, states: map[*Variable]int{}}
	t.graph = &graph.Graph{Name: name}
	return t
}

// run completes a graph that has only its inputs so far.
func (t *tracer) run(c *Context, body func(*Context, []*Tensor) ([]*Tensor, error)) error {
	txn, outerTxn := new(transaction), c.txn
	c.top, c.trace, c.txn = nil, t, txn
	defer func() { c.top, c.trace, c.txn = t.layers, t.outer, outerTxn }()

	in := make([]*Tensor, len(t.graph.Inputs))
	for i, v := range t.graph.Inputs {
		in[i] = tensorFor(v)
	}
	var out []*Tensor
	err := c.explainPanic(func() (err error) {
		out, err = body(c, in)
		return err
	})
	if err := cmp.Or(err, txn.failure); err != nil {
		return err
	}
	for i, result := range out {
		switch {
		case result == nil:
			return fmt.Errorf("output %d: %w", i, errNilTensor)
		case result.Err() != nil:
			return result.Err()
		case result.traced() != nil && !t.knows(result.traced()):
			return fmt.Errorf("output %d: %w: it is from another function's body", i, ErrTraced)
		}
		t.graph.Outputs = append(t.graph.Outputs, t.operand(c, result))
	}
	for _, v := range txn.assigned {
		state := t.state(v)
		t.graph.States[state].After = txn.pending[v].traced()
	}
	return nil
}

// knows reports whether v belongs to this trace or to one around it.
func (t *tracer) knows(v *graph.Value) bool {
	return t != nil && (t.owns(v) || t.outer.knows(v))
}

func (t *tracer) owns(v *graph.Value) bool {
	return v.Graph == t.graph || t.rehearsal != nil && v.Graph == t.rehearsal.graph
}

// depth returns how many bodies are being traced.
func (t *tracer) depth() int {
	if t == nil {
		return 0
	}
	return 1 + t.outer.depth()
}

func tensorFor(v *graph.Value) *Tensor {
	tensor := newTensor(v.Content.Type())
	tensor.absent = &absence{traced: v}
	return tensor
}

// operand returns the value that x stands for, capturing x if it is from outside.
func (t *tracer) operand(c *Context, x *Tensor) *graph.Value {
	if x.traced() != nil && t.owns(x.traced()) {
		return x.traced()
	}
	if t.constants[x] == nil {
		for level := t; level != nil; level = level.outer {
			t.transient = t.transient || level.layers.tracks(x)
		}
		t.transient = t.transient || x.needsLayers() || x.lent || c.inOthersScope(x)
		t.constants[x] = t.graph.NewValue(*c.detach(x).value())
		t.graph.Constants, t.captures = append(t.graph.Constants, t.constants[x]), append(t.captures, x)
	}
	return t.constants[x]
}

func (t *tracer) apply(c *Context, o Op, in []*Tensor) []*Tensor {
	if loop, ok := o.(*scanOp); ok && c.unrolls && t.outer == nil {
		return loop.unroll(c, in)
	}
	if t.rehearsal != nil {
		if out := t.rehearsal.next(c, o, in); out != nil {
			return out
		}
	}
	node := &graph.Node{Op: o, In: make([]*graph.Value, len(in)), Site: t.site}
	if node.Site == nil {
		node.Site = op.Here()
	}
	operands := make([]*layout.Value, len(in))
	for i, x := range in {
		node.In[i], operands[i] = t.operand(c, x), x.value()
	}
	var types []layout.Value
	var err error
	if _, runsAsStored := o.(mesh.Program); runsAsStored || !split.Applies(o, operands) {
		types, err = c.runner().Infer(o, operands)
	} else {
		node.Recipe, err = c.runner().Recipe(o, operands)
		if err == nil {
			types = node.Recipe.Types
		}
	}
	if err != nil {
		return failed(c.noteFailure(err))
	}
	out := make([]*Tensor, len(types))
	for i, typ := range types {
		node.Out = append(node.Out, t.graph.NewValue(typ))
		out[i] = tensorFor(node.Out[i])
	}
	t.graph.Nodes = append(t.graph.Nodes, node)
	return out
}

// state returns the index of a variable among the graph's states.
func (t *tracer) state(v *Variable) int {
	if _, ok := t.states[v]; !ok {
		t.states[v] = len(t.variables)
		t.variables = append(t.variables, v)
		typ := v.typ
		if v.dividedOver(t.partsOver) {
			typ = layout.SplitType(typ.Spec, layout.ByTask(t.partsOver, typ.Shape[0]))
		}
		t.graph.States = append(t.graph.States, graph.State{Name: v.name, Before: t.graph.NewValue(typ)})
	}
	return t.states[v]
}

func (t *tracer) read(v *Variable) *Tensor {
	if t.rehearsal != nil && t.rehearsal.states[v].Before != nil {
		return tensorFor(t.rehearsal.states[v].Before)
	}
	state := t.state(v)
	return tensorFor(t.graph.States[state].Before)
}

// replay applies a trace's ops one by one, so that the context's layers see them.
func (t *trace) replay(c *Context, in []*Tensor) ([]*Tensor, error) {
	tensors := t.sources(c)
	for i, v := range t.graph.Inputs {
		tensors[v] = in[i]
	}
	for _, node := range t.graph.Nodes {
		if err := replayNode(c, node, tensors); err != nil {
			return nil, err
		}
	}
	out := lookUp(tensors, t.graph.Outputs)
	if err := firstError(out); err != nil {
		return nil, err
	}
	return out, t.assign(c, tensors)
}

// sources returns the tensors for the graph's constants and states.
func (t *trace) sources(c *Context) map[*graph.Value]*Tensor {
	tensors := make(map[*graph.Value]*Tensor, len(t.graph.Nodes))
	for i, v := range t.graph.Constants {
		tensors[v] = t.captures[i]
	}
	for i, state := range t.graph.States {
		read := c.Read
		if state.Before.Content.Scattered() {
			read = c.ReadSplit
		}
		tensors[state.Before] = read(t.variables[i])
	}
	return tensors
}

func (t *trace) assign(c *Context, tensors map[*graph.Value]*Tensor) error {
	for i, state := range t.graph.States {
		if state.After != nil {
			if err := c.Assign(t.variables[i], tensors[state.After]); err != nil {
				return err
			}
		}
	}
	return nil
}

// replayNode adds a node's outputs to tensors. A failure travels in them, as it
// would have in the body, unless the op has an effect.
func replayNode(c *Context, node *graph.Node, tensors map[*graph.Value]*Tensor) error {
	out, err := applyAt(c, node, lookUp(tensors, node.In))
	if err == nil && len(out) != len(node.Out) {
		err = fmt.Errorf("%w: %s gave %d outputs, not %d", ErrShape, node.Op.Name(), len(out), len(node.Out))
	}
	for i, v := range node.Out {
		if err != nil {
			tensors[v] = Fail(err)
		} else {
			tensors[v] = out[i]
		}
	}
	if traits, _ := op.TraitsOf(node.Op); traits.Effect {
		return err
	}
	return nil
}

// applyAt applies a node's op so that a failure, now or in a plan, names the line of
// the body and not that of the call. A loaded node has no line.
func applyAt(c *Context, node *graph.Node, in []*Tensor) ([]*Tensor, error) {
	if c.trace != nil {
		defer func(outer op.Site) { c.trace.site = outer }(c.trace.site)
		c.trace.site = node.Site
	}
	out := c.Apply(node.Op, in...)
	err := firstError(out)
	failure, ok := err.(*op.Error) //nolint:errorlint // a wrapped one is not this op's
	if ok && node.Site != nil && firstError(in) == nil {
		located := *failure
		located.Site = node.Site
		err = &located
	}
	return out, err
}

func lookUp(tensors map[*graph.Value]*Tensor, values []*graph.Value) []*Tensor {
	found := make([]*Tensor, len(values))
	for i, v := range values {
		found[i] = tensors[v]
	}
	return found
}
