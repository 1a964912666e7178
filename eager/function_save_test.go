package eager_test

import (
	"bytes"
	"errors"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
)

// savedScale is a user's op on float64: Factor times its input.
type savedScale struct {
	Factor float64
	Notes  []string `json:",omitempty"`
	OnEval func()   `json:"-"`
	secret int
}

func (savedScale) Name() string                                { return "SavedScale" }
func (savedScale) Infer(in []eager.Spec) ([]eager.Spec, error) { return in, nil }

func (o savedScale) Eval(_ *eager.Env, in, out []eager.Buffer) error {
	if o.OnEval != nil {
		o.OnEval()
	}
	for i, x := range eager.Data[float64](in[0]) {
		eager.Data[float64](out[0])[i] = o.Factor * x
	}
	return nil
}

func (o savedScale) VJP(c *eager.Context, _ eager.Application, upstream []*eager.Tensor) []*eager.Tensor {
	return c.Apply(o, upstream...)
}

// savedAdd takes the name of a built-in op.
type savedAdd struct{ savedScale }

func (*savedAdd) Name() string { return "Add" }

type savedTwin struct{ savedScale }

func savedUnary(body func(c *eager.Context, x *eager.Tensor) *eager.Tensor) *eager.Function {
	return eager.NewFunction("f", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		return []*eager.Tensor{body(c, in[0])}, nil
	})
}

func savedCall(c *eager.Context, f *eager.Function, in ...*eager.Tensor) *eager.Tensor {
	out, err := c.Call(f, in...)
	if err != nil {
		return eager.Fail(err)
	}
	return out[0]
}

func savedAndLoaded(t *testing.T, f *eager.Function, examples ...*eager.Tensor) (*eager.Function, []*eager.Variable) {
	t.Helper()
	var file bytes.Buffer
	if err := f.Save(&file, examples...); err != nil {
		t.Fatal(err)
	}
	loaded, variables, err := eager.LoadFunction(iotest.OneByteReader(&file), savedScale{Factor: 99}, &savedAdd{})
	if err != nil {
		t.Fatal(err)
	}
	return loaded, variables
}

func savedVersion1(t testing.TB) []byte {
	file, err := os.ReadFile("testdata/function_v1.safetensors")
	if err != nil {
		t.Fatal(err)
	}
	return file
}

// savedLayer is the function in the version 1 file: 3·relu(x·wᵀ + b), and its sum by
// rows as float32. It counts its calls.
func savedLayer() (*eager.Function, []*eager.Variable) {
	w := eager.NewVariable("w", denseOf([]int{2, 2}, 1, 2, 3, 4))
	calls := eager.NewVariable("calls", eager.Scalar[int64](7))
	b := denseOf(nil, 10, -10)
	return eager.NewFunction("layer", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		_ = c.Assert(c.IsFinite(in[0]), "x is finite")
		y := c.Apply(savedScale{Factor: 3}, c.Relu(c.Add(c.MatMulT(in[0], c.Read(w), false, true), b)))[0]
		return []*eager.Tensor{y, c.Cast(c.Sum(y, 1), eager.Float32)},
			c.Assign(calls, c.Add(c.Read(calls), eager.Scalar[int64](1)))
	}), []*eager.Variable{w, calls}
}

