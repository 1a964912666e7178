package main

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx"
)

// exports has the models of PyTorch that export.py there describes.
const exports = "../../train/onnx/testdata/pytorch/"

// swatches writes a folder with five images of 4x4 pixels for each class, which is a name and a channel that is full.
func swatches(t *testing.T, classes map[string]int) string {
	files := fstest.MapFS{}
	for name, channel := range classes {
		var rgb [3]uint8
		rgb[channel] = 255
		img := image.NewRGBA(image.Rect(0, 0, 4, 4))
		draw.Draw(img, img.Rect, image.NewUniform(color.RGBA{rgb[0], rgb[1], rgb[2], 255}), image.Point{}, draw.Src)
		var content bytes.Buffer
		expect.Must(0, png.Encode(&content, img))
		for i := range 5 {
			files[fmt.Sprintf("%s/%d.png", name, i)] = &fstest.MapFile{Data: content.Bytes()}
		}
	}
	dir := t.TempDir()
	expect.Must(0, os.CopyFS(dir, files))
	return dir
}

// channelMeans is a graph that takes images of any size, and gives the mean of each channel after some first nodes.
func channelMeans(t *testing.T, first string, metadata ...string) string {
	stored := arrays{"fc.weight": matrix(3, 1, 0, 0, 0, 1, 0, 0, 0, 1), "full": eager.Scalar[float32](255)}
	return writeGraph(t, []onnx.Value{{Name: "x", Shape: []int{-1, 3, -1, -1}}}, []int{-1, 3}, stored,
		first+"; m = GlobalAveragePool h; f = Flatten m; y = MatMul f fc.weight", metadata...)
}

func numbersIn(text string) (numbers []float64) {
	for word := range strings.FieldsSeq(text) {
		numbers = append(numbers, expect.Must(strconv.ParseFloat(word, 64)))
	}
	return numbers
}

func TestImagesGetTheScaleThatAGraphExpects(t *testing.T) {
	t.Parallel()
	dir := swatches(t, map[string]int{"a": 0, "b": 1, "c": 2})
	red, silent := filepath.Join(dir, "a", "0.png"), channelMeans(t, "h = Identity x")
	for _, command := range [][]string{{"train", "--model"}, {"eval"}, {"predict"}} {
		expectRefusal(t, pdev(t, with(command, silent, "--data", dir)...), 2, "--normalize imagenet")
	}
	bytesOfRed := eager.FromSlice([]uint8{255, 255, 0, 0, 0, 0}, 1, 3, 1, 2)
	asArray := writeArrays(t, arrays{"x": bytesOfRed})
	expectRefusal(t, pdev(t, "predict", silent, "--data", asArray), 2, "--normalize imagenet")

	imagenet := []float64{(1 - 0.485) / 0.229, -0.456 / 0.224, -0.406 / 0.225}
	tuned := filepath.Join(t.TempDir(), "tuned.onnx")
	succeed(t, "train", "--model", silent, "--data", dir, "--normalize", "imagenet", "--crop", "--lr", "0",
		"--steps", "1", "--out", tuned)
	expectWords(t, expect.Must(onnx.Load(tuned)).Metadata["pdev.encoding"], `"crop":1`)
	for _, k := range []struct {
		args []string
		want []float64
	}{
		{[]string{silent, "--normalize", "none"}, []float64{1, 0, 0}},
		{[]string{silent, "--normalize", "imagenet"}, imagenet},
		{[]string{tuned, "--task", "regression"}, imagenet},
		{[]string{channelMeans(t, "h = Div x full")}, []float64{1, 0, 0}},
		{[]string{channelMeans(t, "h = Identity x", "Image.NominalPixelRange", "Normalized_1_1")},
			[]float64{1, -1, -1}},
	} {
		got := numbersIn(succeed(t, with([]string{"predict", "--data", red}, k.args...)...))
		expect.Near(t, fmt.Sprint(k.args), got, k.want, 1e-5)
	}
	got := numbersIn(succeed(t, "predict", channelMeans(t, "h = Div x full"), "--data", asArray))
	expect.Near(t, "bytes for a graph that divides them", got, []float64{1, 0, 0}, 1e-5)
}

