package onnx_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/testing/contract"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/internal/testing/rehearse"
	"github.com/pdev/pdev/tape"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx"
)

// planTable returns the table of the ops that a model's plan runs.
func planTable(t *testing.T, m *onnx.Model, inputs tensors) string {
	var profile eager.Profile
	var table strings.Builder
	run(t, m, eager.NewContext(), inputs) // which prepares the weights
	run(t, m, eager.NewContext(eager.WithProfile(&profile)), inputs)
	expect.Must(0, profile.WriteTable(&table))
	return table.String()
}

// testdata/quantized.py wrote these graphs, with ONNX Runtime's results.
func TestQuantizedOps(t *testing.T) {
	for name, k := range map[string]struct {
		tolerance float64
		ops       string
	}{
		"exact":   {0, "IntegerMatMul IntegerMatMul+Quantize IntegerConv2D+Quantize IntegerMaxPool2D"},
		"rounded": {1, "IntegerConv2D+Quantize+Bias+Relu IntegerMatMul+Quantize+Bias IntegerAdd IntegerMaxPool2D"},
		"floats":  {2e-5, "BlockMatMul BlockMatMul+Bias IntegerBlockMatMul IntegerMatMul+Bias+Relu"},
		"batches": {0, "IntegerConv2D IntegerBatchMatMul IntegerBatchMatMul+Quantize IntegerBatchMatMul+Add"},
	} {
		t.Run(name, func(t *testing.T) {
			folder := "testdata/quantized/" + name
			m, inputs := expect.Must(onnx.Load(folder+"/model.onnx")), arrays(folder, "inputs.npz")
			var listed, opByOp []*tensor
			for _, v := range m.Inputs() {
				listed = append(listed, inputs[v.Name])
			}
			c, seen := eager.NewContext(), new(contract.Witness)
			c.With(seen, func() { opByOp = expect.Must(m.Apply(nn.Evaluation(c), listed...)) })
			traced, saved := run(t, m, newDevice(t, 3).Context(), inputs), run(t, reloaded(m), c, inputs)
			want := arrays(folder, "outputs.npz")
			for i, v := range m.Outputs() {
				ways := tensors{"traced": traced[v.Name], "saved": saved[v.Name], "op by op": opByOp[i]}
				for how, got := range ways {
					wantClose(t, v.Name+", "+how, got, want[v.Name], 0, k.tolerance)
				}
				// Only a tie may fall the other way.
				off := expect.Must(c.Sum(c.Cast(c.NotEqual(traced[v.Name], want[v.Name]), eager.Int32)).Item())
				if k.tolerance == 1 && off > 2 {
					t.Errorf("%v elements of %s are a step off", off, v.Name)
				}
			}
			ran := strings.Fields(planTable(t, m, inputs))
			for op := range strings.FieldsSeq(k.ops) {
				if !slices.Contains(ran, op) {
					t.Errorf("the plan has no %s", op)
				}
			}
			if !testing.Short() {
				seen.CheckClaims(t, kernels.Available()[0])
				options := rehearse.Options{Workers: []int{3}, TileBytes: 64, Fine: true}
				expect.Must(0, rehearse.Check(running(m, inputs), options))
			}
		})
	}
}

func randomBytes(seed uint64, shape ...int) *tensor {
	c := eager.NewContext()
	return c.Cast(c.Scale(c.AddScalar(random(seed, shape...), 1), 128), eager.Uint8)
}

