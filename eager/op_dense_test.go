package eager_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
)

func denseOf(shape []int, values ...float64) *eager.Tensor { return eager.FromSlice(values, shape...) }

func denseRandom(r *rand.Rand, shape ...int) *eager.Tensor {
	values := make([]float64, array.Size(shape))
	for i := range values {
		values[i] = r.NormFloat64()
	}
	return eager.FromSlice(values, shape...)
}

func denseValues(t *testing.T, x *eager.Tensor) []float64 {
	t.Helper()
	values, err := eager.ToSlice[float64](eager.NewContext().Cast(x, eager.Float64))
	if err != nil {
		t.Fatal(err)
	}
	return values
}

func expectDense(t *testing.T, got *eager.Tensor, want ...float64) {
	t.Helper()
	tolerance := 1e-10
	if got.DType() == eager.Float32 {
		tolerance = 1e-5
	}
	near := func(a, b float64) bool {
		return a == b || math.Abs(a-b) <= tolerance*max(1, min(math.Abs(a), math.Abs(b)))
	}
	if values := denseValues(t, got); !slices.EqualFunc(values, want, near) {
		t.Errorf("got %v, want %v", values, want)
	}
}

func denseDevices(t *testing.T, n int) *eager.Context {
	t.Helper()
	device, err := parallel.New(parallel.Config{Devices: n})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { device.Close() })
	return device.Context()
}

