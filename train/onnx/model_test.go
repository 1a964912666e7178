package onnx_test

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/tape"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx"
	"github.com/pdev/pdev/train/optim"
)

// classifier is a small CNN as PyTorch exports one, with a shape that it computes.
func classifier() *graph {
	return newGraph().input("x", eager.Float32, -1, 2, 6, 6).output("logits").
		stored("conv.weight", random(1, 3, 2, 3, 3)).stored("fc.weight", random(2, 4, 27)).
		stored("fc.bias", random(3, 4)).
		stored("bn.weight", random(4, 3)).stored("bn.bias", random(5, 3)).stored("m", random(6, 3)).
		stored("v", floats(0.5, 1, 2)).
		stored("first", ints(0)).stored("rest", ints(-1)).
		node("a = Conv x conv.weight", attrs{"pads": []int{1, 1, 1, 1}}).
		nodes("b = BatchNormalization a bn.weight bn.bias m v; c = Relu b").
		node("d = MaxPool c", attrs{"kernel_shape": []int{2, 2}, "strides": []int{2, 2}}).
		nodes("shape = Shape d; rows = Gather shape first").node("flat = Concat rows rest", attrs{"axis": 0}).
		nodes("features = Reshape d flat; w = Transpose fc.weight; e = MatMul features w; logits = Add fc.bias e")
}

// twin is the classifier, written by hand.
type twin struct{ Conv, Gain, Shift, Weight, Bias *nn.Parameter }

func newTwin() *twin {
	p := func(t *tensor) *nn.Parameter { return nn.NewParameter("", t) }
	return &twin{p(random(1, 3, 2, 3, 3)), p(random(4, 3)), p(random(5, 3)), p(random(2, 4, 27)), p(random(3, 4))}
}

func (m *twin) features(p *nn.Pass, x *tensor) *tensor {
	x = p.Conv2D(p.Transpose(x, 0, 2, 3, 1), m.Conv.Value(p), eager.ConvOptions{Padding: [2]int{1, 1}})
	x = p.Div(p.Sub(x, random(6, 3)), p.Sqrt(p.AddScalar(floats(0.5, 1, 2), 1e-5)))
	x = p.MaxPool2D(p.Relu(p.Add(p.Mul(x, m.Gain.Value(p)), m.Shift.Value(p))), eager.PoolOptions{Window: [2]int{2, 2}})
	return p.Flatten(p.Transpose(x, 0, 3, 1, 2), 1)
}

func (m *twin) Forward(p *nn.Pass, x *tensor) *tensor {
	return p.Add(p.MatMulT(m.features(p, x), m.Weight.Value(p), false, true), m.Bias.Value(p))
}

func TestConcurrentRunsOfManySizesGiveTheTwinsOutputs(t *testing.T) {
	m, dev := classifier().load(t), newDevice(t, 3)
	got, errs := make([]tensors, 8), make([]error, 8)
	var group sync.WaitGroup
	for i := range got {
		group.Go(func() { got[i], errs[i] = m.Run(dev.Context(), tensors{"x": random(7, 1+i%4*2, 2, 6, 6)}) })
	}
	group.Wait()
	for i, outputs := range got {
		expect.Must(0, errs[i])
		wantNear(t, "the logits", outputs["logits"],
			newTwin().Forward(nn.Evaluation(eager.NewContext()), random(7, 1+i%4*2, 2, 6, 6)))
	}
}

func TestTrainingMatchesTheTwinAndIsSaved(t *testing.T) {
	x, labels := random(7, 7, 2, 6, 6), ints(0, 1, 2, 3, 0, 1, 2)
	steps := func(t *testing.T, model nn.Module, devices int, eagerly bool) (losses []float64) {
		trainer := expect.Must(train.New(newDevice(t, devices), model,
			train.Config{Optimizer: optim.SGD{Rate: 0.05}, Eager: eagerly}))
		for range 3 {
			losses = append(losses, expect.Must(trainer.Step(x, labels)))
		}
		return losses
	}
	byHand := newTwin()
	want := steps(t, byHand, 1, false)
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		for _, devices := range []int{1, 3} {
			m, c := classifier().load(t), eager.NewContext()
			before := run(t, m, c, tensors{"x": x})["logits"]
			expect.Near(t, "the losses", steps(t, m, devices, eagerly), want, 1e-5)
			var file bytes.Buffer
			m.Metadata["tuned"] = "yes"
			expect.Must(0, m.Save(&file))
			saved := expect.Must(loadBytes(file.Bytes()))
			for _, tuned := range []*onnx.Model{m, saved} {
				wantClose(t, "the tuned logits", run(t, tuned, c, tensors{"x": x})["logits"],
					byHand.Forward(nn.Evaluation(c), x), 1e-4, 1e-4)
			}
			change := expect.Must(c.Max(c.Abs(c.Sub(before, byHand.Forward(nn.Evaluation(c), x)))).Item())
			if !(change > 0.1) || saved.Metadata["tuned"] != "yes" {
				t.Errorf("the logits changed by %v, and the metadata is %v", change, saved.Metadata)
			}
		}
	})
}

