package mesh

import (
	"time"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/internal/runtime/workers"
)

// immediate is the Backend of eager ops. It runs shared work at once. Each device's own work is queued
// until flush, so that the devices run side by side. After a failure it computes nothing more, and
// its leaves have no elements.
type immediate struct {
	runner *Runner
	evals  []eval          // in the order of their lanes
	shares []workers.Share // one for each eval
	phase  [1]workers.Phase
	cost   int
	bytes  int // allocated since the memory was last checked
	viewed bool
	err    error
}

// leastShared is the cost from which an op waits for workers.
const leastShared = 2 * op.WorthACore

type eval struct {
	Call
	lane    int
	in, out []array.Array
	err     error
}

// now returns the runner's backend, ready for another op.
func (r *Runner) now() *immediate {
	b := &r.backend
	b.runner, b.bytes, b.viewed, b.err = r, 0, false, nil
	return b
}

func (*immediate) Spec(leaf array.Array) array.Spec   { return leaf.Spec }
func (*immediate) Absent(spec array.Spec) array.Array { return array.Array{Spec: spec} }

func (b *immediate) View(leaf array.Array, offset int, spec array.Spec) array.Array {
	b.viewed = true
	if b.err != nil {
		return b.Absent(spec)
	}
	return array.View(leaf, offset, spec)
}

func (b *immediate) Eval(call Call, in []array.Array, out []array.Spec) []array.Array {
	specs := SpecsOf(in)
	b.bytes += b.runner.Pool.lacks(out)
	if b.err == nil && b.bytes >= checkedBytes {
		if err := b.runner.reserve(b.bytes); err != nil {
			b.err = b.runner.Describe(call.Op.Name(), specs, -1, op.Here(), err)
		}
		b.bytes = 0
	}
	if b.err != nil {
		absent := make([]array.Array, len(out))
		for k, s := range out {
			absent[k].Spec = s
		}
		return absent
	}
	work := op.WorkOf(call.Op, specs, out)
	if call.Device < 0 {
		return b.share(call, in[:len(in):len(in)], out, work)[len(in):]
	}
	arrays := b.outputs(call.Op, nil, out)
	b.queue(call, in, arrays, work)
	return arrays
}

// queue leaves a call to its device's lane.
func (b *immediate) queue(call Call, in, out []array.Array, work op.Work) {
	m := b.runner.Mesh
	b.add(eval{call, m.Lane(call.Device, m.Workers()), in, out, nil}, 0, work.Units, work.Cost)
}

func (b *immediate) add(e eval, lo, hi, cost int) {
	if _, builtin := e.Op.(op.Builtin); !builtin {
		cost = max(cost, op.WorthACore) // its cost is unknown
	}
	b.shares = append(b.shares, workers.Share{Item: len(b.evals), Lo: lo, Hi: hi, Cost: cost})
	b.evals, b.cost = append(b.evals, e), b.cost+cost
}

// outputs appends memory for an op's outputs.
func (b *immediate) outputs(o op.Op, arrays []array.Array, out []array.Spec) []array.Array {
	_, builtin := o.(op.Builtin)
	for _, spec := range out {
		arrays = append(arrays, b.runner.Pool.New(spec, !builtin))
	}
	return arrays
}

// share runs a call on as many cores as it is worth, and appends its outputs to its inputs.
func (b *immediate) share(call Call, in []array.Array, out []array.Spec, work op.Work) []array.Array {
	b.flush()
	arrays, parts := b.outputs(call.Op, in, out), work.Parts(b.runner.Mesh.Expected())
	for part := range parts {
		lo, hi := work.Share(part, parts)
		b.add(eval{call, part, arrays[:len(in):len(in)], arrays[len(in):], nil}, lo, hi, work.Cost/parts)
	}
	b.cost = work.Cost
	b.flush()
	return arrays
}

func (b *immediate) Join(leaves []array.Array, spec array.Spec) array.Array {
	return b.Eval(Call{Op: concat{}, Device: -1}, leaves, []array.Spec{spec})[0]
}

func (b *immediate) Broadcast(leaf array.Array, sender int) array.Array {
	if b.err != nil {
		return b.Absent(leaf.Spec)
	}
	if array.Len(leaf) == 0 {
		leaf = b.runner.Pool.New(leaf.Spec, false)
	}
	b.err = b.runner.Cluster().Broadcast(array.Bytes(leaf), sender)
	return leaf
}

// Do runs an eval. It implements workers.Job.
func (b *immediate) Do(env *op.Env, worker, item, lo, hi int) {
	if err := b.run(env, &b.evals[item], worker, lo, hi); err != nil {
		b.evals[item].err = err
	}
}

func (b *immediate) run(env *op.Env, e *eval, worker, lo, hi int) error {
	r := b.runner
	env.Kernels, env.Device, env.Offset = r.Kernels, max(e.Device, 0), e.Offset
	op.SetOrigins(env, e.Origins)
	if r.Profile != nil {
		defer r.Record(e.Op.Name(), e.Device, worker, time.Now())
	}
	return op.Eval(e.Op, env, lo, hi, e.in, e.out)
}

func (b *immediate) describe(e *eval, err error) error {
	return b.runner.Describe(e.Op.Name(), SpecsOf(e.in), e.Device, op.Here(), err)
}

// phases returns the evals as one phase.
func (b *immediate) phases() []workers.Phase {
	lanes := b.phase[0][:0]
	for first, end := 0, 0; first < len(b.evals); first = end {
		for end < len(b.evals) && b.evals[end].lane == b.evals[first].lane {
			end++
		}
		lanes = append(lanes, b.shares[first:end])
	}
	b.phase[0] = lanes
	return b.phase[:]
}

// flush does the evals, which are of one op, and keeps the first error.
func (b *immediate) flush() {
	if len(b.evals) == 0 {
		return
	}
	if b.err == nil {
		b.err = b.runEvals()
	}
	clear(b.evals)
	b.evals, b.shares, b.cost = b.evals[:0], b.shares[:0], 0
}

func (b *immediate) runEvals() error {
	r := b.runner
	_, builtin := b.evals[0].Op.(op.Builtin)
	team := r.Solo()
	if b.cost >= leastShared && builtin || len(b.evals) > 1 && !builtin {
		var err error
		if team, err = r.Team(); err != nil {
			return err
		}
		defer team.Release()
	}
	switch {
	case !builtin:
		r.RunUserOps(team, b.phases(), b)
	case len(b.shares) == 1 && team.workers == nil: // a small op would notice the rest
		b.Do(team.env, 0, 0, b.shares[0].Lo, b.shares[0].Hi)
	default:
		team.Run(b.phases(), b)
	}
	for i := range b.evals {
		if e := &b.evals[i]; e.err != nil {
			return b.describe(e, e.err)
		}
	}
	return nil
}