func TestDenseValues(t *testing.T) {
	ln2, ln3, inf := math.Ln2, math.Log(3), math.Inf(1)
	for _, dtype := range []eager.DType{eager.Float32, eager.Float64} {
		c := eager.NewContext()
		m := func(rows int, values ...float64) *eager.Tensor {
			return c.Cast(denseOf([]int{rows, len(values) / rows}, values...), dtype)
		}
		v := func(values ...float64) *eager.Tensor { return c.Cast(denseOf(nil, values...), dtype) }
		a, b, odds := m(2, 1, 2, 3, 4), m(2, 5, 6, 7, 8), m(2, 0, ln3, ln3, ln3)

		// Adam's second step, from m = 1 and v = 4, with betas of 1/2: g = 3 gives m = 2 and v = 6.5.
		adam := eager.AdamOptions{Beta1: 0.5, Beta2: 0.5, Eps: 0.25}
		adamStep := func(g, decay float64, decoupled bool, step int64) *eager.Tensor {
			adam.WeightDecay, adam.Decoupled = decay, decoupled
			w2, m2, v2 := c.AdamStep(v(10), v(1), v(4), v(g), eager.Scalar[float32](0.5), eager.Scalar(step), adam)
			return c.Concat(0, w2, m2, v2)
		}
		move := 0.5 * (2 / 0.75) / (math.Sqrt(6.5/0.75) + 0.25)
		sgdStep := func(o eager.SGDOptions) *eager.Tensor {
			w2, m2 := c.SGDStep(v(10), v(4), v(3), eager.Scalar(0.5), o)
			return c.Concat(0, w2, m2)
		}
		descent, _ := c.SGDStep(v(10, 20), nil, v(3, 4), eager.Scalar(0.5), eager.SGDOptions{WeightDecay: 0.1})

		for name, row := range map[string]struct {
			got  *eager.Tensor
			want []float64
		}{
			"MatMul":       {c.MatMul(a, b), []float64{19, 22, 43, 50}},
			"MatMul aT":    {c.MatMulT(a, b, true, false), []float64{26, 30, 38, 44}},
			"MatMul bT":    {c.MatMulT(a, b, false, true), []float64{17, 23, 39, 53}},
			"MatMul aT bT": {c.MatMulT(a, b, true, true), []float64{23, 31, 34, 46}},
			"MatMul broadcast": {c.MatMul(c.Reshape(a, 2, 1, 1, 2), c.Reshape(b, 2, 2, 1)),
				[]float64{17, 23, 39, 53}},
			"MatMul of no depth": {c.MatMul(c.Fill(dtype, 1, 2, 1, 0), c.Fill(dtype, 1, 0, 2)), []float64{0, 0, 0, 0}},
			"Softmax":            {c.Softmax(odds, -1), []float64{0.25, 0.75, 0.5, 0.5}},
			"Softmax of columns": {c.Softmax(m(2, 0, 1000, ln3, -inf), 0), []float64{0.25, 1, 0.75, 0}},
			"LogSoftmax":         {c.LogSoftmax(m(2, 0, ln3, 1000, 0), 1), []float64{-2 * ln2, ln3 - 2*ln2, 0, -1000}},
			"uint8 labels": {c.SparseSoftmaxCrossEntropy(odds, eager.FromSlice([]uint8{0, 1})),
				[]float64{2 * ln2, ln2}},
			"int32 labels": {c.SparseSoftmaxCrossEntropy(odds, eager.FromSlice([]int32{1, 0})),
				[]float64{2*ln2 - ln3, ln2}},
			"one int64 label": {c.SparseSoftmaxCrossEntropy(v(0, 1000), eager.Scalar[int64](0)), []float64{1000}},
			"SigmoidCrossEntropy": {c.SigmoidCrossEntropy(v(0, ln3, -200, inf, -inf), v(0.3, 0, 1, 1, 0)),
				[]float64{ln2, 2 * ln2, 200, 0, 0}},
			"LayerNorm":          {c.LayerNorm(m(2, 1, 7, 5, 5), v(5, 10), v(1, 2), 16), []float64{-2, 8, 1, 2}},
			"LayerNorm two axes": {c.LayerNorm(m(2, 0, 0, 2, 2), a, b, 0), []float64{4, 4, 10, 12}},
			"RMSNorm":            {c.RMSNorm(m(1, 1, 7), v(6, 12), 11), []float64{1, 14}},
			"Adam":               {adamStep(3, 0, false, 2), []float64{10 - move, 2, 6.5}},
			"Adam with L2":       {adamStep(2, 0.1, false, 2), []float64{10 - move, 2, 6.5}},
			"AdamW":              {adamStep(3, 0.1, true, 2), []float64{9.5 - move, 2, 6.5}},
			"Adam, late":         {adamStep(3, 0, false, 1<<40), []float64{10 - 1/(math.Sqrt(6.5)+0.25), 2, 6.5}},
			"SGD":                {descent, []float64{8, 17}},
			"SGD with momentum":  {sgdStep(eager.SGDOptions{Momentum: 0.5}), []float64{7.5, 5}},
			"SGD with Nesterov":  {sgdStep(eager.SGDOptions{Momentum: 0.5, Nesterov: true}), []float64{7.25, 5}},
		} {
			t.Run(name+"/"+dtype.String(), func(t *testing.T) { expectDense(t, row.got, row.want...) })
		}
	}
}

// denseCase is an op on random floats. The first input has a batch of rows, and so
// have the others up to batched.
type denseCase struct {
	name    string
	apply   func(c *eager.Context, in []*eager.Tensor) *eager.Tensor
	shapes  [][]int
	batched int
}