func TestAGraphOfAFreeSizeGetsTheImagesOwn(t *testing.T) {
	t.Parallel()
	model := writeGraph(t, []onnx.Value{{Name: "x", Shape: []int{-1, 3, -1, -1}}}, []int{-1, 3},
		arrays{"axes": eager.FromSlice([]int64{2, 3})}, "s = ReduceSum x axes; y = Flatten s")
	red := filepath.Join(swatches(t, map[string]int{"a": 0}), "a", "0.png")
	predict := []string{"predict", model, "--data", red, "--normalize", "none"}
	expect.Near(t, "its red pixels", numbersIn(succeed(t, predict...)), []float64{16, 0, 0}, 1e-5)
	expect.Near(t, "at 6x6", numbersIn(succeed(t, with(predict, "--image-size", "6")...)), []float64{36, 0, 0}, 1e-5)
}

func TestAFolderThatLacksAClassKeepsTheGraphsNumbers(t *testing.T) {
	t.Parallel()
	score := func(model string, classes map[string]int) []string {
		return []string{"eval", model, "--data", swatches(t, classes), "--normalize", "none", "--json"}
	}
	unnamed, lacking := channelMeans(t, "h = Identity x"), map[string]int{"green": 1, "blue": 2}
	expectRefusal(t, pdev(t, score(unnamed, lacking)...), 1, "has 3 classes and does not name them")
	for _, args := range [][]string{
		score(unnamed, map[string]int{"1": 1, "002": 2}),
		score(unnamed, map[string]int{"a": 0, "b": 1, "c": 2}),
		score(channelMeans(t, "h = Identity x", "classes", `["red", "green", "blue"]`), lacking),
		score(channelMeans(t, "h = Identity x", "names", `{0: 'red', 1: 'green', 2: 'blue'}`),
			map[string]int{"blue": 2}),
	} {
		if got := only(t, objects(t, succeed(t, args...))).number(t, "accuracy"); got != 1 {
			t.Errorf("%v: the accuracy is %v", args, got)
		}
	}
}

func TestOtherClassesGetANewLastLayer(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	graph, weights, again := filepath.Join(dir, "3.onnx"), filepath.Join(dir, "3.safetensors"),
		filepath.Join(dir, "2.onnx")
	three, two := swatches(t, map[string]int{"a": 0, "b": 1, "c": 2}), swatches(t, map[string]int{"d": 0, "e": 2})
	tune := []string{"train", "--steps", "60", "--lr", "0.05", "--test", "none", "--model"}
	wantClasses := func(model, data string, count int) {
		t.Helper()
		score := only(t, objects(t, succeed(t, "eval", model, "--data", data, "--json")))
		outputs := expect.Must(onnx.Load(model)).Outputs()[0].Shape[1]
		if score.number(t, "accuracy") != 1 || outputs != count {
			t.Errorf("%s has %d outputs, and the scores %v", model, outputs, score)
		}
	}
	pretrained := exports + "shortcut-plain.onnx" // of ten classes
	for _, out := range []string{graph, weights} {
		succeed(t, with(tune, pretrained, "--data", three, "--normalize", "imagenet", "--out", out)...)
	}
	wantClasses(graph, three, 3)
	succeed(t, with(tune, graph, "--data", two, "--out", again)...)
	wantClasses(again, two, 2)
	succeed(t, with(tune, pretrained, "--init", weights, "--data", two, "--out", again)...)
	wantClasses(again, two, 2)
	succeed(t, with(tune, pretrained, "--init", weights, "--data", three, "--lr", "0", "--steps", "1", "--out",
		again)...)
	wantClasses(again, three, 3)

	for labels, want := range map[[3]int64]int{{0, 1, 2}: 3, {0, 1, 4}: 10} {
		rows := writeArrays(t, arrays{
			"x_train": eager.FromSlice(make([]float32, 3*48), 3, 3, 4, 4), "y_train": eager.FromSlice(labels[:]),
		})
		succeed(t, "train", "--model", pretrained, "--data", rows, "--steps", "1", "--out", again)
		if got := expect.Must(onnx.Load(again)).Outputs()[0].Shape[1]; got != want {
			t.Errorf("the labels %v give %d outputs, want %d", labels, got, want)
		}
	}
}

