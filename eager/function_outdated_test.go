package eager_test

import (
	"math"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
)

func TestOutdatedSeesEachKindOfChangeAndNothingElse(t *testing.T) {
	type settings struct {
		factor, filler, assigned, returned float64
		axis                               int
		read                               *eager.Variable
		swapped, more, assigns             bool
	}
	a, b := eager.NewVariable("a", eager.Scalar(1.0)), eager.NewVariable("b", eager.Scalar(1.0))
	first := settings{factor: 2, filler: math.NaN(), read: a, assigns: true}
	s := first
	f := eager.NewFunction("f", func(c *eager.Context, in []*eager.Tensor) (out []*eager.Tensor, err error) {
		x, y := c.Scale(c.Sum(in[0], s.axis), s.factor), c.Read(s.read)
		if s.swapped {
			x, y = y, x
		}
		out = append(out, c.Sub(x, y), c.Fill(eager.Float64, s.filler, 2), eager.Scalar(s.returned))
		if s.more {
			out[0] = c.Neg(out[0])
		}
		if s.assigns {
			err = c.Assign(b, eager.Scalar(s.assigned))
		}
		return out, err
	})
	c, x := eager.NewContext(), eager.FromSlice([]float64{1, 2, 3, 4}, 2, 2)
	for name, change := range map[string]func(){
		"a constant":        func() { s.factor = 3 },
		"an op's number":    func() { s.filler = 0 },
		"an op's axis":      func() { s.axis = 1 },
		"a variable":        func() { s.read = b },
		"the operands":      func() { s.swapped = true },
		"one more op":       func() { s.more = true },
		"an assigned value": func() { s.assigned = 1 },
		"no assignment":     func() { s.assigns = false },
		"an output":         func() { s.returned = 1 },
	} {
		s = first
		if expect.Must(c.Outdated(f, nil, x)) {
			t.Errorf("before %s changes, the trace is outdated", name)
		}
		expect.Must(c.Call(f, x))
		change()
		if !expect.Must(c.Outdated(f, nil, x)) {
			t.Errorf("%s went unnoticed", name)
		}
	}
}