func denseCases(rows, width int) []denseCase {
	type tensors = []*eager.Tensor
	product := func(transposeA, transposeB bool) func(*eager.Context, tensors) *eager.Tensor {
		return func(c *eager.Context, in tensors) *eager.Tensor {
			return c.MatMulT(in[0], in[1], transposeA, transposeB)
		}
	}
	layerNorm := func(c *eager.Context, in tensors) *eager.Tensor { return c.LayerNorm(in[0], in[1], in[2], 0.1) }
	groupNorm := func(c *eager.Context, in tensors) *eager.Tensor { return c.GroupNorm(in[0], in[1], in[2], 2, 0.1) }
	return []denseCase{
		{"MatMul", product(false, false), [][]int{{rows, 3}, {3, width}}, 1},
		{"MatMul linear", product(false, true), [][]int{{rows, 3}, {width, 3}}, 1},
		{"MatMul sequence", product(false, false), [][]int{{rows, 2, 3}, {3, width}}, 1},
		{"MatMul linear sequence", product(false, true), [][]int{{rows, 2, 3}, {width, 3}}, 1},
		{"MatMul aT by matrix", product(true, false), [][]int{{rows, 3, 2}, {3, width}}, 1},
		{"MatMul aT bT", product(true, true), [][]int{{rows, 3, 2}, {rows, width, 3}}, 2},
		{"MatMul broadcast", product(false, false), [][]int{{rows, 1, 2, 3}, {2, 3, width}}, 1},
		{"MatMul matrix by batch", func(c *eager.Context, in tensors) *eager.Tensor { return c.MatMul(in[1], in[0]) },
			[][]int{{rows, 3, width}, {2, 3}}, 1},
		{"Softmax", func(c *eager.Context, in tensors) *eager.Tensor {
			return c.Softmax(in[0], -1)
		}, [][]int{{rows, width}}, 1},
		{"Softmax inner", func(c *eager.Context, in tensors) *eager.Tensor {
			return c.Softmax(in[0], 1)
		}, [][]int{{rows, 3, width}}, 1},
		{"LogSoftmax", func(c *eager.Context, in tensors) *eager.Tensor {
			return c.LogSoftmax(in[0], -2)
		}, [][]int{{rows, 3, width}}, 1},
		{"SparseSoftmaxCrossEntropy", func(c *eager.Context, in tensors) *eager.Tensor {
			return c.SparseSoftmaxCrossEntropy(in[0], c.ArgMax(c.Sin(c.Scale(in[0], 5)), -1))
		}, [][]int{{rows, 2, width}}, 1},
		{"SigmoidCrossEntropy", func(c *eager.Context, in tensors) *eager.Tensor {
			return c.SigmoidCrossEntropy(in[0], in[1])
		},
			[][]int{{rows, width}, {rows, width}}, 2},
		{"LayerNorm", layerNorm, [][]int{{rows, width}, {width}, {width}}, 1},
		{"LayerNorm two axes", layerNorm, [][]int{{rows, 2, width}, {2, width}, {2, width}}, 1},
		{"GroupNorm", groupNorm, [][]int{{rows, 2, 3, 6}, {6}, {6}}, 1},
		{"GroupNorm of rows", groupNorm, [][]int{{rows, 6}, {6}, {6}}, 1},
		{"RMSNorm", func(c *eager.Context, in tensors) *eager.Tensor {
			return c.RMSNorm(in[0], in[1], 0.1)
		}, [][]int{{rows, width}, {width}}, 1},
		{"RandomUniformLike", func(c *eager.Context, in tensors) *eager.Tensor {
			return c.Mul(in[0], c.RandomUniformLike(eager.FromSlice([]int64{1, 2}), in[0]))
		}, [][]int{{rows, width}}, 1},
		{"RandomNormalLike", func(c *eager.Context, in tensors) *eager.Tensor {
			return c.Mul(in[0], c.RandomNormalLike(eager.FromSlice([]int64{1, 2}), in[0]))
		}, [][]int{{rows, width}}, 1},
	}
}

func (d denseCase) inputs(seed uint64) []*eager.Tensor {
	r := rand.New(rand.NewPCG(seed, 0))
	in := make([]*eager.Tensor, len(d.shapes))
	for i, shape := range d.shapes {
		in[i] = denseRandom(r, shape...)
	}
	return in
}

func (d denseCase) sharded(c *eager.Context, in []*eager.Tensor) *eager.Tensor {
	in = slices.Clone(in)
	for i := range d.batched {
		in[i] = parallel.Shard(c, in[i])
	}
	return d.apply(c, in)
}