// With many rows, cores take them in order, and a plan adds a residual as it stores the product.
func TestProductsOfManyRowsKeepToTheirClaims(t *testing.T) {
	m := newGraph().input("x", eager.Uint8, -1, 4, 6, 5).input("r", eager.Float32, -1, 4, 6, 16).output("y", "z").
		stored("w", randomBytes(1, 5, 16)).stored("f", randomBytes(2, 16, 4, 3, 2)).stored("s", number(0.5)).
		node("z = ConvInteger x f", attrs{"pads": []int{1, 1, 1, 0}}).
		nodes("a = MatMulInteger x w").node("b = Cast a", attrs{"to": 1}).nodes("c = Mul b s; y = Add c r").load(t)
	c, inputs := eager.NewContext(), tensors{"x": randomBytes(3, 3, 4, 6, 5), "r": random(4, 3, 4, 6, 16)}
	product := c.MatMul(c.Cast(inputs["x"], eager.Float32), c.Cast(randomBytes(1, 5, 16), eager.Float32))
	wantClose(t, "y", run(t, m, newDevice(t, 3).Context(), inputs)["y"],
		c.Add(c.Scale(product, 0.5), inputs["r"]), 0, 0)
	if ran := planTable(t, m, inputs); !strings.Contains(ran, "IntegerMatMul+Add") {
		t.Errorf("the plan runs %s", ran)
	}
	options := rehearse.Options{Workers: []int{2, 7}, TileBytes: 64, Fine: true}
	expect.Must(0, rehearse.Check(running(m, inputs), options))
}

// A convolution pools its bytes band by band, unless another node reads them.
func TestAPoolJoinsItsConvolution(t *testing.T) {
	c, inputs, ones := eager.NewContext(), tensors{"x": randomBytes(1, 2, 2, 23, 150)}, []int{1, 1, 1, 1}
	for _, k := range []struct{ conv, pool attrs }{
		{attrs{"pads": ones}, attrs{"kernel_shape": []int{3, 3}, "strides": []int{2, 2}, "pads": ones}},
		{attrs{"pads": []int{5, 0, 6, 0}}, attrs{"kernel_shape": []int{2, 1}, "strides": []int{3, 4}, "ceil_mode": 1}},
		{attrs{"strides": []int{2, 1}}, attrs{"kernel_shape": []int{9, 2}, "pads": []int{8, 0, 8, 0}}},
	} {
		model := func(outputs ...string) *onnx.Model {
			return newGraph().input("x", eager.Uint8, -1, 2, 23, 150).output(outputs...).
				stored("w", randomBytes(2, 64, 2, 3, 2)).stored("s", number(1)).stored("t", number(400)).
				stored("z", eager.Scalar[uint8](128)).
				node("a = QLinearConv x s z w s z t z", k.conv).node("y = MaxPool a", k.pool).load(t)
		}
		joined, apart := model("y"), model("y", "a")
		floats := newGraph().input("a", eager.Float32, -1, -1, -1, -1).output("y").node("y = MaxPool a", k.pool).load(t)
		want := run(t, floats, c, tensors{"a": c.Cast(run(t, apart, c, inputs)["a"], eager.Float32)})["y"]
		wantClose(t, "y", run(t, joined, c, inputs)["y"], c.Cast(want, eager.Uint8), 0, 0)
		if !strings.Contains(planTable(t, joined, inputs), "+MaxPool") ||
			strings.Contains(planTable(t, apart, inputs), "+MaxPool") {
			t.Errorf("%v: only a pool that is the one reader should be joined", k)
		}
		if !testing.Short() {
			expect.Must(0, rehearse.Check(running(joined, inputs), rehearse.Options{Workers: []int{3}}))
		}
	}
}

// Large weights are read and packed in several pieces, whether their outputs come first or last.
// ONNX Runtime's quantized pool divides by the whole window, where AveragePool would divide by two.
func TestAQuantizedMeanCountsWhatLiesPastThePadding(t *testing.T) {
	m := newGraph().input("x", eager.Uint8, 1, 1, 3).stored("s", number(1)).stored("z", eager.Scalar[uint8](0)).
		node("y = com.microsoft.QLinearAveragePool x s z s z", partialWindow).output("y").load(t)
	got := run(t, m, eager.NewContext(), tensors{"x": eager.FromSlice([]uint8{3, 9, 60}, 1, 1, 3)})
	wantNear(t, "y", got["y"], eager.FromSlice([]uint8{4, 20}, 1, 1, 2))
}

