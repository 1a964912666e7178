package mesh

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/internal/runtime/split"
)

// Apply runs an op. The results are valid until the next call, and aliased tells
// whether they may share memory with the inputs.
func (r *Runner) Apply(o op.Op, in []*layout.Value) (out []layout.Value, aliased bool, err error) {
	if err := r.Reentered(); err != nil {
		return nil, false, err
	}
	if err := r.Err(); err != nil {
		return nil, false, r.Refuse(o, err)
	}
	plain := true
	switch special := o.(type) {
	case op.Passer:
		out = r.results[:0]
		for _, v := range in[:special.Passes(len(in))] {
			out = append(out, *v)
		}
		return out, true, nil
	case Program:
		out, err = r.runProgram(special, in)
		return out, false, err
	case layout.Router, layout.Reducer, split.Move:
		plain = false
	}
	for _, v := range in {
		plain = plain && v.Plain()
	}
	switch {
	case plain:
		return r.applyShared(o, in)
	case split.Applies(o, in):
		return r.applySplit(o, in)
	}
	out, err = r.Infer(o, in)
	if err != nil {
		return nil, false, err
	}
	if r.isSimple(o, in, out) {
		return out, false, r.fillLeaves(o, in, out)
	}
	return r.Run(o, in, out)
}

// isSimple reports whether an op is small, cannot fail, and computes each leaf from inputs that lie
// with it or are shared.
func (r *Runner) isSimple(o op.Op, in []*layout.Value, out []layout.Value) bool {
	switch o.(type) {
	case layout.Router, layout.Reducer, layout.Regroup, op.Viewer:
		return false
	}
	traits, builtin := op.TraitsOf(o)
	if !builtin || traits.Fallible || r.Cluster() != nil || len(out) == 0 || out[0].Layout() == nil {
		return false
	}
	bytes := 0
	for k := range out {
		if out[k].Spec.Size() < 0 {
			return false
		}
		bytes += out[k].LocalBytes()
	}
	liesElsewhere := func(v *layout.Value) bool { return v.Layout() != nil && v.Layout() != out[0].Layout() }
	return bytes < checkedBytes && !slices.ContainsFunc(in, liesElsewhere)
}

// fillLeaves does what Run does, for a simple op. It skips Run's lists, which would take longer to build
// than the op takes to compute. It puts the results into out, which holds their types.
func (r *Runner) fillLeaves(o op.Op, in []*layout.Value, out []layout.Value) error {
	now, where, e := r.now(), out[0].Layout(), eval{Call: Call{Op: o}}
	uneven := slices.ContainsFunc(in, func(v *layout.Value) bool { return v.Spec.Size() < 0 })
	var work op.Work
	r.arrays = r.arrays[:0]
	for leaf := range where.Leaves() {
		first := len(r.arrays)
		for _, v := range in {
			r.arrays = append(r.arrays, *v.Leaf(leaf))
		}
		for k := range out {
			result := out[k].Leaf(leaf)
			*result = r.Pool.New(result.Spec, false)
			r.arrays = append(r.arrays, *result)
		}
		arrays := slices.Clip(r.arrays[first:])
		if leaf == 0 || uneven {
			r.specs = r.specs[:0]
			for i := range arrays {
				r.specs = append(r.specs, arrays[i].Spec)
			}
			work = op.WorkOf(o, r.specs[:len(in)], r.specs[len(in):])
		}
		e.Device, e.in, e.out = where.Device(leaf), arrays[:len(in):len(in)], arrays[len(in):]
		if uneven || work.Cost*where.Leaves() >= leastShared {
			now.queue(e.Call, e.in, e.out, work)
		} else if err := now.run(r.Solo().env, &e, 0, 0, work.Units); err != nil {
			return now.describe(&e, err)
		}
		e.Offset += e.out[0].Size()
	}
	now.flush()
	return now.err
}

// Refuse returns the failure that keeps an op from running, once the tasks that
// may be waiting in the op know of it.
func (r *Runner) Refuse(o op.Op, failure error) error {
	if layout.Communicates(o) {
		return r.Announce(failure)
	}
	return failure
}

