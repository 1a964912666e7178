package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/elements"
	"github.com/pdev/pdev/internal/format/npy"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx"
)

type arrays = map[string]*eager.Tensor

func writeArrays(t *testing.T, all arrays) string {
	buffers := map[string]eager.Buffer{}
	for name, x := range all {
		buffers[name] = expect.Must(elements.Of(x))
	}
	var file bytes.Buffer
	expect.Must(0, npy.WriteArchive(&file, buffers))
	return writeFile(t, "arrays.npz", file.String())
}

// writeGraph writes a model with float inputs, in whose shapes -1 is free, and with the output y.
// Its nodes are written as "h = MatMul x w; y = Relu h".
// The metadata is keys and values in turn.
func writeGraph(t *testing.T, inputs []onnx.Value, output []int, stored arrays, nodes string,
	metadata ...string) string {
	value := func(name string, shape []int) *onnxfile.Value {
		v := &onnxfile.Value{Name: name, Type: onnxfile.TypeOf(eager.Float32), HasShape: true}
		for _, size := range shape {
			v.Shape = append(v.Shape, onnxfile.Dim{Size: size})
		}
		return v
	}
	g := &onnxfile.Graph{Outputs: []*onnxfile.Value{value("y", output)}}
	for _, v := range inputs {
		g.Inputs = append(g.Inputs, value(v.Name, v.Shape))
	}
	for name, x := range stored {
		content := func() (eager.Buffer, error) { return elements.Of(x) }
		g.Initializers = append(g.Initializers,
			&onnxfile.Tensor{Name: name, Type: onnxfile.TypeOf(x.DType()), Shape: x.Shape(), Content: content})
	}
	for node := range strings.SplitSeq(nodes, ";") {
		words := strings.Fields(node)
		g.Nodes = append(g.Nodes, &onnxfile.Node{Outputs: words[:1], Op: words[2], Inputs: words[3:]})
	}
	var file bytes.Buffer
	m := &onnxfile.Model{IRVersion: 9, Graph: g, Opsets: []onnxfile.Opset{{Version: 20}}}
	for pair := range slices.Chunk(metadata, 2) {
		m.Metadata = append(m.Metadata, onnxfile.Entry{Key: pair[0], Value: pair[1]})
	}
	expect.Must(0, onnxfile.Write(&file, m))
	return writeFile(t, "model.onnx", file.String())
}

func matrix(columns int, values ...float32) *eager.Tensor {
	return eager.FromSlice(values, len(values)/columns, columns)
}

// twoInputs gives the logits 2·(a + b)·w + bias for so many rows. Both weights start at zero.
func twoInputs(t *testing.T, rows int) string {
	return writeGraph(t, []onnx.Value{{Name: "a", Shape: []int{rows, 1}}, {Name: "b", Shape: []int{rows, 1}}},
		[]int{rows, 2},
		arrays{"fc.weight": matrix(2, 0, 0), "fc.bias": eager.FromSlice([]float32{0, 0}),
			"two": eager.Scalar[float32](2)},
		"s = Add a b; d = Mul s two; h = MatMul d fc.weight; y = Add h fc.bias")
}

// signs has rows for [twoInputs], whose class is 1 where a + b is positive.
func signs(t *testing.T) string {
	return writeArrays(t, arrays{
		"a_train": matrix(1, 1, -2, 3, 0, 1), "b_train": matrix(1, 0, 1, -1, -2, 1),
		"y_train": eager.FromSlice([]int64{1, 0, 1, 0, 1}),
		"a_test":  matrix(1, 2, -2, 0), "b_test": matrix(1, -1, 1, 3), "y_test": eager.FromSlice([]int64{1, 0, 0}),
	})
}

func storedValues(t *testing.T, path, name string) []float64 {
	t.Helper()
	c := eager.NewContext()
	return expect.Must(
		eager.ToSlice[float64](c.Cast(c.Read(expect.Must(onnx.Load(path)).Parameters[name].Variable), eager.Float64)))
}