func TestACutModelTakesANewHeadAndIsExported(t *testing.T) {
	whole := classifier().load(t)
	body, err := whole.Cut("features")
	if err != nil {
		t.Fatal(err)
	}
	names := slices.Sorted(maps.Keys(body.Parameters))
	if got := fmt.Sprint(body.Outputs(), names); got != "[float32[? 27]] [bn.bias bn.weight conv.weight]" ||
		body.Parameters["bn.bias"] != whole.Parameters["bn.bias"] {
		t.Errorf("the cut model has %s, or parameters of its own", got)
	}
	c, x := eager.NewContext(), random(7, 5, 2, 6, 6)
	var file bytes.Buffer
	expect.Must(0, body.Save(&file))
	wantNear(t, "the features", run(t, expect.Must(loadBytes(file.Bytes())), c, tensors{"x": x})["features"],
		newTwin().features(nn.Evaluation(c), x))

	model := nn.Sequential{body, nn.NewLinear(nn.NewInitializer(1), 27, 2)}
	file.Reset()
	expect.Must(0, onnx.ExportModel(&file, model, onnx.ExportOptions{}, random(1, 1, 2, 6, 6)))
	wantExport(t, file.Bytes(), x, model.Forward(nn.Evaluation(c), x))

	_, err = whole.Cut("feature")
	expect.Error(t, err, `no value "feature"`)
	_, err = whole.Cut()
	expect.Error(t, err, "no output")
}

func TestRunNamesWhatIsWrongWithItsInputs(t *testing.T) {
	m, c := newGraph().input("x", eager.Float32, 1, 3).node("y = Relu x").output("y").load(t), eager.NewContext()
	for want, inputs := range map[string]tensors{
		`takes the inputs ["x"], and was given ["z"]`:       {"z": random(1, 1, 3)},
		`is float32[1 3], and was given int64[3]`:           {"x": ints(1, 2, 3)},
		`given float32[2 3]; for other batch sizes, export`: {"x": random(1, 2, 3)},
	} {
		_, err := m.Run(c, inputs)
		expect.Error(t, err, want)
	}
}

func TestAnInputReplacesItsInitializer(t *testing.T) {
	m := newGraph().input("x", eager.Float32, 2).input("w", eager.Float32, 2).input("b", eager.Float32, 2).
		stored("w", floats(2, 3)).stored("b", floats(1, 1)).nodes("h = Mul x w; y = Add h b").output("y").load(t)
	c, x := eager.NewContext(), floats(1, 10)
	for range 2 {
		wantNear(t, "as stored", run(t, m, c, tensors{"x": x})["y"], floats(3, 31))
		wantNear(t, "with w", run(t, m, c, tensors{"x": x, "w": floats(5, 6)})["y"], floats(6, 61))
		wantNear(t, "with b", run(t, m, c, tensors{"x": x, "b": floats(5, 6)})["y"], floats(7, 36))
	}
	_, err := m.Run(c, tensors{"x": x, "h": x})
	expect.Error(t, err, `was given ["h", "x"]`)
}

func TestInspectCountsQuantizedWeights(t *testing.T) {
	c := eager.NewContext()
	g := newGraph().input("ids", eager.Int64, -1).output("y").
		stored("table_quantized", c.Fill(eager.Uint8, 1, 10, 4)).stored("table_scale", number(1)).
		stored("w_quantized", c.Fill(eager.Uint8, 1, 4, 3)).stored("w_scale", random(1, 3)).
		stored("w_zero_point", c.Fill(eager.Uint8, 1, 3)).stored("bias", random(1, 3)).
		nodes(`a = Gather table_quantized ids; b = DequantizeLinear a table_scale; q s z = DynamicQuantizeLinear b;
			h = MatMulInteger q w_quantized z w_zero_point; both = Mul s w_scale; i = Mul h both; y = Add i bias`)
	path := filepath.Join(t.TempDir(), "m.onnx")
	expect.Must(0, os.WriteFile(path, g.bytes(), 0o600))
	if s := expect.Must(onnx.Inspect(path)); s.Size != 10*4+4*3+3 {
		t.Errorf("it counts %d in %v", s.Size, s.Parameters)
	}
}

