package train_test

import (
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

func TestAChangeToAnOptimizersSettingsIsNotIgnored(t *testing.T) {
	x := eager.FromSlice([]float32{1}, 1, 1)
	adam, sgd := &optim.Adam{Rate: 0.1}, &optim.SGD{Rate: 0.1}
	for _, setting := range []*float64{&adam.Rate, &sgd.Momentum} {
		trainer := expect.Must(train.New(nil, nn.NewLinear(nn.NewInitializer(1), 1, 1), train.Config{
			Optimizer: adam, Groups: []train.Group{{Names: []string{"bias"}, Optimizer: sgd}},
		}))
		expect.Must(trainer.Step(x, x))
		*setting = 0.5
		_, err := trainer.Step(x, x)
		expect.Error(t, err, "optimizer_change_test.go", "Schedule")
	}
}
