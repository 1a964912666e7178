package onnx_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/tape"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx"
)

func shaped(t *tensor, shape ...int) *tensor { return eager.NewContext().Reshape(t, shape...) }

// On three elements, the second of these windows has one of them, one of padding, and one past that.
var partialWindow = attrs{
	"kernel_shape": []int{3}, "strides": []int{3}, "pads": []int{1, 1}, "ceil_mode": 1, "count_include_pad": 1,
}

// These are what ONNX's own cases leave out. The results are worked out by hand.
func TestOpsAtTheirEdges(t *testing.T) {
	counting := func(shape ...int) *tensor {
		return shaped(eager.NewContext().Range(eager.Float32, 1, float64(1+eager.Spec{Shape: shape}.Size()), 1),
			shape...)
	}
	for name, k := range map[string]struct {
		opset   int64
		node    string
		attrs   attrs
		x, a, b *tensor
		want    *tensor
	}{
		"integers divide towards zero": {20, "Div x a", nil, ints(7, -7, 7, -7, -6), ints(2, 2, -2, -2, 2), nil,
			ints(3, -3, -3, 3, -3)},
		"integer products are exact": {20, "MatMul x a", nil, ints(1<<60, 1), ints(1, 1), nil,
			shaped(ints(1<<60 + 1))},
		"the least integer": {20, "ArgMin x", nil, ints(3, math.MinInt, 0), nil, nil, ints(1)},
		"a slice backwards": {20, "Slice x a b _ step", nil, counting(5), ints(-1), ints(math.MinInt),
			floats(5, 3, 1)},
		"an old slice": {9, "Slice x", attrs{"starts": []int{1}, "ends": []int{-1}}, counting(4),
			nil, nil, floats(2, 3)},
		"an old clip": {9, "Clip x", attrs{"max": 2.0}, counting(3), nil, nil, floats(1, 2, 2)},
		"an old softmax spans later axes": {11, "Softmax x", nil, shaped(floats(1, 1, 1, 1), 1, 2, 2), nil, nil,
			shaped(floats(0.25, 0.25, 0.25, 0.25), 1, 2, 2)},
		"a negative pad cuts": {20, "Pad x a b", nil, counting(3), ints(-1, 2), number(9),
			floats(2, 3, 9, 9)},
		"a reflection longer than its axis": {20, "Pad x a", attrs{"mode": "reflect"}, counting(3), ints(4, 0), nil,
			floats(1, 2, 3, 2, 1, 2, 3)},
		"a convolution of a volume": {20, "Conv x a", attrs{"pads": []int{1, 0, 0, 0, 0, 0}},
			counting(1, 1, 2, 1, 2), counting(1, 1, 2, 1, 2), nil, shaped(floats(11, 30), 1, 1, 2, 1, 1)},
		"uneven transposed padding": {20, "ConvTranspose x a", attrs{"strides": []int{2}, "pads": []int{0, 1}},
			counting(1, 1, 2), counting(1, 1, 3), nil, shaped(floats(1, 2, 5, 4), 1, 1, 4)},
		"SAME with a stride beyond the filter": {20, "ConvTranspose x a",
			attrs{"strides": []int{3}, "auto_pad": "SAME_UPPER"},
			counting(1, 1, 2), counting(1, 1, 1), nil, shaped(floats(0, 1, 0, 0, 2, 0), 1, 1, 6)},
		"VALID has no partial window": {20, "AveragePool x",
			attrs{"kernel_shape": []int{2}, "strides": []int{2}, "auto_pad": "VALID", "ceil_mode": 1},
			counting(1, 1, 3), nil, nil, shaped(floats(1.5), 1, 1, 1)},
		"only the declared padding counts": {11, "AveragePool x", partialWindow,
			counting(1, 1, 3), nil, nil, shaped(floats(1, 1.5), 1, 1, 2)},
		"fractional indices are cast": {20, "OneHot x a b", nil, floats(1.7, -0.5, -1.5), ints(2), floats(0, 1),
			shaped(floats(0, 1, 1, 0, 0, 1), 3, 2)},
		"one side of a complex signal": {20, "STFT x a", nil, counting(1, 4, 2), ints(1), nil,
			shaped(floats(16, 20, -8, 0, -4, -4), 1, 1, 3, 2)},
		"indices count channels": {20, "MaxPool x", attrs{"kernel_shape": []int{2}}, counting(1, 2, 2), nil,
			nil, shaped(ints(1, 3), 1, 2, 1)},
		"a trace": {20, "Einsum x", attrs{"equation": "ii"}, counting(2, 2), nil, nil,
			number(5)},
		"three factors": {20, "Einsum x a b", attrs{"equation": "i,...ij,j->..."}, floats(1, 2),
			counting(2, 2, 2), floats(1, 0), floats(7, 19)},
		"a scale for each group": {18, "GroupNormalization x a b", attrs{"num_groups": 2, "epsilon": 1e-9},
			counting(1, 4), floats(1, 2), floats(0, 1), shaped(floats(-1, 1, -1, 3), 1, 4)},
	} {
		t.Run(name, func(t *testing.T) {
			outputs := map[bool]string{false: "y = ", true: "unused y = "}[k.node == "MaxPool x"]
			g := newGraph().input("x", k.x.DType(), k.x.Shape()...).stored("step", ints(-2)).
				node(outputs+k.node, k.attrs).output("y")
			for name, t := range map[string]*tensor{"a": k.a, "b": k.b} {
				if t != nil {
					g.stored(name, t)
				}
			}
			g.opset = k.opset
			wantClose(t, "y", run(t, g.load(t), eager.NewContext(), tensors{"x": k.x})["y"], k.want, 1e-6, 0)
		})
	}
}