// loss is not linear in the op's output, so that second derivatives reach every term.
func (d denseCase) loss(c *eager.Context, in []*eager.Tensor) *eager.Tensor {
	return parallel.Sum(c, c.Sin(d.sharded(c, in)))
}

// slope returns the loss's derivative in a direction, by reverse mode.
func (d denseCase) slope(c *eager.Context, in, direction []*eager.Tensor) *eager.Tensor {
	var recording tape.Tape
	var loss *eager.Tensor
	recording.Watch(tape.Sources(in)...)
	recording.Record(c, func() { loss = d.loss(c, in) })
	grads, err := recording.Gradient(c, loss, tape.Sources(in)...)
	if err != nil {
		return eager.Fail(err)
	}
	total := eager.Constant(loss.DType(), 0)
	for i, g := range grads {
		total = c.Add(total, c.Sum(c.Mul(g, direction[i])))
	}
	return total
}

func TestDenseDerivativesMatchFiniteDifferences(t *testing.T) {
	// Four devices leave one without rows.
	for _, c := range []*eager.Context{eager.NewContext(), denseDevices(t, 2), denseDevices(t, 4)} {
		for _, d := range denseCases(3, 4) {
			t.Run(d.name, func(t *testing.T) {
				in, direction := d.inputs(1), d.inputs(2)
				sources, options := tape.Sources(in), tape.CheckOptions{Elements: 12}
				expectDense(t, parallel.AllGather(c, d.sharded(c, in)),
					denseValues(t, d.apply(eager.NewContext(), in))...)
				loss := func(c *eager.Context) *eager.Tensor { return d.loss(c, in) }
				if err := tape.Check(c, sources, loss, options); err != nil {
					t.Errorf("first derivative: %v", err)
				}
				slope := func(c *eager.Context) *eager.Tensor { return d.slope(c, in, direction) }
				if err := tape.Check(c, sources, slope, options); err != nil {
					t.Errorf("second derivative: %v", err)
				}
				// Forward mode, an input at a time, adds up to reverse mode.
				total := eager.Scalar(0.0)
				for i := range in {
					_, tangents, err := tape.JVP(c, sources[i:i+1], direction[i:i+1],
						func(c *eager.Context) []*eager.Tensor {
							return []*eager.Tensor{d.loss(c, in)}
						})
					if err != nil {
						t.Fatal(err)
					}
					total = c.Add(total, tangents[0])
				}
				expectDense(t, total, denseValues(t, d.slope(c, in, direction))...)
			})
		}
	}
}

func TestDenseOpsTakeUnknownAndZeroSizes(t *testing.T) {
	c := eager.NewContext()
	for _, d := range denseCases(-1, 4) {
		var specs []eager.Spec
		var empty []*eager.Tensor
		for _, shape := range d.shapes {
			specs = append(specs, eager.Spec{DType: eager.Float32, Shape: shape})
			empty = append(empty, c.Fill(eager.Float32, 1, array.WithDim(shape, 0, max(shape[0], 0))...))
		}
		out, err := eager.NewFunction(d.name, func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
			return []*eager.Tensor{d.apply(c, in), d.slope(c, in, in)}, nil
		}).Infer(specs...)
		if err != nil {
			t.Fatalf("%s: %v", d.name, err)
		}
		if none := d.apply(c, empty).Shape(); out[0].Shape[0] != -1 ||
			!slices.Equal(none, array.WithDim(out[0].Shape, 0, 0)) {
			t.Errorf("%s gives %v for unknown rows, and %v for none", d.name, out[0], none)
		}
		expectDense(t, d.slope(c, empty, empty), 0)
	}
}

