package eager

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/graph"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/plan"
)

// compiled is a trace's plan, with the variables that a run holds.
type compiled struct {
	plan       *plan.Plan
	states     []graph.State // of the trace
	assigned   []*Variable   // in their order
	invariants []*invariant
	locks      locks
	counted    atomic.Int64 // the size of the plan's code when the cache last looked
}

func (f *Function) compile(r *mesh.Runner, entry *signature, kept *invariants) (*compiled, error) {
	s := &entry.Value
	if code := s.compiled.Load(); code != nil {
		return code, nil
	}
	s.compiling.Lock()
	defer s.compiling.Unlock()
	if code := s.compiled.Load(); code != nil {
		return code, nil
	}
	names := make([]string, len(s.trace.graph.Inputs))
	for _, v := range s.trace.variables {
		names = append(names, fmt.Sprint("variable ", v.order))
	}
	if r.Once { // packing all weights ahead would only take their memory again
		clear(names)
	}
	p, err := plan.Compile(s.trace.graph, r, rewrites, names)
	if err != nil {
		return nil, err
	}
	code := &compiled{plan: p, states: s.trace.graph.States, invariants: kept.find(p, s.trace.variables, r.Kernels)}
	variableBytes := 0
	for i, v := range s.trace.variables {
		assigns := s.trace.graph.States[i].After != nil
		variableBytes += s.trace.graph.States[i].Before.Content.LocalBytes()
		code.locks = append(code.locks, variableLock{v, assigns})
		if assigns {
			code.assigned = append(code.assigned, v)
		}
	}
	slices.SortFunc(code.locks, func(a, b variableLock) int { return compareVariables(a.variable, b.variable) })
	f.cache.Compiled(entry, p, variableBytes, func(i int) any { return code.invariants[i] })
	s.compiled.Store(code)
	return code, nil
}

// run executes a signature's plan, which updates variables in place. To rule out deadlock, every call takes
// what it may have to wait for in the same order: the variables, then a core, then memory.
func (f *Function) run(c *Context, entry *signature, in []*Tensor) ([]*Tensor, error) {
	r, s, kept := c.runner(), &entry.Value, &f.invariants
	if s.trace.transient { // its constants may have other elements at the next call
		kept = new(invariants)
	}
	code, err := f.compile(r, entry, kept)
	if err != nil {
		return nil, r.Agree(err)
	}
	if err := code.locks.acquire(r); err != nil {
		return nil, r.Agree(err)
	}
	defer code.locks.release()
	if err := cmp.Or(intact(s.trace.variables), code.await(s.trace.variables)); err != nil {
		return nil, r.Agree(err)
	}
	call, err := code.plan.Call(r)
	if err != nil {
		return nil, r.Agree(err)
	}
	if size := int64(code.plan.Size().Code); size != code.counted.Load() {
		code.counted.Store(size)
		f.cache.Trim()
	}
	if len(code.invariants) > 0 {
		if err := kept.refresh(r, code, s.trace.variables, in); err != nil {
			return nil, r.Agree(err)
		}
	}
	team, err := call.Team(r)
	if err != nil {
		return nil, r.Agree(err)
	}
	defer team.Release()
	arenas := cmp.Or(f.arenas, &f.cache.Arenas)
	arena, err := arenas.Take(r, call.Schedule)
	if err != nil {
		return nil, r.Agree(err)
	}
	defer arenas.Give(r, arena, call.Schedule)
	frame, err := arena.Frame(call.Schedule)
	if err != nil {
		return nil, r.Agree(err)
	}
	committed := false
	defer func() { code.finish(frame, s.trace.variables, committed) }()
	out, err := code.bind(c, frame, s.trace.variables, in)
	if err != nil {
		return nil, r.Agree(err)
	}
	c.markUnseen(out, s.trace.variables, in, s.trace.captures)
	err = call.Run(r, team, frame)
	committed = err == nil
	return out, err
}

// await waits for the rows that other tasks have updated, unless the plan does that where it needs them.
func (code *compiled) await(variables []*Variable) error {
	for i, v := range variables {
		if v.arriving != nil && !code.plan.Gathers(i) {
			if err := arrived(v.arriving); err != nil {
				return fmt.Errorf("variable %q: %w", v.name, err)
			}
		}
	}
	return nil
}

// bindVariables supplies a frame's states, or with next the memory for the new values of those that are assigned.
func (code *compiled) bindVariables(frame *plan.Frame, variables []*Variable, next bool) (err error) {
	for i, v := range variables {
		if next && code.states[i].After == nil {
			continue
		}
		value := &v.value
		if v.division.Load() != nil {
			value, err = v.operand(&code.states[i].Before.Content)
			if err != nil {
				return err
			}
		}
		frame.Bind(value)
		if next && frame.Arriving != nil {
			frame.Arriving[i] = v.arriving
		}
	}
	return nil
}

// prepareAssigned gives each variable that the plan assigns memory which nothing else uses.
func (code *compiled) prepareAssigned(frame *plan.Frame, variables []*Variable) (err error) {
	preserve(code.assigned)
	large := func(v *Variable) bool { return v.seen.Load() && v.value.LocalBytes() >= array.LeastReserved }
	if slices.ContainsFunc(code.assigned, large) {
		frame.Unbind() // or it would hold all the old values beside all the new
	}
	for i := 0; err == nil && i < len(variables); i++ {
		switch v, state := variables[i], &code.states[i]; {
		case state.After == nil:
		case v.division.Load() != nil:
			v.version++
			err = v.beginAssignment(&state.Before.Content)
		default:
			v.version++
			err = v.unshare()
		}
	}
	return err
}

// finish tells the assigned variables how a run has ended.
func (code *compiled) finish(frame *plan.Frame, variables []*Variable, committed bool) {
	for i, v := range variables {
		switch {
		case code.states[i].After == nil:
		case committed && frame.Arriving != nil && code.plan.Gathers(i):
			v.arriving = frame.Arriving[i]
		case v.division.Load() != nil:
			v.endAssignment(committed)
		}
	}
}

// bind makes the frame ready to run, and returns the tensors that it will fill.
func (code *compiled) bind(c *Context, frame *plan.Frame, variables []*Variable, in []*Tensor) ([]*Tensor, error) {
	if err := code.prepareAssigned(frame, variables); err != nil {
		return nil, err
	}
	for _, t := range in {
		frame.Bind(t.value())
	}
	for _, v := range code.invariants {
		frame.Bind(&v.value)
	}
	for _, next := range [...]bool{false, true} {
		if err := code.bindVariables(frame, variables, next); err != nil {
			return nil, err
		}
	}
	out := c.newList(len(code.plan.Outputs))
	for i := range out {
		value, err := c.runner().Allocate(&code.plan.Outputs[i])
		if err != nil {
			return nil, err
		}
		out[i] = c.newResult()
		*out[i].value() = value
		frame.Bind(out[i].value())
	}
	return out, nil
}