func TestPredictGivesValuesUnlessClassesAreKnown(t *testing.T) {
	t.Parallel()
	rows := writeArrays(t, arrays{"x": matrix(1, 2)})
	graph := func(metadata ...string) string {
		return writeGraph(t, []onnx.Value{{Name: "x", Shape: []int{-1, 1}}}, []int{-1, 2}, arrays{"w": matrix(2, 3, 5)},
			"y = MatMul x w", metadata...)
	}
	named := graph("classes", `["no", "yes"]`)
	for _, k := range [][]string{
		{"6 10\n", graph()}, {"1\n", graph(), "--task", "classification"},
		{"yes\n", named}, {"6 10\n", named, "--task", "regression"},
	} {
		if got := succeed(t, with([]string{"predict", "--data", rows}, k[1:]...)...); got != k[0] {
			t.Errorf("%v prints %q, want %q", k[1:], got, k[0])
		}
	}
}

func TestAMaskOfBytesIsNotScaled(t *testing.T) {
	t.Parallel()
	model := writeGraph(t, []onnx.Value{{Name: "x", Shape: []int{-1, 2}}, {Name: "mask", Shape: []int{-1, 2}}},
		[]int{-1, 2}, nil, "y = Mul x mask")
	rows := writeArrays(t, arrays{"x": matrix(2, 3, 4), "mask": eager.FromSlice([]uint8{1, 0}, 1, 2)})
	expect.Near(t, "y", numbersIn(succeed(t, "predict", model, "--data", rows)), []float64{3, 0}, 0)
}

func TestGuessesAreShownAndOverruled(t *testing.T) {
	t.Parallel()
	model, tuned := exports+"buffers-old.onnx", filepath.Join(t.TempDir(), "tuned.safetensors")
	rows := writeArrays(t,
		arrays{"x_train": matrix(4, 1, 2, 3, 4, 4, 3, 2, 1), "y_train": eager.FromSlice([]int64{0, 1})})
	tune := []string{"train", "--model", model, "--data", rows, "--steps", "1", "--out", tuned}
	expectWords(t, pdev(t, tune...).stderr, `--freeze names them: "adjacency", "inv_std"`,
		`--unfreeze names them: "centers"`)
	r := pdev(t, with(tune, "--freeze", "adjacency", "--freeze", "inv_*", "--unfreeze", "centers")...)
	if r.status != 0 || strings.Contains(r.stderr, "does not say") {
		t.Fatalf("exit %d\n%s", r.status, r.stderr)
	}
	before, after := expect.Must(expect.Must(onnx.Load(model)).StateDict()), loadedState(t, model, tuned)
	for name, moves := range map[string]bool{"adjacency": false, "inv_std": false, "centers": true} {
		if distance(before[name], after[name]) > 0 != moves {
			t.Errorf("%s moved by %v", name, distance(before[name], after[name]))
		}
	}
}

// loadedState returns the state_dict of a graph, with a file's values. The file must have exactly its tensors.
func loadedState(t *testing.T, graph, weights string) map[string]*eager.Variable {
	t.Helper()
	state := expect.Must(expect.Must(onnx.Load(graph)).StateDict())
	if err := expect.Must(checkpoint.Open(checkpoint.Path(weights))).LoadModel(state); err != nil {
		t.Fatal(err)
	}
	return state
}

func distance(a, b *eager.Variable) float64 {
	c := eager.NewContext()
	return expect.Must(c.Max(c.Abs(c.Sub(c.Read(a), c.Read(b)))).Item())
}