func TestRunWritesAndSummarizesTheOutputs(t *testing.T) {
	t.Parallel()
	model := writeGraph(t, []onnx.Value{{Name: "x", Shape: []int{-1, 2}}}, []int{-1, 2},
		arrays{"w": matrix(2, 1, 2, 3, 4)}, "y = MatMul x w")
	in, out := writeArrays(t, arrays{"x": eager.FromSlice([]float64{1, 0, 1, 1}, 2, 2)}),
		filepath.Join(t.TempDir(), "out.npz")
	succeed(t, "run", model, "--inputs", in, "--out", out)
	if y := expect.Must(readArrays(out))["y"]; fmt.Sprint(y.Shape, eager.Data[float32](y)) != "[2 2] [1 2 4 6]" {
		t.Errorf("y is %v", y)
	}
	expectWords(t, strings.Join(strings.Fields(succeed(t, "run", model, "--inputs", in)), " "),
		"y float32 [2 2] 1 3.25 6 0")
	expectWords(t, succeed(t, "run", model, "--inputs", in, "--json"), `"name":"y"`, `"mean":3.25`)

	expectRefusal(t, pdev(t, "run", model), 2, "--inputs", `"x"`)
	expectRefusal(t, pdev(t, "run", model, "--inputs", out), 1, `no array "x"`, `"y"`)
	expectRefusal(t, pdev(t, "run", model, "--inputs", writeArrays(t, arrays{"x": matrix(3, 1, 2, 3)})), 1,
		"float32[? 2]", "[1 3]")
	expectRefusal(t, pdev(t, "run", model, "--inputs", in, "--out", model), 2, "overwrite")
}

func TestInspectShowsWhatIsTrainedAndWhatIsNotSupported(t *testing.T) {
	t.Parallel()
	model := twoInputs(t, -1)
	expectWords(t, strings.Join(strings.Fields(succeed(t, "inspect", model, "--nodes")), " "),
		"opset 20", "4 parameters in 2 tensors", "input type a float32[? 1] b", "constant type two",
		"h MatMul(d, fc.weight)")
	if report := only(t, objects(t, succeed(t, "inspect", model, "--json"))); report["kind"] != "onnx" ||
		len(report["parameters"].([]any)) != 2 {
		t.Errorf("got %v", report)
	}
	odd := writeGraph(t, []onnx.Value{{Name: "x", Shape: []int{2}}}, nil, nil, "h = MaxRoiPool x; y = Det h")
	expectWords(t, succeed(t, "inspect", odd), "op Det, op MaxRoiPool")
	expectRefusal(t, pdev(t, "train", "--model", odd), 1, "op Det, op MaxRoiPool")
	expectRefusal(t, pdev(t, "eval", writeFile(t, "cut.onnx", string(readFile(t, model)[:50])), "--digits"), 1,
		"truncated")
}

func TestAGraphTakesItsStepOfSGDAndIsScored(t *testing.T) {
	t.Parallel()
	rows := signs(t)
	for _, batch := range []int{-1, 2} { // a fixed batch size changes nothing
		model, tuned := twoInputs(t, batch), filepath.Join(t.TempDir(), "tuned.onnx")
		step := []string{"train", "--json", "--model", model, "--data", rows, "--optimizer", "sgd", "--lr", "1",
			"--steps", "1", "--batch", "5", "--out", tuned}
		// At even odds, the gradient of a logit is ±1/2. The sum of |2·(a + b)| is 16, and class 1 has one row more.
		loss := only(t, events(t, succeed(t, with(step, "--devices", "3")...), "step")).number(t, "loss")
		expect.Near(t, "the loss", []float64{loss}, []float64{math.Ln2}, 1e-6)
		expect.Near(t, "the weight", storedValues(t, tuned, "fc.weight"), []float64{-1.6, 1.6}, 1e-6)
		expect.Near(t, "the bias", storedValues(t, tuned, "fc.bias"), []float64{-0.1, 0.1}, 1e-6)
		if score := only(t, objects(t,
			succeed(t, "eval", tuned, "--data", rows, "--json"))); fmt.Sprint(score["confusion"]) != "[[1 1] [0 1]]" {
			t.Errorf("got %v", score)
		}
		if got := succeed(t, "predict", tuned, "--data",
			writeArrays(t, arrays{"a": matrix(1, 5, 1), "b": matrix(1, -7, 0)})); got != "0\n1\n" {
			t.Errorf("got %q", got)
		}
		succeed(t, with(step, "--freeze", "*.weight")...)
		expect.Near(t, "the frozen weight", storedValues(t, tuned, "fc.weight"), []float64{0, 0}, 0)
		expect.Near(t, "the bias", storedValues(t, tuned, "fc.bias"), []float64{-0.1, 0.1}, 1e-6)
	}
}