func TestWeightsAreReadInPieces(t *testing.T) {
	const inputs, outputs = 130, 1100
	c, x, w := eager.NewContext(), randomBytes(1, 2, inputs), randomBytes(2, inputs, outputs)
	asFloats := func(x *tensor) *tensor { return c.Cast(x, eager.Float32) }
	g := newGraph().input("x", eager.Uint8, 2, inputs).output("y", "z", "v").stored("s", number(1)).
		stored("shape", ints(2, inputs, 1)).stored("w", w).stored("u", w).
		stored("f", c.Reshape(c.Transpose(w, 1, 0), outputs, inputs, 1)).
		nodes("y = MatMulInteger x w; images = Reshape x shape; z = ConvInteger images f").
		node("a = Cast x", attrs{"to": 1}).nodes("d = DequantizeLinear u s; v = MatMul a d")
	for name, got := range run(t, g.load(t), c, tensors{"x": x}) {
		wantClose(t, name, c.Reshape(asFloats(got), 2, outputs), c.MatMul(asFloats(x), asFloats(w)), 0, 0)
	}
}

func TestNarrowTypesAreReadAndWritten(t *testing.T) {
	const dims, dataType, list, raw = 1, 2, 5, 9
	int32s := func(list ...int32) *tensor { return eager.FromSlice(list) }
	for _, k := range []struct {
		kind  onnxfile.Type
		bytes []byte
		items []int64
		want  *tensor
	}{
		{onnxfile.Float16, []byte{0, 0x3e, 1, 0, 0, 0xfc}, []int64{0x3e00, 1, 0xfc00},
			floats(1.5, 0x1p-24, float32(math.Inf(-1)))},
		{onnxfile.Bfloat16, []byte{0xc0, 0x3f, 0, 0xc0, 0, 0}, []int64{0x3fc0, 0xc000, 0}, floats(1.5, -2, 0)},
		{onnxfile.Int16, []byte{0, 0x80, 0xff, 0x7f, 0xff, 0xff}, []int64{-32768, 32767, -1},
			int32s(-32768, 32767, -1)},
		{onnxfile.Uint16, []byte{0, 0x80, 1, 0, 0xff, 0xff}, []int64{32768, 1, 65535}, int32s(32768, 1, 65535)},
		{onnxfile.Int8, []byte{0x80, 0x7f, 0xff}, []int64{-128, 127, -1}, int32s(-128, 127, -1)},
		{onnxfile.Int4, []byte{0x78, 0x0f}, []int64{0x78, 0x0f}, int32s(-8, 7, -1)},
		{onnxfile.Uint4, []byte{0x78, 0x0f}, []int64{0x78, 0x0f}, int32s(8, 7, 15)},
		{onnxfile.Int2, []byte{0b11_01_10}, []int64{0b11_01_10}, int32s(-2, 1, -1)},
		{onnxfile.Uint2, []byte{0b11_01_10}, []int64{0b11_01_10}, int32s(2, 1, 3)},
	} {
		head := func(size int64) []byte { return slices.Concat(varint(dims, size), varint(dataType, int64(k.kind))) }
		var items []byte
		for _, item := range k.items {
			items = append(items, varint(list, item)...)
		}
		for _, elements := range [][]byte{field(raw, k.bytes), items} {
			m := expect.Must(loadBytes(modelOfTensor(head(3), elements)))
			wantClose(t, k.kind.String(), run(t, m, eager.NewContext(), nil)["t"], k.want, 0, 0)
			var saved bytes.Buffer
			if expect.Must(0, m.Save(&saved)); !bytes.Contains(saved.Bytes(), field(raw, k.bytes)) {
				t.Errorf("%v is saved as %x", k.kind, saved.Bytes())
			}
			for _, size := range []int64{0, 5, 1e12} {
				_, err := loadBytes(modelOfTensor(head(size), elements))
				expect.Error(t, err, fmt.Sprintf("%v[%d] needs", k.kind, size))
			}
		}
	}
}

