package tape_test

import (
	"errors"
	"math"
	"testing"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
)

func TestHigherDerivativesInAnyMix(t *testing.T) {
	expectDerivatives(t, 2, func(c *context, w *eager.Variable) *tensor {
		return c.Square(c.Square(c.Read(w)))
	}, 16, 32, 48, 48)
}

func TestDerivativesThroughCollectives(t *testing.T) {
	x := vector(1, 2)
	cases := map[string]struct {
		reduce func(c *context, y *tensor) *tensor
		weight float64 // the result for y = x³
	}{
		"mean":   {parallel.Mean, 4.5},
		"max":    {parallel.Max, 8},
		"gather": {func(c *context, y *tensor) *tensor { return c.Sum(parallel.AllGather(c, y)) }, 9},
		"placed": {func(c *context, y *tensor) *tensor {
			return parallel.Share(c, c.Neg(parallel.CopyTo(c, parallel.Sum(c, y), "CPU:0")))
		}, -9},
	}
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			k := test.weight + 1 // with w³ as a shared term
			expectDerivatives(t, 2, func(c *context, w *eager.Variable) *tensor {
				v := c.Read(w)
				return c.Add(test.reduce(c, cube(c, c.Mul(v, parallel.Shard(c, x)))), cube(c, v))
			}, 8*k, 12*k, 12*k)
		})
	}
}

func TestSharedIntermediateWithBothKindsOfUse(t *testing.T) {
	expectDerivatives(t, 3, func(c *context, w *eager.Variable) *tensor {
		v := c.Square(c.Read(w))
		return c.Add(parallel.Sum(c, c.Mul(v, parallel.Shard(c, vector(1, 2, 3, 4)))), v)
	}, 99, 66, 22)
}

func TestReadAfterAssignmentStandsForTheAssignedTensor(t *testing.T) {
	expectDerivatives(t, 2, func(c *context, w *eager.Variable) *tensor {
		before := c.Read(w)
		_ = c.Assign(w, c.Square(before))
		return c.Mul(c.Read(w), before)
	}, 8, 12, 12)

	other := variable(0)
	expectDerivatives(t, 2, func(c *context, w *eager.Variable) *tensor {
		_ = c.Assign(other, cube(c, c.Read(w)))
		_ = c.Assign(w, scalar(5))
		return c.Mul(c.Read(other), c.Read(w))
	}, 40, 60, 60)
}

func TestUndoneAssignmentIsForgotten(t *testing.T) {
	expectDerivatives(t, 2, func(c *context, w *eager.Variable) *tensor {
		_ = c.Assign(w, c.Square(c.Read(w)))
		_ = c.Transaction(func() error {
			_ = c.Transaction(func() error { return c.Assign(w, scalar(7)) })
			return errors.New("undo")
		})
		return c.Square(c.Read(w))
	}, 16, 32, 48)
}

func TestAllSourcesShareOneAllReduce(t *testing.T) {
	c, a, b, seen := onDevices(t, 3), variable(1), variable(2), spy{}
	x := parallel.Shard(c, vector(1, 2, 3, 4))
	var grads []*tensor
	var err error
	c.With(seen, func() {
		_, grads, err = tape.Gradient(c, list(a, b, a), func(c *context) *tensor {
			return parallel.Sum(c, c.Add(c.Mul(c.Mul(x, c.Read(a)), c.Read(a)), c.Read(b)))
		})
	})
	if err != nil || seen["AllReduce"] != 2 {
		t.Fatalf("%v all-reduces, %v; want one for the loss and one for the gradients", seen["AllReduce"], err)
	}
	expect(t, c, grads[0], 20)
	expect(t, c, grads[1], 4)
	expect(t, c, grads[2], 20)
}

