package eager

import (
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/graph"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/internal/runtime/plan"
)

// scanOp takes the first carries, the sequences and the fixed tensors, and gives the last
// carries and the stacked results. It is a mesh.Program, which runs its body's plan for each step.
type scanOp struct {
	rewritten
	Steps   int  `json:"steps"`
	Reverse bool `json:"reverse"`

	body        *trace
	carries, xs int
	history     bool // the last results are the carries that each step was given
	outputs     []layout.Value

	compiling sync.Mutex
	plan      *plan.Plan
}

func (*scanOp) Name() string                        { return "Scan" }
func (*scanOp) Eval(*Env, []Buffer, []Buffer) error { return nil } // Prepare takes its place
func (o *scanOp) Outputs() []layout.Value           { return slices.Clone(o.outputs) }

func (o *scanOp) Traits() op.Traits {
	effect := slices.ContainsFunc(o.body.graph.Nodes, func(n *graph.Node) bool { return n.Traits().Effect })
	return op.Traits{Fallible: true, Opaque: true, Effect: effect}
}

// Bytes estimates the memory of the body's trace, and of its plan.
func (o *scanOp) Bytes() int { return 4 * o.body.graph.Bytes() }

func (o *scanOp) HasUserOps() bool {
	return slices.ContainsFunc(o.body.graph.Nodes, func(n *graph.Node) bool {
		_, builtin := n.Op.(op.Builtin)
		inner, nested := n.Op.(mesh.Program)
		return !builtin || nested && inner.HasUserOps()
	})
}

// place returns the place in the sequences of a step.
func (o *scanOp) place(step int) int {
	if o.Reverse {
		return o.Steps - 1 - step
	}
	return step
}

func (o *scanOp) compile(r *mesh.Runner) (_ *plan.Plan, err error) {
	o.compiling.Lock()
	defer o.compiling.Unlock()
	if o.plan == nil {
		// What depends only on the fixed tensors is computed before the first step.
		names := make([]string, len(o.body.graph.Inputs))
		for i := o.carries + o.xs; i < len(names); i++ {
			names[i] = strconv.Itoa(i)
		}
		o.plan, err = plan.Compile(o.body.graph, r, rewrites, names)
	}
	return o.plan, err
}

// scanRun is the memory for one run of a loop at a time.
type scanRun struct {
	*scanOp
	step, before     *plan.Schedule // of the body, and of its prologue if it has one
	arena, prologue  plan.Arena
	carried, stepped int      // how many leaves the carries have, and the sequences
	elements         []Spec   // one step's part of each leaf of the sequences, and then of the stacked results
	spare            []Buffer // where every other step writes its carries
	invariants       []Buffer
}

func (o *scanOp) Prepare(r *mesh.Runner, workers int) (mesh.Execute, error) {
	p, err := o.compile(r)
	if err != nil {
		return nil, err
	}
	g, run := o.body.graph, &scanRun{scanOp: o}
	run.step, err = p.For(workers)
	if err == nil && p.Prologue != nil {
		run.before, err = p.Prologue.For(workers)
	}
	if err != nil {
		return nil, err
	}
	for i, v := range slices.Concat(g.Inputs[:o.carries+o.xs], g.Outputs[o.carries:]) {
		stored := v.Content.Stored()
		for leaf, a := range stored.Arrays() {
			if i >= o.carries {
				run.elements = append(run.elements, a.Spec)
				continue
			}
			spare := Buffer{Spec: a.Spec}
			if stored.Layout().Here(leaf) {
				spare, err = NewBuffer(a.Spec)
				if err != nil {
					return nil, err
				}
			}
			run.spare = append(run.spare, spare)
		}
		if i < o.carries+o.xs {
			run.carried, run.stepped = len(run.spare), len(run.elements)
		}
	}
	for i := range p.Invariants {
		b, err := NewBuffer(p.Prologue.Outputs[i].Spec)
		if err != nil {
			return nil, err
		}
		run.invariants = append(run.invariants, b)
	}
	return run.execute, nil
}