func expectSavedLayer(t *testing.T, f *eager.Function, variables []*eager.Variable) {
	t.Helper()
	if len(variables) != 2 || variables[0].Name() != "w" || variables[1].Name() != "calls" || f.Name() != "layer" {
		t.Fatalf("%s has the variables %v", f.Name(), variables)
	}
	x := denseOf([]int{3, 2}, 1, 1, 2, 2, -20, 0)
	for _, c := range []*eager.Context{eager.NewContext(), denseDevices(t, 4)} {
		out, err := c.Call(f, parallel.Shard(c, x))
		if err != nil || out[1].DType() != eager.Float32 {
			t.Fatal(out, err)
		}
		expectDense(t, parallel.AllGather(c, out[0]), 39, 0, 48, 12, 0, 0)
		expectDense(t, parallel.AllGather(c, out[1]), 39, 60, 0)
		_, grads, err := tape.Gradient(c, variables[:1], func(c *eager.Context) *eager.Tensor {
			return parallel.Sum(c, savedCall(c, f, parallel.Shard(c, x)))
		})
		if err != nil {
			t.Fatal(err)
		}
		expectDense(t, grads[0], 9, 9, 6, 6)
	}
	c := eager.NewContext()
	for kind, in := range map[error][]*eager.Tensor{
		eager.ErrAssertion: {denseOf([]int{1, 2}, 0, math.NaN())},
		eager.ErrShape:     {x, x},
		eager.ErrDType:     {c.Cast(x, eager.Float32)},
	} {
		if _, err := c.Call(f, in...); !errors.Is(err, kind) {
			t.Errorf("got %v, want %v", err, kind)
		}
	}
	expectDense(t, c.Read(variables[1]), 7+4)
}

func TestASavedFunctionRunsAndTrainsOnAnyBatchAndDevices(t *testing.T) {
	original, variables := savedLayer()
	loaded, copies := savedAndLoaded(t, original, denseOf([]int{1, 2}, 0, 0))
	expectSavedLayer(t, loaded, copies)
	expectDense(t, eager.NewContext().Read(variables[1]), 7)
	_, again := savedAndLoaded(t, loaded, denseOf([]int{1, 2}, 0, 0))
	expectDense(t, eager.NewContext().Read(again[1]), 11)
}

func TestAVersion1FunctionStillLoads(t *testing.T) {
	f, variables, err := eager.LoadFunction(bytes.NewReader(savedVersion1(t)), savedScale{})
	if err != nil {
		t.Fatal(err)
	}
	expectSavedLayer(t, f, variables)
}

func TestDenseOpsAndTheirGradientsSurviveSaving(t *testing.T) {
	c := eager.NewContext()
	for i, d := range denseCases(2, 4) {
		f := eager.NewFunction(d.name, func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
			return []*eager.Tensor{d.slope(c, in, in)}, nil
		})
		loaded, _ := savedAndLoaded(t, f, d.inputs(1)...)
		in := denseCases(5, 4)[i].inputs(2)
		expectDense(t, savedCall(c, loaded, in...), denseValues(t, d.slope(c, in, in))...)
	}
}

func TestSavingKeepsEveryDTypeAndAwkwardName(t *testing.T) {
	c := eager.NewContext()
	names := []string{"", "", "__metadata__", "constant/0", "é\"\n", "#1"}
	var variables []*eager.Variable
	dtypes := []eager.DType{eager.Float32, eager.Float64, eager.Int32, eager.Int64, eager.Uint8, eager.Bool}
	for i, dtype := range dtypes {
		variables = append(variables, eager.NewVariable(names[i], c.Fill(dtype, 1, i)))
	}
	f, copies := savedAndLoaded(t, savedUnary(func(c *eager.Context, x *eager.Tensor) *eager.Tensor {
		for _, v := range variables {
			c.Read(v)
		}
		return c.Add(c.Apply(&savedAdd{savedScale{Factor: 2, Notes: []string{}}}, x)[0], denseOf(nil, 1, math.Inf(-1)))
	}), eager.Scalar(1.0))
	expectDense(t, savedCall(c, f, eager.Scalar(5.0)), 11, math.Inf(-1))
	for i, v := range variables {
		if copies[i].Name() != v.Name() || copies[i].DType() != v.DType() {
			t.Errorf("%q of %v came back as %q of %v", v.Name(), v.DType(), copies[i].Name(), copies[i].DType())
		}
		expectDense(t, c.Read(copies[i]), slices.Repeat([]float64{1}, i)...)
	}
}

