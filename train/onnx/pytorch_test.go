package onnx_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/npy"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/internal/testing/rehearse"
	"github.com/pdev/pdev/tape"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx"
)

// exported returns a model of testdata/pytorch/export.py, and PyTorch's results for it.
func exported(t *testing.T, name string) (*onnx.Model, tensors) {
	t.Helper()
	// The old exporter does not say that this scalar is a parameter.
	scale := onnx.WithParameters(func(name string, trained bool) bool { return trained || name == "scale" })
	m, err := onnx.Load("testdata/pytorch/"+name+".onnx", scale)
	if err != nil {
		t.Fatal(err)
	}
	model, _, _ := strings.Cut(name, "-")
	return m, arrays("testdata/pytorch", model+".npz")
}

func arrays(folder, name string) tensors {
	budget, results := source.NewBudget(1<<24), tensors{}
	file := expect.Must(source.Open(os.DirFS(folder), name, budget))
	defer file.Close()
	for name, a := range expect.Must(npy.ReadArrays(file, budget)) {
		results[name] = eager.Borrow(a)
	}
	return results
}

func reloaded(m *onnx.Model) *onnx.Model {
	var file bytes.Buffer
	expect.Must(0, m.Save(&file))
	return expect.Must(loadBytes(file.Bytes()))
}

func wantState(t *testing.T, m *onnx.Model, results tensors, prefix string) {
	t.Helper()
	state, err := m.StateDict()
	if err != nil {
		t.Fatal(err)
	}
	var want []string
	for _, name := range slices.Sorted(maps.Keys(results)) {
		if key, ok := strings.CutPrefix(name, prefix); ok {
			want = append(want, key)
		}
	}
	if got := slices.Sorted(maps.Keys(state)); !slices.Equal(got, want) {
		t.Fatalf("the state has %v, want %v", got, want)
	}
	for key, v := range state {
		wantClose(t, prefix+key, eager.NewContext().Read(v), results[prefix+key], 1e-4, 2e-5)
	}
}

// A weight that is merged with another, or parted from itself, would take another step.
func TestAStepGivesPyTorchsStateDict(t *testing.T) {
	for _, name := range strings.Fields(
		"language-new language-old layers-new layers-old recurrent-old shortcut-plain buffers-new") {
		t.Run(name, func(t *testing.T) {
			m, results := exported(t, name)
			c, in := eager.NewContext(), tensors{"x": results["x"]}
			wantNear(t, "y", run(t, m, c, in)["y"], results["y"])
			wantState(t, m, results, "before.")
			before, weights := expect.Must(m.StateDict()), expect.Must(nn.Trainable(m))
			_, grads, err := tape.Gradient(c, weights, func(c *eager.Context) *tensor {
				return c.Sum(c.Sin(m.Forward(nn.Evaluation(c), results["x"])))
			})
			for i, grad := range expect.Must(grads, err) {
				expect.Must(0, c.Assign(weights[i], c.Sub(c.Read(weights[i]), c.Scale(grad, 0.1))))
			}
			wantState(t, m, results, "after.")
			wantState(t, reloaded(m), results, "after.")
			wantNear(t, "y with the first state", run(t, expect.Must(m.WithStateDict(before)), c, in)["y"],
				results["y"])
		})
	}
}

func TestASharedFoldedBiasIsRefused(t *testing.T) {
	_, err := onnx.Load("testdata/pytorch/shortcut-new.onnx")
	expect.Error(t, err, "two layers", "optimize=False")
}

func TestAFoldedTensorGoesWithItsLayer(t *testing.T) {
	for _, name := range []string{"residual-new", "residual-old"} {
		m, results := exported(t, name)
		wantNear(t, "y", run(t, m, eager.NewContext(), tensors{"x": results["x"]})["y"], results["y"])
		var shapes []string
		for _, p := range expect.Must(nn.Match(m, "layer*")) {
			shapes = append(shapes, fmt.Sprint(p.Shape()))
		}
		slices.Sort(shapes)
		if fmt.Sprint(shapes) != "[[4 4 3 3] [4]]" {
			t.Errorf("in %s, layer* matches %v", name, shapes)
		}
		_, err := m.StateDict()
		expect.ErrorIs(t, err, errors.ErrUnsupported, "optimize=False")
	}
}

func TestGuessesAreListed(t *testing.T) {
	for name, want := range map[string]string{
		"buffers-old": "[centers inv_std adjacency]", "buffers-new": "[]", "residual-old": "[]", "layers-new": "[]",
		"language-old": "[start scale end]",
	} {
		if m, _ := exported(t, name); fmt.Sprint(m.Guesses()) != want {
			t.Errorf("%s has the guesses %v, want %v", name, m.Guesses(), want)
		}
	}
}

func TestLogitsComeBeforeTheLastActivation(t *testing.T) {
	c := eager.NewContext()
	for name, want := range map[string]string{"buffers-old": "Sigmoid", "residual-new": "Softmax", "layers-old": ""} {
		m, results := exported(t, name)
		y := expect.Must(m.Logits()).Forward(nn.Evaluation(c), results["x"])
		y = map[string]*tensor{"Sigmoid": c.Sigmoid(y), "Softmax": c.Softmax(y, -1), "": y}[want]
		wantNear(t, name, y, results["y"])
		if m.Activation() != want {
			t.Errorf("%s ends in %q", name, m.Activation())
		}
	}
}

