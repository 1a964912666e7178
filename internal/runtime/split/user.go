package split

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
)

// statedRule is the method that eager.SplitOp adds to an op.
type statedRule interface {
	SplitAxes(in []array.Spec, input, axis int) (inAxes, outAxes []int, ok bool)
}

// decideUser is Decide for a user's op, which runs on each device's part if it can.
// Otherwise it runs on whole tensors, which is always right.
func decideUser(o op.Op, in []*layout.Value, specs, out []array.Spec, devices *layout.Topology) (d Decision, onParts bool, err error) {
	d = Decision{In: make([]layout.Split, len(in)), Out: make([]layout.Split, len(out))}
	input := slices.IndexFunc(in, func(v *layout.Value) bool { return Of(v, devices).IsSet() })
	if input < 0 {
		return d, false, nil
	}
	lead := in[input].Split()
	size := specs[input].Shape[lead.Axis]
	var along op.Along
	var ok bool
	if rule, stated := o.(statedRule); stated {
		if along, ok, err = ask(rule, specs, out, input, lead.Axis); err != nil {
			return d, false, err
		}
		onParts = ok
	} else if along, ok = guess(o, in, specs, out, lead); ok {
		// Which shared inputs hold rows of the batch is for the op to say.
		onParts = !slices.ContainsFunc(in, func(v *layout.Value) bool { return !Of(v, devices).IsSet() && slices.Contains(v.Shape, size) })
	}
	if !ok || !d.adopt(along, specs, out, lead, size) {
		clear(d.Out)
		onParts = false
	}
	if onParts = onParts && devices.Len() > 1 && d.infersParts(o, specs, out, devices); !onParts {
		clear(d.In)
		d.along = op.Along{}
	}
	return d, onParts, nil
}

// ask returns the rule that an op states, once it is checked.
func ask(rule statedRule, in, out []array.Spec, input, axis int) (a op.Along, ok bool, err error) {
	defer op.Recover(&err)
	if a.In, a.Out, ok = rule.SplitAxes(in, input, axis); !ok {
		return a, false, nil
	}
	exists := func(axis int, s array.Spec) bool { return axis >= op.Whole && axis < len(s.Shape) }
	if !slices.EqualFunc(a.In, in, exists) || !slices.EqualFunc(a.Out, out, exists) || a.In[input] != axis {
		err = fmt.Errorf("%w: SplitAxes gave %v and %v for axis %d of input %d; it must give that axis, and an axis or -1 for each other input and each output",
			array.ErrValue, a.In, a.Out, axis, input)
	}
	return a, err == nil, err
}

// guess returns the rule of an op that states none, if each of its outputs has one axis that
// doubles when the split axes of its inputs do.
func guess(o op.Op, in []*layout.Value, specs, out []array.Spec, lead layout.Split) (a op.Along, ok bool) {
	doubled := slices.Clone(specs)
	for i, v := range in {
		s := Of(v, lead.Topology)
		if !s.IsSet() {
			a.In = append(a.In, op.Whole)
			continue
		}
		if !s.Equal(lead.On(s.Axis)) {
			return a, false
		}
		a.In, doubled[i].Shape = append(a.In, s.Axis), array.WithDim(v.Shape, s.Axis, 2*v.Shape[s.Axis])
	}
	grown, err := op.Infer(o, doubled)
	if err != nil || len(grown) != len(out) {
		return a, false
	}
	for k, s := range out {
		axis := 0
		for axis < len(s.Shape) && !slices.Equal(grown[k].Shape, array.WithDim(s.Shape, axis, 2*s.Shape[axis])) {
			axis++
		}
		if axis == len(s.Shape) {
			return a, false
		}
		a.Out = append(a.Out, axis)
	}
	return a, len(out) > 0
}

// infersParts reports whether the op accepts each device's parts, and gives its parts for them.
func (d *Decision) infersParts(o op.Op, in, out []array.Spec, devices *layout.Topology) bool {
	partsOf := func(splits []layout.Split, specs []array.Spec) (parts []layout.Value) {
		for i, s := range splits {
			parts = append(parts, partsIn(devices.Parallel(), s, specs[i]))
		}
		return parts
	}
	inParts, outParts := partsOf(d.In, in), partsOf(d.Out, out)
	specs := make([]array.Spec, len(in))
	for device := range devices.Len() {
		for i := range specs {
			specs[i] = inParts[i].Leaf(device).Spec
		}
		got, err := op.Infer(o, specs)
		if err != nil || !slices.EqualFunc(got, outParts, func(s array.Spec, v layout.Value) bool { return array.Same(s, v.Leaf(device).Spec) }) {
			return false
		}
	}
	return true
}
