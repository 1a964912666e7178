package pretrained_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/pretrained"
	"github.com/pdev/pdev/train/nn"
)

func mustSave(t *testing.T, m *pretrained.Model, folder string) string {
	t.Helper()
	if err := m.Save(folder); err != nil {
		t.Fatal(err)
	}
	return folder
}

func TestASavedModelIsTheSame(t *testing.T) {
	eachOfZoo(t, func(t *testing.T, folder string, want results) {
		m := mustOpen(t, folder, pretrained.Options{})
		saved := mustSave(t, m, filepath.Join(t.TempDir(), filepath.Base(folder)))
		agree(t, eager.NewContext(), mustOpen(t, saved, pretrained.Options{}), want)
		if err := m.Merge(); err != nil {
			t.Fatal(err)
		}
		agree(t, eager.NewContext(), mustOpen(t, mustSave(t, m, saved), pretrained.Options{}), want)
	})
}

// A tuning is a way to change a model of the zoo before it is saved.
type tuning struct {
	model string
	pretrained.Options
	merge bool
}

func tunings() (all []tuning) {
	classes := []string{"b", "a", "c"}
	for _, name := range strings.Fields(`bert-modules bert-masked distilbert-classifier roberta-embedder mpnet-embedder
		gpt2 llama qwen3 qwen3-embedder vit resnet`) {
		ranks := []int{0, 2}
		if name == "resnet" {
			ranks = ranks[:1]
		}
		for _, rank := range ranks {
			all = append(all, tuning{name, pretrained.Options{LoRA: rank}, false},
				tuning{name, pretrained.Options{LoRA: rank, Labels: classes}, false})
		}
	}
	return append(all,
		tuning{"llama", pretrained.Options{LoRA: 2}, true}, tuning{"gpt2-scaled", pretrained.Options{LoRA: 2}, true},
		tuning{"llama-lora", pretrained.Options{}, false}, tuning{"bert-lora", pretrained.Options{}, true},
		tuning{"gpt2", pretrained.Options{Task: pretrained.Embedding}, false},
		tuning{"llama", pretrained.Options{Task: pretrained.Embedding}, false},
		tuning{"bert-embedder", pretrained.Options{Task: pretrained.Regression, Labels: []string{"score"}}, false},
		tuning{"bert-embedder", pretrained.Options{Task: pretrained.MultiLabel, Labels: classes}, false})
}

// tune takes two steps on the named model, after which both halves of an adapter have changed.
func (c tuning) tune(t *testing.T, name string, rate float64) *pretrained.Model {
	t.Helper()
	c.Train = true
	m := mustOpen(t, name, c.Options)
	for range 2 {
		descend(t, eager.NewContext(), m, []string{"Works well.", "It broke at once."}, []int32{1, 0}, rate)
	}
	if c.merge {
		if err := m.Merge(); err != nil {
			t.Fatal(err)
		}
	}
	return m
}

func sample(t *testing.T, m *pretrained.Model) []float64 {
	t.Helper()
	if m.Images != nil {
		return numbersOf(t, m.Forward(nn.Evaluation(eager.NewContext()), imagesFor(t, m)))
	}
	return rowsOf(t, eager.NewContext(), m,
		encodeAll(m, []string{"Where is MY order?", strings.Repeat("long ", 99)}, ""), 1)
}

func TestATunedModelOpensAgain(t *testing.T) {
	for _, c := range tunings() {
		t.Run(c.model, func(t *testing.T) {
			m := c.tune(t, inZoo(c.model), 0.02)
			m.Notes = []byte(`{"text": ["a"]}`)
			again := mustOpen(t, mustSave(t, m, filepath.Join(t.TempDir(), "new/model")), pretrained.Options{})
			if again.Task != m.Task || !slices.Equal(again.Labels, m.Labels) || again.NewHead ||
				again.HasAdapters() != m.HasAdapters() || string(again.Notes) != string(m.Notes) {
				t.Errorf("%+v opens for %v with the labels %v", c, again.Task, again.Labels)
			}
			expect.Near(t, "outputs", sample(t, again), sample(t, m), 1e-6)
			if slices.Equal(sample(t, m), sample(t, mustOpen(t, inZoo(c.model), c.Options))) {
				t.Error("tuning changed nothing")
			}
		})
	}
}