// FuzzNarrowTensors reads any bytes as any type, in either field. What loads must be saved with the same values.
func FuzzNarrowTensors(f *testing.F) {
	for _, kind := range []uint8{3, 4, 5, 10, 16, 21, 22, 25, 26} {
		f.Add(kind, int64(32/onnxfile.Type(kind).Bits()), kind%2 == 0, []byte{1, 0x7c, 0x7f, 3})
	}
	f.Fuzz(func(t *testing.T, kind uint8, size int64, listed bool, content []byte) {
		elements := field(9, content)
		if listed {
			elements = field(5, content)
		}
		m, err := loadBytes(modelOfTensor(varint(1, size), varint(2, int64(kind%32)), elements))
		if err == nil {
			c := eager.NewContext()
			wantClose(t, "t", run(t, reloaded(m), c, nil)["t"], run(t, m, c, nil)["t"], 0, 0)
		}
	})
}

// A node whose operands have been swapped for others of the graph must give an error or a result, and no panic.
func TestQuantizedOpsRefuseOperandsThatDoNotFit(t *testing.T) {
	r, trials := rand.New(rand.NewPCG(1, 2)), 30
	if testing.Short() {
		trials = 5
	}
	for _, name := range []string{"exact", "rounded", "floats", "batches"} {
		folder := "testdata/quantized/" + name
		content, inputs := expect.Must(os.ReadFile(folder+"/model.onnx")), arrays(folder, "inputs.npz")
		for range trials {
			file := expect.Must(onnxfile.OpenBytes(content))
			g := file.Graph
			n := g.Nodes[r.IntN(len(g.Nodes))]
			n.Inputs[r.IntN(len(n.Inputs))] = g.Initializers[r.IntN(len(g.Initializers))].Name
			g.Outputs = []*onnxfile.Value{{Name: n.Outputs[0]}}
			var changed bytes.Buffer
			expect.Must(0, onnxfile.WriteFrom(&changed, file.Model, func(t *onnxfile.Tensor) (eager.Buffer, error) {
				b := expect.Must(eager.NewBuffer(t.Spec()))
				return b, t.Read(b)
			}))
			m, err := onnx.Read(changed.Bytes())
			if err == nil {
				m, given := expect.Must(m.Cut(n.Outputs[0])), tensors{}
				for _, v := range m.Inputs() {
					given[v.Name] = inputs[v.Name]
				}
				_, err = m.Run(eager.NewContext(), given)
			}
			if errors.Is(err, eager.ErrPanic) {
				t.Errorf("%s of %v: %v", n.Op, n.Inputs, err)
			}
		}
	}
}

// twoLayers has a table, and a product of each kind that exporters write.
func twoLayers(kind onnxfile.Type) *graph {
	g := newGraph().input("ids", eager.Int64, -1).output("y").
		stored("table.weight", random(1, 9, 40)).stored("up.weight", random(2, 40, 24)).
		stored("mid.weight", random(3, 33, 24)).stored("head.weight", random(4, 5, 33)).
		stored("head.bias", random(5, 5)).
		node("up = Cast up.weight", attrs{"to": 1}).
		nodes("a = Gather table.weight ids; b = MatMul a up; w = Transpose mid.weight; c = MatMul b w").
		node("y = Gemm c head.weight head.bias", attrs{"transB": 1, "alpha": 0.5})
	for _, t := range g.Initializers {
		t.Type = kind
	}
	return g
}

// twoLayersByHand computes that graph, with its matrices as some function gives them, outputs first.
func twoLayersByHand(c *eager.Context, ids, bias *tensor, matrix func(name string, w *tensor) *tensor) *tensor {
	x := c.Gather(matrix("table.weight", random(1, 9, 40)), ids, 0)
	x = c.MatMulT(x, matrix("up.weight", c.Transpose(random(2, 40, 24), 1, 0)), false, true)
	x = c.MatMulT(x, matrix("mid.weight", random(3, 33, 24)), false, true)
	return c.Add(c.Scale(c.MatMulT(x, matrix("head.weight", random(4, 5, 33)), false, true), 0.5), bias)
}

