package plan

import (
	"runtime/debug"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/mesh"
)

const (
	// mostFrames bounds the plans that an arena stays bound to. Binding one again takes a
	// pass over its slots, which costs far less than running it.
	mostFrames = 32
	// returnedBytes is the size from which an arena that is outgrown goes back to the system at
	// once. Left to the collector, a few rising sizes would all be held together.
	returnedBytes = 16 << 20
)

// Arena is the memory for one run at a time. All plans of a function share it, so
// many batch sizes cost no more than the largest. The zero value is ready.
type Arena struct {
	memory  []byte
	frames  map[*Plan]*Frame
	current *Frame // the only one that holds on to the caller's values
}

// Frame returns the plan's frame, ready for Bind.
func (a *Arena) Frame(p *Plan) (*Frame, error) {
	if a.current != nil && a.current.plan != p {
		if a.current.unbind(); a.current.twin != nil {
			a.current.twin.unbind()
		}
		a.current = nil
	}
	if a.current == nil {
		if err := a.grow(p.ArenaBytes); err != nil {
			return nil, err
		}
		if a.frames[p] == nil {
			a.add(p)
		}
		a.current = a.frames[p]
	}
	a.current.port = 0
	return a.current, nil
}

func (a *Arena) grow(bytes int) error {
	if bytes <= len(a.memory) {
		return nil
	}
	large := len(a.memory) >= returnedBytes
	if a.memory, a.frames = nil, nil; large {
		debug.FreeOSMemory()
	}
	if err := array.Reserve(bytes, "the function"); err != nil {
		return err
	}
	a.memory = array.Alloc(bytes)
	return nil
}

func (a *Arena) add(p *Plan) {
	if a.frames == nil {
		a.frames = map[*Plan]*Frame{}
	}
	for other := range a.frames { // a random one goes, so that a cycle of plans mostly stays
		if len(a.frames) < mostFrames {
			break
		}
		delete(a.frames, other)
	}
	f := a.newFrame(p, new(pace))
	if p.alone != nil {
		f.twin = a.newFrame(p.alone, f.pace)
	}
	a.frames[p] = f
}

func (a *Arena) newFrame(p *Plan, pace *pace) *Frame {
	f := &Frame{plan: p, pace: pace, arrays: make([]array.Array, len(p.slots)), bound: make([]uintptr, len(p.ports))}
	f.waits, f.programs, f.errs = make([]func() error, p.requests), make([]mesh.Execute, p.programs), make([]failure, p.threads)
	for i, s := range p.slots {
		switch s.place {
		case inArena:
			f.arrays[i] = array.In(a.memory[s.offset:], s.spec)
		case inConstant:
			f.arrays[i] = array.In(s.constant[s.offset:], s.spec)
		default:
			f.arrays[i].Spec = s.spec
		}
	}
	return f
}

// Bind supplies the next value, in this order: the inputs, the states, the memory
// for the new value of each assigned state, which may be the old, and the outputs.
func (f *Frame) Bind(v *layout.Value) {
	if v.Scattered() {
		stored := v.Stored()
		f.bindLeaves(&stored)
	} else if v.Layout() == nil {
		f.BindLeaf(&v.Array)
	} else {
		f.bindLeaves(v)
	}
}

func (f *Frame) bindLeaves(v *layout.Value) {
	for leaf := range v.Leaves() {
		f.BindLeaf(v.Leaf(leaf))
	}
}

// BindLeaf is Bind for one stored leaf.
func (f *Frame) BindLeaf(a *array.Array) {
	// Slots keep the last memory alive, so an equal address is the same memory.
	if f.bound[f.port] != array.Address(*a) {
		f.bound[f.port] = array.Address(*a)
		for _, i := range f.plan.ports[f.port] {
			s := &f.plan.slots[i]
			f.arrays[i] = array.In(array.Bytes(*a)[s.offset:], s.spec)
		}
	}
	f.port++
}

// unbind lets go of the caller's values, which may have been replaced by the next run.
func (f *Frame) unbind() {
	clear(f.bound)
	clear(f.programs)
	for _, slots := range f.plan.ports {
		for _, i := range slots {
			f.arrays[i] = array.Array{Spec: f.arrays[i].Spec}
		}
	}
}