// The results are those of PyTorch and ONNX Runtime, from which ONNX's reference differs.
func TestResizeFollowsTheRuntimes(t *testing.T) {
	for name, k := range map[string]struct {
		mode, coordinates string
		size              int
		scale             float32
		want              *tensor
	}{
		"a third":             {"nearest", "asymmetric", 9, 1.0 / 3, floats(0, 3, 6)},
		"aligned corners":     {"linear", "align_corners", 7, 0.5, floats(0, 3, 6)},
		"a lone element":      {"linear", "pytorch_half_pixel", 5, 0.3, floats(0)},
		"a size that is kept": {"linear", "half_pixel", 3, 1.1, floats(0, 1, 2)},
	} {
		c := eager.NewContext()
		settings := attrs{"mode": k.mode, "coordinate_transformation_mode": k.coordinates, "nearest_mode": "floor"}
		g := newGraph().input("x", eager.Float32, -1).stored("s", floats(k.scale)).node("y = Resize x _ s", settings)
		got := run(t, g.output("y").load(t), c, tensors{"x": c.Range(eager.Float32, 0, float64(k.size), 1)})
		wantNear(t, name, got["y"], k.want)
	}
}

// All scores are equal, so a query gets the mean of the values that it sees, which are 1, 2, 6 and 100.
func TestAttentionSeesOnlyWhatItShould(t *testing.T) {
	hidden := float32(math.Inf(-1))
	for name, k := range map[string]struct {
		inputs   string
		settings attrs
		want     *tensor
	}{
		"a cap and a causal mask": {"", attrs{"is_causal": 1, "softcap": 1.0}, floats(1, 1.5)},
		"a cap and a float mask":  {"mask", attrs{"softcap": 1.0}, floats(3.5, 0)},
		"a row with no key":       {"mask", nil, floats(3.5, 0)},
		"a padded cache":          {"_ _ _ three", attrs{"is_causal": 1}, floats(1.5, 3)},
		"a cache of one key":      {"_ _ _ one", attrs{"is_causal": 1, "softcap": 1.0}, floats(0, 1)},
	} {
		c := eager.NewContext()
		g := newGraph().stored("q", c.Fill(eager.Float32, 1, 1, 1, 2, 1)).
			stored("k", c.Fill(eager.Float32, 1, 1, 1, 4, 1)).
			stored("v", shaped(floats(1, 2, 6, 100), 1, 1, 4, 1)).stored("three", ints(3)).stored("one", ints(1)).
			stored("mask", shaped(floats(0, hidden, 0, hidden, hidden, hidden, hidden, hidden), 2, 4)).
			node("y = Attention q k v "+k.inputs, k.settings).output("y")
		g.opset = 24
		m := g.load(t, onnx.WithParameters(func(name string, _ bool) bool { return name == "q" }))
		wantNear(t, name, run(t, m, c, nil)["y"], shaped(k.want, 1, 1, 2, 1))
		_, grads, err := tape.Gradient(c, expect.Must(nn.Trainable(m)), func(c *eager.Context) *tensor {
			return c.Sum(m.First(nn.Evaluation(c), nil))
		})
		wantNear(t, name+", the gradient", expect.Must(grads, err)[0], shaped(floats(0, 0), 1, 1, 2, 1))
	}
}