func TestDenseOpsRefuseBadInput(t *testing.T) {
	c := eager.NewContext()
	f := func(shape ...int) *eager.Tensor { return c.Fill(eager.Float32, 1, shape...) }
	n := func(value float64, shape ...int) *eager.Tensor { return c.Fill(eager.Int64, value, shape...) }
	good := eager.AdamOptions{Beta1: 0.9, Beta2: 0.99, Eps: 1e-8}
	adam := func(g, rate, step *eager.Tensor, o eager.AdamOptions) *eager.Tensor {
		_, _, v := c.AdamStep(f(2), f(2), f(2), g, rate, step, o)
		return v
	}
	sgd := func(m *eager.Tensor, o eager.SGDOptions) *eager.Tensor {
		w, _ := c.SGDStep(f(2), m, f(2), f(), o)
		return w
	}
	for kind, results := range map[error][]*eager.Tensor{
		eager.ErrShape: {
			c.MatMul(f(2, 3), f(4, 2)), c.MatMul(f(3), f(3, 2)), c.MatMul(f(2, 1, 1), f(3, 1, 1)),
			c.MatMulT(f(2, 3), f(3, 2), true, false),
			c.Softmax(f(2), 1), c.LogSoftmax(f(), 0), c.SparseSoftmaxCrossEntropy(f(2, 3), n(0, 3)),
			c.SparseSoftmaxCrossEntropy(f(), n(0)),
			c.SigmoidCrossEntropy(f(2, 1), f(2)), c.LayerNorm(f(2, 3), f(3), f(2, 3), 1),
			c.RMSNorm(f(3), f(), 1), c.RMSNorm(f(3), f(1, 3), 1),
			adam(f(3), f(), n(1), good), adam(f(2), f(2), n(1), good), adam(f(2), f(), n(1, 0), good),
			sgd(f(1), eager.SGDOptions{Momentum: 1}),
			c.RandomUniform(n(0, 4), eager.Float32), c.RandomNormal(n(0, 2), eager.Float32, -1),
		},
		eager.ErrDType: {
			c.MatMul(n(1, 1, 1), n(1, 1, 1)), c.MatMul(f(1, 1), c.Fill(eager.Float64, 1, 1, 1)), c.Softmax(n(1, 2), 0),
			c.SparseSoftmaxCrossEntropy(f(2, 3), f(2)), c.SigmoidCrossEntropy(f(2), n(1, 2)),
			c.LayerNorm(f(3), f(3), n(1, 3), 1),
			adam(f(2), n(1), n(1), good), adam(f(2), f(), f(), good), c.RandomUniform(f(2), eager.Float32),
			c.RandomNormalLike(n(0, 2), n(0, 2)),
			eager.Fail(c.Assert(f(), "")),
		},
		eager.ErrValue: {
			c.SparseSoftmaxCrossEntropy(f(2, 3), n(3, 2)), c.SparseSoftmaxCrossEntropy(f(2, 3), n(-1, 2)),
			c.SparseSoftmaxCrossEntropy(f(2, 0), n(0, 2)),
			c.RMSNorm(f(3), f(3), -1), c.LayerNorm(f(3), f(3), f(3), math.NaN()),
			adam(f(2), f(), n(0), good), adam(f(2), f(), n(1), eager.AdamOptions{}),
			adam(f(2), f(), n(1), eager.AdamOptions{Beta2: 1, Eps: 1}),
			adam(f(2), f(), n(1), eager.AdamOptions{Eps: 1, WeightDecay: math.Inf(1)}),
			sgd(nil, eager.SGDOptions{Momentum: 1}),
			sgd(f(2), eager.SGDOptions{}), sgd(nil, eager.SGDOptions{Nesterov: true}),
			sgd(f(2), eager.SGDOptions{Momentum: -1}),
		},
	} {
		for i, result := range results {
			if !errors.Is(result.Err(), kind) {
				t.Errorf("case %d of %q: got %v", i, kind, result.Err())
			}
		}
	}
	if adam(nil, nil, nil, good).Err() == nil || c.LayerNorm(f(3), nil, nil, 1).Err() == nil ||
		c.Assert(nil, "") == nil {
		t.Error("a nil tensor was accepted")
	}
}

