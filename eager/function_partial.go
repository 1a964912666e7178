package eager

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/runtime/graph"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
)

// PartialRun is one call of a function, made in stages: feed some inputs, fetch the
// outputs that they determine, feed more, and finish. No op runs twice. It belongs
// to its context's goroutine, and one that is dropped unfinished changes nothing.
type PartialRun struct {
	c       *Context
	trace   *trace
	tensors map[*graph.Value]*Tensor // all that is fed or computed
	ended   error                    // why nothing more can be done

	versions map[*Variable]uint64 // of the variables that it will assign, as it read them
}

// Partial starts a run of f on inputs with the dtypes, shapes and placements of
// like, whose elements it does not use. The run sees the variables as they are now.
// To differentiate it, start it under the tape.
func (c *Context) Partial(f *Function, like ...*Tensor) (*PartialRun, error) {
	t, err := c.traceLike(f, like)
	if err != nil {
		return nil, err
	}
	if c.txn == nil { // so that the variables are of one step
		c.txn = &transaction{reads: new(snapshot)}
		defer func() {
			c.txn.reads.end()
			c.txn = nil
		}()
	}
	p := &PartialRun{c: c, trace: t, tensors: t.sources(c), versions: map[*Variable]uint64{}}
	for i, v := range t.variables {
		if reads := c.txn.reads; reads != nil && t.graph.States[i].After != nil && c.txn.read(v) == nil {
			p.versions[v], _ = reads.versionOf(v)
		}
	}
	return p, nil
}

func (p *PartialRun) err() error {
	if p.c == nil {
		return fmt.Errorf("%w: the partial run was not made by Partial", ErrValue)
	}
	return p.ended
}

// Feed gives the run one of its inputs, once.
func (p *PartialRun) Feed(input int, value *Tensor) error {
	if err := cmp.Or(p.err(), value.Err()); err != nil {
		return err
	}
	inputs := p.trace.graph.Inputs
	if input < 0 || input >= len(inputs) {
		return p.errorf(ErrValue, "it has %d inputs, and none numbered %d", len(inputs), input)
	}
	switch have, want := value.value(), &inputs[input].Content; {
	case p.tensors[inputs[input]] != nil:
		return p.errorf(ErrValue, "input %d has been fed already", input)
	case have.DType != want.DType:
		return p.errorf(ErrDType, "input %d is %v, not %v", input, want.DType, have.DType)
	case !have.Layout().Equal(want.Layout()) || !have.Split().Equal(want.Split()):
		return p.errorf(ErrPlacement, "input %d is %v, not %v", input, want.Placement(), have.Placement())
	case !layout.SameShapes(have, want):
		return p.errorf(ErrShape, "input %d is %v, not %v", input, want.Shape, have.Shape)
	}
	p.tensors[inputs[input]] = p.c.detach(value)
	return nil
}

// Fetch computes an output. If the inputs so far do not determine it, the error is
// [ErrValue] and names those missing, and the run can go on. It also checks each
// assertion that they determine; one that fails ends the run.
func (p *PartialRun) Fetch(output int) (*Tensor, error) {
	if err := p.err(); err != nil {
		return nil, err
	}
	outputs := p.trace.graph.Outputs
	if output < 0 || output >= len(outputs) {
		return nil, p.errorf(ErrValue, "it has %d outputs, and none numbered %d", len(outputs), output)
	}
	if err := p.compute(fmt.Sprint("output ", output), append(p.effects(true), outputs[output])); err != nil {
		return nil, err
	}
	result := p.tensors[outputs[output]]
	if err := result.Err(); err != nil {
		return nil, err
	}
	return result, nil
}

// Finish computes what remains, commits the function's assignments together, and
// returns all its outputs. Unless inputs are missing, that ends the run. It is a
// [Context.Transaction]: if anything fails, no variable changes, and if another step has
// assigned one of its variables since the run began, that is [ErrConflict].
func (p *PartialRun) Finish() ([]*Tensor, error) {
	if err := p.err(); err != nil {
		return nil, err
	}
	g := p.trace.graph
	wanted := append(p.effects(false), g.Outputs...)
	for _, state := range g.States {
		if state.After != nil {
			wanted = append(wanted, state.After)
		}
	}
	var out []*Tensor
	err := p.c.Transaction(func() error {
		if err := p.compute("finishing", wanted); err != nil {
			return err
		}
		p.ended = p.errorf(ErrValue, "the run has finished")
		out = lookUp(p.tensors, g.Outputs)
		if err := firstError(out); err != nil {
			return err
		}
		if err := p.checkVersions(); err != nil {
			return err
		}
		return p.trace.assign(p.c, p.tensors)
	})
	if p.ended != nil {
		p.tensors = nil
	}
	if err != nil {
		return nil, err
	}
	return out, nil
}

// checkVersions reports a variable that has changed since the run began. It reads them in the
// transaction, whose commit then notices any later change.
func (p *PartialRun) checkVersions() error {
	reads := p.c.txn.reads
	for _, v := range p.trace.variables {
		if was, ok := p.versions[v]; ok && reads != nil {
			reads.read(v)
			if now, _ := reads.versionOf(v); now != was || p.c.txn.read(v) != nil {
				return conflictOn(v)
			}
		}
	}
	return nil
}

// effects returns the outputs of the ops that run whether or not they are used, such as assertions.
// With determinedOnly, it leaves out those that still wait for an input.
func (p *PartialRun) effects(determinedOnly bool) (values []*graph.Value) {
	waiting := map[*graph.Value]bool{}
	for _, v := range p.trace.graph.Inputs {
		waiting[v] = determinedOnly && p.tensors[v] == nil
	}
	for _, node := range p.trace.graph.Nodes {
		waits := slices.ContainsFunc(node.In, func(v *graph.Value) bool { return waiting[v] })
		for _, v := range node.Out {
			waiting[v] = waits
		}
		if traits, _ := op.TraitsOf(node.Op); traits.Effect && !waits {
			values = append(values, node.Out...)
		}
	}
	return values
}

// compute runs, in the body's order, the ops that the wanted values still need.
func (p *PartialRun) compute(purpose string, wanted []*graph.Value) error {
	needed := map[*graph.Value]bool{}
	need := func(values []*graph.Value) {
		for _, v := range values {
			needed[v] = p.tensors[v] == nil
		}
	}
	need(wanted)
	var nodes []*graph.Node
	for _, node := range slices.Backward(p.trace.graph.Nodes) {
		if slices.ContainsFunc(node.Out, func(v *graph.Value) bool { return needed[v] }) {
			nodes = append(nodes, node)
			need(node.In)
		}
	}
	var missing []int
	for i, v := range p.trace.graph.Inputs {
		if needed[v] {
			missing = append(missing, i)
		}
	}
	if missing != nil {
		return p.errorf(ErrValue, "%s needs the inputs %v, which have not been fed", purpose, missing)
	}
	for _, node := range slices.Backward(nodes) {
		p.ended = replayNode(p.c, node, p.tensors)
		if p.ended != nil {
			return p.ended
		}
		for _, v := range node.Out {
			p.c.detach(p.tensors[v]) // the next stage may be in another scope
		}
	}
	return nil
}

func (p *PartialRun) errorf(kind error, format string, args ...any) error {
	return fmt.Errorf("partial run of %q: %w: %s", p.trace.graph.Name, kind, fmt.Sprintf(format, args...))
}
