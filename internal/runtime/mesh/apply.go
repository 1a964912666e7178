package mesh

import (
	"errors"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
)

var errReentered = errors.New("an op's Eval used the context that is running it")

// Apply runs an op. The results are valid until the next call, and aliased tells
// whether they may share memory with the inputs.
func (r *Runner) Apply(o op.Op, in []*layout.Value) (out []layout.Value, aliased bool, err error) {
	if r.busy {
		return nil, false, errReentered
	}
	if err := r.Err(); err != nil {
		return nil, false, r.Refuse(o, err)
	}
	switch special := o.(type) {
	case op.Passer:
		out = r.results[:0]
		for _, v := range in[:special.Passes(len(in))] {
			out = append(out, *v)
		}
		return out, true, nil
	case layout.Router:
		out, err = r.route(o, special, in)
		return out, true, err
	case layout.Reducer:
		out, err = r.reduce(o, special.Reduction(), in)
		return out, false, err
	}
	for _, v := range in {
		if v.Layout() != nil {
			return r.applyLeaves(o, in)
		}
	}
	return r.applyShared(o, in)
}

// Refuse returns the failure that keeps an op from running, once the tasks that
// may be waiting in the op know of it.
func (r *Runner) Refuse(o op.Op, failure error) error {
	if layout.Communicates(o) {
		return r.Announce(failure)
	}
	return failure
}

// applyShared computes an op once, on as many cores as it is worth.
func (r *Runner) applyShared(o op.Op, in []*layout.Value) (out []layout.Value, aliased bool, err error) {
	specs, arrays := r.specs[:0], r.arrays[:0]
	for _, v := range in {
		specs, arrays = append(specs, v.Spec), append(arrays, v.Array)
	}
	r.specs = specs
	results, err := op.Infer(o, specs)
	if err == nil {
		err = checkKnown(results)
	}
	if err == nil {
		bytes := 0
		for _, s := range results {
			bytes += array.ByteSize(s)
		}
		err = r.checkRoom(o, in, bytes)
	}
	if err != nil {
		return nil, false, r.Describe(o.Name(), specs, -1, op.Here(), err)
	}
	_, builtin := o.(op.Builtin)
	arrays, aliased = r.outputs(o, arrays, specs, results, !builtin)
	r.arrays = arrays
	if !aliased {
		r.fan.start(r, o)
		work := op.Work{Units: 1}
		if splitter, ok := o.(op.Splitter); ok {
			work = splitter.Work(specs, results)
		}
		parts := work.Parts(r.Mesh.Threads())
		for part := range parts {
			lo, hi := work.Share(part, parts)
			r.fan.add(part, -1, 0, lo, hi, arrays, len(in))
		}
		err = r.fan.run(parts > 1, builtin)
	}
	out = r.results[:0]
	for _, a := range arrays[len(in):] {
		out = append(out, layout.Shared(a))
	}
	r.results = out
	return out, aliased, err
}

func checkKnown(specs []array.Spec) error {
	for _, s := range specs {
		if s.Size() < 0 {
			return fmt.Errorf("%w: the result %v has an unknown dimension", array.ErrShape, s)
		}
	}
	return nil
}

// outputs appends an op's outputs to arrays, which ends with its inputs.
func (r *Runner) outputs(o op.Op, arrays []array.Array, in, out []array.Spec, zeroed bool) (_ []array.Array, views bool) {
	first := len(arrays) - len(in)
	viewer, views := o.(op.Viewer)
	for k, spec := range out {
		var input, offset int
		if views {
			input, offset, views = viewer.View(in, out, k)
		}
		if views {
			arrays = append(arrays, array.View(arrays[first+input], offset, spec))
		} else {
			arrays = append(arrays, r.Pool.New(spec, zeroed))
		}
	}
	return arrays, views
}