func TestWeightsGoInAndOutUnderPyTorchsNames(t *testing.T) {
	t.Parallel()
	dir, c := t.TempDir(), eager.NewContext()
	in, out := filepath.Join(dir, "in.safetensors"), filepath.Join(dir, "out.safetensors")
	tokens := writeArrays(t, arrays{
		"x_train": eager.FromSlice([]int64{1, 2, 3, 4, 5, 6}, 2, 3),
		"y_train": eager.FromSlice([]int64{2, 3, 4, 5, 6, 7}, 2, 3),
	})
	images := writeArrays(t, arrays{
		"x_train": eager.FromSlice(make([]float32, 96), 2, 3, 4, 4), "y_train": eager.FromSlice([]int64{0, 9}),
	})
	for name, rows := range map[string]string{"language-old": tokens, "language-new": tokens,
		"shortcut-plain": images} {
		// These are the weights after PyTorch's own step, and buffers that are not the graph's.
		model, _, _ := strings.Cut(name, "-")
		theirs := map[string]*eager.Variable{}
		for key, a := range expect.Must(readArrays(exports + model + ".npz")) {
			if key, ok := strings.CutPrefix(key, "after."); ok {
				theirs[key] = eager.NewVariable(key, c.AddScalar(eager.Borrow(a), 0.25))
			}
		}
		expect.Must(0, checkpoint.SaveModel(checkpoint.Path(in), theirs, checkpoint.About{}))
		graph := exports + name + ".onnx"
		succeed(t, "train", "--model", graph, "--data", rows, "--init", in, "--lr", "0", "--steps", "1", "--out", out)
		ours := loadedState(t, graph, out)
		for key, want := range theirs {
			if ours[key] == nil || distance(ours[key], want) != 0 {
				t.Errorf("%s: %s is not what went in", name, key)
			}
		}
	}
	folded := []string{"train", "--model", exports + "residual-old.onnx", "--data", images}
	expectRefusal(t, pdev(t, with(folded, "--out", out)...), 1, "do_constant_folding=False", ".onnx")
	expectRefusal(t, pdev(t, "run", out), 1, "not an ONNX model, but safetensors")
	expectRefusal(t, pdev(t, "eval", exports+"shortcut-new.onnx", "--data", images), 1, "optimize=False")

	tuned := filepath.Join(dir, "tuned.onnx")
	succeed(t, with(folded, "--freeze", "layer*", "--steps", "2", "--out", tuned)...)
	was, is := expect.Must(onnx.Load(exports+"residual-old.onnx")), expect.Must(onnx.Load(tuned))
	for _, p := range expect.Must(nn.Match(was, "layer1")) {
		if distance(p.Variable, is.Parameters[p.Name].Variable) != 0 {
			t.Errorf("%s was trained", p.Name)
		}
	}
}

func TestRunUsesAnInputInPlaceOfItsInitializer(t *testing.T) {
	t.Parallel()
	model := writeGraph(t, []onnx.Value{{Name: "x", Shape: []int{1, 1}}, {Name: "w", Shape: []int{1, 1}}}, []int{1, 1},
		arrays{"w": matrix(1, 2)}, "y = Mul x w")
	rows := writeArrays(t, arrays{"x": matrix(1, 3), "w": matrix(1, 7)})
	expectWords(t, succeed(t, "run", model, "--inputs", rows, "--json"), `"mean":21`)
}

func TestAnExportedRegressionGivesTheTablesUnits(t *testing.T) {
	t.Parallel()
	text := "size,price\n"
	for i := range 40 {
		text += fmt.Sprintf("%d.5,%d.5\n", i, 300000+2500*i)
	}
	table, dir := writeFile(t, "houses.csv", text), t.TempDir()
	first, second := filepath.Join(dir, "first.onnx"), filepath.Join(dir, "second.onnx")
	succeed(t, "train", "--data", table, "--hidden", "none", "--steps", "5", "--out", first)
	succeed(t, "train", "--data", table, "--model", first, "--steps", "5", "--out", second)
	for _, file := range []string{first, second} {
		// The graph takes the standardised size, and is linear, so 0 gives the prediction for the mean size.
		mean := expect.Must(models.Open(file)).Encoding().Table.Inputs[0].Mean
		want := numbersIn(succeed(t, "predict", file, "--data",
			writeFile(t, "one.csv", fmt.Sprintf("size\n%v\n", mean))))
		out := expect.Must(expect.Must(onnx.Load(file)).Run(eager.NewContext(), arrays{"input": matrix(1, 0)}))
		if got := expect.Must(out["output"].Item()); !(math.Abs(got-want[0]) <= 0.2) || got < 250000 {
			t.Errorf("the graph gives %v, and predict %v", got, want)
		}
	}
}

