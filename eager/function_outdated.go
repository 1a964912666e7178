package eager

import (
	"bytes"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/graph"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Outdated reports whether Go values that f's body uses have changed since it was traced for inputs
// like these, so that a call would use the old ones. The remedy is a new function.
//
// It runs the Go code again and compares the ops, constants and variables with those of the first
// time, which computes nothing and costs far less than tracing. To save more, give it the part of
// the body that can change, such as a step's forward pass; nil stands for all of it. A part that
// has a derivative written by the user counts as the whole body, because that code can change too.
//
// Ask before each call, the first included. Code that gives other ops each time it runs, as with
// a counter or Go's random numbers, is [ErrImpure].
func (c *Context) Outdated(
	f *Function, part func(c *Context, in []*Tensor) ([]*Tensor, error), in ...*Tensor,
) (bool, error) {
	_, t, err := f.traceFor(c, in)
	if err != nil || t.transient { // the call will trace again, and report any error
		return false, nil
	}
	if part == nil {
		part = f.body
	}
	s := t.script.Load()
	if s != nil {
		if s.whole {
			part = f.body
		}
		return !s.rehearse(c, part).same, nil
	}
	types := typesOf(t.graph.Inputs)
	first, err := c.record(f.name, part, types)
	whole := err == nil && hasUsersDerivative(first.graph)
	if whole {
		part = f.body
		first, err = c.record(f.name, part, types)
	}
	if err != nil {
		return false, err
	}
	s = newScript(first)
	s.whole = whole
	if again := s.rehearse(c, part); !again.same {
		return false, again.site.Explain(ErrImpure, "at")
	}
	t.script.Store(s)
	return false, nil
}

// ErrImpure is the [ErrValue] for a body that no one trace can stand for.
var ErrImpure = fmt.Errorf("%w: the Go code gives other ops or numbers each time it runs, so it cannot be traced; "+
	"keep counters in variables, draw noise with ops, and go through maps in a fixed order", ErrValue)

func typesOf(values []*graph.Value) []layout.Value {
	types := make([]layout.Value, len(values))
	for i, v := range values {
		types[i] = v.Content
	}
	return types
}

func hasUsersDerivative(g *graph.Graph) bool {
	return slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool {
		if loop, ok := n.Op.(*scanOp); ok {
			return hasUsersDerivative(loop.body.graph)
		}
		_, builtin := n.Op.(op.Builtin)
		return !builtin || n.Op.Name() == "Custom"
	})
}

// script is a trace, indexed so that another run of its body can be compared with it quickly.
type script struct {
	graph     *graph.Graph
	whole     bool // it records the whole body, though only a part was asked about
	states    map[*Variable]graph.State
	assigned  int // how many of the states are assigned
	constants map[*graph.Value]bool
	results   []Tensor // of all nodes, in order
}

func newScript(t *trace) *script {
	s := &script{graph: t.graph, states: map[*Variable]graph.State{}, constants: map[*graph.Value]bool{}}
	for i, state := range t.graph.States {
		s.states[t.variables[i]] = state
		if state.After != nil {
			s.assigned++
		}
	}
	for _, v := range t.graph.Constants {
		s.constants[v] = true
	}
	for _, node := range t.graph.Nodes {
		for _, v := range node.Out {
			s.results = append(s.results, *tensorFor(v))
		}
	}
	return s
}

// rehearsal is one run of a body against a script. While the ops are the script's, they are given
// its results. After the first difference the tracer goes on as usual, so that the body sees no error.
type rehearsal struct {
	*script
	same    bool
	site    op.Site // of the first op that differed
	nodes   []*graph.Node
	pending []*Tensor // fresh copies of the results of those nodes, since layers tell tensors by their pointers
}

func (s *script) rehearse(c *Context, body func(*Context, []*Tensor) ([]*Tensor, error)) *rehearsal {
	r := &rehearsal{script: s, same: true, nodes: s.graph.Nodes, pending: make([]*Tensor, len(s.results))}
	results := slices.Clone(s.results)
	for i := range results {
		r.pending[i] = &results[i]
	}
	t := c.newTracer(s.graph.Name)
	t.rehearsal, t.graph.Inputs = r, s.graph.Inputs
	if err := t.run(c, body); err != nil || len(r.nodes) > 0 {
		r.same = false
	}
	r.same = r.same && r.endsAsScripted(&t.trace)
	return r
}