func TestWeightsGetAStoredDType(t *testing.T) {
	c, ids := eager.NewContext(), ints(3, 8, 0)
	for _, k := range []struct {
		file         onnxfile.Type
		asked, given eager.DType
	}{
		{onnxfile.Float16, 0, eager.Float16}, {onnxfile.Bfloat16, 0, eager.Bfloat16},
		{1, eager.Qint8, eager.Qint8}, {1, eager.Qint4, eager.Qint4},
	} {
		m, bias := twoLayers(k.file).load(t, onnx.WithWeights(k.asked)), random(5, 5)
		if k.file.IsHalf() {
			bias = c.Cast(c.Cast(bias, k.given), eager.Float32)
		}
		stored := func(name string, w *tensor) *tensor {
			if name == "table.weight" && k.given == eager.Qint4 {
				return c.Cast(w, eager.Qint8)
			}
			return c.Cast(w, k.given)
		}
		if len(m.Parameters) != 1 {
			t.Errorf("%v leaves the parameters %v", k.given, m.Parameters)
		}
		wantNear(t, k.given.String(), run(t, m, c, tensors{"ids": ids})["y"], twoLayersByHand(c, ids, bias, stored))
		wantClose(t, "saved", run(t, reloaded(m), c, tensors{"ids": ids})["y"], twoLayersByHand(c, ids, bias,
			func(name string, w *tensor) *tensor { return c.Cast(stored(name, w), eager.Float32) }), 1e-5, 1e-4)
	}
	_, err := loadBytes(twoLayers(1).bytes(), onnx.WithWeights(eager.Int32))
	expect.ErrorIs(t, err, eager.ErrDType)
}

func TestAHalfIsTrainedInFloat32AndSavedAsItWas(t *testing.T) {
	g := newGraph().input("x", eager.Float32, 2).output("y").stored("a.weight", floats(1, 2)).
		node("h = Cast x", attrs{"to": int(onnxfile.Float16)}).nodes("y = Mul h a.weight")
	g.Initializers[0].Type = onnxfile.Float16
	c, m, x := eager.NewContext(), g.load(t), floats(1+0x1p-12, 3)
	w := m.Parameters["a.weight"].Variable
	expect.Must(0, c.Assign(w, floats(1, 2+0x1p-12)))
	wantClose(t, "in inference", m.Forward(nn.Evaluation(c), x), floats(1, 6+0x3p-12), 0, 0)
	wantClose(t, "in training", m.Forward(&nn.Pass{Context: c, Training: true}, x), floats(1+0x1p-12, 6+0x3p-12), 0, 0)
	wantClose(t, "saved", reloaded(m).Forward(nn.Evaluation(c), x), floats(1, 6), 0, 0)
	expect.Must(0, c.Assign(w, floats(1, 1e5)))
	expect.Error(t, m.Save(new(bytes.Buffer)), `"a.weight"`, "too large for float16")
}

func TestAHeadIsFoundThroughCasts(t *testing.T) {
	halves := func() *graph {
		g := newGraph().input("x", eager.Float32, -1, 4).output("y").
			stored("fc.weight", random(1, 5, 4)).stored("fc.bias", random(2, 5)).
			node("w = Cast fc.weight", attrs{"to": 1}).node("b = Cast fc.bias", attrs{"to": 1}).
			node("y = Gemm x w b", attrs{"transB": 1})
		g.Initializers[0].Type, g.Initializers[1].Type = onnxfile.Float16, onnxfile.Float16
		return g
	}
	c, x, init := eager.NewContext(), random(3, 2, 4), nn.NewInitializer(1)
	want := nn.NewLinear(nn.NewInitializer(1), 4, 3).Forward(nn.Evaluation(c), x)
	m := expect.Must(halves().load(t).WithHead(init, 3))
	wantNear(t, "y", run(t, m, c, tensors{"x": x})["y"], want)
	wantClose(t, "saved", run(t, reloaded(m), c, tensors{"x": x})["y"], want, 0, 4*0x1p-12)
	_, err := halves().nodes("tied = Relu w").output("tied").load(t).WithHead(init, 3)
	expect.ErrorIs(t, err, errors.ErrUnsupported, "replaced")
}