func TestABadLabelIsNamedWithItsRowInTheWholeBatch(t *testing.T) {
	const rows, classes, bad = 2000, 10, 1777
	numbers := make([]int32, rows)
	numbers[bad] = 12
	c := denseDevices(t, 3)
	logits, labels := c.Fill(eager.Float32, 0, rows, classes), eager.FromSlice(numbers)
	// Nothing uses the loss itself here, so the plan may run only its gradient.
	gradient := eager.NewFunction("gradient", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		var recording tape.Tape
		var loss *eager.Tensor
		recording.Watch(in[0])
		recording.Record(c, func() { loss = parallel.Sum(c, c.SparseSoftmaxCrossEntropy(in[0], in[1])) })
		return recording.Gradient(c, loss, in[0])
	})
	_, traced := c.Call(gradient, parallel.Shard(c, logits), parallel.Shard(c, labels))
	for _, err := range []error{
		c.SparseSoftmaxCrossEntropy(logits, labels).Err(),
		c.SparseSoftmaxCrossEntropy(parallel.Shard(c, logits), parallel.Shard(c, labels)).Err(),
		traced,
	} {
		if !errors.Is(err, eager.ErrValue) || !strings.Contains(err.Error(), "label 12 in row 1777") {
			t.Errorf("got %v", err)
		}
	}
}

func TestRandomOpsFollowTheirKeyAndDistribution(t *testing.T) {
	const n = 40_000
	c := eager.NewContext()
	key := func(words ...int64) *eager.Tensor { return eager.FromSlice(words) }
	// These are from NumPy's Philox generator.
	expectDense(t, c.RandomUniform(key(42, 7), eager.Float64, 2), 0.18679404565457447, 0.5581283214608338)
	expectDense(t, c.RandomUniform(key(42, 7, 3), eager.Float32), 0.558128297328949)
	for _, dtype := range []eager.DType{eager.Float32, eager.Float64} {
		u := c.RandomUniform(key(1, 0), dtype, n)
		z, next := c.RandomNormal(key(1, 0), dtype, n), c.RandomNormal(key(1, 1), dtype, n)
		for i, moment := range []struct {
			of             *eager.Tensor
			mean, variance float64
		}{
			{u, 1. / 2, 1. / 12}, {c.Square(u), 1. / 3, 4. / 45}, {z, 0, 1}, {c.Square(z), 1, 2},
			{c.Square(c.Square(z)), 3, 96},
			{c.Mul(u, z), 0, 1. / 3}, {c.Mul(z, next), 0, 1},
		} {
			got := denseValues(t, c.Mean(moment.of))[0]
			if !(math.Abs(got-moment.mean) < 4*math.Sqrt(moment.variance/n)) {
				t.Errorf("%v moment %d is %v, not %v", dtype, i, got, moment.mean)
			}
		}
	}
}

func TestAnIgnoredAssertOnAnyDeviceFailsTheStep(t *testing.T) {
	c := denseDevices(t, 3)
	count := eager.NewVariable("count", eager.Scalar(0.0))
	body := func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		_ = c.Assert(parallel.Shard(c, in[0]), "100% sure")
		return nil, c.Assign(count, c.AddScalar(c.Read(count), 1))
	}
	f := eager.NewFunction("step", body)
	for _, cond := range [][]bool{{true, true}, {true, true, true, false}} {
		in := []*eager.Tensor{eager.FromSlice(cond)}
		_, traced := c.Call(f, in...)
		for _, err := range []error{traced, c.Transaction(func() error { _, err := body(c, in); return err })} {
			failed := errors.Is(err, eager.ErrAssertion) && strings.Contains(err.Error(), "100% sure")
			if failed != slices.Contains(cond, false) {
				t.Errorf("%v: got %v", cond, err)
			}
		}
	}
	expectDense(t, c.Read(count), 2)
}
