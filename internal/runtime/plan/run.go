package plan

import (
	"cmp"
	"math"
	"sync/atomic"
	"time"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Frame is a plan bound to an arena and to the caller's values.
type Frame struct {
	plan     *Plan
	arrays   []array.Array // one for each slot
	bound    []uintptr     // the address in each port
	port     int
	waits    []func() error
	programs []mesh.Execute

	twin         *Frame // of the plan for one thread, which shares the pace
	pace         *pace
	alone, timed bool

	runner  *mesh.Runner
	phase   *phase
	commits bool
	stopAt  atomic.Int32 // the order of the earliest instruction known to have failed
	errs    []failure    // by thread
}

type failure struct {
	order int32
	err   error
}

// Run executes the plan. If it fails, no state has been written, on any task.
func (f *Frame) Run(r *mesh.Runner) (err error) {
	if f.timed {
		defer func(start time.Time) { f.pace.record(f.alone, time.Since(start)) }(time.Now())
	}
	team := r.Solo()
	if !f.alone {
		if team, err = r.Team(); err != nil {
			return r.Agree(err)
		}
		defer team.Release()
	}
	if err = r.Agree(cmp.Or(f.RunWithin(r, team), r.Err())); err == nil {
		f.runner, f.commits = r, true
		err = f.runPhase(team, &f.plan.phases[len(f.plan.phases)-1])
		f.runner = nil
	}
	return err
}

// RunWithin executes all phases but the last, on a team that the caller has. For a plan that
// assigns no state, that is all there is.
func (f *Frame) RunWithin(r *mesh.Runner, team *mesh.Team) (err error) {
	if f.plan.HasUserOps {
		team.CountUserOps(1)
		defer team.CountUserOps(-1)
	}
	f.runner, f.commits = r, false
	f.stopAt.Store(math.MaxInt32)
	phases := f.plan.phases
	for i := 0; i < len(phases)-1 && err == nil; i++ {
		err = f.runPhase(team, &phases[i])
	}
	for i, wait := range f.waits {
		if wait != nil {
			err, f.waits[i] = cmp.Or(err, wait()), nil
		}
	}
	f.runner = nil
	return err
}

func (f *Frame) runPhase(team *mesh.Team, ph *phase) error {
	for i := range ph.first {
		if err := f.runOnCaller(team, &ph.first[i]); err != nil {
			return err
		}
	}
	if f.phase = ph; ph.parallel {
		team.Run(len(ph.threads), f)
	} else {
		team.RunHere(len(ph.threads), f)
	}
	if f.stopAt.Load() == math.MaxInt32 {
		return nil
	}
	var first failure
	for _, failed := range f.errs {
		if failed.err != nil && (first.err == nil || failed.order < first.order) {
			first = failed
		}
	}
	clear(f.errs)
	return first.err
}

// Do runs one thread's instructions of the current phase. It implements mesh.Job. After
// another thread's failure it still runs those that come no later, which may fail first.
func (f *Frame) Do(env *op.Env, thread int) {
	r, list := f.runner, f.phase.threads[thread]
	for i := range list {
		ins := &list[i]
		var err error
		if !f.commits {
			if ins.order > f.stopAt.Load() {
				continue
			}
			err = r.Err()
		}
		if err == nil {
			err = f.eval(env, ins, thread)
		}
		if err != nil {
			f.errs[thread] = failure{ins.order, err}
			f.stopAt.Store(ins.order) // a later one may overwrite it, which only stops less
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
	env.Device, env.Offset = max(ins.Device, 0), ins.Offset
	op.SetOrigins(env, ins.Origins)
	if err := op.Eval(ins.Op, env, ins.lo, ins.hi, in, out); err != nil {
		return r.Describe(ins.Op.Name(), mesh.SpecsOf(in), ins.Device, ins.site, err)
	}
	if r.Profile != nil {
		r.Record(ins.name, ins.Device, thread, start)
	}
	return nil
}

func (f *Frame) runOnCaller(team *mesh.Team, ins *instruction) (err error) {
	r, e, arrays := f.runner, ins.exchange, f.arrays[ins.in:ins.end]
	if e.kind == runProgram { // whose own instructions show in a profile
		if f.programs[e.request] == nil {
			if f.programs[e.request], err = ins.Op.(mesh.Program).Prepare(r); err != nil {
				return err
			}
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
	case awaitReduction:
		wait := f.waits[e.request]
		f.waits[e.request] = nil
		return wait()
	}
	return r.Cluster().Broadcast(array.Bytes(arrays[0]), e.sender)
}
