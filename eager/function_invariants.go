package eager

import (
	"slices"
	"sync"
	"weak"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/graph"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/plan"
)

// invariants keeps what a function computes from variables that it does not assign, such as
// packed weights, until one of those changes. All signatures share them. The zero value is ready.
type invariants struct {
	mutex sync.Mutex
	all   map[invariantKey]weak.Pointer[invariant] // each lives as long as a signature uses it
	// turn holds a token while a call looks at the invariants, or computes them. Unlike a wait for the
	// mutex, one for this can be cancelled.
	turn chan struct{}
}

type invariantKey struct {
	computation [len(graph.Invariant{}.Key)]byte
	kernels     *kernels.Set
}

type invariant struct {
	value     layout.Value
	variables []*Variable
	constants []Buffer // see graph.Invariant
	versions  uint64   // the sum of the variables' versions when the value was computed; any change raises it
	valid     bool
}

func (v *invariant) currentVersions() (sum uint64) {
	for _, variable := range v.variables {
		sum += variable.version
	}
	return sum
}

func (v *invariant) stale() bool { return !v.valid || v.versions != v.currentVersions() }

// find returns the invariants of a plan whose states are these variables.
func (s *invariants) find(p *plan.Plan, variables []*Variable, set *kernels.Set) []*invariant {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.all == nil {
		s.all, s.turn = map[invariantKey]weak.Pointer[invariant]{}, make(chan struct{}, 1)
	}
	for key, pointer := range s.all {
		if pointer.Value() == nil {
			delete(s.all, key)
		}
	}
	found := make([]*invariant, len(p.Invariants))
	for i, wanted := range p.Invariants {
		key := invariantKey{wanted.Key, set}
		found[i] = s.all[key].Value()
		if found[i] == nil {
			found[i] = &invariant{constants: wanted.Constants}
			for _, state := range wanted.States {
				found[i].variables = append(found[i].variables, variables[state])
			}
			s.all[key] = weak.Make(found[i])
		}
	}
	return found
}

// refresh runs a plan's prologue if one of its invariants is stale. The caller holds the variables' locks.
// So does every run that reads an invariant, which means that no run is reading a stale one.
func (s *invariants) refresh(r *mesh.Runner, code *compiled, variables []*Variable, in []*Tensor) error {
	if err := r.Acquire(s.turn); err != nil {
		return err
	}
	defer func() { <-s.turn }()
	if !slices.ContainsFunc(code.invariants, (*invariant).stale) {
		return nil
	}
	prologue := code.plan.Prologue
	schedule, err := prologue.For(r.Mesh.Expected())
	if err != nil {
		return err
	}
	frame, err := new(plan.Arena).Frame(schedule)
	if err != nil {
		return err
	}
	for _, t := range in {
		frame.Bind(t.value())
	}
	if err := code.bindVariables(frame, variables, false); err != nil {
		return err
	}
	written := map[*invariant]bool{}
	for i, v := range code.invariants {
		// The prologue computes them all. Other runs may be reading one that is still valid, so the prologue
		// writes that one to memory that is thrown away.
		value, writes := v.value, v.stale() && !written[v]
		if spec := prologue.Outputs[i].Spec; !writes || value.DType == 0 {
			if err := array.Reserve(array.ByteSize(spec), "the function"); err != nil {
				return err
			}
			value = layout.Shared(array.New(spec))
		}
		if writes {
			v.value, v.valid, written[v] = value, false, true
		}
		frame.Bind(&value)
	}
	team, err := r.Team()
	if err != nil {
		return err
	}
	defer team.Release()
	if err := frame.RunWithin(r, team); err != nil {
		return err
	}
	for v := range written {
		v.versions, v.valid = v.currentVersions(), true
	}
	return nil
}
