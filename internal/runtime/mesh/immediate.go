package mesh

import (
	"sort"
	"time"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// immediate is the Backend of eager ops. It runs shared work at once, and collects the
// devices' own until flush, so that they run side by side. After a failure it computes
// nothing more, and its leaves have no elements.
type immediate struct {
	runner *Runner
	evals  []eval // in the order of their threads
	cost   int
	bytes  int // allocated since the memory was last checked
	viewed bool
	err    error
}

type eval struct {
	Call
	thread, lo, hi int
	in, out        []array.Array
	err            error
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
	if b.viewed = true; b.err != nil {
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

// queue leaves a call to its device's thread.
func (b *immediate) queue(call Call, in, out []array.Array, work op.Work) {
	b.evals = append(b.evals, eval{call, b.runner.Mesh.Thread(call.Device), 0, work.Units, in, out, nil})
	b.cost += work.Cost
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
	arrays, parts := b.outputs(call.Op, in, out), work.Parts(b.runner.Mesh.Threads())
	for part := range parts {
		lo, hi := work.Share(part, parts)
		b.evals = append(b.evals, eval{call, part, lo, hi, arrays[:len(in):len(in)], arrays[len(in):], nil})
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

// Do runs the evals of a thread. It implements Job.
func (b *immediate) Do(env *op.Env, thread int) {
	// The search copies no eval, since another thread may be setting its error.
	first := sort.Search(len(b.evals), func(i int) bool { return b.evals[i].thread >= thread })
	for i := first; i < len(b.evals) && b.evals[i].thread == thread; i++ {
		b.eval(env, &b.evals[i])
	}
}

func (b *immediate) eval(env *op.Env, e *eval) {
	env.Device, env.Offset = max(e.Device, 0), e.Offset
	op.SetOrigins(env, e.Origins)
	if r := b.runner; r.Profile != nil {
		defer r.Record(e.Op.Name(), e.Device, e.thread, time.Now())
	}
	if err := op.Eval(e.Op, env, e.lo, e.hi, e.in, e.out); err != nil {
		e.err = err
	}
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
	b.evals, b.cost = b.evals[:0], 0
}

func (b *immediate) runEvals() error {
	r := b.runner
	_, builtin := b.evals[0].Op.(op.Builtin)
	if !builtin {
		r.busy = true
		defer func() { r.busy = false }()
	}
	if len(b.evals) > 1 && (!builtin || b.cost >= 2*op.WorthACore) {
		team, err := r.Team()
		if err != nil {
			return err
		}
		defer team.Release()
		if !builtin {
			team.CountUserOps(1)
			defer team.CountUserOps(-1)
		}
		team.Run(b.evals[len(b.evals)-1].thread+1, b)
	} else {
		env := r.Solo().envs[0]
		for i := range b.evals {
			b.eval(env, &b.evals[i])
		}
	}
	for i := range b.evals {
		if e := &b.evals[i]; e.err != nil {
			return r.Describe(e.Op.Name(), SpecsOf(e.in), e.Device, op.Here(), e.err)
		}
	}
	return nil
}
