package plan

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/op"
)

// mostFrames bounds the plans that an arena stays bound to.
const mostFrames = 32

// Arena is the memory for one run at a time. All plans of a function share it, so
// many batch sizes cost no more than the largest. The zero value is ready.
type Arena struct {
	memory []byte
	frames map[*Plan]*Frame
}

// Frame is a plan bound to an arena and to the caller's values.
type Frame struct {
	plan   *Plan
	arrays []array.Array // one for each slot
	bound  []uintptr     // the address in each port
	port   int
	waits  []func() error
	pace   pace

	runner  *mesh.Runner
	phase   *phase
	commits bool
	failed  atomic.Bool
	errs    []error // by thread
}

// Frame returns the plan's frame, ready for Bind.
func (a *Arena) Frame(p *Plan) *Frame {
	if f := a.frames[p]; f != nil {
		f.port = 0
		return f
	}
	if len(a.memory) < p.arenaBytes {
		a.memory, a.frames = array.Alloc(p.arenaBytes), nil
		adviseHugePages(a.memory)
	}
	if a.frames == nil || len(a.frames) >= mostFrames {
		a.frames = map[*Plan]*Frame{}
	}
	f := &Frame{plan: p, arrays: make([]array.Array, len(p.slots)), bound: make([]uintptr, len(p.ports))}
	f.waits, f.errs = make([]func() error, p.requests), make([]error, p.threads)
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
	a.frames[p] = f
	return f
}

// Bind supplies the next value, in this order: the inputs, the states, the memory
// for the new value of each assigned state, which may be the old, and the outputs.
func (f *Frame) Bind(v *layout.Value) {
	for leaf := range v.Leaves() {
		// Slots keep the last memory alive, so an equal address is the same memory.
		if a := v.Leaf(leaf); f.bound[f.port] != array.Address(*a) {
			f.bound[f.port] = array.Address(*a)
			for _, i := range f.plan.ports[f.port] {
				s := &f.plan.slots[i]
				f.arrays[i] = array.In(array.Bytes(*a)[s.offset:], s.spec)
			}
		}
		f.port++
	}
}

// Run executes the plan. If it fails, no state has been written, on any task.
func (f *Frame) Run(r *mesh.Runner) (err error) {
	alone := !f.plan.parallel
	if !alone && r.Cluster() == nil && r.Profile == nil {
		var timed bool
		if alone, timed = f.pace.next(); timed {
			defer func(start time.Time) { f.pace.record(alone, time.Since(start)) }(time.Now())
		}
	}
	var team *mesh.Team
	if !alone {
		if team, err = r.Team(); err != nil {
			return r.Agree(err)
		}
		defer team.Release()
	} else {
		team = r.Solo()
	}
	if f.plan.hasGuests {
		team.Host(1)
		defer team.Host(-1)
	}
	f.runner, f.commits = r, false
	f.failed.Store(false)
	clear(f.errs)
	phases := f.plan.phases
	for i := 0; i < len(phases)-1 && err == nil; i++ {
		err = f.runPhase(team, &phases[i])
	}
	for i, wait := range f.waits {
		if wait != nil {
			err, f.waits[i] = cmp.Or(err, wait()), nil
		}
	}
	if err = r.Agree(cmp.Or(err, r.Err())); err == nil {
		f.commits = true
		err = f.runPhase(team, &phases[len(phases)-1])
	}
	f.runner = nil
	return err
}

func (f *Frame) runPhase(team *mesh.Team, ph *phase) error {
	for i := range ph.exchanges {
		if err := f.exchange(&ph.exchanges[i]); err != nil {
			return err
		}
	}
	if f.phase = ph; ph.parallel {
		team.Run(len(ph.threads), f)
	} else {
		team.RunHere(len(ph.threads), f)
	}
	if f.failed.Load() {
		return cmp.Or(f.errs...)
	}
	return nil
}

// Do runs one thread's instructions of the current phase. It implements mesh.Job.
func (f *Frame) Do(env *op.Env, thread int) {
	r, list := f.runner, f.phase.threads[thread]
	for i := range list {
		var err error
		if !f.commits {
			if f.failed.Load() {
				return
			}
			err = r.Err()
		}
		if err == nil {
			err = f.eval(env, &list[i], thread)
		}
		if err != nil {
			f.errs[thread] = err
			f.failed.Store(true)
			return
		}
	}
}

func (f *Frame) eval(env *op.Env, ins *instruction, thread int) error {
	r, in, out := f.runner, f.arrays[ins.in:ins.out:ins.out], f.arrays[ins.out:ins.end:ins.end]
	if ins.zeroOutputs {
		for _, a := range out {
			clear(array.Bytes(a))
		}
	}
	var start time.Time
	if r.Profile != nil {
		start = time.Now()
	}
	env.Device, env.Offset = max(ins.device, 0), ins.offset
	if err := op.Eval(ins.op, env, ins.lo, ins.hi, in, out); err != nil {
		return r.Describe(ins.op.Name(), mesh.SpecsOf(in), ins.device, ins.site, err)
	}
	if r.Profile != nil {
		r.Profile.Record(ins.name, r.Mesh.Lane(ins.device, thread), start)
	}
	return nil
}

func (f *Frame) exchange(ins *instruction) error {
	r, e, arrays := f.runner, ins.exchange, f.arrays[ins.in:ins.end]
	if r.Profile != nil {
		defer r.Profile.Record(ins.name, r.Mesh.Lane(-1, 0), time.Now())
	}
	switch e.kind {
	case startReduction:
		f.waits[e.request] = r.Cluster().StartAllReduce(mesh.Elements(arrays[1]), mesh.Elements(arrays[0]), e.how)
		return nil
	case awaitReduction:
		wait := f.waits[e.request]
		f.waits[e.request] = nil
		return wait()
	}
	return r.Cluster().Broadcast(array.Bytes(arrays[0]), e.sender)
}
