package split

import (
	"slices"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Join is the name under which listings and profiles show that parts are joined.
const Join = "Join"

// Recipe is an op on split tensors, as ops on what stores them. Its values are numbered:
// the stored inputs, and then the outputs of each step.
type Recipe struct {
	Steps   []Step
	Results []int          // the value that stores each output
	Types   []layout.Value // the outputs as users see them

	devices *layout.Topology
	values  int
}

// Step is one op of a recipe. With no op, it stands for values whose elements nothing reads.
type Step struct {
	Op  op.Op
	In  []int
	Out []layout.Value // their types
}

// Applies reports whether an op on these inputs needs a recipe.
func Applies(o op.Op, in []*layout.Value) bool {
	_, moves := o.(Move)
	return moves || slices.ContainsFunc(in, func(v *layout.Value) bool { return v.Split().IsSet() })
}

// Write returns the recipe of an op. The types in out are what the op would give if no input were split.
func Write(o op.Op, in []*layout.Value, out []layout.Value, devices *layout.Topology) (_ *Recipe, err error) {
	if move, ok := o.(Move); ok {
		return move.recipe(in[0], devices)
	}
	r := newRecipe(in, devices)
	if _, ok := o.(op.Passer); ok {
		r.pass(o, len(in), out)
		return r, nil
	}
	specs, outSpecs := layout.Specs(in), make([]array.Spec, len(out))
	for k := range out {
		outSpecs[k] = out[k].Spec
	}
	d := Decision{In: make([]layout.Split, len(in)), Out: make([]layout.Split, len(out))}
	traits, builtin := op.TraitsOf(o)
	_, routes := o.(layout.Router)
	where := devices.PerTask()
	if traits.Checks && in[0].Scattered() && Of(in[0], devices).IsSet() { // each task checks its own part
		r.Types = []layout.Value{layout.NewValue(where, slices.Repeat([]array.Array{out[0].Array}, where.Leaves()))}
		r.Results = []int{r.add(o, []int{0}, r.Types...)}
		return r, nil
	}
	switch {
	case routes || slices.ContainsFunc(in, func(v *layout.Value) bool { return v.Layout() != nil }):
	case builtin:
		d = Decide(o, in, specs, outSpecs, devices)
	default:
		var onParts bool
		d, onParts, err = decideUser(o, in, specs, outSpecs, devices)
		if err != nil {
			return nil, err
		}
		if onParts {
			where = devices.Parallel()
		}
	}
	operands := make([]int, len(in))
	for i, v := range in {
		operands[i] = r.convert(i, Of(v, devices), d.In[i], v.Spec, traits.ReadsData(i))
		if d.In[i].IsSet() && where != devices.PerTask() {
			operands[i] = r.regroup("Parts", operands[i], d.In[i], d.In[i].Parts(v.Spec, where))
		}
	}
	if d.along.Out == nil || where == nil {
		r.onWholes(o, operands, out, d.Out)
	} else {
		r.onParts(o, operands, outSpecs, d, where)
	}
	return r, nil
}

func newRecipe(in []*layout.Value, devices *layout.Topology) *Recipe {
	return &Recipe{devices: devices, values: len(in)}
}

// Joins reports whether the recipe joins the parts of an input.
func (r *Recipe) Joins(input int) bool {
	return r != nil && slices.ContainsFunc(r.Steps, func(s Step) bool {
		regroup, ok := s.Op.(layout.Regroup)
		return ok && regroup.Label == Join && s.In[0] == input
	})
}

// add appends a step, and returns the number of its first output.
func (r *Recipe) add(o op.Op, in []int, out ...layout.Value) int {
	r.Steps, r.values = append(r.Steps, Step{o, in, out}), r.values+len(out)
	return r.values - len(out)
}

// pass handles an op whose outputs are its first inputs, each as it is held.
func (r *Recipe) pass(o op.Op, inputs int, out []layout.Value) {
	in, stored := make([]int, inputs), make([]layout.Value, len(out))
	for i := range in {
		in[i] = i
	}
	for k := range out {
		stored[k], r.Results = out[k].Stored(), append(r.Results, inputs+k)
	}
	r.add(o, in, stored...)
	r.Types = out
}

// onWholes runs the op once, and cuts its outputs as wanted.
func (r *Recipe) onWholes(o op.Op, in []int, out []layout.Value, want []layout.Split) {
	first := r.add(o, in, out...)
	for k, typ := range out {
		if want[k].IsSet() {
			typ = layout.SplitType(typ.Spec, want[k])
		}
		r.Results = append(r.Results, r.convert(first+k, layout.Split{}, want[k], typ.Spec, true))
		r.Types = append(r.Types, typ)
	}
}

// onParts runs the op on each leaf of a layout, and folds the partial results.
func (r *Recipe) onParts(o op.Op, in []int, out []array.Spec, d Decision, where *layout.Layout) {
	parts := make([]layout.Value, len(out))
	for k, s := range out {
		parts[k] = partsIn(where, d.Out[k], s)
		if !d.Out[k].IsSet() {
			parts[k] = layout.NewValue(where, slices.Repeat([]array.Array{{Spec: s}}, where.Leaves()))
		}
	}
	first := r.add(d.along.On(o), in, parts...)
	for k, s := range out {
		at, typ := first+k, layout.SplitType(s, d.Out[k])
		switch {
		case !d.Out[k].IsSet():
			at = r.add(AllReduce{Fold: d.along.Fold}, []int{at}, typ)
			if d.along.Then != nil {
				at = r.add(d.along.Then, []int{at}, typ)
			}
		case !where.PerTask:
			at = r.regroup("Unite", at, d.Out[k], typ.Stored())
		}
		r.Results, r.Types = append(r.Results, at), append(r.Types, typ)
	}
}

// convert adds the steps that turn value number at, which is split as have, into one that is split as
// want. It returns the number of the new value.
func (r *Recipe) convert(at int, have, want layout.Split, whole array.Spec, read bool) int {
	tasks := r.devices.PerTask()
	switch {
	case have.Equal(want):
		return at
	case !read && tasks != nil:
		return r.add(nil, nil, partsIn(tasks, want, whole))
	case have.IsSet() && read:
		join := layout.Regroup{Label: Join, Axis: have.Axis, Repeat: have.Repeat, Gathers: tasks != nil}
		at = r.add(join, []int{at}, partsIn(nil, have, whole))
	}
	if want.IsSet() && tasks != nil {
		at = r.regroup("Cut", at, want, want.Parts(whole, tasks))
	}
	return at
}

// regroup adds a step that needs nothing from other tasks.
func (r *Recipe) regroup(name string, at int, s layout.Split, to layout.Value) int {
	return r.add(layout.Regroup{Label: name, Axis: s.Axis, Repeat: s.Repeat}, []int{at}, to)
}

// partsIn returns the type of a tensor's parts in a layout, or of all of it if it has none.
func partsIn(where *layout.Layout, s layout.Split, whole array.Spec) layout.Value {
	if where == nil || !s.IsSet() {
		return layout.Shared(array.Array{Spec: whole})
	}
	return s.Parts(whole, where)
}

// AllReduce folds the partial results of an op.
type AllReduce struct {
	op.Structural
	Fold collective.Op
}

// Name implements op.Op.
func (AllReduce) Name() string { return "AllReduce" }

// Reduction implements layout.Reducer.
func (a AllReduce) Reduction() collective.Op { return a.Fold }