// Commit 322bf27 trained merged weights as one, took probabilities for logits and kept a head that was too wide.
func TestRunsOfTheLastReleaseOnGraphsGoOnAsTheyWere(t *testing.T) {
	t.Parallel()
	for line := range strings.Lines(string(readFile(t, "testdata/graphs/runs"))) {
		name, rows, _ := strings.Cut(strings.TrimSpace(line), " ")
		t.Run(name, func(t *testing.T) {
			stem, rows := "testdata/graphs/"+name, "testdata/graphs/"+rows
			wantLosses := func(output, file string) {
				t.Helper()
				var got, want []float64
				for _, step := range events(t, output, "step") {
					got = append(got, step.number(t, "loss"))
				}
				for _, step := range objects(t, string(readFile(t, file))) {
					want = append(want, step.number(t, "loss"))
				}
				expect.Near(t, file, got, want, 1e-4)
			}
			train := []string{"train", "--json", "--model", exports + name + ".onnx", "--data", rows, "--lr", "0.05",
				"--batch", "2"}
			resume := with(train, "--checkpoint", writeFile(t, "state", string(readFile(t, stem+".ckpt"))))
			tuned := filepath.Join(t.TempDir(), "tuned.onnx")
			wantLosses(succeed(t, with(resume, "--steps", "4")...)+succeed(t,
				with(resume, "--steps", "6", "--out", tuned)...), stem+".events")
			for _, model := range []string{stem + ".onnx", tuned} {
				score := only(t, objects(t, succeed(t, "eval", model, "--data", rows, "--json")))
				want := only(t, objects(t, string(readFile(t, stem+".score"))))
				expect.Near(t, model, []float64{score.number(t, "loss")}, []float64{want.number(t, "loss")}, 1e-4)
			}
			// A new run from such weights has the right loss, which for a graph of logits is the same.
			again := succeed(t, with(train, "--steps", "1", "--init", stem+".safetensors")...)
			if name == "language-new" {
				wantLosses(again, stem+".init")
			}
		})
	}
}

func TestAClassifierLosesItsSigmoidForATablesAmounts(t *testing.T) {
	t.Parallel()
	text := "size,price\n"
	for i := range 40 {
		text += fmt.Sprintf("%d.5,%d.5\n", i, 1000*i)
	}
	model := writeGraph(t, []onnx.Value{{Name: "x", Shape: []int{-1, 1}}}, []int{-1, 1},
		arrays{"w": matrix(1, 1), "b": eager.FromSlice([]float32{0})}, "h = Gemm x w b; y = Sigmoid h")
	table, tuned := writeFile(t, "houses.csv", text), filepath.Join(t.TempDir(), "tuned.onnx")
	succeed(t, "train", "--model", model, "--data", table, "--optimizer", "sgd", "--lr", "0.2", "--steps", "60",
		"--out", tuned)
	got := numbersIn(succeed(t, "predict", tuned, "--data", writeFile(t, "one.csv", "size\n2.5\n")))
	if !(math.Abs(got[0]-2000.5) <= 1) {
		t.Errorf("the price is %v", got)
	}
}

