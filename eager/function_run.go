package eager

import (
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/plan"
)

// compiled is a trace's plan, with the variables that a run holds.
type compiled struct {
	plan     *plan.Plan
	assigned []*Variable // in the order of the graph's states
	turns    []turn      // in the order of locking
}

type turn struct {
	variable *Variable
	assigns  bool
}

func (s *signature) compile(r *mesh.Runner) (*compiled, error) {
	s.compiling.Lock()
	defer s.compiling.Unlock()
	if s.compiled != nil {
		return s.compiled, nil
	}
	p, err := plan.Compile(s.trace.graph, r)
	if err != nil {
		return nil, err
	}
	s.compiled = &compiled{plan: p}
	for i, v := range s.trace.variables {
		assigns := s.trace.graph.States[i].After != nil
		if s.compiled.turns = append(s.compiled.turns, turn{v, assigns}); assigns {
			s.compiled.assigned = append(s.compiled.assigned, v)
		}
	}
	slices.SortFunc(s.compiled.turns, func(a, b turn) int { return compareVariables(a.variable, b.variable) })
	return s.compiled, nil
}

// run executes a signature's plan, which updates variables in place.
func (f *Function) run(c *Context, s *signature, in []*Tensor) ([]*Tensor, error) {
	r := c.runner()
	code, err := s.compile(r)
	if err != nil {
		return nil, r.Agree(err)
	}
	code.lock()
	defer code.unlock()
	arena := f.takeArena()
	defer f.returnArena(arena)

	frame := arena.Frame(code.plan)
	for _, t := range in {
		frame.Bind(t.value())
	}
	for _, v := range s.trace.variables {
		frame.Bind(&v.value)
	}
	for _, v := range code.assigned {
		if v.seen.Load() {
			v.value = v.value.Clone()
			v.seen.Store(false)
		}
		frame.Bind(&v.value)
	}
	out := make([]*Tensor, len(code.plan.Outputs))
	for i := range out {
		typ := &code.plan.Outputs[i]
		out[i] = c.newResult()
		*out[i].value() = typ.Map(func(leaf int, a array.Array) array.Array {
			if typ.Layout().Here(leaf) {
				return r.Pool.New(a.Spec, false)
			}
			return a
		})
		frame.Bind(out[i].value())
	}
	return out, frame.Run(r)
}

func (c *compiled) lock() {
	for _, t := range c.turns {
		if t.assigns {
			t.variable.turn.Lock()
		} else {
			t.variable.turn.RLock()
		}
	}
}

func (c *compiled) unlock() {
	for _, t := range c.turns {
		if t.assigns {
			t.variable.turn.Unlock()
		} else {
			t.variable.turn.RUnlock()
		}
	}
}

func (f *Function) takeArena() *plan.Arena {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	last := len(f.arenas) - 1
	if last < 0 {
		return new(plan.Arena)
	}
	arena := f.arenas[last]
	f.arenas = f.arenas[:last]
	return arena
}

func (f *Function) returnArena(arena *plan.Arena) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.arenas = append(f.arenas, arena)
}