func TestDataAndFlagsThatDoNotFitAGraphAreRefused(t *testing.T) {
	t.Parallel()
	model, one := twoInputs(t, -1), matrix(1, 1, 2, 3)
	run := []string{"train", "--log-level", "error", "--model", model, "--data"}
	for want, rows := range map[string]arrays{
		`"b_train" is missing`: {"a_train": one, "y_train": eager.FromSlice([]int64{0, 1, 0})},
		"has 2": {"a_train": one, "b_train": matrix(1, 1, 2),
			"y_train": eager.FromSlice([]int64{0, 1, 0})},
		"NaN": {"a_train": one, "b_train": matrix(1, 1, float32(math.NaN()), 3),
			"y_train": eager.FromSlice([]int64{0, 1, 0})},
	} {
		expectRefusal(t, pdev(t, with(run, writeArrays(t, rows))...), 1, want)
	}
	run = with(run, signs(t))
	expectRefusal(t, pdev(t, with(run, "--freeze", "head")...), 1, "matches no weight")
	expectRefusal(t, pdev(t, with(run, "--freeze", "fc")...), 1, "no weight to train")
	expectRefusal(t, pdev(t, with(run, "--hidden", "4")...), 2, "--hidden")
	expectRefusal(t, pdev(t, with(run, "--out", model)...), 2, "--model")
}

// The logits are ±ln 3, so the right class has odds of 3 to 1 on both rows.
func TestAGraphThatEndsInProbabilitiesIsScoredByThem(t *testing.T) {
	t.Parallel()
	rows := writeArrays(t, arrays{"x_train": matrix(1, 1, -1), "y_train": eager.FromSlice([]int64{1, 0})})
	odds := float32(math.Log(3))
	stored := arrays{"one": matrix(1, odds), "two": matrix(2, 0, odds), "last": eager.FromSlice([]int64{1})}
	for nodes, width := range map[string]int{
		"h = MatMul x one; y = Sigmoid h":                                1,
		"h = MatMul x two; y = Softmax h":                                2,
		"h = MatMul x two; p = Softmax h; y = Identity p":                2,
		"h = MatMul x two; l = LogSoftmax h; y = Exp l":                  2,
		"h = MatMul x two; e = Exp h; s = ReduceSum e last; y = Div e s": 2,
	} {
		model := writeGraph(t, []onnx.Value{{Name: "x", Shape: []int{-1, 1}}}, []int{-1, width}, stored, nodes)
		tuned := filepath.Join(t.TempDir(), "tuned.onnx")
		succeed(t, "train", "--model", model, "--data", rows, "--lr", "0", "--steps", "1", "--out", tuned)
		for _, file := range []string{model, tuned} {
			score := only(t, objects(t, succeed(t, "eval", file, "--data", rows, "--json")))
			first := objects(t, succeed(t, "predict", file, "--data", rows, "--json"))[0]
			got := []float64{score.number(t, "loss"), score.number(t, "accuracy"), first.number(t, "probability")}
			expect.Near(t, nodes, got, []float64{-math.Log(0.75), 1, 0.75}, 1e-5)
		}
		expectWords(t, succeed(t, "run", tuned, "--inputs", writeArrays(t, arrays{"x": matrix(1, 1)})), "0.75")
	}
}

func graphRun(t *testing.T) []string {
	return []string{"train", "--json", "--model", twoInputs(t, -1), "--data", signs(t), "--batch", "4", "--lr", "0.1"}
}

func TestAGraphsRunResumesExactlyAndOnlyWithThatGraph(t *testing.T) {
	t.Parallel()
	args, dir := graphRun(t), t.TempDir()
	state, whole, resumed := filepath.Join(dir, "state"), filepath.Join(dir, "whole.onnx"),
		filepath.Join(dir, "resumed.onnx")
	reference := succeed(t, with(args, "--steps", "8", "--out", whole)...)
	succeed(t, with(args, "--steps", "3", "--checkpoint", state)...)
	expectRefusal(t, pdev(t, with(args, "--log-level", "error", "--model", twoInputs(t, 4), "--steps", "8",
		"--checkpoint", state)...), 1, "cannot resume")
	expectLosses(t, succeed(t, with(args, "--steps", "8", "--checkpoint", state, "--out", resumed)...), reference, 5)
	expectSameFile(t, resumed, whole)
	expectRefusal(t, pdev(t, "eval", state, "--data", signs(t)), 1, "without its graph")
}

