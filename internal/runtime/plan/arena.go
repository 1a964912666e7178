package plan

import (
	"runtime/debug"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/mesh"
)

const (
	// boundBytes bounds the schedules that an arena stays bound to, beyond the last few. Binding one
	// again takes a pass over its slots, which costs far less than running it.
	boundBytes, fewestBound, mostBound = 2 << 20, 4, 32
	// returnedBytes is the size from which an arena that is outgrown goes back to the system at
	// once. Left to the collector, a few rising sizes would all be held together.
	returnedBytes = 16 << 20
)

// Arena is the memory for one run at a time. All plans of a function share it, so
// many batch sizes cost no more than the largest. The zero value is ready.
type Arena struct {
	memory []byte
	frames []*Frame // most recently used first; only that one holds on to the caller's values
}

// Bytes returns the size of the arena.
func (a *Arena) Bytes() int { return len(a.memory) }

// Frame returns the schedule's frame, ready for Bind.
func (a *Arena) Frame(s *Schedule) (*Frame, error) {
	if len(a.frames) == 0 || a.frames[0].schedule != s {
		if err := a.switchTo(s); err != nil {
			return nil, err
		}
	}
	a.frames[0].port = 0
	return a.frames[0], nil
}

func (a *Arena) switchTo(s *Schedule) error {
	if len(a.frames) > 0 {
		a.frames[0].Unbind()
	}
	if err := a.grow(s.ArenaBytes); err != nil {
		return err
	}
	if at := slices.IndexFunc(a.frames, func(f *Frame) bool { return f.schedule == s }); at >= 0 {
		f := a.frames[at]
		a.frames = slices.Insert(slices.Delete(a.frames, at, at+1), 0, f)
		return nil
	}
	a.frames = slices.Insert(a.frames, 0, a.newFrame(s))
	bytes := 0
	for i, f := range a.frames {
		bytes += f.schedule.bytes()
		if i >= fewestBound && bytes > boundBytes || i == mostBound {
			a.frames = slices.Delete(a.frames, i, len(a.frames))
			break
		}
	}
	return nil
}

func (a *Arena) grow(bytes int) error {
	if bytes <= len(a.memory) {
		return nil
	}
	large := len(a.memory) >= returnedBytes
	a.memory, a.frames = nil, nil
	if large {
		debug.FreeOSMemory()
	}
	if err := array.Reserve(bytes, "the function"); err != nil {
		return err
	}
	a.memory = array.Alloc(bytes)
	return nil
}

func (a *Arena) newFrame(schedule *Schedule) *Frame {
	f := &Frame{
		schedule: schedule,
		arrays:   make([]array.Array, len(schedule.slots)),
		bound:    make([]uintptr, len(schedule.ports)),
		waits:    make([]func() error, schedule.requests),
		programs: make([]mesh.Execute, schedule.programs),
	}
	if len(schedule.afterCommit) > 0 {
		f.Arriving = make([]func() error, schedule.states)
	}
	for i, s := range schedule.slots {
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
		for _, i := range f.schedule.ports[f.port] {
			s := &f.schedule.slots[i]
			f.arrays[i] = array.In(array.Bytes(*a)[s.offset:], s.spec)
		}
	}
	f.port++
}

// Unbind lets go of the caller's values, which may have been replaced by the next run.
func (f *Frame) Unbind() {
	clear(f.bound)
	clear(f.programs)
	for _, slots := range f.schedule.ports {
		for _, i := range slots {
			f.arrays[i] = array.Array{Spec: f.arrays[i].Spec}
		}
	}
}
