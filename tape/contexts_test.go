package tape_test

import (
	"sync"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/tape"
)

// squaresElsewhere has each way in which another context can compute x².
func squaresElsewhere(x *tensor) map[string]func() *tensor {
	square := func(c *context, in []*tensor) ([]*tensor, error) { return list(c.Square(append(in, x)[0])), nil }
	ofInput, ofCapture := eager.NewFunction("input", square), eager.NewFunction("capture", square)
	other := eager.NewContext()
	first(other.Call(ofCapture)) // so that it is compiled before anything watches x
	return map[string]func() *tensor{
		"an op":      func() *tensor { return other.Mul(x, x) },
		"two ops":    func() *tensor { return other.Neg(other.Neg(other.Square(x))) },
		"an input":   func() *tensor { return first(other.Call(ofInput, x)) },
		"a constant": func() *tensor { return first(other.Call(ofCapture)) },
	}
}

func TestWhatAnotherContextComputesFromAWatchedTensorIsAnErrorNotAConstant(t *testing.T) {
	c, x := eager.NewContext(), eager.FromSlice([]float32{3})
	for name, square := range squaresElsewhere(x) {
		t.Run(name, func(t *testing.T) {
			var before, inside, stopped tape.Tape
			var loss *tensor
			before.Watch(x)
			before.Record(c, func() { loss = c.Add(x, square()) })
			expectError(t, first(before.Gradient(c, loss, x)).Err(), eager.ErrPlacement, "another context")

			inside.Record(c, func() {
				inside.Watch(x)
				loss = c.Add(x, square())
			})
			expectError(t, first(inside.Gradient(c, loss, x)).Err(), eager.ErrPlacement, "another context")

			_, _, err := tape.JVP(c, []tape.Source{x}, list(x), func(c *context) []*tensor {
				return list(c.Add(x, square()))
			})
			expectError(t, err, eager.ErrPlacement, "another context")

			stopped.Watch(x)
			stopped.Record(c, func() { loss = c.Mul(x, c.StopGradient(square())) })
			expect(t, c, c.Cast(first(stopped.Gradient(c, loss, x)), eager.Float64), 9)
			expect(t, c, c.Cast(c.Add(x, square()), eager.Float64), 12)
		})
	}
}

func TestATensorOfAnEarlierRecordIsStillGuarded(t *testing.T) {
	c, other, x := eager.NewContext(), eager.NewContext(), scalar(3)
	tp := tape.Tape{Persistent: true}
	var y, loss *tensor
	tp.Watch(x)
	tp.Record(c, func() { y = c.Square(x) })
	between := other.Square(y)
	tp.Record(c, func() { loss = c.Add(y, other.Square(y)) })
	expectError(t, first(tp.Gradient(c, loss, x)).Err(), eager.ErrPlacement, "another context")
	tp.Record(c, func() { loss = c.Mul(y, between) })
	expect(t, c, first(tp.Gradient(c, loss, x)), 2*3*81)
}

func TestGoroutinesMayWatchOneTensor(t *testing.T) {
	x := scalar(3)
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			c := eager.NewContext()
			for range 200 {
				var tp tape.Tape
				var loss *tensor
				tp.Watch(x)
				tp.Record(c, func() { loss = c.Mul(cube(c, x), c.StopGradient(x)) })
				if got, err := first(tp.Gradient(c, loss, x)).Item(); got != 81 {
					t.Errorf("the gradient is %v, %v", got, err)
					return
				}
			}
		})
	}
	all.Wait()
}
