package tape

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/placement"
)

// pass is the state of one backward pass.
type pass struct {
	c      *eager.Context
	tape   Tape // as it was at the start: a persistent one may be recording the pass
	states []nodeState

	// Lists for one entry, kept so that they are not allocated again.
	needed   []bool
	upstream []*eager.Tensor
}

type nodeState struct {
	sum     contributions
	source  bool
	reached bool // it is a source, or depends on one
}

// finisher turns the sources' contributions into gradients for tensors of these layouts.
type finisher func(c *eager.Context, sums []contributions, layouts []*layout.Layout) []*eager.Tensor

// backward returns the sources' gradients, which may all be nil. It skips a target
// whose upstream gradient is nil.
func (t *Tape) backward(
	c *eager.Context, targets, upstream []*eager.Tensor, sources []Source, finish finisher,
) ([]*eager.Tensor, error) {
	if t.spent {
		return nil, ErrSpent
	}
	p := pass{c: c, tape: *t, states: make([]nodeState, t.count+1)}
	nodes := make([]node, len(sources))
	layouts, splits := make([]*layout.Layout, len(sources)), make([]layout.Split, len(sources))
	for i, s := range sources {
		nodes[i] = t.nodeOf(s)
		if nodes[i] == 0 {
			return nil, fmt.Errorf("%s: %w: the tape does not watch it", describe(s, i), eager.ErrValue)
		}
		p.states[nodes[i]] = nodeState{source: true, reached: true}
		if x, ok := s.(*eager.Tensor); ok {
			layouts[i], splits[i] = placement.LayoutOf(x), placement.SplitOf(x)
		} else if read := t.variables[s.(*eager.Variable)].read; read != nil {
			layouts[i] = placement.LayoutOf(read)
		}
	}
	p.spread()
	for i, target := range targets {
		if state := &p.states[t.nodes[target]]; state.reached && upstream[i] != nil {
			state.sum.add(c, upstream[i])
		}
	}
	if !t.Persistent {
		*t = Tape{spent: true, recording: t.recording}
		p.tape.nodes, p.tape.variables, p.tape.assigned = nil, nil, nil
	}
	for _, e := range slices.Backward(p.tape.entries) {
		if err := p.visit(e); err != nil {
			return nil, err
		}
		if !p.tape.Persistent {
			clear(p.tape.tensors[e.first:e.end])
		}
	}
	return p.collect(nodes, layouts, splits, finish)
}

// spread marks what depends on the sources, so that nothing else gets a gradient.
func (p *pass) spread() {
	for _, e := range p.tape.entries {
		operands := p.tape.operands[e.first:e.end]
		if p.anyReached(operands[:e.ins]) {
			for _, n := range operands[e.ins:] {
				p.states[n].reached = n != 0
			}
		}
	}
}

func (p *pass) anyReached(nodes []node) bool {
	for _, n := range nodes {
		if p.states[n].reached {
			return true
		}
	}
	return false
}

// visit moves the gradients of an entry's outputs, which are complete, to its inputs.
func (p *pass) visit(e entry) error {
	firstOut := e.first + e.ins
	inputs, outputs := p.tape.operands[e.first:firstOut], p.tape.operands[firstOut:e.end]
	if !p.anyReached(inputs) {
		return nil
	}
	if e.op == nil {
		// Nothing is summed over devices yet, so that a variable's reads share one all-reduce.
		read := &p.states[outputs[0]]
		p.states[inputs[0]].sum.merge(p.c, read.sum)
		if !read.source {
			read.sum = contributions{}
		}
		return nil
	}
	a := eager.Application{In: p.tape.tensors[e.first:firstOut:firstOut], Out: p.tape.tensors[firstOut:e.end:e.end]}
	p.upstream = p.upstream[:0]
	for k, n := range outputs {
		state := &p.states[n]
		g := state.sum.total(p.c, placement.LayoutOf(a.Out[k]))
		// A user's rule gets the gradient split as the output is. A built-in rule takes any split.
		if s := placement.SplitOf(a.Out[k]); s.IsSet() || !isLibrarys(e.op) {
			g = placement.SplitLike(p.c, g, s)
		}
		state.sum = contributions{}
		if state.source {
			state.sum.first = g
		}
		if g != nil && g.Err() != nil {
			return g.Err()
		}
		p.upstream = append(p.upstream, g)
	}
	if !slices.ContainsFunc(p.upstream, isSet) {
		return nil
	}
	p.needed = p.needed[:0]
	for _, n := range inputs {
		p.needed = append(p.needed, p.states[n].reached)
	}
	a.Needed = p.needed
	if o, ok := e.op.(selector); ok && p.tape.override(e.op) == nil && o.Selects(a) {
		p.states[inputs[0]].sum.addPart(p.c, part{o, slices.Clone(a.In), p.upstream[0]})
		return nil
	}
	grads, err := applyVJP(p.c, e.op, p.tape.override(e.op), a, p.upstream)
	if err != nil {
		return err
	}
	for i, g := range grads {
		if state := &p.states[inputs[i]]; g != nil && state.reached {
			state.sum.add(p.c, g)
		}
	}
	return nil
}

// collect finishes each source once, however often it is listed.
func (p *pass) collect(
	nodes []node, layouts []*layout.Layout, splits []layout.Split, finish finisher,
) ([]*eager.Tensor, error) {
	sums := make([]contributions, len(nodes))
	for i, n := range nodes {
		sums[i], p.states[n].sum = p.states[n].sum, contributions{}
		sums[i].addParts(p.c)
	}
	grads := finish(p.c, sums, layouts)
	for i, n := range nodes {
		grads[i] = placement.SplitLike(p.c, grads[i], splits[i])
		switch finished := &p.states[n].sum.first; {
		case grads[i] == nil:
			grads[i] = *finished
		case grads[i].Err() != nil:
			return nil, grads[i].Err()
		default:
			*finished = grads[i]
		}
	}
	return grads, nil
}
