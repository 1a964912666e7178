package plan

import (
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/op"
)

// caller stands for the goroutine that runs the plan, where a worker's number would be. Its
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

	// If the work is in order, its units come in this many equal blocks, each of which touches
	// only its own block of the cut tensors: the inputs, then the outputs. Rows divides blocks.
	blocks, rows int
	cut          []bool

	phase  int
	shares []share
}

// share is the units of a job that one thread computes.
type share struct {
	thread, lo, hi int
	in             []ref // the job's inputs, or this thread's own copies of them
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
	if j.Device < 0 && j.work.Units > 1 {
		j.findBlocks(inSpecs, outSpecs)
	}
	return j
}

func (j *job) findBlocks(in, out []array.Spec) {
	cutBy := func(along op.Along) {
		for _, axes := range [...][]int{along.In, along.Out} {
			for _, axis := range axes {
				j.cut = append(j.cut, axis != op.Whole)
			}
		}
	}
	traits, _ := op.TraitsOf(j.Op)
	grouped, isGrouped := j.Op.(*op.Grouped)
	switch {
	case isGrouped:
		j.blocks, _ = grouped.Groups()
		j.rows = j.blocks
		cutBy(grouped.Along)
	case j.flat && j.work.Units == out[0].Size():
		j.blocks, j.rows = j.work.Units, out[0].Shape[op.LeadingAxis(out[0])]
		for _, s := range in {
			j.cut = append(j.cut, s.Size() == j.blocks)
		}
		j.cut = append(j.cut, true)
	case traits.Checks:
		j.blocks, j.cut = j.work.Units, []bool{true, false}
	default:
		along, blocks := op.BlocksOf(j.Op, in, out, j.work)
		j.blocks, j.rows = blocks, blocks
		cutBy(along)
	}
}

// touches returns the bytes of its store that a share may touch in r, which is the job's
// input i or, counting on, one of its outputs.
func (j *job) touches(s share, i int, r ref) piece {
	bytes := array.ByteSize(r.spec)
	if j.blocks == 0 {
		return piece{s.thread, r.offset, r.offset + bytes}
	}
	units, blocks := j.work.Units/j.blocks, j.blocks
	lo, hi := s.lo/units, (s.hi+units-1)/units
	grouped, isGrouped := j.Op.(*op.Grouped)
	switch {
	case isGrouped && j.cut[i]:
		_, blocks = grouped.Groups()
		lo, hi = grouped.FirstRow(lo), grouped.FirstRow(hi)
	case isGrouped && i >= len(j.in): // a partial result for each group
	case !j.cut[i]:
		lo, hi, blocks = 0, 1, 1
	}
	return piece{s.thread, r.offset + bytes/blocks*lo, r.offset + bytes/blocks*hi}
}

// onCaller reports whether the job runs between phases.
func (j *job) onCaller() bool { return j.shares[0].thread == caller }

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
