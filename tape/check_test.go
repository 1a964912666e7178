package tape_test

import (
	"math"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
)

func TestCheckAcceptsRightGradients(t *testing.T) {
	for _, dtype := range list(eager.Float32, eager.Float64) {
		for _, devices := range list(1, 2, 5) {
			c := onDevices(t, devices)
			x := parallel.Shard(c, c.Cast(eager.FromSlice(list(0.1, -0.2, 0.3, 0.4, 0, -0.6), 3, 2), dtype))
			w := eager.NewVariable("w", c.Cast(vector(0.5, -1.5), dtype))
			flat, unused, calls := eager.Constant(dtype, 0), variable(1), variable(0)
			err := tape.Check(c, list[tape.Source](x, w, flat, unused), called(func(c *context) *tensor {
				_ = c.Assign(calls, c.AddScalar(c.Read(calls), 1))
				return c.Add(parallel.Mean(c, c.Tanh(c.Mul(x, c.Read(w)))), cube(c, flat))
			}), tape.CheckOptions{})
			if err != nil {
				t.Errorf("%v on %d devices: %v", dtype, devices, err)
			}
			expect(t, c, c.Read(calls), 0)
		}
	}
}

func TestCheckFindsWrongGradients(t *testing.T) {
	c := onDevices(t, 2)
	x := parallel.Shard(c, vector(1, 2, 3))
	for _, size := range list(1, 1e-9, 1e9) {
		for _, wrong := range list(1.0001, 0, math.NaN()) {
			o := ruled{rule: func(c *context, _ eager.Application, g []*tensor) []*tensor {
				return list(c.Mul(g[0], parallel.Shard(c, vector(2, 2, 2*wrong))))
			}}
			err := tape.Check(c, list[tape.Source](x), func(c *context) *tensor {
				return c.Scale(parallel.Sum(c, c.Apply(o, x)[0]), size)
			}, tape.CheckOptions{})
			expectError(t, err, tape.ErrMismatch, "element 0 of component 1")
		}
	}
}

func TestCheckFindsAMissingGradient(t *testing.T) {
	c, a, b := eager.NewContext(), variable(1), eager.NewVariable("stopped", scalar(2))
	f := func(c *context) *tensor { return c.Mul(c.Read(a), c.StopGradient(c.Read(b))) }
	expectError(t, tape.Check(c, tape.Sources(list(a, b)), f, tape.CheckOptions{}), tape.ErrMismatch, "stopped")
	expectError(t, tape.Check(c, tape.Sources(list(a)), f, tape.CheckOptions{Step: -1}), eager.ErrValue)
	expectError(t, tape.Check(c, tape.Sources(list(a)), f, tape.CheckOptions{Step: 1e-30}), eager.ErrValue)
}
