package train_test

import (
	"context"
	"fmt"
	"log"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

type Net struct{ Hidden, Out *nn.Linear }

func (n *Net) Forward(p *nn.Pass, x *eager.Tensor) *eager.Tensor {
	return n.Out.Forward(p, p.Relu(n.Hidden.Forward(p, p.Flatten(x, 1))))
}

func Example() {
	digits, err := data.Digits()
	if err != nil {
		log.Fatal(err)
	}
	dev, err := parallel.New(parallel.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()

	init := nn.NewInitializer(1)
	model := &Net{Hidden: nn.NewLinear(init, 64, 64), Out: nn.NewLinear(init, 64, 10)}
	trainer, err := train.New(dev, model, train.Config{Optimizer: optim.Adam{Rate: 0.01}})
	if err != nil {
		log.Fatal(err)
	}
	result, err := trainer.Fit(context.Background(), digits.Train, train.FitConfig{Epochs: 10, Test: digits.Test})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Steps, "steps; over 93% right:", result.Test.Accuracy > 0.93)
	// Output: 230 steps; over 93% right: true
}
