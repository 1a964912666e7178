package mesh

import (
	"slices"
	"time"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/internal/runtime/split"
)

// applySplit runs an op that takes a split tensor, or makes one.
func (r *Runner) applySplit(o op.Op, in []*layout.Value) (out []layout.Value, aliased bool, err error) {
	if r.staysWhole(o, in) {
		return r.applyAndMark(o, in)
	}
	recipe, err := r.Recipe(o, in)
	if err != nil {
		return nil, false, err
	}
	values := make([]layout.Value, len(in))
	for i, v := range in {
		values[i] = v.Stored()
	}
	borrowed := slices.Repeat([]bool{true}, len(in)) // which values may share the inputs' memory
	for _, step := range recipe.Steps {
		results, views := step.Out, false
		operands, fromInputs := make([]*layout.Value, len(step.In)), false
		for i, at := range step.In {
			operands[i], fromInputs = &values[at], fromInputs || borrowed[at]
		}
		if step.Op != nil {
			start := time.Now()
			results, views, err = r.Run(step.Op, operands, step.Out)
			if err != nil {
				return nil, false, err
			}
			if r.Profile != nil && step.Op.Name() == split.Join {
				r.Record(split.Join, -1, 0, start)
			}
		}
		values = append(values, results...)
		borrowed = append(borrowed, slices.Repeat([]bool{views && fromInputs}, len(results))...)
	}
	for k, at := range recipe.Results {
		typ := &recipe.Types[k]
		out = append(out, layout.NewSplit(typ.Spec, typ.Split(), values[at]))
		aliased = aliased || borrowed[at]
	}
	return out, aliased, nil
}

// staysWhole reports whether an op's recipe would be the op itself, on whole arrays.
func (r *Runner) staysWhole(o op.Op, in []*layout.Value) bool {
	switch o.(type) {
	case layout.Router, split.Move:
		return false
	case op.Builtin:
		inParts := func(v *layout.Value) bool { return v.Layout() != nil || v.Scattered() }
		return r.Cluster() == nil && !slices.ContainsFunc(in, inParts)
	}
	return false
}

// applyAndMark computes an op as a shared one, and notes how its outputs are split.
func (r *Runner) applyAndMark(o op.Op, in []*layout.Value) (out []layout.Value, aliased bool, err error) {
	out, aliased, err = r.applyShared(o, in)
	if err != nil {
		return nil, false, err
	}
	for k := range out {
		r.specs = append(r.specs, out[k].Spec)
	}
	d := split.Decide(o, in, r.specs[:len(in)], r.specs[len(in):], r.Topology())
	for k := range out {
		out[k] = layout.NewSplit(array.Spec{}, d.Out[k], out[k])
	}
	for i := 0; r.Profile != nil && i < len(in); i++ {
		if d.Joins(o, i, split.Of(in[i], r.Topology())) {
			r.Record(split.Join, -1, 0, time.Now())
		}
	}
	return out, aliased, nil
}

// Recipe returns how an op runs, if split.Applies to it.
func (r *Runner) Recipe(o op.Op, in []*layout.Value) (*split.Recipe, error) {
	out, device, err := r.infer(o, in)
	var recipe *split.Recipe
	if err == nil {
		recipe, err = split.Write(o, in, out, r.Topology())
	}
	if err != nil {
		return nil, r.Describe(o.Name(), layout.Specs(in), device, op.Here(), err)
	}
	return recipe, nil
}
