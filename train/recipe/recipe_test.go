package recipe_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/recipe"
)

// line is a kind of model from outside the package: one weight, which starts at 1, on rows whose loss is 0 anyway.
type line struct{ weight *nn.Parameter }

func (*line) Files() []recipe.File                     { return nil }
func (*line) Load(*recipe.Run, *checkpoint.File) error { return errors.ErrUnsupported }

func (*line) Open(r *recipe.Run, _ recipe.Source) error {
	zeros := eager.FromSlice(make([]float32, 4), 4, 1)
	rows, err := data.FromTensors(zeros, zeros)
	r.Kind, r.Rows = "line", &data.Bundle{Train: rows}
	r.Rows.Encoding = &data.Encoding{Task: data.Regression, Shape: []int{1}, Outputs: 1}
	return err
}

func (l *line) Build(r *recipe.Run) error {
	l.weight = nn.NewParameter("weight", eager.FromSlice([]float32{1}, 1, 1))
	r.Network, r.Parameters = &nn.Linear{Weight: l.weight}, 1
	return nil
}

func (*line) Save(r *recipe.Run, path string) error {
	return checkpoint.SaveModel(checkpoint.Path(path), r.Network, r.About)
}

// With no gradient, a step of AdamW multiplies a weight by 1 - rate·decay.
func TestAdamWDecaysAsPyTorchsDoes(t *testing.T) {
	for want, decay := range map[float64]*float64{0.995 * 0.995: nil, 1: new(0.0), 0.25: new(1.0)} {
		state := filepath.Join(t.TempDir(), "state")
		for steps := 1; steps <= 2; steps++ {
			model := new(line)
			expect.Must(recipe.Train(t.Context(), recipe.Config{
				Recipe: model, Optimizer: "adamw", Rate: new(0.5), WeightDecay: decay, Steps: steps, Checkpoint: state,
			}))
			if steps == 2 {
				got := expect.Must(eager.NewContext().Read(model.weight.Variable).Item())
				expect.Near(t, "the weight", []float64{got}, []float64{want}, 1e-6)
			}
		}
	}
}

func TestARunWhoseLastStepDivergesKeepsTheOldModel(t *testing.T) {
	out := filepath.Join(t.TempDir(), "model")
	expect.Must(0, os.WriteFile(out, []byte("good"), 0o600))
	for _, rate := range []float64{1e30, 1e5} { // to a loss that is not finite, and to one that is
		for _, test := range []string{"", "none"} {
			_, err := recipe.Train(t.Context(), recipe.Config{
				Data: []string{"testdata/fruit.csv"}, Test: test, Hidden: []int{8, 8}, Steps: 1, Rate: &rate, Out: out,
			})
			expect.Error(t, err, "step 1", "learning rate")
		}
	}
	if got := expect.Must(os.ReadFile(out)); string(got) != "good" {
		t.Error("the file was replaced")
	}
}

func TestWrongSettingsAreRefused(t *testing.T) {
	for want, cfg := range map[string]recipe.Config{
		"--model": {Model: "vgg"}, "--optimizer": {Optimizer: "lion"}, "--schedule": {Schedule: "cubic"},
		"negative": {Batch: -1}, "--validation": {Validation: 1}, "not both": {Model: "mlp", Recipe: new(line)},
		"--normalize": {Data: []string{"absent"}, Normalize: "0.5/0"}, "--crop": {Data: []string{"absent"}, Crop: 2},
		"--test": {Test: "last"},
	} {
		_, err := recipe.New(t.Context(), cfg)
		expect.ErrorIs(t, err, recipe.ErrConfig, want)
	}
}
