// Lora fine-tunes a network that reads digits to read mirrored ones. It trains only low-rank
// adapters, and then merges them into the weights.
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

func main() {
	before, tuned, merged := run()
	fmt.Printf("accuracy on mirrored digits: %.3f before, %.3f with adapters, %.3f merged\n", before, tuned, merged)
}

func run() (before, tuned, merged float64) {
	ctx, digits := context.Background(), must(data.Digits())
	dev := must(parallel.New(parallel.Config{}))
	defer dev.Close()

	// A real base model would come from a file, by checkpoint.Open and LoadModel or LoadPart.
	init := nn.NewInitializer(1)
	base := nn.Sequential{nn.Flatten{}, nn.NewLinear(init, 64, 256), nn.ReLU{}, nn.NewLinear(init, 256, 10)}
	must(must(train.New(dev, base, train.Config{})).Fit(ctx, digits.Train, train.FitConfig{Epochs: 5}))

	model := nn.Sequential{nn.Func(mirror), base}
	must(0, nn.AddLoRA(init, model, 8, 16)) // rank 8, alpha 16; all else is now frozen
	trainer := must(train.New(dev, model, train.Config{Optimizer: optim.Adam{Rate: 5e-3}, Schedule: optim.Cosine{}}))
	before = must(trainer.Evaluate(ctx, digits.Test, 0)).Accuracy
	tuned = must(trainer.Fit(ctx, digits.Train, train.FitConfig{Epochs: 10, Test: digits.Test})).Test.Accuracy

	must(0, nn.MergeLoRA(model)) // base has its first tensors again, ready for checkpoint.SaveModel
	merged = must(must(train.New(dev, model, train.Config{})).Evaluate(ctx, digits.Test, 0)).Accuracy
	return before, tuned, merged
}

func mirror(c *eager.Context, images *eager.Tensor) *eager.Tensor {
	return c.Gather(images, eager.FromSlice([]int32{7, 6, 5, 4, 3, 2, 1, 0}), 2)
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