func TestANewHeadHasItsOutputsAndKeepsTheRest(t *testing.T) {
	c := eager.NewContext()
	for _, name := range []string{"residual-new", "residual-old", "shortcut-plain", "buffers-old", "buffers-new"} {
		old, results := exported(t, name)
		m := expect.Must(old.WithHead(nn.NewInitializer(1), 3))
		y := run(t, reloaded(m), c, tensors{"x": results["x"]})["y"]
		wantNear(t, name+", the sums", c.Sum(y, 1), floats(1, 1))
		if got := fmt.Sprint(y.Shape(), m.Outputs()[0].Shape); got != "[2 3] [-1 3]" {
			t.Errorf("%s gives and declares %s", name, got)
		}
		for key, p := range m.Parameters {
			if (p == old.Parameters[key]) == strings.HasPrefix(key, "fc.") {
				t.Errorf("%s: %s is kept, or is not", name, key)
			}
		}
	}
	tied, _ := exported(t, "language-old")
	_, err := tied.WithHead(nn.NewInitializer(1), 3)
	expect.ErrorIs(t, err, errors.ErrUnsupported, "replaced")

	convolving := newGraph().input("x", eager.Float32, -1, 2, 3, 3).output("y").stored("w", random(1, 7, 2, 1, 1)).
		stored("b", random(2, 7, 1, 1)).stored("flat", ints(-1, 7)).
		nodes("h = Conv x w; i = Add h b; j = Relu i; k = GlobalAveragePool j; y = Reshape k flat").load(t)
	y := run(t, expect.Must(convolving.WithHead(nn.NewInitializer(1), 3)), c, tensors{"x": random(3, 5, 2, 3, 3)})["y"]
	if !slices.Equal(y.Shape(), []int{5, 3}) {
		t.Errorf("the convolution gives %v", y.Shape())
	}
}

func TestRescalingIsUndoneAfterASave(t *testing.T) {
	m, results := exported(t, "layers-old")
	c, in := eager.NewContext(), tensors{"x": results["x"]}
	scaled := reloaded(expect.Must(m.Rescaled(100, 7)))
	wantClose(t, "rescaled", run(t, scaled, c, in)["y"], c.AddScalar(c.Scale(results["y"], 100), 7), 1e-5, 1e-3)
	wantNear(t, "unscaled", run(t, expect.Must(scaled.Unscaled()), c, in)["y"], results["y"])
}

func TestExportsGiveOneWorkersBitsOnMany(t *testing.T) {
	for _, name := range []string{"language-new", "shortcut-plain"} {
		m, results := exported(t, name)
		weights := expect.Must(nn.Trainable(m))
		step := func(c *eager.Context, in []*tensor) ([]*tensor, error) {
			loss, grads, err := tape.Gradient(c, weights, func(c *eager.Context) *tensor {
				return c.Sum(c.Sin(m.Forward(nn.Evaluation(c), in[0])))
			})
			return append(grads, loss), err
		}
		for _, rows := range []*tensor{ints(0), ints(0, 1), ints(0, 1, 0)} {
			x := eager.NewContext().Gather(results["x"], rows, 0)
			if err := rehearse.Check(rehearse.Function(step, x),
				rehearse.Options{TileBytes: 16, Fine: true}); err != nil {
				t.Errorf("%s on %d rows: %v", name, x.Shape()[0], err)
			}
		}
	}
}

// The exporters' traces are read before the graph is checked, so they must bear any nodes.
func TestRewiredExportsCauseNoPanic(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, name := range strings.Fields(
		"language-new language-old recurrent-old residual-new residual-old buffers-old") {
		content := expect.Must(os.ReadFile("testdata/pytorch/" + name + ".onnx"))
		for range 40 {
			file := expect.Must(onnxfile.OpenBytes(content))
			nodes := file.Graph.Nodes
			for range 1 + random.IntN(3) {
				n, other := nodes[random.IntN(len(nodes))], nodes[random.IntN(len(nodes))]
				switch random.IntN(5) {
				case 0:
					n.Inputs = n.Inputs[:random.IntN(len(n.Inputs)+1)]
				case 1:
					n.Outputs = n.Outputs[:random.IntN(len(n.Outputs)+1)]
				case 2:
					n.Op, n.Attributes = other.Op, other.Attributes
				case 3:
					n.Name, n.Metadata = other.Name, other.Metadata
				default:
					n.Inputs = append(slices.Clone(n.Inputs[:min(len(n.Inputs), 1)]),
						other.Inputs[len(other.Inputs)/2:]...)
				}
			}
			var rewired bytes.Buffer
			expect.Must(0, onnxfile.WriteFrom(&rewired, file.Model, func(t *onnxfile.Tensor) (eager.Buffer, error) {
				b := expect.Must(eager.NewBuffer(t.Spec()))
				return b, t.Read(b)
			}))
			if m, err := loadBytes(rewired.Bytes()); err == nil {
				edit(t, m)
			}
		}
	}
}

// edit calls the methods that change a model. They may refuse it, but what they give must be whole.
func edit(t *testing.T, m *onnx.Model) {
	m.PixelRange()
	logits, _ := m.Logits()
	headed, _ := m.WithHead(nn.NewInitializer(1), 2)
	state, _ := m.StateDict()
	restored, _ := m.WithStateDict(state)
	for _, edited := range []*onnx.Model{logits, headed, restored} {
		if edited == nil {
			continue
		}
		var file bytes.Buffer
		expect.Must(0, edited.Save(&file))
		if _, err := loadBytes(file.Bytes()); err != nil {
			t.Fatal(err)
		}
	}
}