// next returns the results of the script's next node if that is this op, and otherwise nil.
func (r *rehearsal) next(c *Context, o Op, in []*Tensor) []*Tensor {
	if !r.same {
		return nil
	}
	isOperand := func(want *graph.Value, x *Tensor) bool {
		return want == x.traced() || x.traced() == nil && r.isConstant(want, x.value())
	}
	if len(r.nodes) == 0 || !slices.EqualFunc(r.nodes[0].In, in, isOperand) || !sameOp(c, r.nodes[0].Op, o) {
		r.same, r.site = false, op.Here()
		return nil
	}
	n := len(r.nodes[0].Out)
	out := r.pending[:n:n]
	r.nodes, r.pending = r.nodes[1:], r.pending[n:]
	return out
}

// endsAsScripted compares what the body has returned and assigned.
func (r *rehearsal) endsAsScripted(t *trace) bool {
	same := func(want, got *graph.Value) bool {
		return want == got || slices.Contains(t.graph.Constants, got) && r.isConstant(want, &got.Content)
	}
	assigned := 0
	for i, state := range t.graph.States {
		if state.After == nil {
			continue
		}
		if !same(r.states[t.variables[i]].After, state.After) {
			return false
		}
		assigned++
	}
	return assigned == r.assigned && slices.EqualFunc(r.graph.Outputs, t.graph.Outputs, same)
}

// isConstant reports whether v is a constant of the script with this content.
func (s *script) isConstant(v *graph.Value, content *layout.Value) bool {
	if !s.constants[v] || !layout.SameType(&v.Content, content) {
		return false
	}
	a, b := v.Content.Stored(), content.Stored()
	for i := range a.Leaves() {
		if !bytes.Equal(array.Bytes(*a.Leaf(i)), array.Bytes(*b.Leaf(i))) {
			return false
		}
	}
	return true
}

func sameOp(c *Context, a, b Op) bool {
	x, isLoop := a.(*scanOp)
	y, bothLoops := b.(*scanOp)
	if !isLoop || !bothLoops || x == y {
		return sameSettings(reflect.ValueOf(a), reflect.ValueOf(b), 0)
	}
	return x.Steps == y.Steps && x.Reverse == y.Reverse && x.carries == y.carries && x.xs == y.xs &&
		x.history == y.history && newScript(x.body).rehearse(c, y.body.replay).same
}

// sameSettings is reflect.DeepEqual, except that a NaN equals itself, and so does a func's code.
func sameSettings(a, b reflect.Value, depth int) bool {
	const deepest = 32 // which ends a cycle
	if !a.IsValid() || !b.IsValid() {
		return a.IsValid() == b.IsValid()
	}
	if a.Type() != b.Type() || depth > deepest {
		return false
	}
	same := true
	switch a.Kind() {
	case reflect.Float32, reflect.Float64:
		return math.Float64bits(a.Float()) == math.Float64bits(b.Float())
	case reflect.Func:
		return a.Pointer() == b.Pointer()
	case reflect.Pointer:
		return a.Pointer() == b.Pointer() || sameSettings(a.Elem(), b.Elem(), depth+1)
	case reflect.Interface:
		return sameSettings(a.Elem(), b.Elem(), depth+1)
	case reflect.Struct:
		for i := 0; same && i < a.NumField(); i++ {
			same = sameSettings(a.Field(i), b.Field(i), depth+1)
		}
	case reflect.Slice, reflect.Array:
		same = a.Len() == b.Len()
		if same && a.Kind() == reflect.Slice && a.Pointer() == b.Pointer() {
			return true
		}
		for i := 0; same && i < a.Len(); i++ {
			same = sameSettings(a.Index(i), b.Index(i), depth+1)
		}
	case reflect.Map:
		same = a.Len() == b.Len()
		for entries := a.MapRange(); same && entries.Next(); {
			same = sameSettings(entries.Value(), b.MapIndex(entries.Key()), depth+1)
		}
	default:
		return a.Equal(b)
	}
	return same
}
