package op

import (
	"slices"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/internal/runtime/array"
)

// Whole stands for the axis of a tensor that is not cut.
const Whole = -1

// Along says how to compute an op from parts of its inputs. Cut the axis In[i] of each
// input at the same fractions of its length, and evaluate the op on each set of parts.
// That gives the same parts of each output along Out[k]. Where Out[k] is Whole, it gives
// partial results, which Fold combines.
//
// Eval on parts must take its sizes from the arrays, since Infer is not asked again.
type Along struct {
	In, Out []int
	Fold    collective.Op
	// Part, if set, runs on the parts in place of the op, and Then on a folded output.
	Part, Then Op
	// ByPlace says that an element depends on its place in the whole. Env.Offset gives that place only for a
	// part that is one contiguous run of the whole.
	ByPlace bool
}

// AxisRule is an op that can be computed from parts. It is given specs that Infer has
// accepted, and an axis of one input. If it reports false the op needs that axis whole,
// as does every op that has no rule and is not elementwise.
type AxisRule interface {
	Along(in, out []array.Spec, input, axis int) (Along, bool)
}

// Reshaper is an op whose inputs and output all hold the same elements in the same order,
// so that where they are cut follows from their shapes.
type Reshaper interface{ Reshapes() }

// AlongOf returns an op's rule for an axis of one input.
func AlongOf(o Op, in, out []array.Spec, input, axis int) (Along, bool) {
	if rule, ok := o.(AxisRule); ok {
		return rule.Along(in, out, input, axis)
	}
	if traits, _ := TraitsOf(o); traits.Elementwise {
		return Broadcasting(in, out, input, axis)
	}
	return Along{}, false
}

// Folds reports whether some output is made of partial results.
func (a Along) Folds() bool { return slices.Contains(a.Out, Whole) }

// SumsRows reports whether the op's one output is the sum of its own results for the rows of
// exactly those inputs that are marked.
func (a Along) SumsRows(cut []bool) bool {
	return a.Out[0] == Whole && a.Fold == collective.Sum && a.Part == nil &&
		slices.EqualFunc(a.In, cut, func(axis int, cut bool) bool { return cut && axis == 0 || !cut && axis == Whole })
}

// On returns the op that runs on the parts of o.
func (a Along) On(o Op) Op {
	if a.Part != nil {
		return a.Part
	}
	return o
}

// Axes returns the rule with these axes: one for each of so many inputs, then the outputs'.
func Axes(inputs int, axes ...int) Along {
	return Along{In: axes[:inputs:inputs], Out: axes[inputs:]}
}

// SameAxis is the rule of an op whose inputs and outputs all have the axis in one place,
// apart from the inputs listed, which it needs whole.
func SameAxis(in, out []array.Spec, input, axis int, whole ...int) (Along, bool) {
	a := Axes(len(in), slices.Repeat([]int{axis}, len(in)+len(out))...)
	for _, i := range whole {
		if i < len(in) {
			a.In[i] = Whole
		}
	}
	return a, a.In[input] != Whole
}

// Broadcasting is the rule of an op whose tensors line up at their last axes. An input that
// is repeated along the axis stays whole, and an output that lacks the axis is a sum over it.
func Broadcasting(in, out []array.Spec, input, axis int) (Along, bool) {
	back, size := len(in[input].Shape)-axis, in[input].Shape[axis]
	a := Axes(len(in), make([]int, len(in)+len(out))...)
	ok := true
	match := func(axes []int, specs []array.Spec) {
		for i, s := range specs {
			axes[i] = AxisFromEnd(s, back, size)
			// An axis of size 1 that the op stretches cannot be cut.
			ok = ok && (axes[i] != Whole || len(s.Shape) < back || s.Shape[len(s.Shape)-back] == 1)
		}
	}
	match(a.In, in)
	match(a.Out, out)
	return a, ok
}

// AxisFromEnd returns the axis of s that is back places from its end, if it has that size,
// and otherwise Whole.
func AxisFromEnd(s array.Spec, back, size int) int {
	if axis := len(s.Shape) - back; axis >= 0 && s.Shape[axis] == size {
		return axis
	}
	return Whole
}

// LeadingAxis returns the first axis whose size is not 1. Parts along it are contiguous.
func LeadingAxis(s array.Spec) int {
	return slices.IndexFunc(s.Shape, func(n int) bool { return n != 1 })
}

// RowsOf returns an op's rule for an input's leading axis, if every axis that it cuts is a
// leading one, and the number of equal parts into which they can all be cut.
func RowsOf(o Op, in, out []array.Spec, input int) (a Along, rows int, ok bool) {
	axis := LeadingAxis(in[input])
	if axis < 0 || in[input].Size() == 0 {
		return a, 0, false
	}
	a, ok = AlongOf(o, in, out, input, axis)
	if !ok {
		return a, 0, false
	}
	leads := func(axes []int, specs []array.Spec) bool {
		for i, axis := range axes {
			if axis == Whole {
				continue
			}
			if axis != LeadingAxis(specs[i]) {
				return false
			}
			rows = GCD(rows, specs[i].Shape[axis])
		}
		return true
	}
	ok = leads(a.In, in) && leads(a.Out, out)
	return a, rows, ok && rows > 1
}

// GCD returns the greatest common divisor of two numbers that are not negative.
func GCD(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// Origin places the elements of a part in its whole: they come in runs, which lie a
// stride apart from the first on. The zero value is a tensor that is whole.
type Origin struct{ First, Run, Stride int }

// Place returns where an element of an input lies in the whole batch, for an error.
func Place(env *Env, input, position int) int {
	if input >= len(env.origins) || env.origins[input].Run == 0 {
		return position
	}
	o := env.origins[input]
	return o.First + position/o.Run*o.Stride + position%o.Run
}

// SetOrigins gives the next Eval the origin of each input, or nil if all are whole.
func SetOrigins(env *Env, origins []Origin) { env.origins = origins }
