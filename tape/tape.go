package tape

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Tape records the ops that depend on what it watches, for reverse mode. The zero
// value is ready to use. A tape belongs to one goroutine at a time.
type Tape struct {
	// Persistent allows any number of backward passes. Otherwise there is one, which
	// lets go of each recorded tensor as soon as it can.
	Persistent bool

	nodes     map[*eager.Tensor]node
	variables map[*eager.Variable]watchedVariable
	count     node // of nodes

	entries  []entry
	tensors  []*eager.Tensor // the inputs and then the outputs of each entry
	operands []node          // the node of each of those tensors

	assigned  assignments
	overrides map[string]Rule
	recording *eager.Context // inside Record
	spent     bool

	// With these, package eager notices what another context computes from the tape's tensors.
	watched []*eager.Tensor
	notice  func(source any) // inside Record
	resumed any
}

// node numbers a value that can have a gradient. It is 0 for any other.
type node int32

type watchedVariable struct {
	node node
	read *eager.Tensor // some read, for its layout
}

// entry is one recorded op. With no op it is a read, whose output stands for its input.
type entry struct {
	op              eager.Op
	first, ins, end int32 // where its tensors start, how many are inputs, where they end
}

// Rule is a gradient, with the contract of [eager.VJPOp]'s method.
type Rule func(c *eager.Context, a eager.Application, upstream []*eager.Tensor) []*eager.Tensor

// reserve sizes the lists for a small model, whose step would notice them growing.
func (t *Tape) reserve(variables int) {
	entries := 4*variables + 4
	t.nodes = make(map[*eager.Tensor]node, entries)
	t.variables = make(map[*eager.Variable]watchedVariable, variables)
	t.entries = make([]entry, 0, entries)
	t.tensors, t.operands = make([]*eager.Tensor, 0, 3*entries), make([]node, 0, 3*entries)
}

// Watch makes the tape record what is computed from the sources from now on. One
// that can have no gradient, such as an integer, is reported when that is asked for.
func (t *Tape) Watch(sources ...Source) {
	if t.spent {
		return
	}
	if t.nodes == nil {
		t.reserve(len(sources))
	}
	for _, s := range sources {
		if checkSource(s) != nil || t.nodeOf(s) != 0 {
			continue
		}
		switch s := s.(type) {
		case *eager.Tensor:
			t.track(s)
			t.watched = append(t.watched, s)
		case *eager.Variable:
			t.count++
			t.variables[s] = watchedVariable{node: t.count}
		}
		if t.notice != nil {
			t.notice(s)
		}
	}
}

// Override replaces the gradient of every op with this name, on this tape alone.
// Call it before Record. A nil rule restores the op's own.
func (t *Tape) Override(name string, rule Rule) {
	if t.overrides == nil {
		t.overrides = map[string]Rule{}
	}
	t.overrides[name] = rule
}

// Record runs f, and records what it does on c. It may be called many times; what
// is computed in between is a constant to the tape. Once f has assigned a variable,
// reading it in f stands for the assigned tensor.
func (t *Tape) Record(c *eager.Context, f func()) {
	if t.recording == c { // a second layer would record each op twice
		f()
		return
	}
	outer, notice := t.recording, t.notice
	t.recording = c
	defer func() {
		t.recording, t.notice = outer, notice
		if outer == nil {
			t.assigned = nil // the variables may change unseen from here on
		}
	}()
	c.With((*recorder)(t), f)
}

func (t *Tape) nodeOf(s Source) node {
	if v, ok := s.(*eager.Variable); ok {
		return t.variables[v].node
	}
	return t.nodes[s.(*eager.Tensor)]
}

func (t *Tape) track(x *eager.Tensor) node {
	t.count++
	t.nodes[x] = t.count
	return t.count
}

func (t *Tape) override(o eager.Op) Rule {
	if t.overrides == nil {
		return nil
	}
	return t.overrides[o.Name()]
}

// recorder is a Tape as an eager.Layer, whose methods users have no need of.
type recorder Tape

func (r *recorder) Tracks(x *eager.Tensor) bool { return r.nodes[x] != 0 }

func (r *recorder) Entry() *any { return &r.resumed }

func (r *recorder) Announce(notice func(source any)) {
	r.notice = notice
	for v := range r.variables {
		notice(v)
	}
	for _, x := range r.watched {
		notice(x)
	}
}

func (r *recorder) Apply(c *eager.Context, o eager.Op, in []*eager.Tensor) []*eager.Tensor {
	t, out := (*Tape)(r), c.Apply(o, in...)
	if !anyFloat(out) || stops(o) && t.override(o) == nil {
		return out
	}
	traits, _ := op.TraitsOf(o)
	first, depends := len(t.operands), false
	for i, x := range in {
		var n node
		if traits.ReadsData(i) {
			n = t.nodes[x]
		}
		t.operands, depends = append(t.operands, n), depends || n != 0
	}
	if !depends {
		t.operands = t.operands[:first]
		return out
	}
	for _, y := range out {
		var n node
		if y.DType().IsFloat() {
			n = t.track(y)
		}
		t.operands = append(t.operands, n)
	}
	t.tensors = append(append(t.tensors, in...), out...)
	t.entries = append(t.entries, entry{o, int32(first), int32(len(in)), int32(len(t.tensors))})
	return out
}

func (r *recorder) Read(c *eager.Context, v *eager.Variable) *eager.Tensor {
	t, x := (*Tape)(r), c.Read(v)
	if x.Err() != nil {
		return x
	}
	watched := t.variables[v]
	origin := watched.node
	if value := t.assigned.current(v); value != nil {
		origin = t.nodes[value]
	} else if origin != 0 && watched.read == nil {
		t.variables[v] = watchedVariable{origin, x}
	}
	if origin != 0 {
		first := int32(len(t.tensors))
		t.tensors, t.operands = append(t.tensors, x, x), append(t.operands, origin, t.track(x))
		t.entries = append(t.entries, entry{nil, first, 1, first + 2})
	}
	return x
}

func (r *recorder) Assign(c *eager.Context, v *eager.Variable, value *eager.Tensor) error {
	return r.assigned.assign(c, v, value)
}

// anyFloat is false for a failure, whose dtype is 0.
func anyFloat(tensors []*eager.Tensor) bool {
	for _, t := range tensors {
		if t.DType().IsFloat() {
			return true
		}
	}
	return false
}

func stops(o eager.Op) bool {
	_, ok := o.(op.Stopper)
	return ok
}
