package plan

import (
	"time"

	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/op"
)

// leastQueued is the cost, about 60 µs, from which work for one worker waits for a core of the mesh.
// Anything shorter is done before a queue could repay its own time.
const leastQueued = 32 * op.WorthACore

// Call is how one run of a plan goes.
type Call struct {
	*Schedule
	solo  bool
	timed *pace
}

// Call chooses the schedule for a run that begins now.
func (p *Plan) Call(r *mesh.Runner) (call Call, err error) {
	call.Schedule, err = p.For(r.Mesh.Expected())
	if err != nil || r.Mesh.Rehearsal() != nil {
		return call, err
	}
	if !call.parallel {
		call.solo = call.cost < leastQueued
		return call, nil
	}
	if call.lanes < r.Mesh.Workers() || r.Cluster() != nil || r.Profile != nil {
		return call, nil
	}
	alone, timed := p.pace.next()
	if timed {
		call.timed = &p.pace
	}
	call.solo = alone
	// The first call makes the caller's own schedule too, so that no later one pauses for it.
	if call.cost <= costliestPaced && !call.HasUserOps && (alone || !p.prepared.Load()) {
		var own *Schedule
		own, err = p.For(1)
		p.prepared.Store(true)
		if alone {
			call.Schedule = own
		}
	}
	return call, err
}

// Team waits for the call's workers.
func (c Call) Team(r *mesh.Runner) (mesh.Team, error) {
	if c.solo {
		return r.Solo(), nil
	}
	return r.Team()
}

// Run runs a frame of the call's schedule, as [Frame.Run] does.
func (c Call) Run(r *mesh.Runner, team mesh.Team, f *Frame) error {
	if c.timed == nil {
		return f.Run(r, team)
	}
	start := time.Now()
	err := f.Run(r, team)
	if err == nil {
		c.timed.record(c.solo, time.Since(start))
	}
	return err
}