func TestOnlyWeightsAreTrained(t *testing.T) {
	c := eager.NewContext()
	angles := c.Mul(c.Reshape(c.Range(eager.Float32, 0, 4, 1), 4, 1), floats(1, 0.1, 0.01, 0.001))
	g := newGraph().input("x", eager.Float32, -1, 4, 4).input("positions", eager.Float32, 4, 1).output("y").
		stored("w", random(1, 4, 4)).stored("gamma", random(2, 4)).stored("head", random(3, 4, 1)).
		stored("offset", floats(0.1)).
		stored("rates", random(4, 1, 4)).stored("table", c.Sin(angles)).stored("half", number(0.5)).
		stored("factor", floats(3)).
		stored("hidden", floats(0, 0, 0, float32(math.Inf(-1)))).stored("centre", random(5, 4)).
		stored("limit", number(9)).
		stored("triangle", c.Cast(c.Greater(angles, number(0.05)), eager.Float32)).
		nodes(`a = Sub x centre; alias = Identity w; turned = Transpose alias; b = MatMul a turned; c = Mul b gamma;
			angle = MatMul positions rates; wave = Cos angle; d = Mul c wave; e = Add d table;
			f = Mul e half; g = Mul f factor; h = Add g hidden; i = Softmax h;
			j = Mul i triangle; k = Clip j _ limit; l = MatMul k head; y = Add l offset`)
	wantTrained := func(m *onnx.Model, want ...string) {
		t.Helper()
		if got := slices.Sorted(maps.Keys(m.Parameters)); !slices.Equal(got, want) {
			t.Errorf("the parameters are %v, want %v", got, want)
		}
	}
	wantTrained(g.load(t), "gamma", "head", "offset", "w")
	wantTrained(g.load(t, onnx.WithParameters(func(name string, trained bool) bool {
		return trained && name != "w" ||
			name == "half"
	})), "gamma", "half", "head", "offset")

	// PyTorch's new exporter says which were parameters, and what it made of them.
	g.Metadata = []onnxfile.Entry{{Key: "pkg.torch.export.ExportedProgram.graph_signature",
		Value: "p: PARAMETER target='scale'\nb: BUFFER target='gamma' persistent=True"}}
	g.Values = []*onnxfile.Value{{Name: "half",
		Metadata: []onnxfile.Entry{{Key: "pkg.onnxscript.optimizer.folded_from", Value: "['scale', 'val_1']"}}}}
	m := g.load(t)
	wantTrained(m, "half", "head", "offset", "w")
	if !maps.Equal(m.Origins(), map[string]string{"half": "scale"}) {
		t.Errorf("the origins are %v", m.Origins())
	}

	// The old one merges equal weights, and names what it transposes after the op.
	g = newGraph().input("x", eager.Float32, -1, 2).output("y").stored("a.bias", floats(0, 0)).
		stored("onnx::MatMul_7", random(1, 2, 2)).
		nodes("b.bias = Identity a.bias; h = Add x a.bias; i = MatMul h onnx::MatMul_7; y = Add i b.bias")
	g.producer, g.Nodes[0].Name, g.Nodes[2].Name = "pytorch", "Identity_0", "/layers/layers.0/fc/MatMul"
	m = g.load(t)
	wantTrained(m, "a.bias", "b.bias", "onnx::MatMul_7")
	if m.Origins()["onnx::MatMul_7"] != "layers.0.fc.weight" {
		t.Errorf("the origins are %v", m.Origins())
	}
}

func TestConstantNodesAreWeightsOnlyInAGraphWithNoInitializer(t *testing.T) {
	g := newGraph().input("x", eager.Float32, -1, 2).output("y").
		node("w = Constant", attrs{"value": shaped(floats(1, 2, 3, 4), 2, 2)}).
		node("half = Constant", attrs{"value": floats(0.5)}).
		nodes("h = MatMul x w; y = Mul h half")
	m := g.load(t)
	if got := slices.Collect(maps.Keys(m.Parameters)); !slices.Equal(got, []string{"w"}) {
		t.Fatalf("the parameters are %v", got)
	}
	c := eager.NewContext()
	expect.Must(0, c.Assign(m.Parameters["w"].Variable, shaped(floats(2, 4, 6, 8), 2, 2)))
	var saved bytes.Buffer
	expect.Must(0, m.Save(&saved))
	wantNear(t, "y", run(t, expect.Must(loadBytes(saved.Bytes())), c, tensors{"x": shaped(floats(1, 1), 1, 2)})["y"],
		shaped(floats(4, 6), 1, 2))
	if m := g.stored("unused", ints(1)).load(t); len(m.Parameters) > 0 {
		t.Errorf("with an initializer, the parameters are %v", m.Parameters)
	}
}