// applyLeaves computes an op on each of this task's leaves.
func (r *Runner) applyLeaves(o op.Op, in []*layout.Value) (out []layout.Value, aliased bool, err error) {
	if out, err = r.Infer(o, in); err != nil {
		return nil, false, err
	}
	where, _ := r.layoutOf(in) // Infer has accepted it
	if in, err = r.align(in, where); err != nil {
		return nil, false, err
	}
	traits, builtin := op.TraitsOf(o)
	bytes := 0
	for k := range out {
		bytes += out[k].LocalBytes()
	}
	if err := r.checkRoom(o, in, bytes); err != nil {
		if err = r.Describe(o.Name(), layout.Specs(in), -1, op.Here(), err); traits.Fallible {
			err = r.Announce(err) // the other tasks wait for this op's outcome
		}
		return nil, false, err
	}
	r.fan.start(r, o)
	arrays := slices.Grow(r.arrays[:0], where.Leaves()*(len(in)+len(out)))
	offset, cost := 0, 0
	for leaf, device := range where.Devices {
		if where.Here(leaf) {
			specs, first := r.specs[:0], len(arrays)
			for _, v := range in {
				specs, arrays = append(specs, v.Leaf(leaf).Spec), append(arrays, *v.Leaf(leaf))
			}
			for k := range out {
				specs = append(specs, out[k].Leaf(leaf).Spec)
			}
			r.specs = specs
			if err := checkKnown(specs[len(in):]); err != nil {
				return nil, false, r.Describe(o.Name(), specs[:len(in)], device, op.Here(), err)
			}
			var views bool
			arrays, views = r.outputs(o, arrays, specs[:len(in)], specs[len(in):], !builtin)
			for k := range out {
				*out[k].Leaf(leaf) = arrays[first+len(in)+k]
			}
			if aliased = aliased || views; !views {
				work := op.WorkOf(o, specs[:len(in)], specs[len(in):])
				cost += work.Cost
				r.fan.add(r.Mesh.Thread(device), device, offset, 0, work.Units, arrays[first:], len(in))
			}
		}
		if len(out) > 0 {
			offset += out[0].Leaf(leaf).Size()
		}
	}
	r.arrays = arrays
	err = r.fan.run(!builtin || cost >= 2*op.WorthACore, builtin)
	if cluster := r.Cluster(); cluster != nil && traits.Fallible {
		// Every task learns of a failure at once, so all take the same branches.
		if err != nil {
			return nil, false, r.Announce(err)
		}
		_, err = cluster.AllGather(nil)
	}
	return out, aliased, err
}

// Forget drops the runner's references to the last op's tensors.
func (r *Runner) Forget() {
	clear(r.arrays)
	clear(r.results)
}

// fanOut is the Job of one op: its Evals, each with the thread to run it.
type fanOut struct {
	runner *Runner
	op     op.Op
	evals  []eval
}

type eval struct {
	thread, device, offset, lo, hi int
	in, out                        []array.Array
	err                            error
}

func (f *fanOut) start(r *Runner, o op.Op) { f.runner, f.op, f.evals = r, o, f.evals[:0] }

func (f *fanOut) add(thread, device, offset, lo, hi int, arrays []array.Array, inputs int) {
	f.evals = append(f.evals, eval{thread, device, offset, lo, hi, arrays[:inputs:inputs], arrays[inputs:], nil})
}

// Do runs the evals of a thread, which are consecutive.
func (f *fanOut) Do(env *op.Env, thread int) {
	// The search copies no eval, since another thread may be setting its error.
	first := sort.Search(len(f.evals), func(i int) bool { return f.evals[i].thread >= thread })
	for i := first; i < len(f.evals) && f.evals[i].thread == thread; i++ {
		f.eval(env, &f.evals[i])
	}
}

func (f *fanOut) eval(env *op.Env, e *eval) {
	env.Device, env.Offset = max(e.device, 0), e.offset
	if profile := f.runner.Profile; profile != nil {
		defer profile.Record(f.op.Name(), f.runner.Mesh.Lane(e.device, e.thread), time.Now())
	}
	if err := op.Eval(f.op, env, e.lo, e.hi, e.in, e.out); err != nil {
		e.err = err
	}
}

// run does the evals, on the workers if they are worth it, and returns the first error.
func (f *fanOut) run(spread, builtin bool) error {
	r := f.runner
	if !builtin {
		r.busy = true
		defer func() { r.busy = false }()
	}
	if spread && len(f.evals) > 1 {
		team, err := r.Team()
		if err != nil {
			return err
		}
		defer team.Release()
		if !builtin {
			team.Host(1)
			defer team.Host(-1)
		}
		team.Run(f.evals[len(f.evals)-1].thread+1, f)
	} else {
		env := r.Solo().envs[0]
		for i := range f.evals {
			f.eval(env, &f.evals[i])
		}
	}
	for i := range f.evals {
		if e := &f.evals[i]; e.err != nil {
			return r.Describe(f.op.Name(), SpecsOf(e.in), e.device, op.Here(), e.err)
		}
	}
	return nil
}

// SpecsOf returns the spec of each array.
func SpecsOf(arrays []array.Array) []array.Spec {
	specs := make([]array.Spec, len(arrays))
	for i, a := range arrays {
		specs[i] = a.Spec
	}
	return specs
}
