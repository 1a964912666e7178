package onnx

import (
	"math"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
)

// interval has the least and the greatest that a value's elements can be. A NaN stands for not known.
type interval struct{ least, most float64 }

var unbounded = interval{math.NaN(), math.NaN()}

func (a interval) plus(b interval) interval { return interval{a.least + b.least, a.most + b.most} }

func (a interval) times(b interval) interval {
	corners := []float64{a.least * b.least, a.least * b.most, a.most * b.least, a.most * b.most}
	return interval{slices.Min(corners), slices.Max(corners)}
}

func (a interval) inverse() interval {
	if !(a.least > 0) {
		return unbounded
	}
	return interval{1 / a.most, 1 / a.least}
}

// squashes reports whether the first output is made to fill the range from 0 to 1, as a mean of several Sigmoids
// is, or one that is spelled out. Taken for a logit, such a probability would always choose the second class.
func (d *draft) squashes() bool {
	visits := 200 // since paths may double at each node
	r := d.rangeOf(d.Outputs[0].Name, &visits)
	return math.Abs(r.least) < 1e-4 && math.Abs(r.most-1) < 1e-4
}

func (d *draft) rangeOf(name string, visits *int) interval {
	n := d.makers[name]
	if t, _ := d.storedAs(name); t == nil || array.Size(t.Shape) == 1 {
		if v, ok := d.channelConstant(name); ok {
			return interval{v, v}
		}
	}
	*visits--
	if n == nil || len(n.Inputs) == 0 || *visits < 0 {
		return unbounded
	}
	first := func() interval { return d.rangeOf(n.Inputs[0], visits) }
	last := func() interval { return d.rangeOf(n.Inputs[len(n.Inputs)-1], visits) }
	sum := func(names []string) (total interval) {
		for _, name := range names {
			total = total.plus(d.rangeOf(name, visits))
		}
		return total
	}
	mean := func(names []string) interval {
		share := 1 / float64(len(names))
		return sum(names).times(interval{share, share})
	}
	switch stack := d.makers[n.Inputs[0]]; {
	case n.Op == "Sigmoid" || n.Op == "HardSigmoid":
		return interval{0, 1}
	case n.Op == "Tanh" || n.Op == "Erf":
		return interval{-1, 1}
	case n.Op == "Exp":
		return interval{0, math.Inf(1)}
	case n.Op == "Add" || n.Op == "Sum":
		return sum(n.Inputs)
	case n.Op == "Sub":
		return first().plus(last().times(interval{-1, -1}))
	case n.Op == "Mul":
		return first().times(last())
	case n.Op == "Div":
		return first().times(last().inverse())
	case n.Op == "Reciprocal":
		return first().inverse()
	case n.Op == "Mean":
		return mean(n.Inputs)
	case n.Op == "ReduceMean" && stack != nil && stack.Op == "Concat":
		return mean(stack.Inputs)
	case slices.Contains(rearranging, n.Op) || slices.Contains(blending, n.Op):
		return first()
	}
	return unbounded
}
