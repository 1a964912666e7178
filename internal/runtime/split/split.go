// Package split gives an op on split tensors the result that it has on one device.
//
// It works on types alone. From the op's rule (op.Along) it decides which inputs stay in
// parts, which are cut to match and which are joined, and writes that down as a recipe of
// ops on the stored arrays. The runner follows a recipe at once, and the compiler puts its
// steps in the graph.
//
// The devices of one process share memory, so there a split tensor is stored whole, and
// cutting and joining cost nothing. In a cluster each task stores its devices' part.
package split

import (
	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Decision is how an op runs on split inputs.
type Decision struct {
	In, Out []layout.Split // how each input must be split, and how each output will be
	along   op.Along       // unset if the op runs on whole tensors
}

// Of returns how v is split over these devices. What another parallel device has split is whole.
func Of(v *layout.Value, devices *layout.Topology) layout.Split {
	if s := v.Split(); s.Topology == devices {
		return s
	}
	return layout.Split{}
}

// Decide chooses the first split input along whose axis a built-in op can run. It prefers inputs whose
// elements the op reads, since only those are costly to split in another way.
func Decide(o op.Op, in []*layout.Value, specs, out []array.Spec, devices *layout.Topology) Decision {
	traits, _ := op.TraitsOf(o)
	splits := make([]layout.Split, len(in)+len(out))
	d := Decision{In: splits[:len(in)], Out: splits[len(in):]}
	for _, read := range [...]bool{true, false} {
		for i, v := range in {
			if lead := Of(v, devices); lead.IsSet() && traits.ReadsData(i) == read {
				if d.follow(o, specs, out, i, lead) {
					return d
				}
				clear(splits)
			}
		}
	}
	d.along = op.Along{}
	return d
}

// follow sets the splits that the op's rule derives from one input's, and reports whether all are possible.
func (d *Decision) follow(o op.Op, in, out []array.Spec, input int, lead layout.Split) (ok bool) {
	if _, reshapes := o.(op.Reshaper); reshapes {
		d.Out[0], ok = lead.Reshaped(in[input].Shape, out[0].Shape)
		for i := 0; ok && i < len(in); i++ {
			d.In[i] = lead
			if i != input {
				d.In[i], ok = lead.Reshaped(in[input].Shape, in[i].Shape)
			}
		}
		d.along = op.Along{Out: []int{d.Out[0].Axis}}
		return ok
	}
	along, ok := op.AlongOf(o, in, out, input, lead.Axis)
	if traits, _ := op.TraitsOf(o); traits.Updates > 0 && input <= traits.Updates && lead.Axis == 0 {
		// An optimizer's step works on the rows of its states and their gradient, and takes its settings whole.
		along, ok = op.Axes(len(in), make([]int, len(in)+len(out))...), true
		for i := traits.Updates + 1; i < len(in); i++ {
			along.In[i] = op.Whole
		}
	}
	return ok && d.adopt(along, in, out, lead, in[input].Shape[lead.Axis])
}

// adopt sets the splits that a rule asks for, given how its leading axis, of this size, is split.
func (d *Decision) adopt(along op.Along, in, out []array.Spec, lead layout.Split, size int) bool {
	fit := func(splits []layout.Split, axes []int, specs []array.Spec) bool {
		for i, axis := range axes {
			splits[i] = lead.On(axis)
			if axis == op.Whole {
				continue
			}
			// A rule says nothing of how an axis of another size repeats.
			if n := specs[i].Shape[axis]; n != size && (lead.Repeat > 1 || !lead.Fits(n)) {
				return false
			}
		}
		return true
	}
	d.along = along
	if along.ByPlace && lead.Repeat > 1 {
		return false
	}
	// Only a sum has a result for an empty part.
	return fit(d.In, along.In, in) && fit(d.Out, along.Out, out) &&
		(along.Fold == collective.Sum || !along.Folds() || onEveryTask(lead))
}

func onEveryTask(s layout.Split) bool {
	tasks := s.Topology.PerTask()
	return tasks == nil || s.ByTask && tasks.Leaves() <= s.Rows || tasks.Devices[tasks.Leaves()-1] < s.Rows
}

// Joins reports whether the op needs the elements of input i in another split than it has.
func (d *Decision) Joins(o op.Op, i int, have layout.Split) bool {
	traits, _ := op.TraitsOf(o)
	return have.IsSet() && !have.Equal(d.In[i]) && traits.ReadsData(i)
}