func (s *scanRun) execute(r *mesh.Runner, team mesh.Team, in, out []Buffer) error {
	carry, xs, fixed := in[:s.carried], in[s.carried:s.carried+s.stepped], in[s.carried+s.stepped:]
	if s.Steps == 0 {
		for i := range carry {
			copy(array.Bytes(out[i]), array.Bytes(carry[i]))
		}
		return nil
	}
	if s.before != nil {
		frame, err := s.prologue.Frame(s.before)
		if err != nil {
			return err
		}
		bindLeaves(frame, in, s.invariants)
		if err := frame.RunWithin(r, team); err != nil {
			return err
		}
	}
	for step := range s.Steps {
		frame, err := s.arena.Frame(s.step)
		if err != nil {
			return err
		}
		next := out[:s.carried]
		if (s.Steps-step)%2 == 0 { // so that the last step writes the outputs
			next = s.spare
		}
		bindLeaves(frame, carry)
		bindElements(frame, xs, s.elements, s.place(step))
		bindLeaves(frame, fixed, s.invariants, next)
		bindElements(frame, out[s.carried:], s.elements[s.stepped:], s.place(step))
		if err := frame.RunWithin(r, team); err != nil {
			return fmt.Errorf("Scan, at place %d: %w", s.place(step), err)
		}
		carry = next
	}
	return nil
}

func bindLeaves(frame *plan.Frame, lists ...[]Buffer) {
	for _, leaves := range lists {
		for i := range leaves {
			frame.BindLeaf(&leaves[i])
		}
	}
}

func bindElements(frame *plan.Frame, sequences []Buffer, specs []Spec, place int) {
	for i, element := range sequences {
		if array.Len(element) > 0 {
			element = array.View(element, place*specs[i].Size(), specs[i])
		}
		frame.BindLeaf(&element)
	}
}

// dropUnusedResults spares a loop the stacks that nothing reads, such as the history of one
// that is not differentiated.
func dropUnusedResults(e *graph.Editor, n *graph.Node) []*graph.Value {
	o, ok := n.Op.(*scanOp)
	if !ok || !slices.ContainsFunc(n.Out[o.carries:], func(v *graph.Value) bool { return !e.Used(v) }) {
		return nil
	}
	body := *o.body.graph
	body.Outputs = nil
	var types []layout.Value
	for k, v := range n.Out {
		if k < o.carries || e.Used(v) {
			body.Outputs, types = append(body.Outputs, o.body.graph.Outputs[k]), append(types, v.Content)
		}
	}
	lean := &scanOp{Steps: o.Steps, Reverse: o.Reverse, body: &trace{graph: &body}, carries: o.carries, xs: o.xs}
	kept := e.Add(lean, types, n.In...)
	values := make([]*graph.Value, len(n.Out))
	for k, v := range n.Out {
		values[k] = e.StandIn(v)
		if k < o.carries || e.Used(v) {
			values[k], kept = kept[0], kept[1:]
		}
	}
	return values
}

// unroll applies the ops of every step, for a file, which has no loops.
func (o *scanOp) unroll(c *Context, in []*Tensor) []*Tensor {
	if o.Steps <= 0 {
		return failed(fmt.Errorf("%w: Scan is stored step by step, so it needs steps, "+
			"and a number of them that does not depend on the batch", ErrShape))
	}
	g, operands := o.body.graph, slices.Clone(in)
	results := make([][]*Tensor, len(g.Outputs)-o.carries)
	for step := range o.Steps {
		for i := o.carries; i < o.carries+o.xs; i++ {
			operands[i] = c.Squeeze(c.Slice(in[i], 0, o.place(step), o.place(step)+1), 0)
		}
		out, err := replayNodes(c, g, o.body.captures, g.Inputs, operands, g.Outputs)
		if err != nil {
			return failed(err)
		}
		copy(operands, out[:o.carries])
		for k, y := range out[o.carries:] {
			results[k] = append(results[k], y)
		}
	}
	out := c.IdentityN(operands[:o.carries]...)
	for _, ys := range results {
		if o.Reverse {
			slices.Reverse(ys)
		}
		out = append(out, c.Stack(0, ys...))
	}
	return out
}