// applyShared computes an op once, on as many cores as it is worth. It does what Run does for one leaf,
// but skips Run's lists, which would take longer to build than a small op takes to compute.
func (r *Runner) applyShared(o op.Op, in []*layout.Value) (out []layout.Value, aliased bool, err error) {
	specs, arrays := r.specs[:0], r.arrays[:0]
	for _, v := range in {
		specs, arrays = append(specs, v.Spec), append(arrays, v.Array)
	}
	r.specs, r.arrays = specs, arrays
	results, err := op.Infer(o, specs)
	bytes := 0
	for i := 0; err == nil && i < len(results); i++ {
		bytes, err = bytes+array.ByteSize(results[i]), checkKnown(results[i])
	}
	work := op.Work{Units: 1}
	aliased = err == nil && isView(o, specs, results)
	if err == nil && !aliased {
		if divisible, ok := o.(op.Divisible); ok {
			work = divisible.Work(specs, results)
		}
		if bytes >= checkedBytes && work.Cost < op.LeastGrouped { // evalLeaf reserves for itself
			err = r.reserve(r.Pool.lacks(results))
		}
	}
	if err != nil {
		return nil, false, r.Describe(o.Name(), specs, -1, op.Here(), err)
	}
	now := r.now()
	switch {
	case aliased:
		for k, spec := range results {
			input, offset, _ := o.(op.Viewer).View(specs, results, k)
			arrays = append(arrays, array.View(arrays[input], offset, spec))
		}
	case work.Cost < op.LeastGrouped:
		arrays = now.share(Call{Op: o, Device: -1}, arrays, results, work)
	default:
		arrays = append(arrays, evalLeaf[array.Array](now, Call{Op: o, Device: -1}, arrays, results)...)
	}
	out = r.results[:0]
	for _, a := range arrays[len(in):] {
		out = append(out, layout.Shared(a))
	}
	r.arrays, r.results = arrays, out
	return out, aliased, now.err
}

func checkKnown(s array.Spec) error {
	if s.Size() < 0 {
		return fmt.Errorf("%w: the result %v has an unknown dimension", array.ErrShape, s)
	}
	return nil
}

// Run computes an op on values that are not split, given the types of its outputs.
func (r *Runner) Run(o op.Op, in []*layout.Value, types []layout.Value) (out []layout.Value, aliased bool, err error) {
	operands, outTypes := make([]Operand[array.Array], len(in)), make([]*layout.Value, len(types))
	for i, v := range in {
		operands[i] = Operand[array.Array]{v, v.Arrays()}
	}
	spans := false // the tasks compute different leaves
	for k := range types {
		outTypes[k], spans = &types[k], spans || types[k].Layout() != nil
		for leaf := range types[k].Leaves() {
			if err := checkKnown(types[k].Leaf(leaf).Spec); err != nil {
				device := types[k].Layout().Device(leaf)
				return nil, false, r.Describe(o.Name(), layout.Specs(in), device, op.Here(), err)
			}
		}
	}
	now := r.now()
	leaves, err := Expand[array.Array](now, o, operands, outTypes)
	if err != nil {
		return nil, false, r.Describe(o.Name(), layout.Specs(in), -1, op.Here(), err)
	}
	now.flush()
	out = make([]layout.Value, len(types))
	for k := range out {
		out[k] = types[k].WithLeaves(leaves[k])
	}
	traits, _ := op.TraitsOf(o)
	reducer, reduces := o.(layout.Reducer)
	switch cluster := r.Cluster(); {
	case now.err != nil && (reduces || spans && traits.Fallible):
		return nil, false, r.Announce(now.err) // the other tasks wait for this op's outcome
	case now.err != nil:
		return nil, false, now.err
	case reduces && cluster != nil:
		return out, false, r.reduceAcrossTasks(reducer.Reduction(), out)
	case reduces && now.viewed:
		for k := range out {
			out[k] = out[k].Clone()
		}
		return out, false, nil
	case spans && traits.Fallible && cluster != nil:
		// Every task learns of a failure at once, so all take the same branches.
		_, err = cluster.AllGather(nil)
	}
	return out, now.viewed, err
}

// Forget drops the runner's references to the last op's tensors.
func (r *Runner) Forget() {
	clear(r.arrays)
	clear(r.results)
}

// SpecsOf returns the spec of each array.
func SpecsOf(arrays []array.Array) []array.Spec {
	specs := make([]array.Spec, len(arrays))
	for i, a := range arrays {
		specs[i] = a.Spec
	}
	return specs
}