func TestEachOutputOfASigmoidHasItsOwnProbability(t *testing.T) {
	t.Parallel()
	model := writeGraph(t, []onnx.Value{{Name: "x", Shape: []int{-1, 1}}}, []int{-1, 3},
		arrays{"fc.weight": matrix(3, 1, 2, -1)}, "h = MatMul x fc.weight; y = Sigmoid h", "classes", `["a", "b", "c"]`)
	x, y := matrix(1, 1, 1), eager.FromSlice([]int64{1, 1})
	rows := writeArrays(t, arrays{"x_train": x, "y_train": y, "x_test": x, "y_test": y})
	sigmoid := func(z float64) float64 { return 1 / (1 + math.Exp(-z)) }
	probability := func(model string) float64 {
		return objects(t, succeed(t, "predict", model, "--data", rows, "--json"))[0].number(t, "probability")
	}
	score := only(t, objects(t, succeed(t, "eval", model, "--data", rows, "--json")))
	tuned := filepath.Join(t.TempDir(), "tuned.onnx")
	succeed(t, "train", "--model", model, "--data", rows, "--optimizer", "sgd", "--lr", "3", "--steps", "1",
		"--out", tuned)
	expect.Near(t, "the probability, loss, accuracy and tuned probability",
		[]float64{probability(model), score.number(t, "loss"), score.number(t, "accuracy"), probability(tuned)},
		[]float64{sigmoid(2), -math.Log(sigmoid(-1)*sigmoid(2)*sigmoid(1)) / 3, 1, sigmoid(3 - sigmoid(2))}, 1e-5)
}

func TestAGraphThatSaysBGRGetsIt(t *testing.T) {
	t.Parallel()
	model := channelMeans(t, "h = Div x full", "Image.BitmapPixelFormat", "Bgr8")
	dir, tuned := swatches(t, map[string]int{"a": 0, "b": 1, "c": 2}), filepath.Join(t.TempDir(), "tuned.onnx")
	succeed(t, "train", "--model", model, "--data", dir, "--lr", "0", "--steps", "1", "--out", tuned)
	for _, path := range []string{model, tuned} {
		red := succeed(t, "predict", path, "--data", filepath.Join(dir, "a", "0.png"), "--task", "regression")
		expect.Near(t, "red", numbersIn(red), []float64{0, 0, 1}, 1e-5)
	}
}

func TestEvalScoresTheFileOfTest(t *testing.T) {
	t.Parallel()
	model, trained, other := filepath.Join(t.TempDir(), "m.safetensors"), fruit(t, 40), fruit(t, 13)
	succeed(t, "train", "--data", trained, "--test", other, "--steps", "1", "--out", model)
	score := only(t, objects(t, succeed(t, "eval", model, "--data", trained, "--test", other, "--json")))
	if got := score.number(t, "examples"); got != 13 {
		t.Errorf("%v rows are scored", got)
	}
	expectRefusal(t, pdev(t, "predict", model, "--data", trained, "--test", other), 2, "leave out --test")
}

func TestALogitForEachPixelIsScoredAgainstAMask(t *testing.T) {
	t.Parallel()
	x := eager.FromSlice([]float32{1, -1, 2, -2}, 1, 1, 2, 2)
	want := (2*math.Log1p(math.Exp(-1)) + math.Log1p(math.Exp(-2)) + math.Log1p(math.Exp(2))) / 4
	for last, shape := range map[string][]int{"Sigmoid": {1, 2, 2}, "Identity": {1, 1, 2, 2}} {
		model := writeGraph(t, []onnx.Value{{Name: "x", Shape: []int{-1, 1, 2, 2}}}, []int{-1, 1, 2, 2},
			arrays{"fc.weight": eager.FromSlice([]float32{1}, 1, 1, 1, 1)}, "h = Conv x fc.weight; y = "+last+" h")
		y := eager.FromSlice([]uint8{1, 0, 1, 1}, shape...)
		rows := writeArrays(t, arrays{"x_train": x, "y_train": y, "x_test": x, "y_test": y})
		score := only(t, objects(t, succeed(t, "eval", model, "--data", rows, "--json")))
		expect.Near(t, last, []float64{score.number(t, "loss"), score.number(t, "accuracy")},
			[]float64{want, 0.75}, 1e-5)
	}
}
