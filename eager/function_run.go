package eager

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/plan"
)

// compiled is a trace's plan, with the variables that a run holds.
type compiled struct {
	plan       *plan.Plan
	assigned   []*Variable // in the order of the graph's states
	invariants []*invariant
	locks      []variableLock // in the order of locking
}

type variableLock struct {
	variable *Variable
	assigns  bool
}

func (s *signature) compile(r *mesh.Runner, kept *invariants) (*compiled, error) {
	s.compiling.Lock()
	defer s.compiling.Unlock()
	if s.compiled != nil {
		return s.compiled, nil
	}
	names := make([]string, len(s.trace.graph.Inputs))
	for _, v := range s.trace.variables {
		names = append(names, fmt.Sprint("variable ", v.order))
	}
	p, err := plan.Compile(s.trace.graph, r, rewrites, names)
	if err != nil {
		return nil, err
	}
	s.compiled = &compiled{plan: p, invariants: kept.find(p, s.trace.variables, r.Kernels)}
	for i, v := range s.trace.variables {
		assigns := s.trace.graph.States[i].After != nil
		if s.compiled.locks = append(s.compiled.locks, variableLock{v, assigns}); assigns {
			s.compiled.assigned = append(s.compiled.assigned, v)
		}
	}
	slices.SortFunc(s.compiled.locks, func(a, b variableLock) int { return compareVariables(a.variable, b.variable) })
	return s.compiled, nil
}

// run executes a signature's plan, which updates variables in place.
func (f *Function) run(c *Context, s *signature, in []*Tensor) ([]*Tensor, error) {
	r, kept := c.runner(), &f.invariants
	if s.trace.transient { // its constants may have other elements at the next call
		kept = new(invariants)
	}
	code, err := s.compile(r, kept)
	if err != nil {
		return nil, r.Agree(err)
	}
	code.lock()
	defer code.unlock()
	if len(code.invariants) > 0 {
		if err := kept.refresh(r, code, s.trace.variables, in); err != nil {
			return nil, r.Agree(err)
		}
	}
	arena, err := f.arenas.take(r, code.plan)
	if err != nil {
		return nil, r.Agree(err)
	}
	defer f.arenas.give(r, arena, code.plan)
	frame, out, err := code.bind(c, arena, s.trace.variables, in)
	if err != nil {
		return nil, r.Agree(err)
	}
	c.markUnseen(out, in, s.trace.variables)
	return out, frame.Run(r)
}

// bind returns the plan's frame, ready to run, and the tensors that it will fill.
func (code *compiled) bind(c *Context, arena *plan.Arena, variables []*Variable, in []*Tensor) (*plan.Frame, []*Tensor, error) {
	frame, err := arena.Frame(code.plan)
	if err != nil {
		return nil, nil, err
	}
	frame = frame.Paced(c.runner())
	for _, t := range in {
		frame.Bind(t.value())
	}
	for _, v := range code.invariants {
		frame.Bind(&v.value)
	}
	preserve(code.assigned)
	for _, v := range code.assigned {
		if v.version++; v.seen.Load() {
			if err := array.Reserve(v.value.LocalBytes(), "a variable's next value"); err != nil {
				return nil, nil, err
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
	out := make([]*Tensor, len(code.plan.Outputs))
	for i := range out {
		out[i] = c.newResult()
		if *out[i].value(), err = c.runner().Allocate(&code.plan.Outputs[i]); err != nil {
			return nil, nil, err
		}
		frame.Bind(out[i].value())
	}
	return frame, out, nil
}

func (code *compiled) lock() {
	for _, t := range code.locks {
		if t.assigns {
			t.variable.lock.Lock()
		} else {
			t.variable.lock.RLock()
		}
	}
}

func (code *compiled) unlock() {
	for _, t := range code.locks {
		if t.assigns {
			t.variable.lock.Unlock()
		} else {
			t.variable.lock.RUnlock()
		}
	}
}
