package train_test

import (
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

func TestARunThatBlowsUpByDegreesFailsAndAnOutlierDoesNot(t *testing.T) {
	// The loss is (w - target)², so a step multiplies the miss by 1 - 2·rate.
	fit := func(rate float64, targets ...float32) error {
		model := &nn.Linear{Weight: nn.NewParameter("weight", eager.FromSlice([]float32{1}, 1, 1))}
		y := eager.FromSlice(targets, len(targets), 1)
		rows := expect.Must(data.FromTensors(eager.NewContext().OnesLike(y), y))
		trainer := expect.Must(train.New(nil, model, train.Config{Optimizer: optim.SGD{Rate: rate}}))
		_, err := trainer.Fit(t.Context(), rows, train.FitConfig{Batch: 1, NoShuffle: true})
		return err
	}
	expect.ErrorIs(t, fit(5.5, 0, 0, 0, 0), train.ErrNonFinite, "step 4 diverged", "from 1 to 1e+08")
	expect.Error(t, fit(50.5, 0, 0), "step 2 diverged", "from 1 to 1e+08")
	expect.Must(0, fit(0.01, 0, 0, 0, 1e5))
}