func TestAdaptersAreMergedIntoTheirWeights(t *testing.T) {
	c, ids := eager.NewContext(), ints(3, 8, 0)
	stored := expect.Must(twoLayers(1).load(t, onnx.WithWeights(eager.Float16)).WithLoRA(nn.NewInitializer(1), 2, 3))
	expect.Must(0, c.Assign(stored.Parameters["up.weight.lora.b"].Variable, random(6, 24, 2)))
	wantClose(t, "on stored weights", run(t, stored, c, tensors{"ids": ids})["y"],
		run(t, reloaded(stored), c, tensors{"ids": ids})["y"], 1e-5, 1e-4)

	m := expect.Must(twoLayers(1).load(t).WithLoRA(nn.NewInitializer(1), 2, 3, "head.weight"))
	var trained []string
	for name, p := range m.Parameters {
		if !p.Frozen {
			trained = append(trained, name)
		}
		if strings.HasSuffix(name, ".lora.b") {
			expect.Must(0, c.Assign(p.Variable, random(uint64(len(name)), p.Shape()...)))
		}
	}
	if slices.Sort(trained); strings.Join(trained, " ") !=
		"head.weight mid.weight.lora.a mid.weight.lora.b up.weight.lora.a up.weight.lora.b" {
		t.Errorf("it trains %v", trained)
	}
	byHand := func(c *eager.Context) *tensor {
		return twoLayersByHand(c, ids, random(5, 5), func(name string, w *tensor) *tensor {
			if a := m.Parameters[name+".lora.a"]; a != nil {
				b := m.Parameters[name+".lora.b"]
				return c.Add(w, c.Scale(c.MatMul(c.Read(b.Variable), c.Read(a.Variable)), 1.5))
			}
			return w
		})
	}
	merged := reloaded(m)
	wantClose(t, "adapted", run(t, m, c, tensors{"ids": ids})["y"], byHand(c), 1e-5, 1e-4)
	wantClose(t, "merged", run(t, merged, c, tensors{"ids": ids})["y"], byHand(c), 1e-5, 1e-4)
	wantNear(t, "state_dict", c.Read(expect.Must(m.StateDict())["up.weight"]),
		c.Read(merged.Parameters["up.weight"].Variable))
	gradient := func(y func(*eager.Context) *tensor) *tensor {
		_, grads, err := tape.Gradient(c, []*eager.Variable{m.Parameters["up.weight.lora.a"].Variable},
			func(c *eager.Context) *tensor { return c.Sum(y(c)) })
		return expect.Must(grads, err)[0]
	}
	wantClose(t, "gradient", gradient(func(c *eager.Context) *tensor { return m.Forward(nn.Evaluation(c), ids) }),
		gradient(byHand), 1e-4, 1e-3)
	_, err := m.WithLoRA(nn.NewInitializer(1), 2, 3)
	expect.Error(t, err, "has adapters already")
}

func TestAGradientPassesQuantizedWeightsAndNoQuantizedActivation(t *testing.T) {
	c, weights, x := eager.NewContext(), randomBytes(1, 40, 16), random(2, 3, 40)
	g := newGraph().input("x", eager.Float32, 3, 40).output("y").stored("w", weights).stored("s", random(3, 16)).
		stored("in.bias", random(4, 40)).nodes("a = Add x in.bias; d = DequantizeLinear w s; y = MatMul a d")
	m := g.load(t)
	step := eager.NewFunction("step", func(c *eager.Context, in []*tensor) ([]*tensor, error) {
		_, grads, err := tape.Gradient(c, []*eager.Variable{m.Parameters["in.bias"].Variable},
			func(c *eager.Context) *tensor { return c.Sum(m.Forward(nn.Evaluation(c), in[0])) })
		return grads, err
	})
	want := c.Scale(c.Sum(c.Mul(c.Cast(weights, eager.Float32), random(3, 16)), 1), 3)
	wantClose(t, "gradient", expect.Must(c.Call(step, x))[0], want, 1e-5, 1e-3)
	rounds := g.nodes("q = QuantizeLinear y s").load(t)
	if m.Quantized() || !rounds.Quantized() || len(rounds.Parameters) > 0 {
		t.Errorf("a graph that rounds its activations has the parameters %v", rounds.Parameters)
	}
}