func TestGradientHasItsSourcesPlacement(t *testing.T) {
	c := onDevices(t, 2)
	each := eager.NewVariable("each", parallel.PerDevice(c, list(2.0, 3)))
	placed := eager.NewVariable("placed", parallel.CopyTo(c, scalar(5), "CPU:1"))
	_, grads, err := tape.Gradient(c, list(each, placed), func(c *context) *tensor {
		total := parallel.AllReduce(c, c.Mul(c.Square(c.Read(each)), c.Read(placed)), collective.Sum)
		return c.Add(total, c.Read(placed)) // a placed loss
	})
	expect(t, c, first(grads, err), 20, 30)
	expect(t, c, grads[1], 14)
	if name, ok := parallel.DeviceOf(grads[1]); !ok || name.Index != 1 || !grads[0].IsParallel() {
		t.Errorf("the gradients are not where their variables are")
	}
}

func TestNestedDevicesGradient(t *testing.T) {
	inner, outer := onDevices(t, 2), onDevices(t, 2)
	gradient := func(c *context, in []*tensor) ([]*tensor, error) {
		x, w := in[0], in[1]
		var tp tape.Tape
		var loss *tensor
		tp.Watch(x, w)
		tp.Record(c, func() {
			product := c.Mul(parallel.Pack(c, x, w), parallel.Pack(c, x, scalar(4)))
			loss = parallel.AllReduce(c, c.Mul(product, w), collective.Sum) // (x₀² + x₁² + 4w) w
		})
		return tp.Gradient(c, loss, x, w)
	}
	traced := func(c *context, in []*tensor) ([]*tensor, error) {
		return c.Call(eager.NewFunction("gradient", gradient), in...)
	}
	for _, f := range list(gradient, traced) {
		grads, err := f(outer, list(parallel.PerDevice(inner, list(1.0, 2)), scalar(3)))
		expect(t, inner, first(grads, err), 6, 12)
		expect(t, outer, grads[1], 29)
	}
}

func TestFailedGradientChangesNoVariable(t *testing.T) {
	c, w := eager.NewContext(), variable(3)
	_, _, err := tape.Gradient(c, list(w), func(c *context) *tensor {
		y := c.Apply(double{}, c.Read(w))[0]
		_ = c.Assign(w, y)
		return y
	})
	expectError(t, err, tape.ErrNoRule, "Double")
	expect(t, c, c.Read(w), 3)
}

func TestOpWithoutRuleOffThePathIsHarmless(t *testing.T) {
	expectDerivatives(t, 3, func(c *context, w *eager.Variable) *tensor {
		v := c.Read(w)
		c.Apply(double{}, v)
		one := c.Apply(double{}, c.OnesLike(v))[0]
		return c.Mul(c.Mul(c.Apply(double{}, c.StopGradient(v))[0], one), c.Square(v))
	}, 108, 72, 24)
}

func TestBadLossesAndArguments(t *testing.T) {
	c, w, mine := onDevices(t, 2), variable(1), errors.New("mine")
	x := parallel.Shard(c, vector(1, 2, 3))
	gradient := func(vars []*eager.Variable, f lossFunc) error {
		_, _, err := tape.Gradient(c, vars, f)
		return err
	}
	read := func(c *context) *tensor { return c.Read(w) }
	expectError(t, gradient(list(w), func(c *context) *tensor {
		return c.Mean(c.Mul(x, read(c)))
	}), eager.ErrPlacement, "parallel.Mean in place of c.Mean")
	expectError(t, gradient(list(w), func(c *context) *tensor {
		return c.Mul(vector(1, 2), read(c))
	}), eager.ErrShape, "scalar")
	expectError(t, gradient(list(w), func(c *context) *tensor {
		return c.Cast(read(c), eager.Int32)
	}), eager.ErrDType, "int32")
	expectError(t, gradient(list(w), func(*context) *tensor { return eager.Fail(mine) }), mine)
	expectError(t, gradient(list(w, eager.NewVariable("steps", eager.Scalar[int64](0))), read), eager.ErrDType, "steps")
	expectError(t, gradient(nil, read), tape.ErrNoPath)
	expectError(t, gradient(list(w), nil), eager.ErrValue)
	if gradient(list(w, nil), read) == nil || gradient(list(w), func(*context) *tensor { return nil }) == nil {
		t.Error("a nil variable or loss was accepted")
	}
}

func TestLossOfOneElement(t *testing.T) {
	c, w := eager.NewContext(), eager.NewVariable("w", eager.FromSlice(list(3.0), 1, 1))
	expect(t, c, reverse(w, func(c *context) *tensor { return c.Square(c.Read(w)) })(c), 6)
}