func TestLpNormalizationKeepsZeros(t *testing.T) {
	for p, want := range map[int]*tensor{1: floats(0, 0, 3.0/7, -4.0/7), 2: floats(0, 0, 0.6, -0.8)} {
		m := newGraph().input("x", eager.Float32, 2, 2).node("y = LpNormalization x", attrs{"p": p}).output("y").load(t)
		got := run(t, m, eager.NewContext(), tensors{"x": shaped(floats(0, 0, 3, -4), 2, 2)})
		wantNear(t, "y", got["y"], shaped(want, 2, 2))
	}
}

// Indices that were broadcast along the last axes name whole rows, which must not change the result.
func TestBroadcastIndicesNameTheirElements(t *testing.T) {
	c := eager.NewContext()
	rapid.Check(t, func(r *rapid.T) {
		axis, shape, wide, narrow, times := rapid.IntRange(0, 2).Draw(r, "axis"), []int{3, 4, 2}, make([]int, 3),
			make([]int, 3), make([]int, 3)
		for i, size := range shape {
			wide[i] = size - rapid.SampledFrom([]int{0, 0, 1}).Draw(r, "fewer")
			narrow[i] = rapid.SampledFrom([]int{1, wide[i]}).Draw(r, "narrow")
			times[i] = wide[i] / narrow[i]
		}
		places := rapid.SliceOfN(rapid.IntRange(-shape[axis], shape[axis]-1), array.Size(narrow),
			array.Size(narrow)).Draw(r, "places")
		x, updates := random(1, shape...), random(2, wide...)
		elements := expect.Must(eager.ToSlice[float32](x))
		picked, sums := make([]float32, array.Size(wide)), slices.Clone(elements)
		for i, update := range expect.Must(eager.ToSlice[float32](updates)) {
			at := coordinates(i, [3]int(wide))
			at[axis] = (places[(at[0]%narrow[0]*narrow[1]+at[1]%narrow[1])*narrow[2]+at[2]%narrow[2]] +
				shape[axis]) % shape[axis]
			place := (at[0]*shape[1]+at[1])*shape[2] + at[2]
			picked[i], sums[place] = elements[place], sums[place]+update
		}
		g := newGraph().input("x", eager.Float32, shape...).input("narrow", eager.Int64, narrow...).
			stored("wide", ints(wide...)).stored("times", ints(times...)).stored("updates", updates).
			node(rapid.SampledFrom([]string{"at = Expand narrow wide", "at = Tile narrow times"}).Draw(r, "op")).
			node("picked = GatherElements x at", attrs{"axis": axis}).
			node("sums = ScatterElements x at updates", attrs{"axis": axis, "reduction": "add"})
		got := run(t, g.output("picked", "sums").
			load(t), c, tensors{"x": x, "narrow": c.Reshape(ints(places...), narrow...)})
		wantNear(t, "picked", got["picked"], eager.FromSlice(picked, wide...))
		wantNear(t, "sums", got["sums"], eager.FromSlice(sums, shape...))
	})
}

func TestAnIndexOutOfRangeIsNoOtherElement(t *testing.T) {
	for _, op := range []string{"Gather", "GatherElements", "GatherND"} {
		g := newGraph().input("at", eager.Int64, 1, 2).stored("x", random(1, 3, 2)).output("y")
		g.node("y = " + op + " x at")
		if op != "GatherND" {
			g.Nodes[0].Attributes = append(g.Nodes[0].Attributes, attribute("axis", 1))
		}
		for _, at := range []*tensor{ints(0, 2), ints(1, -3)} {
			_, err := g.load(t).Run(eager.NewContext(), tensors{"at": shaped(at, 1, 2)})
			expect.ErrorIs(t, err, eager.ErrValue, "outside [0, 2)")
		}
	}
}

