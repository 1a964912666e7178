package train_test

import (
	"math"
	"strings"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/nn"
)

func TestTheFirstNaNIsNamedWithItsLine(t *testing.T) {
	type tensor = *eager.Tensor
	var line string
	for want, layer := range map[string]nn.Func{
		"Log(float32[": func(c *eager.Context, x tensor) tensor {
			harmless := c.Where(eager.Scalar(true), x, c.Sqrt(c.AddScalar(x, -9)))
			harmless = c.Softmax(c.MaskedFill(harmless, c.Less(x, c.Reduce(x, eager.ReduceMax, true, 1)),
				math.Inf(-1)), 1)
			line = nextLine()
			return c.Tanh(c.Log(c.AddScalar(harmless, -2)))
		},
		"gave a NaN, because Log(": func(c *eager.Context, x tensor) tensor {
			line = nextLine()
			return c.Mul(c.Relu(x), c.Log(c.Relu(x)))
		},
	} {
		expect.BothModes(t, func(t *testing.T, eagerly bool) {
			for _, pieces := range []int{1, 2} {
				j := launch(t, []int{2}, func(j *job) {
					j.model, j.cfg.Eager, j.cfg.Accumulate = classifier(1, layer), eagerly, pieces
				})[0]
				expect.ErrorIs(t, j.err, train.ErrNonFinite, want, line)
				if strings.Contains(j.err.Error(), "learning rate") {
					t.Errorf("%v gives the wrong advice", j.err)
				}
			}
		})
	}

	model := classifier(1)
	trainer := expect.Must(train.New(nil, model, train.Config{}))
	label := eager.FromSlice([]int32{0})
	_, err := trainer.Step(eager.FromSlice([]float32{0, 0, float32(math.NaN()), 0}, 1, 4), label)
	expect.Error(t, err, "field 0 of the batch holds a NaN")
	check(t, eager.NewContext().Assign(model[0].(*nn.Linear).Weight.Variable, nn.NewInitializer(1).Fill(1e30, 8, 4)))
	model[1] = nn.ReLU{}
	_, err = trainer.Step(eager.FromSlice([]float32{1e20, 0, 0, 0}, 1, 4), label)
	expect.Error(t, err, `MatMul(float32[1 4], "0.weight")`, "lines_test.go", "lower the learning rate")
}

func TestAWrongShapeIsNamedWithTheLineOfItsLayerOrLoss(t *testing.T) {
	init := nn.NewInitializer(1)
	x, labels := blobTensors(6, 1)
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		fails := func(model any, cfg train.Config, target *eager.Tensor, line string, want ...string) {
			t.Helper()
			cfg.Eager = eagerly
			given := nextLine()
			trainer := expect.Must(train.New(newDevice(t, 2), model, cfg))
			stepLine := nextLine()
			_, err := trainer.Step(x, target)
			if line == "" {
				line = given
			}
			expect.ErrorIs(t, err, eager.ErrShape, append(want, line)...)
			if strings.Contains(err.Error(), stepLine) {
				t.Errorf("%v names the line of Step", err)
			}
		}
		line := nextLine()
		wrong := nn.NewLinear(init, 7, 8)
		fails(classifier(1, nn.Sequential{nn.ReLU{}, wrong}), train.Config{}, labels, line, "module 1", "Linear")
		fails(nn.Sequential{nn.MaxPool2D{Window: [2]int{2, 2}}, wrong}, train.Config{}, labels,
			line, "module 0", "MaxPool2D")
		fails(wrong, train.Config{}, labels, "")
		fails(classifier(1), train.Config{}, x, "", "MeanSquaredError")
		fails(classifier(1), train.Config{}, eager.FromSlice(make([]int32, 12), 6, 2), "", "CrossEntropy")
		line = nextLine()
		own := func(p *nn.Pass, y, target *eager.Tensor) *eager.Tensor { return nn.MeanAbsoluteError(p, y, target) }
		fails(classifier(1), train.Config{Loss: own}, x, line)
	})
}
