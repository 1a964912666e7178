// Lion trains with an optimizer of its own: Lion (Chen et al., 2023), which steps by the
// sign of a moving average of the gradient.
package main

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

// lion is an optim.Rule. A checkpoint keeps its state, and checks its exported fields.
type lion struct{ Beta1, Beta2, WeightDecay float64 }

func (lion) Start(c *eager.Context, weight *eager.Tensor) map[string]*eager.Tensor {
	return map[string]*eager.Tensor{"exp_avg": c.ZerosLike(weight)}
}

func (l lion) Update(c *eager.Context, u optim.Update) *eager.Tensor {
	mix := func(beta float64) *eager.Tensor {
		return c.Add(c.Scale(u.State["exp_avg"], beta), c.Scale(u.Gradient, 1-beta))
	}
	direction := c.Add(c.Sign(mix(l.Beta1)), c.Scale(u.Weight, l.WeightDecay))
	u.State["exp_avg"] = mix(l.Beta2)
	return c.Sub(u.Weight, c.Mul(u.Rate, direction))
}

func main() { fmt.Printf("test accuracy: %.3f\n", run()) }

func run() (accuracy float64) {
	digits := must(data.Digits())
	dev := must(parallel.New(parallel.Config{}))
	defer dev.Close()

	init := nn.NewInitializer(1)
	model := nn.Sequential{nn.Flatten{}, nn.NewLinear(init, 64, 128), nn.ReLU{}, nn.NewLinear(init, 128, 10)}
	trainer := must(train.New(dev, model, train.Config{
		Optimizer: optim.Custom{Rule: lion{Beta1: 0.9, Beta2: 0.99, WeightDecay: 0.1}, Rate: 2e-3},
		Schedule:  optim.Cosine{},
	}))
	run := train.FitConfig{Epochs: 15, Test: digits.Test}
	return must(trainer.Fit(context.Background(), digits.Train, run)).Test.Accuracy
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
