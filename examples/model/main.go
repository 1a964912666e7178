// Model trains a network of its own design on every core.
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

// net has a residual layer. The trainer finds the parameters in its exported fields.
type net struct{ In, Residual, Out *nn.Linear }

func (n *net) Forward(p *nn.Pass, images *eager.Tensor) *eager.Tensor {
	h := p.Gelu(n.In.Forward(p, p.Flatten(images, 1)))
	return n.Out.Forward(p, p.Add(h, p.Gelu(n.Residual.Forward(p, h))))
}

func main() {
	digits := must(data.Digits())
	dev := must(parallel.New(parallel.Config{})) // a device for each core
	defer dev.Close()

	init := nn.NewInitializer(1)
	model := &net{nn.NewLinear(init, 64, 96), nn.NewLinear(init, 96, 96), nn.NewLinear(init, 96, 10)}
	trainer := must(train.New(dev, model, train.Config{Optimizer: optim.Adam{Rate: 3e-3}}))
	run := train.FitConfig{Epochs: 15, Batch: 64, Test: digits.Test}
	result := must(trainer.Fit(context.Background(), digits.Train, run))
	fmt.Printf("test accuracy: %.3f\n", result.Test.Accuracy)
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
