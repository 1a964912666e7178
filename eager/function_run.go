package eager

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/plan"
)

// compiled is a trace's plan, with the variables that a run holds.
type compiled struct {
	plan       *plan.Plan
	assigned   []*Variable // in the order of the graph's states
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
	p, err := plan.Compile(s.trace.graph, r, rewrites, names)
	if err != nil {
		return nil, err
	}
	code := &compiled{plan: p, invariants: kept.find(p, s.trace.variables, r.Kernels)}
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
	if err := intact(s.trace.variables); err != nil {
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
	arena, err := f.cache.Arenas.Take(r, call.Schedule)
	if err != nil {
		return nil, r.Agree(err)
	}
	defer f.cache.Arenas.Give(r, arena, call.Schedule)
	frame, err := arena.Frame(call.Schedule)
	if err != nil {
		return nil, r.Agree(err)
	}
	out, err := code.bind(c, frame, s.trace.variables, in)
	if err != nil {
		return nil, r.Agree(err)
	}
	c.markUnseen(out, s.trace.variables, in, s.trace.captures)
	return out, call.Run(r, team, frame)
}

// bind makes the frame ready to run, and returns the tensors that it will fill.
func (code *compiled) bind(c *Context, frame *plan.Frame, variables []*Variable, in []*Tensor) ([]*Tensor, error) {
	for _, t := range in {
		frame.Bind(t.value())
	}
	for _, v := range code.invariants {
		frame.Bind(&v.value)
	}
	preserve(code.assigned)
	for _, v := range code.assigned {
		v.version++
		if v.seen.Load() {
			if err := array.Reserve(v.value.LocalBytes(), "a variable's next value"); err != nil {
				return nil, err
			}
			v.value = v.value.Clone()
			v.seen.Store(false)
		}
	}
	for _, v := range variables {
		frame.Bind(&v.value)
	}
	for _, v := range code.assigned {
		frame.Bind(&v.value)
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