func TestSaveRefusesWhatItCannotKeep(t *testing.T) {
	applying := func(ops ...eager.Op) *eager.Function {
		return savedUnary(func(c *eager.Context, x *eager.Tensor) *eager.Tensor {
			for _, o := range ops {
				x = c.Apply(o, x)[0]
			}
			return x
		})
	}
	reading := func(v *eager.Variable) *eager.Function {
		return savedUnary(func(c *eager.Context, _ *eager.Tensor) *eager.Tensor { return c.Read(v) })
	}
	total := eager.NewVariable("total", eager.Scalar(0.0))
	for cause, f := range map[string]*eager.Function{
		".OnEval does not survive": applying(savedScale{OnEval: func() {}}),
		".secret does not survive": applying(savedScale{secret: 1}),
		".Notes does not survive":  applying(savedScale{Notes: []string{"\xff"}}),
		"NaN":                      applying(savedScale{Factor: math.NaN()}),
		"have that name":           applying(savedScale{}, savedTwin{}),
		"not UTF-8":                reading(eager.NewVariable("\xff", eager.Scalar(0.0))),
		"is parallel":              reading(eager.NewVariable("v", parallel.DeviceIDs(denseDevices(t, 2)))),
		"has no body":              new(eager.Function),
		"results change": savedUnary(func(c *eager.Context, x *eager.Tensor) *eager.Tensor {
			return c.Scale(x, 1/float64(x.Shape()[0]))
		}),
		"batch size is unknown": savedUnary(func(c *eager.Context, x *eager.Tensor) *eager.Tensor {
			_ = c.Assign(total, eager.Scalar(float64(x.Shape()[0])))
			return x
		}),
	} {
		var file bytes.Buffer
		err := f.Save(&file, denseOf(nil, 1, 2))
		if err == nil || !strings.Contains(err.Error(), cause) || file.Len() > 0 {
			t.Errorf("%s: wrote %d bytes, and got %v", cause, file.Len(), err)
		}
	}
	closed, w := io.Pipe()
	closed.Close()
	if err := applying().Save(w, eager.Scalar(1.0)); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("writing to a closed pipe: %v", err)
	}
}

func TestSavingNeverChangesAGradientSilently(t *testing.T) {
	type tensors = []*eager.Tensor
	first := func(out tensors, err error) *eager.Tensor {
		if err != nil {
			return eager.Fail(err)
		}
		return out[0]
	}
	w, x := eager.NewVariable("w", eager.Scalar(3.0)), eager.Scalar(2.0)
	var leaked *eager.Tensor
	custom := func(c *eager.Context, x *eager.Tensor) *eager.Tensor { // w·x, claiming a slope of 1 in x
		return first(tape.Custom(c, tensors{x}, func(c *eager.Context, in tensors) tensors {
			leaked = in[0]
			return tensors{c.Mul(in[0], c.Read(w))}
		}, func(_ *eager.Context, _ eager.Application, upstream tensors) tensors { return upstream }))
	}
	recompute := func(c *eager.Context, f func() *eager.Tensor) *eager.Tensor {
		return first(tape.Recompute(c, func(*eager.Context) tensors { return tensors{f()} }))
	}
	lost := math.NaN()
	for name, row := range map[string]struct {
		body     func(c *eager.Context, x *eager.Tensor) *eager.Tensor
		ofX, ofW float64
	}{
		"custom": {custom, lost, 2},
		"custom, recomputed": {func(c *eager.Context, x *eager.Tensor) *eager.Tensor {
			return recompute(c, func() *eager.Tensor { return custom(c, x) })
		}, lost, 2},
		"detached": {func(c *eager.Context, x *eager.Tensor) *eager.Tensor {
			custom(c, x)
			return c.Add(c.Mul(leaked, c.Read(w)), x)
		}, 1, 2},
		"recomputed twice": {func(c *eager.Context, x *eager.Tensor) *eager.Tensor {
			return recompute(c, func() *eager.Tensor {
				return c.Mul(c.Mul(x, c.StopGradient(x)), recompute(c, func() *eager.Tensor {
					return c.Mul(x, c.Read(w))
				}))
			})
		}, 24, 8},
	} {
		t.Run(name, func(t *testing.T) {
			c := eager.NewContext()
			f, variables := savedAndLoaded(t, savedUnary(row.body), x)
			for source, want := range map[tape.Source]float64{x: row.ofX, variables[0]: row.ofW} {
				var recording tape.Tape
				var y *eager.Tensor
				recording.Watch(source)
				recording.Record(c, func() { y = savedCall(c, f, x) })
				_, forward, err := tape.JVP(c, []tape.Source{source}, tensors{eager.Scalar(1.0)},
					func(c *eager.Context) tensors {
						return tensors{savedCall(c, f, x)}
					})
				for _, got := range (tensors{first(recording.Gradient(c, y, source)), first(forward, err)}) {
					if !math.IsNaN(want) {
						expectDense(t, got, want)
					} else if got.Err() == nil || !strings.Contains(got.Err().Error(), "custom gradient") {
						t.Errorf("a lost gradient gave %v", got)
					}
				}
			}
		})
	}
}

