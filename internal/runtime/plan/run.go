package plan

import (
	"cmp"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/internal/runtime/workers"
)

// Frame is a schedule bound to an arena and to the caller's values.
type Frame struct {
	// Arriving has, for each state that the plan gathers, the wait for the other tasks' rows of its last
	// update, or nil. The caller sets it before a run, and a run that commits replaces it.
	Arriving []func() error

	schedule *Schedule
	arrays   []array.Array // one for each slot
	bound    []uintptr     // the address in each port
	port     int
	waits    []func() error
	programs []mesh.Execute

	runner    *mesh.Runner
	rehearsal *workers.Rehearsal
	stopAt    atomic.Int32 // the order of the first failure so far
	mutex     sync.Mutex
	failure   error
	failedAt  int // the first unit of the share that failed
}

// Run executes the schedule. If it fails, no state has been written, on any task.
func (f *Frame) Run(r *mesh.Runner, team mesh.Team) error {
	err := f.RunWithin(r, team)
	if f.schedule.commit == nil {
		return err
	}
	if err := r.Agree(cmp.Or(err, r.Err())); err != nil {
		return err
	}
	f.runner = r
	err = f.runStage(team, f.schedule.commit)
	f.runner = nil
	f.startGathers(r)
	return err
}

// RunWithin is Run for a plan that assigns no state, and is part of a step on which the tasks agree later.
func (f *Frame) RunWithin(r *mesh.Runner, team mesh.Team) (err error) {
	f.runner, f.rehearsal, f.failure = r, r.Mesh.Rehearsal(), nil
	f.stopAt.Store(math.MaxInt32)
	stages := f.schedule.stages
	if f.rehearsal != nil && f.rehearsal.Poison {
		f.poison(stages)
	}
	for i := 0; i < len(stages) && err == nil; i++ {
		err = f.runStage(team, &stages[i])
	}
	for i, wait := range f.waits {
		if wait != nil {
			err, f.waits[i] = cmp.Or(err, wait()), nil
		}
	}
	f.runner = nil
	return err
}

// poison spoils all that the stages will write, so that reading any of it too soon shows.
func (f *Frame) poison(stages []stage) {
	spoil := func(item int) {
		ins := &f.schedule.instructions[item]
		for _, a := range f.arrays[ins.out:ins.end] {
			array.Poison(array.Bytes(a))
		}
	}
	spoiled := make([]bool, len(f.schedule.instructions))
	for _, stage := range stages {
		for _, item := range stage.first {
			spoil(item)
		}
		for _, phase := range stage.phases {
			for _, lane := range phase {
				for _, share := range lane {
					if !spoiled[share.Item] && !f.schedule.instructions[share.Item].commits {
						spoil(share.Item)
					}
					spoiled[share.Item] = true
				}
			}
		}
	}
}

func (f *Frame) runStage(team mesh.Team, s *stage) error {
	for _, item := range s.first {
		if err := f.runOnCaller(team, &f.schedule.instructions[item]); err != nil {
			return err
		}
	}
	switch {
	case len(s.phases) == 0:
	case f.schedule.HasUserOps:
		f.runner.RunUserOps(team, s.phases, f)
	default:
		team.Run(s.phases, f)
	}
	return f.failure
}

// Do runs a part of an instruction. It implements workers.Job. After a failure it still runs the
// instructions that come no later, which may fail first.
func (f *Frame) Do(env *op.Env, worker, item, lo, hi int) {
	ins := &f.schedule.instructions[item]
	var err error
	switch first := f.stopAt.Load(); {
	case ins.order > first || ins.commits && first != math.MaxInt32:
		return
	case !ins.commits: // once variables are being written, all of them must be
		err = f.runner.Err()
	}
	if err == nil {
		err = f.eval(env, ins, worker, lo, hi)
	}
	if err != nil {
		f.fail(ins.order, lo, err)
	}
}

// fail keeps the stage's first failure in the order of the program, whichever was met first.
func (f *Frame) fail(order int32, lo int, err error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if first := f.stopAt.Load(); order < first || order == first && lo < f.failedAt {
		f.failure, f.failedAt = err, lo
		f.stopAt.Store(order)
	}
}

func (f *Frame) eval(env *op.Env, ins *instruction, worker, lo, hi int) error {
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
	env.Kernels, env.Device, env.Offset = r.Kernels, max(ins.Device, 0), ins.Offset
	op.SetOrigins(env, ins.Origins)
	if f.rehearsal != nil && f.rehearsal.Inspect != nil {
		f.rehearsal.Inspect(env, ins.Op, in, out)
	}
	if err := op.Eval(ins.Op, env, lo, hi, in, out); err != nil {
		return r.Describe(ins.Op.Name(), mesh.SpecsOf(in), ins.Device, ins.site, err)
	}
	if r.Profile != nil {
		r.Record(ins.name, ins.Device, worker, start)
	}
	return nil
}

func (f *Frame) runOnCaller(team mesh.Team, ins *instruction) (err error) {
	r, e, arrays := f.runner, ins.exchange, f.arrays[ins.in:ins.end]
	if e.kind == runProgram { // whose own instructions show in a profile
		if f.programs[e.request] == nil {
			f.programs[e.request], err = ins.Op.(mesh.Program).Prepare(r, f.schedule.lanes)
		}
		if err != nil {
			return err
		}
		return f.programs[e.request](r, team, f.arrays[ins.in:ins.out], f.arrays[ins.out:ins.end])
	}
	if r.Profile != nil {
		defer r.Record(ins.name, -1, 0, time.Now())
	}
	switch e.kind {
	case startReduction:
		f.waits[e.request] = r.Cluster().StartAllReduce(mesh.Elements(arrays[1]), mesh.Elements(arrays[0]), e.how)
		return nil
	case startScatter, startGather:
		f.waits[e.request] = f.startTransfer(r, ins)
		return nil
	case awaitStates:
		return f.awaitStates(e.states)
	case awaitRequest:
		wait := f.waits[e.request]
		f.waits[e.request] = nil
		return wait()
	}
	return r.Cluster().Broadcast(array.Bytes(arrays[0]), e.sender)
}