func TestAGraphOfImagesLearnsAFolder(t *testing.T) {
	t.Parallel()
	model := writeGraph(t, []onnx.Value{{Name: "pixels", Shape: []int{-1, 3, 6, 4}}}, []int{-1, 2, 1, 1},
		arrays{"w": eager.FromSlice(make([]float32, 6), 2, 3, 1, 1)}, "h = Conv pixels w; y = GlobalAveragePool h")
	dir, tuned := photos(t, "grass", "sky"), filepath.Join(t.TempDir(), "tuned.onnx")
	succeed(t, "train", "--model", model, "--data", dir, "--normalize", "none", "--steps", "20", "--lr", "0.1",
		"--out", tuned)
	if w := storedValues(t, tuned, "w"); !(w[1] > 1 && w[2] < -1) {
		t.Errorf("grass has the weights %v for red, green and blue", w[:3])
	}
	if got := succeed(t, "predict", tuned, "--data", filepath.Join(dir, "sky", "3.JPG")); got != "sky\n" {
		t.Errorf("got %q", got)
	}
}

func TestAGraphLearnsALabelForEachToken(t *testing.T) {
	t.Parallel()
	model := writeGraph(t, []onnx.Value{{Name: "x", Shape: []int{-1, -1, 1}}}, []int{-1, -1, 2},
		arrays{"w": matrix(2, 0, 0)}, "y = MatMul x w")
	rows := writeArrays(t, arrays{
		"x_train": eager.FromSlice([]float32{1, -2, 100, 3, -2, 100}, 2, 3, 1),
		"y_train": eager.FromSlice([]int64{1, 0, -100, 1, 0, -100}, 2, 3),
	})
	tuned := filepath.Join(t.TempDir(), "tuned.onnx")
	succeed(t, "train", "--model", model, "--data", rows, "--optimizer", "sgd", "--lr", "1", "--steps", "1", "--out",
		tuned)
	expect.Near(t, "half the mean of the four sizes that count", storedValues(t, tuned, "w"), []float64{-1, 1}, 1e-6)
	expectRefusal(t, pdev(t, "train", "--model", model, "--data", rows, "--augment"), 2, "not their targets")
}

func TestEveryKindOfModelIsExportedWithItsScores(t *testing.T) {
	t.Parallel()
	table, text := fruit(t, 60), writeFile(t, "book.txt", strings.Repeat("to be or not to be ", 70))
	for kind, rows := range map[string][]string{"mlp": nil, "cnn": nil, "resnet": nil, "tabular": {"--data", table},
		"gpt": {"--data", text}} {
		t.Run(kind, func(t *testing.T) {
			if testing.Short() && kind != "tabular" {
				t.Skip("slow under the race detector")
			}
			model, done := trainModel(t, with(rows, "--model", kind, "--steps", "1", "--batch", "2")...)
			exported := filepath.Join(t.TempDir(), "model.onnx")
			succeed(t, "export", model, "--out", exported)
			if rows == nil {
				rows = []string{"--digits"}
			}
			score := only(t, objects(t, succeed(t, with([]string{"eval", exported, "--json"}, rows...)...)))
			expect.Near(t, "the loss", []float64{score.number(t, "loss")}, []float64{done.number(t, "test_loss")}, 1e-4)
			expectRefusal(t, pdev(t, "export", exported, "--out", model), 1, "ONNX already")

			switch graph := expect.Must(onnx.Load(exported)); kind {
			case "gpt":
				prompt := []string{"generate", "--prompt", "to be", "--length", "3", "--temperature", "0"}
				if got, want := succeed(t, with(prompt, exported)...), succeed(t, with(prompt, model)...); got != want {
					t.Errorf("it writes %q, and the model %q", got, want)
				}
			case "tabular":
				var classes []string
				if err := json.Unmarshal([]byte(graph.Metadata["classes"]), &classes); err != nil ||
					fmt.Sprint(classes) != "[cherry lime melon]" {
					t.Errorf("the classes are %v: %v", classes, err)
				}
				served := expect.Must(models.OpenFS(os.DirFS(filepath.Dir(exported)), "model.onnx"))
				if got := len(expect.Must(nn.Parameters(served.Module()))); got != len(graph.Parameters) {
					t.Errorf("the predictor has %d parameters, and the graph %d", got, len(graph.Parameters))
				}
			}
		})
	}
}