func TestASavedBatchMeanIsNotTakenPerDevice(t *testing.T) {
	x, c := denseOf(nil, 1, 2, 6), denseDevices(t, 2)
	f, _ := savedAndLoaded(t, savedUnary(func(c *eager.Context, x *eager.Tensor) *eager.Tensor {
		return c.Sub(x, parallel.Mean(c, x))
	}), x)
	expectDense(t, savedCall(c, f, x), -2, -1, 3)
	if err := savedCall(c, f, parallel.Shard(c, x)).Err(); !errors.Is(err, eager.ErrPlacement) {
		t.Errorf("got %v", err)
	}
}

func TestImageAndSequenceModelsSurviveSaving(t *testing.T) {
	type tensors = []*eager.Tensor
	for _, d := range []denseCase{
		{"convolution", func(c *eager.Context, in tensors) *eager.Tensor {
			x := c.Relu(c.Conv2D(c.Pad(in[0], 1, 1, 1), in[1], eager.ConvOptions{Padding: [2]int{1, 1}}))
			window := eager.PoolOptions{Window: [2]int{2, 2}}
			return c.Flatten(c.Concat(-1, c.MaxPool2D(x, window), c.AvgPool2D(x, window)), 1)
		}, [][]int{{-1, 4, 4, 2}, {3, 2, 3, 3}}, 1},
		{"attention", func(c *eager.Context, in tensors) *eager.Tensor {
			x := c.SelfAttention(c.Gelu(c.Gather(in[1], c.ArgMax(in[0], -1), 0)), 2, true)
			halves := c.Split(c.Transpose(c.Add(x, in[0]), 0, 2, 1), 1, 2, 2)
			return c.LogSumExp(c.CumSum(c.Maximum(halves[0], c.Clip(halves[1], -1, 1)), 1), 2)
		}, [][]int{{-1, 3, 4}, {4, 12}}, 1},
	} {
		c, shape := eager.NewContext(), d.shapes[0]
		shape[0] = 1
		loaded, _ := savedAndLoaded(t, eager.NewFunction(d.name, func(c *eager.Context, in tensors) (tensors, error) {
			return tensors{d.slope(c, in, in)}, nil
		}), d.inputs(1)...)
		shape[0] = 3
		in := d.inputs(2)
		expectDense(t, savedCall(c, loaded, in...), denseValues(t, d.slope(c, in, in))...)
	}
}

func TestSavingDuringTrainingSeesOneStep(t *testing.T) {
	a, b := eager.NewVariable("a", eager.Scalar(0.0)), eager.NewVariable("b", eager.Scalar(0.0))
	step := savedUnary(func(c *eager.Context, x *eager.Tensor) *eager.Tensor {
		_ = c.Assign(a, c.Add(c.Read(a), x))
		_ = c.Assign(b, c.Sub(c.Read(b), x))
		return c.Add(c.Read(b), c.Read(a))
	})
	one := eager.Scalar(1.0)
	var trainer sync.WaitGroup
	defer trainer.Wait()
	trainer.Go(func() {
		c := eager.NewContext()
		for range 3000 {
			expectDense(t, savedCall(c, step, one), 0)
		}
	})
	for range 30 {
		loaded, _ := savedAndLoaded(t, step, one)
		expectDense(t, savedCall(eager.NewContext(), loaded, one), 0)
	}
}