func TestAnAdapterOpensOnTheWeightsThatItWasTunedOn(t *testing.T) {
	for _, dtype := range []eager.DType{eager.Qint8, eager.Qint4, eager.Float16} {
		m := tuning{Options: pretrained.Options{LoRA: 2, Weights: dtype}}.tune(t, inZoo("gpt2"), 0.02)
		folder := mustSave(t, m, t.TempDir())
		expect.Near(t, dtype.String(), sample(t, mustOpen(t, folder, pretrained.Options{})), sample(t, m), 1e-6)
		if slices.Equal(sample(t, mustOpen(t, folder, pretrained.Options{Weights: eager.Float32})), sample(t, m)) {
			t.Errorf("float32 gives what %v does", dtype)
		}
	}
	m := mustOpen(t, inZoo("gpt2"), pretrained.Options{LoRA: 2})
	expect.Must(0, nn.Quantize(eager.NewContext(), m, eager.Qint4))
	expect.Error(t, m.Save(t.TempDir()), "since it loaded", "Options.Weights")
}

func TestQuantizedWeightsAreSavedAsTheyAre(t *testing.T) {
	for _, name := range []string{"gpt2", "qwen3", "bert-embedder"} {
		exact := sample(t, mustOpen(t, inZoo(name), pretrained.Options{}))
		m := mustOpen(t, inZoo(name), pretrained.Options{Weights: eager.Qint8})
		expect.Near(t, name, sample(t, m), exact, 0.2)
		for _, dtype := range []eager.DType{eager.Qint8, eager.Qint4} {
			m := mustOpen(t, inZoo(name), pretrained.Options{Weights: dtype})
			again := mustOpen(t, mustSave(t, m, t.TempDir()), pretrained.Options{})
			expect.Near(t, name, sample(t, again), sample(t, m), 0)
			later := mustOpen(t, inZoo(name), pretrained.Options{})
			if err := nn.Quantize(eager.NewContext(), later, dtype); err != nil {
				t.Fatal(err)
			}
			for name, layer := range again.Layers {
				l, ok := layer.(*nn.Linear)
				if ok && l.Weight.DType() != later.Layers[name].(*nn.Linear).Weight.DType() {
					t.Errorf("%s is %v, unlike after nn.Quantize", name, l.Weight.DType())
				}
			}
		}
	}
}

func namesIn(folder string) (names string) {
	for _, entry := range expect.Must(os.ReadDir(folder)) {
		names += " " + entry.Name()
	}
	return names[min(len(names), 1):]
}

func folderWith(t *testing.T, files fstest.MapFS) string {
	folder := filepath.Join(t.TempDir(), "model")
	if err := os.CopyFS(folder, files); err != nil {
		t.Fatal(err)
	}
	return folder
}

func TestSavingReplacesOnlyAModel(t *testing.T) {
	files := copyOf(t, "llama")
	delete(files, "expected.json")
	files["README.md"] = &fstest.MapFile{Data: []byte("Mine.")}
	folder := folderWith(t, files)
	// The model that is replaced stays mapped, and as it was.
	old := mustOpen(t, folder, pretrained.Options{})
	before, vit := sample(t, old), mustOpen(t, inZoo("vit"), pretrained.Options{})
	expect.Error(t, mustOpen(t, folder, pretrained.Options{LoRA: 2}).Save(folder), "adapter would replace")
	mustSave(t, vit, folder)
	if got := namesIn(folder); got != "README.md config.json model.safetensors preprocessor_config.json" {
		t.Errorf("the folder has %s", got)
	}
	if got := namesIn(filepath.Dir(folder)); got != "model" {
		t.Errorf("beside it are %s", got)
	}
	expect.Near(t, "the old model", sample(t, old), before, 0)

	link := filepath.Join(t.TempDir(), "link")
	if os.Symlink(folder, link) == nil &&
		!strings.Contains(namesIn(expect.Must(os.Readlink(mustSave(t, old, link)))), "tokenizer") {
		t.Error("the folder behind a link was not replaced")
	}

	files["tickets.csv"] = &fstest.MapFile{}
	for words, files := range map[string]fstest.MapFS{
		"tickets.csv":   files,
		"not a model":   {"config.json": {Data: []byte(`{"port": 80}`)}},
		"1_Pooling/own": {"config.json": files["config.json"], "1_Pooling/own": {}},
	} {
		folder := folderWith(t, files)
		names := namesIn(folder)
		expect.Error(t, pretrained.CheckSave(folder), words)
		expect.Error(t, vit.Save(folder), words)
		expect.Error(t, vit.Save(filepath.Join(folder, "config.json")), "not a folder")
		if namesIn(folder) != names {
			t.Errorf("%s became %s", names, namesIn(folder))
		}
	}
	t.Chdir(t.TempDir())
	expect.Error(t, vit.Save("."), "current folder")
}
