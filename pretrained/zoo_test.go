package pretrained_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/pretrained"
	"github.com/pdev/pdev/tape"
	"github.com/pdev/pdev/train/nn"
)

func inZoo(name string) string { return filepath.Join("testdata/zoo", name) }

func eachOfZoo(t *testing.T, test func(t *testing.T, folder string, want results)) {
	folders := expect.Must(filepath.Glob(inZoo("*")))
	if len(folders) < 28 {
		t.Fatalf("the zoo has only %d models", len(folders))
	}
	for _, folder := range folders {
		t.Run(filepath.Base(folder), func(t *testing.T) {
			test(t, folder, readResults(t, filepath.Join(folder, "expected.json")))
		})
	}
}

func contextOf(t *testing.T, devices int) *eager.Context {
	dev := expect.Must(parallel.New(parallel.Config{Devices: devices}))
	t.Cleanup(func() { dev.Close() })
	return dev.Context()
}

func TestModelsAgreeWithTransformers(t *testing.T) {
	eachOfZoo(t, func(t *testing.T, folder string, want results) {
		m := mustOpen(t, folder, pretrained.Options{})
		agree(t, eager.NewContext(), m, want)
		agree(t, contextOf(t, 3), m, want)
		if trainable := expect.Must(nn.Trainable(m)); len(trainable) > 0 {
			t.Errorf("%s is not frozen", trainable[0].Name())
		}
	})
}

// lossOf returns the inputs of a step on some texts, or on the images, and its loss.
func lossOf(
	t *testing.T, m *pretrained.Model, texts []string, classes []int32, packs int,
) ([]*eager.Tensor, func(*nn.Pass, []*eager.Tensor) *eager.Tensor) {
	if m.Images != nil {
		in := []*eager.Tensor{imagesFor(t, m), eager.FromSlice([]int32{0, 1, 2})}
		return in, func(p *nn.Pass, in []*eager.Tensor) *eager.Tensor {
			return nn.CrossEntropy(p, m.Forward(p, in[0]), in[1])
		}
	}
	encodings := encodeAll(m, texts, "")
	b, k := m.Pack(encodings, packs)
	labels := nn.PerSequence(k, func(i int) int32 { return classes[i] })
	weights := nn.PerSequence(k, func(int) float32 { return 1 })
	if m.Task == pretrained.LanguageModelling {
		labels, weights = nextTokens(k, encodings)
	}
	return append(b.Tensors(), labels, weights), func(p *nn.Pass, in []*eager.Tensor) *eager.Tensor {
		b, labels, weights := pretrained.BatchOf(in[:pretrained.BatchTensors]), in[len(in)-2], in[len(in)-1]
		switch m.Task {
		case pretrained.LanguageModelling:
			return p.WeightedMean(m.TokenLosses(p, b, labels), weights)
		case pretrained.Classification:
			return p.WeightedMean(p.SparseSoftmaxCrossEntropy(m.Logits(p, b), labels), weights)
		default:
			first := p.Select(outputOf(m)(p, b), -1, 0)
			return p.WeightedMean(p.Square(p.Sub(first, p.Cast(labels, eager.Float32))), weights)
		}
	}
}

// descend takes a step of SGD, with the packs spread over the context's devices, and returns the loss before it.
func descend(
	t *testing.T, c *eager.Context, m *pretrained.Model, texts []string, classes []int32, rate float64,
) float64 {
	t.Helper()
	in, lossFor := lossOf(t, m, texts, classes, parallel.Len(c))
	for i := range in {
		in[i] = parallel.Split(c, in[i])
	}
	variables, random := expect.Must(nn.Trainable(m)), nn.NewRandomState(1)
	step := eager.NewFunction("step", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		var record tape.Tape
		var loss *eager.Tensor
		sources := make([]tape.Source, len(variables))
		for i, v := range variables {
			sources[i] = v
		}
		record.Watch(sources...)
		record.Record(c, func() { loss = lossFor(nn.Training(c, random), in) })
		slopes, err := record.Gradient(c, loss, sources...)
		for i, slope := range slopes {
			err = errors.Join(err, c.Assign(variables[i], c.Sub(c.Read(variables[i]), c.Scale(slope, rate))))
		}
		return []*eager.Tensor{loss}, err
	})
	out, err := c.Call(step, in...)
	if err != nil {
		t.Fatal(err)
	}
	return expect.Must(out[0].Item())
}

func TestTrainingAgreesWithTransformers(t *testing.T) {
	eachOfZoo(t, func(t *testing.T, folder string, want results) {
		if want.Losses == nil {
			t.Skip("it has no head")
		}
		for _, devices := range []int{1, 3} {
			c, m := contextOf(t, devices), mustOpen(t, folder, pretrained.Options{Train: true, Recompute: devices > 1})
			var losses []float64
			for _, rows := range [][2]int{{0, 7}, {7, 11}, {0, 7}, {7, 11}} {
				losses = append(losses,
					descend(t, c, m, want.Rows[rows[0]:rows[1]], want.Labels[rows[0]:rows[1]], want.Rate))
			}
			expect.Near(t, fmt.Sprint("losses on ", devices), losses, want.Losses, 3e-5)
			if testing.Short() {
				break
			}
		}
	})
}

func TestARowDoesNotDependOnItsBatch(t *testing.T) {
	eachOfZoo(t, func(t *testing.T, folder string, want results) {
		c, m := eager.NewContext(), mustOpen(t, folder, pretrained.Options{})
		checkRowsAlone(t, c, m, want.Sentences)
	})
}

func checkRowsAlone(t *testing.T, c *eager.Context, m *pretrained.Model, sentences []string) {
	var together, alone []float64
	if m.Images != nil {
		p, images := nn.Evaluation(c), imagesFor(t, m)
		together = numbersOf(t, m.Forward(p, images))
		for i := range images.Shape()[0] {
			alone = append(alone, numbersOf(t, m.Forward(p, p.Slice(images, 0, i, i+1)))...)
		}
	} else {
		texts := encodeAll(m, sentences, "")
		together = rowsOf(t, c, m, texts, 1)
		for i := range texts {
			alone = append(alone, rowsOf(t, c, m, texts[i:i+1], 1)...)
		}
	}
	if !slices.Equal(together, alone) {
		expect.Near(t, "rows", together, alone, 0)
	}
}

func TestDropoutIsTheSameOnAnyDevices(t *testing.T) {
	texts, classes := []string{"Works well.", "It broke at once.", "Fine", "Never again"}, []int32{1, 0, 1, 0}
	for _, name := range []string{"bert-classifier", "vit"} {
		files := copyOf(t, name)
		still := descend(t, eager.NewContext(), expect.Must(openFiles(t, files, pretrained.Options{Train: true})),
			texts, classes, 0)
		change(files, "config.json", `{"hidden_dropout_prob": 0.3, "attention_probs_dropout_prob": 0.3}`)
		m := expect.Must(openFiles(t, files, pretrained.Options{Train: true}))
		one := descend(t, eager.NewContext(), m, texts, classes, 0)
		expect.Near(t, name, []float64{descend(t, contextOf(t, 3), m, texts, classes, 0)}, []float64{one}, 1e-5)
		if one == still {
			t.Errorf("%s has no dropout", name)
		}
	}
}
