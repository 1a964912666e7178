package plan

import (
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/op"
)

// caller stands for the goroutine that runs the plan, where a lane's number would be. Its
// jobs of a phase come before the workers start.
const caller = -1

// job is an op on one leaf, or an exchange with other tasks.
type job struct {
	mesh.Call
	name     string
	site     op.Site
	in, out  []ref
	flat     bool // any input of the output's size may be overwritten
	exchange *exchange
	work     op.Work
	claim    op.Claim

	order  int // in the program, from 1. A repetition has that of its original.
	phase  int
	shares []share
}

// share is the units of a job that one lane computes.
type share struct {
	lane, lo, hi int
	in           []ref // the job's inputs, or this lane's own copies of them
}

func newJob(call mesh.Call, site op.Site, in, out []ref, flat bool) *job {
	j := &job{Call: call, name: call.Op.Name(), site: site, in: in, out: out, flat: flat}
	inSpecs, outSpecs := specsOf(in), specsOf(out)
	j.work = op.WorkOf(j.Op, inSpecs, outSpecs)
	if _, builtin := op.TraitsOf(j.Op); !builtin {
		j.work.Cost = max(j.work.Cost, op.WorthACore) // its cost is unknown
	}
	if host, ok := j.Op.(op.Host); ok {
		j.name += host.Epilogue().String()
	}
	if j.Device < 0 {
		j.claim = op.ClaimOf(j.Op, inSpecs, outSpecs, j.work)
	}
	return j
}

// touches returns the bytes of its store that a share may touch in r, which is the job's
// input i or, counting on, one of its outputs.
func (j *job) touches(s share, i int, r ref) piece {
	from, to := j.claim.Touches(i, array.ByteSize(r.spec), s.lo, s.hi)
	return piece{s.lane, r.offset + from, r.offset + to}
}

// onCaller reports whether the job runs between phases.
func (j *job) onCaller() bool { return j.shares[0].lane == caller }

// afterInputs returns the first phase at whose start all of the job's inputs are complete.
func (j *job) afterInputs() (phase int) {
	for _, r := range j.in {
		if r.store != nil {
			phase = max(phase, r.store.readyForAll())
		}
	}
	return phase
}

// costOf returns the cost of a share.
func (j *job) costOf(s share) int {
	const dispatch = 200 // what any instruction costs
	if j.work.Units == 0 {
		return dispatch
	}
	return dispatch + int(float64(j.work.Cost)*float64(s.hi-s.lo)/float64(j.work.Units))
}

// copyOf returns an unscheduled job that copies r to a new store.
func copyOf(r ref) *job {
	return newJob(mesh.Call{Op: copyOp{}, Device: -1}, nil, []ref{r}, []ref{newRef(r.spec)}, true)
}