// A limit that nothing reaches takes a recurrent node off pdev's fused op, and onto a loop of plain ones.
func TestRecurrentLoopsAgreeWithTheFusedOps(t *testing.T) {
	for op, gates := range map[string]int{"LSTM": 4, "GRU": 3, "RNN": 1} {
		var results [2][]*tensor
		for i, limit := range []attrs{nil, {"clip": 1e9}} {
			settings := attrs{"direction": "bidirectional", "hidden_size": 3}
			if op == "GRU" {
				settings["linear_before_reset"] = 1
			}
			m := newGraph().input("x", eager.Float32, -1, -1, 2).output("y", "last").
				stored("w", random(1, 2, gates*3, 2)).stored("r", random(2, 2, gates*3, 3)).
				stored("b", random(3, 2, gates*6)).
				stored("lengths", eager.FromSlice([]int32{5, 0, 4})).stored("h", random(4, 2, 3, 3)).
				node("y last = "+op+" x w r b lengths h", settings, limit).load(t)
			c, x := newDevice(t, 2).Context(), random(5, 5, 3, 2)
			out := run(t, m, c, tensors{"x": x})
			_, grads, err := tape.Gradient(c, expect.Must(nn.Trainable(m)), func(c *eager.Context) *tensor {
				return c.Sum(c.Square(m.Forward(nn.Evaluation(c), x)))
			})
			results[i] = append(expect.Must(grads, err), out["y"], out["last"])
			wantNear(t, "an empty sequence's state", c.Select(out["last"], 1, 1), c.Fill(eager.Float32, 0, 2, 3))
		}
		for i, want := range results[0] {
			wantClose(t, op, results[1][i], want, 1e-4, 1e-5)
		}
	}
}

func TestLoopsCarrySequencesAndShapes(t *testing.T) {
	// Each trip doubles x, and adds the trip's number to a list that becomes a shape.
	body := newGraph().input("trip", eager.Int64).input("going", eager.Bool).input("v", eager.Float32).input("list", 0).
		nodes("doubled = Add v v; size = Add trip one; longer = SequenceInsert list size").
		output("going", "doubled", "longer", "doubled")
	m := newGraph().input("x", eager.Float32, 6).input("trips", eager.Int64).output("y", "all").stored("one", ints(1)).
		node("empty = SequenceEmpty").node("last sizes all = Loop trips _ x empty", attrs{"body": body}).
		node("shape = ConcatFromSequence sizes", attrs{"axis": 0}).
		node("z = Reshape last shape").node("rows = SplitToSequence z", attrs{"axis": 1, "keepdims": 0}).
		node("y = SequenceAt rows one").load(t)
	c, x := eager.NewContext(), floats(1, 2, 3, 4, 5, 6)
	out := run(t, m, c, tensors{"x": x, "trips": eager.Scalar[int64](3)})
	wantNear(t, "y", out["y"], shaped(floats(32, 40, 48), 1, 3))
	wantNear(t, "all", out["all"], c.Mul(shaped(floats(2, 4, 8), 3, 1), x))

	endless := newGraph().input("trip", eager.Int64).input("going", eager.Bool).input("v", eager.Float32).
		output("going", "v")
	_, err := newGraph().input("x", eager.Float32, 6).output("y").node("y = Loop _ _ x", attrs{"body": endless}).
		load(t).Run(c, tensors{"x": x})
	expect.Error(t, err, "which is the limit")
}

func TestListsAndTablesPastTheirLimitsAreRefused(t *testing.T) {
	for _, nodes := range []string{"shape = Expand one long; y = Reshape x shape", "y = Resize x _ _ longer"} {
		m := newGraph().input("x", eager.Float32, 2).output("y").stored("one", ints(1)).stored("long", ints(1<<20+1)).
			stored("longer", ints(1<<23+1)).nodes(nodes).load(t)
		_, err := m.Run(eager.NewContext(), tensors{"x": floats(1, 2)})
		expect.Error(t, err, "the limit is")
	}
}