func TestBadRuleIsAnErrorThatNamesTheOp(t *testing.T) {
	c, w := onDevices(t, 2), variable(1)
	x := parallel.Shard(c, vector(1, 2, 3))
	for name, test := range map[string]struct {
		result func(c *context, g *tensor) []*tensor
		kind   error
	}{
		"panic": {func(*context, *tensor) []*tensor { panic("oops") }, eager.ErrPanic},
		"count": {func(_ *context, g *tensor) []*tensor { return list(g, g) }, eager.ErrShape},
		"rank":  {func(c *context, g *tensor) []*tensor { return list(c.Sum(g)) }, eager.ErrShape},
		"leaf":  {func(*context, *tensor) []*tensor { return list(vector(1, 1)) }, eager.ErrShape},
		"dtype": {func(c *context, g *tensor) []*tensor { return list(c.Cast(g, eager.Float32)) }, eager.ErrDType},
	} {
		o := ruled{rule: func(c *context, _ eager.Application, g []*tensor) []*tensor { return test.result(c, g[0]) }}
		f := func(c *context) *tensor { return parallel.Sum(c, c.Apply(o, c.Mul(x, c.Read(w)))[0]) }
		t.Run(name, func(t *testing.T) {
			expectError(t, reverse(w, f)(c).Err(), test.kind, "Double")
			expectError(t, forward(w, f)(c).Err(), test.kind, "Double")
		})
	}
}

func TestOpWithOnlyAVJPHasForwardMode(t *testing.T) {
	e := math.Exp(1)
	expectDerivatives(t, 0.5, func(c *context, w *eager.Variable) *tensor {
		x := c.Mul(c.Read(w), parallel.Shard(c, vector(1, 1)))
		return parallel.Mean(c, c.Exp(c.Apply(ruled{rule: doubled}, x, x)[1]))
	}, e, 2*e, 4*e)
}

func TestJVPOfTensors(t *testing.T) {
	c := onDevices(t, 2)
	x, b := parallel.Shard(c, vector(1, 2, 3)), scalar(10)
	f := func(c *context) []*tensor { return list(c.Square(x), c.Add(c.StopGradient(x), b), c.ZerosLike(x)) }
	_, tangents, err := tape.JVP(c, list[tape.Source](x, b), list(parallel.Shard(c, vector(1, 0, -1)), scalar(2)), f)
	expect(t, c, first(tangents, err), 2, 0, -6)
	expect(t, c, tangents[1], 2, 2, 2)
	if tangents[2] != nil {
		t.Error("a constant has a tangent")
	}
	_, _, err = tape.JVP(c, list[tape.Source](b), list(parallel.PerDevice(c, list(1.0, 2))), f)
	expectError(t, err, eager.ErrPlacement)
	_, _, err = tape.JVP(c, list[tape.Source](b), list(vector(1, 2)), f)
	expectError(t, err, eager.ErrShape)
	_, _, err = tape.JVP(c, list[tape.Source](b), nil, f)
	expectError(t, err, eager.ErrShape)
}

// BenchmarkTinyStep shows the tape's own cost: the arithmetic is next to none.
func BenchmarkTinyStep(b *testing.B) {
	c := eager.NewContext()
	var vars []*eager.Variable
	for _, shape := range [][]int{{8, 8}, {8}, {8, 8}, {8}} {
		vars = append(vars, eager.NewVariable("w", c.Fill(eager.Float32, 0.1, shape...)))
	}
	x, labels := c.Fill(eager.Float32, 1, 4, 8), eager.FromSlice([]int32{0, 1, 2, 3})
	b.ReportAllocs()
	for b.Loop() {
		_, _, err := tape.Gradient(c, vars, func(c *context) *tensor {
			hidden := c.Relu(c.Add(c.MatMul(x, c.Read(vars[0])), c.Read(vars[1])))
			logits := c.Add(c.MatMul(hidden, c.Read(vars[2])), c.Read(vars[3]))
			return c.Mean(c.SparseSoftmaxCrossEntropy(logits, labels))
		})
		if err != nil {
			b.Fatal(err)
		}
	}
}
