package acceptance_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
)

// This file imports only public packages, as a user's must.

// polar is a user's op: it turns radii and one shared angle into x and y.
type polar struct{}

func (polar) Name() string { return "Polar" }

func (polar) Infer(in []eager.Spec) ([]eager.Spec, error) {
	if len(in) != 2 || in[0].DType != eager.Float64 || in[1].DType != eager.Float64 || len(in[1].Shape) != 0 {
		return nil, fmt.Errorf("%w: want float64 radii and a scalar angle", eager.ErrValue)
	}
	return []eager.Spec{in[0], in[0]}, nil
}

func (polar) Eval(_ *eager.Env, in, out []eager.Buffer) error {
	sin, cos := math.Sincos(eager.Data[float64](in[1])[0])
	x, y := eager.Data[float64](out[0]), eager.Data[float64](out[1])
	for i, r := range eager.Data[float64](in[0]) {
		x[i] += r * cos // outputs start as zeros, also when a plan reuses their memory
		y[i] += r * sin
	}
	return nil
}

func (polar) VJP(c *eager.Context, a eager.Application, g []*eager.Tensor) []*eager.Tensor {
	return []*eager.Tensor{
		c.Add(c.Mul(g[0], c.Cos(a.In[1])), c.Mul(g[1], c.Sin(a.In[1]))),
		c.Sum(c.Sub(c.Mul(g[1], a.Out[0]), c.Mul(g[0], a.Out[1]))),
	}
}

func TestUsersOpUnderTapesTracesAndFanOut(t *testing.T) {
	for _, devices := range []int{1, 2, 5} {
		dev, err := parallel.New(parallel.Config{Devices: devices})
		if err != nil {
			t.Fatal(err)
		}
		defer dev.Close()
		c := dev.Context()
		radii := parallel.Shard(c, eager.FromSlice([]float64{1, 2, 4}))
		angle := []*eager.Variable{eager.NewVariable("angle", eager.Scalar(0.5))}

		type scalarFunc = func(c *eager.Context) *eager.Tensor
		only := func(_ any, results []*eager.Tensor, err error) *eager.Tensor {
			if err != nil {
				return eager.Fail(err)
			}
			return results[0]
		}
		reverse := func(f scalarFunc) scalarFunc {
			return func(c *eager.Context) *eager.Tensor { return only(tape.Gradient(c, angle, f)) }
		}
		forward := func(f scalarFunc) scalarFunc {
			return func(c *eager.Context) *eager.Tensor {
				return only(tape.JVP(c, tape.Sources(angle), []*eager.Tensor{eager.Scalar(1.0)},
					func(c *eager.Context) []*eager.Tensor {
						return []*eager.Tensor{f(c)}
					}))
			}
		}
		traced := func(f scalarFunc) scalarFunc {
			function := eager.NewFunction("f", func(c *eager.Context, _ []*eager.Tensor) ([]*eager.Tensor, error) {
				return []*eager.Tensor{f(c)}, nil
			})
			return func(c *eager.Context) *eager.Tensor {
				out, err := c.Call(function)
				return only(nil, out, err)
			}
		}
		height := func(c *eager.Context) *eager.Tensor { // 7 sin(angle)
			return parallel.Sum(c, c.Apply(polar{}, radii, c.Read(angle[0]))[1])
		}

		sin, cos := math.Sincos(0.5)
		for name, test := range map[string]struct {
			f    scalarFunc
			want float64
		}{
			"value":              {height, 7 * sin},
			"traced":             {traced(height), 7 * sin},
			"reverse":            {reverse(height), 7 * cos},
			"forward":            {forward(height), 7 * cos},
			"tape in a function": {traced(reverse(height)), 7 * cos},
			"function in a tape": {reverse(traced(height)), 7 * cos},
			"second derivative":  {traced(forward(reverse(height))), -7 * sin},
		} {
			for range 2 {
				if got, err := test.f(c).Item(); err != nil || !(math.Abs(got-test.want) < 1e-12) {
					t.Errorf("%s on %d devices: got %v, %v; want %v", name, devices, got, err, test.want)
				}
			}
		}
		if err := tape.Check(c, []tape.Source{radii, angle[0]}, height, tape.CheckOptions{}); err != nil {
			t.Error(err)
		}
	}
}
