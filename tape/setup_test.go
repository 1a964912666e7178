package tape_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
)

type (
	context = eager.Context
	tensor  = eager.Tensor
)

func list[T any](items ...T) []T         { return items }
func scalar(v float64) *tensor           { return eager.Scalar(v) }
func vector(v ...float64) *tensor        { return eager.FromSlice(v) }
func variable(v float64) *eager.Variable { return eager.NewVariable("w", scalar(v)) }
func cube(c *context, x *tensor) *tensor { return c.Mul(c.Square(x), x) }

func onDevices(t testing.TB, devices int) *context {
	t.Helper()
	dev, err := parallel.New(parallel.Config{Devices: devices})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { dev.Close() })
	return dev.Context()
}

// expect compares a tensor, or the rows of all its components.
func expect(t *testing.T, c *context, x *tensor, want ...float64) {
	t.Helper()
	got, err := eager.ToSlice[float64](parallel.AllGather(c, x))
	if err != nil || len(got) != len(want) {
		t.Fatalf("got %v, %v; want %v", got, err, want)
	}
	for i := range got {
		if !(math.Abs(got[i]-want[i]) <= 1e-12*max(1, math.Abs(want[i]))) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
}

func expectError(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got %v, want %v", err, kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q lacks %q", err, word)
		}
	}
}

func first(results []*tensor, err error) *tensor {
	if err != nil {
		return eager.Fail(err)
	}
	return results[0]
}

// lossFunc is a scalar function of some variables.
type lossFunc = func(c *context) *tensor

// called returns f as a traced function.
func called(f lossFunc) lossFunc {
	traced := eager.NewFunction("f", func(c *context, _ []*tensor) ([]*tensor, error) { return list(f(c)), nil })
	return func(c *context) *tensor { return first(c.Call(traced)) }
}

// reverse and forward return the derivative of f by the scalar w.
func reverse(w *eager.Variable, f lossFunc) lossFunc {
	return func(c *context) *tensor {
		_, grads, err := tape.Gradient(c, list(w), f)
		return first(grads, err)
	}
}

func forward(w *eager.Variable, f lossFunc) lossFunc {
	return func(c *context) *tensor {
		_, tangents, err := tape.JVP(c, list[tape.Source](w), list(scalar(1)),
			func(c *context) []*tensor { return list(f(c)) })
		return first(tangents, err)
	}
}

// expectDerivatives checks the first derivatives of f at w = start, in every mix of the
// two modes, with a traced function at every level, and on several devices.
func expectDerivatives(t *testing.T, start float64, f func(c *context, w *eager.Variable) *tensor, want ...float64) {
	t.Helper()
	for _, devices := range list(1, 3) {
		c, w := onDevices(t, devices), variable(start)
		var descend func(name string, f lossFunc, want []float64)
		descend = func(name string, f lossFunc, want []float64) {
			for _, form := range list(false, true) {
				name, f := name, f
				if form {
					name, f = "call "+name, called(f)
				}
				if err := c.Assign(w, scalar(start)); err != nil {
					t.Fatal(err)
				}
				if got, err := f(c).Item(); err != nil || !(math.Abs(got-want[0]) <= 1e-12*max(1, math.Abs(want[0]))) {
					t.Fatalf("%s: got %v, %v; want %v", name, got, err, want[0])
				}
				if len(want) > 1 {
					descend("reverse "+name, reverse(w, f), want[1:])
					descend("forward "+name, forward(w, f), want[1:])
				}
			}
		}
		descend(fmt.Sprint("f on ", devices), func(c *context) *tensor { return f(c, w) }, want)
	}
}

// double is an op with no derivative.
type double struct{}

func (double) Name() string                                { return "Double" }
func (double) Infer(in []eager.Spec) ([]eager.Spec, error) { return in, nil }

func (double) Eval(_ *eager.Env, in, out []eager.Buffer) error {
	for k := range in {
		for i, v := range eager.Data[float64](in[k]) {
			eager.Data[float64](out[k])[i] = 2 * v
		}
	}
	return nil
}

// ruled is double with any VJP.
type ruled struct {
	double
	rule tape.Rule
}

func (r ruled) VJP(c *context, a eager.Application, upstream []*tensor) []*tensor {
	return r.rule(c, a, upstream)
}

func doubled(c *context, _ eager.Application, upstream []*tensor) []*tensor {
	return c.Apply(ruled{rule: doubled}, upstream...)
}

// spy is a layer that counts ops by name.
type spy map[string]int

func (s spy) Apply(c *context, o eager.Op, in []*tensor) []*tensor {
	s[o.Name()]++
	return c.Apply(o, in...)
}

func (spy) Read(c *context, v *eager.Variable) *tensor            { return c.Read(v) }
func (spy) Assign(c *context, v *eager.Variable, x *tensor) error { return c.Assign(v, x) }
func (spy) Tracks(*tensor) bool                                   { return false }