func TestAScanIsOneOpUnlessItsBodyNeedsTheElements(t *testing.T) {
	scanning := func(body *graph) *onnx.Model {
		body.input("sum", eager.Float32).input("item", eager.Float32).output("next", "next")
		return newGraph().input("x", eager.Float32, -1).output("y").stored("zero", number(0)).
			node("last y = Scan zero x", attrs{"body": body, "num_scan_inputs": 1}).load(t)
	}
	c := eager.NewContext()
	summing, ones := scanning(newGraph().node("next = Add sum item")), c.Fill(eager.Float32, 1, 300)
	wantNear(t, "the sums", run(t, summing, c, tensors{"x": ones})["y"], c.Range(eager.Float32, 1, 301, 1))
	f := eager.NewFunction("sums", func(c *eager.Context, in []*tensor) ([]*tensor, error) {
		return summing.Apply(nn.Evaluation(c), in...)
	})
	if ops := expect.Must(c.Listing(f, ones)); strings.Count(ops, "Add") > 1 {
		t.Errorf("the trace is\n%s", ops)
	}
	// Each item is the length of a range to add up.
	counting := newGraph().stored("one", number(1)).node("list = Range zero item one").
		node("total = ReduceSum list", attrs{"keepdims": 0}).node("next = Add sum total")
	wantNear(t, "the sums of ranges", run(t, scanning(counting), c, tensors{"x": floats(3, 5)})["y"], floats(3, 13))
}

// The derivatives are those of pdev's ops, so this checks that no translation loses one on its way.
func TestGradientsPassThroughTranslations(t *testing.T) {
	c := eager.NewContext()
	scan := newGraph().input("sum", eager.Float64).input("item", eager.Float64).
		nodes("scaled = Mul sum item; next = Tanh scaled").output("next", "scaled")
	for node, a := range map[string]attrs{
		"y = AveragePool x": {"kernel_shape": []int{2, 2}, "dilations": []int{2, 1},
			"pads": []int{1, 0, 0, 1}},
		"y at = MaxPool x":                     {"kernel_shape": []int{2, 2}, "ceil_mode": 1, "strides": []int{2, 2}},
		"y = Resize x _ scales":                {"mode": "cubic", "antialias": 1},
		"y = ConvTranspose x x":                {"strides": []int{2, 1}, "pads": []int{0, 1, 1, 0}},
		"y = ReduceProd x two":                 nil,
		"y at = TopK x two":                    nil,
		"y = Einsum x x":                       {"equation": "abcc,bade->ce"},
		"y = Attention x x x":                  {"is_causal": 1, "softcap": 2.0},
		"y = Selu x":                           nil,
		"y = LpNormalization x":                nil,
		"y = CumSum x two":                     {"reverse": 1, "exclusive": 1},
		"last y = Scan first x":                {"body": scan, "num_scan_inputs": 1, "scan_input_directions": []int{1}},
		"y = GroupNormalization x gains gains": {"num_groups": 1},
	} {
		g := newGraph().stored("x", c.Cast(random(1, 2, 2, 3, 3), eager.Float64)).
			stored("scales", floats(1, 1, 0.7, 2)).stored("two", ints(2)).
			stored("gains", eager.FromSlice([]float64{2, 3})).stored("first", c.Fill(eager.Float64, 1, 2, 3, 3)).
			node(node, a).output("y")
		g.opset = 23
		m := g.load(t, onnx.WithParameters(func(name string, _ bool) bool { return name == "x" }))
		x := m.Parameters["x"].Variable
		loss := func(c *eager.Context) *tensor { return c.Sum(c.Sin(m.First(nn.Evaluation(c), nil))) }
		_, grads, err := tape.Gradient(c, []*eager.Variable{x}, loss)
		if err != nil {
			t.Fatalf("%s: %v", node, err)
		}
		const step = 1e-6
		at, along := c.Read(x), c.Cast(random(2, 2, 2, 3, 3), eager.Float64)
		moved := func(by float64) *tensor {
			expect.Must(0, c.Assign(x, c.Add(at, c.Scale(along, by))))
			return loss(c)
		}
		wantClose(t, node, c.Sum(c.Mul(grads[0], along)), c.Scale(c.Sub(moved(step), moved(-step)), 0.5/step), 1e-6,
			1e-7)
	}
}
