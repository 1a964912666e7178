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

// decideUser is Decide for a user's op. It runs on each device's part only if it says that it may:
// its shapes cannot show whether it mixes rows. Otherwise it runs on whole tensors, which is always right.
func decideUser(
	o op.Op, in []*layout.Value, specs, out []array.Spec, devices *layout.Topology,
) (d Decision, onParts bool, err error) {
	d = Decision{In: make([]layout.Split, len(in)), Out: make([]layout.Split, len(out))}
	input := slices.IndexFunc(in, func(v *layout.Value) bool { return Of(v, devices).IsSet() })
	rule, stated := o.(statedRule)
	if input < 0 || !stated {
		return d, false, nil
	}
	lead := in[input].Split()
	along, onParts, err := ask(rule, specs, out, input, lead.Axis)
	if err != nil {
		return d, false, err
	}
	if !onParts || !d.adopt(along, specs, out, lead, specs[input].Shape[lead.Axis]) {
		clear(d.Out)
		onParts = false
	}
	onParts = onParts && devices.Len() > 1 && d.infersParts(o, specs, out, devices)
	if !onParts {
		clear(d.In)
		d.along = op.Along{}
	}
	return d, onParts, nil
}

// ask returns the rule that an op states, once it is checked.
func ask(rule statedRule, in, out []array.Spec, input, axis int) (a op.Along, ok bool, err error) {
	defer op.Recover(&err)
	a.In, a.Out, ok = rule.SplitAxes(in, input, axis)
	if !ok {
		return a, false, nil
	}
	exists := func(axis int, s array.Spec) bool { return axis >= op.Whole && axis < len(s.Shape) }
	if !slices.EqualFunc(a.In, in, exists) || !slices.EqualFunc(a.Out, out, exists) || a.In[input] != axis {
		err = fmt.Errorf("%w: SplitAxes gave %v and %v for axis %d of input %d; it must give that axis, "+
			"and an axis or -1 for each other input and each output", array.ErrValue, a.In, a.Out, axis, input)
	}
	return a, err == nil, err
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
		isPart := func(s array.Spec, v layout.Value) bool { return array.Same(s, v.Leaf(device).Spec) }
		if err != nil || !slices.EqualFunc(got, outParts, isPart) {
			return false
		}
	}
	return true
}