func TestAnIfOnASettingPicksItsBranchForEachValue(t *testing.T) {
	every := newGraph().stored("start", ints(0)).stored("end", ints(99)).stored("step", ints(2)).
		node("half = Slice x start end start step").output("half")
	m := newGraph().input("x", eager.Float32, -1).input("rate", eager.Int64).output("y").
		stored("high", eager.Scalar[int64](16000)).
		node("fast = Equal rate high").
		node("y = If fast", attrs{"then_branch": every, "else_branch": newGraph().output("x")}).load(t)
	c, x := newDevice(t, 2).Context(), floats(1, 2, 3, 4)
	for _, rate := range []int64{16000, 8000, 16000} {
		want := map[int64]*tensor{16000: floats(1, 3), 8000: x}[rate]
		wantNear(t, fmt.Sprint("at ", rate), run(t, m, c, tensors{"x": x, "rate": eager.Scalar(rate)})["y"], want)
	}
	_, err := c.Call(eager.NewFunction("step", func(c *eager.Context, in []*tensor) ([]*tensor, error) {
		return m.Apply(nn.Evaluation(c), in...)
	}), x, eager.Scalar[int64](8000))
	expect.ErrorIs(t, err, eager.ErrTraced, "different shapes", "op by op")
}

func TestAnIfOnAComputedValueHasTheTakenBranchsGradient(t *testing.T) {
	// The root's derivative is NaN where its branch is not taken.
	m := newGraph().input("x", eager.Float32, 2).output("y").stored("weight", floats(2, 8)).stored("zero", number(0)).
		nodes("z = Mul x weight; least = ReduceMin z; positive = Greater least zero").
		node("y = If positive", attrs{"then_branch": newGraph().node("root = Sqrt z").
			output("root"), "else_branch": newGraph().node("minus = Neg z").output("minus")}).load(t)
	c := eager.NewContext()
	wantNear(t, "the root", run(t, m, c, tensors{"x": floats(2, 2)})["y"], floats(2, 4))
	wantNear(t, "the negative", run(t, m, c, tensors{"x": floats(2, -2)})["y"], floats(-4, 16))
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		gradient := expect.Prepare(eagerly, func(c *eager.Context, in []*tensor) ([]*tensor, error) {
			_, grads, err := tape.Gradient(c, expect.Must(nn.Trainable(m)), func(c *eager.Context) *tensor {
				return c.Sum(m.Forward(nn.Evaluation(c), in[0]))
			})
			return grads, err
		})
		wantNear(t, "the root's gradient", expect.Must(gradient(c, floats(2, 2)))[0], floats(0.5, 0.25))
		wantNear(t, "the negative's gradient", expect.Must(gradient(c, floats(2, -2)))[0], floats(-2, 2))
	})
}

func TestAShapeMayDependOnTheData(t *testing.T) {
	m := newGraph().input("x", eager.Float32, -1).output("y").stored("start", ints(0)).
		nodes("end = ArgMax x; y = Slice x start end").load(t)
	c := newDevice(t, 2).Context()
	wantNear(t, "before the greatest", run(t, m, c, tensors{"x": floats(1, 2, 9, 3)})["y"], floats(1, 2))
	wantNear(t, "before the greatest", run(t, m, c, tensors{"x": floats(4, 9, 2, 3)})["y"], floats(4))
}

func TestAGraphThatScalesItsInputTellsItsPixels(t *testing.T) {
	for nodes, want := range map[string]string{
		"y = Relu x":                                        "0 0 false",
		"y = Add x image":                                   "0 0 false",
		"h = Sub x mean; y = Div h mean":                    "0 1 true",
		"h = Mul full x; y = Sub h full":                    "0 1 true",
		"h = Transpose x; y = Div h full":                   "0 255 true",
		"h = Sub x full; y = Relu h":                        "0 255 true",
		"h = Div x full; i = Sub h mean; y = Div i mean":    "0 255 true",
		"by = CastLike full x; h = Div x by; y = Sigmoid h": "0 255 true",
	} {
		m := newGraph().input("x", eager.Float32, -1, 3, 2, 2).stored("full", number(255)).
			stored("image", random(1, 3, 2, 2)).
			stored("mean", shaped(floats(0.4, 0.5, 0.6), 3, 1, 1)).nodes(nodes).output("y").load(t)
		if got := fmt.Sprint(m.PixelRange()); got != want {
			t.Errorf("%s: got %s, want %s", nodes, got, want)
		}
	}
}
