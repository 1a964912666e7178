// Vae trains a variational autoencoder on handwritten digits, and draws new ones. Run it again, or
// after killing it, and it goes on from its checkpoint.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

const pixels, hidden, latent = 64, 96, 6

type vae struct{ Encoder, Decoder nn.Sequential }

func newVAE() *vae {
	init := nn.NewInitializer(1)
	return &vae{
		Encoder: nn.Sequential{nn.NewLinear(init, pixels, hidden), nn.ELU{}, nn.NewLinear(init, hidden, 2*latent)},
		Decoder: nn.Sequential{nn.NewLinear(init, latent, hidden), nn.ELU{}, nn.NewLinear(init, hidden, pixels)},
	}
}

// ink undoes the data set's scaling, and gives each image as a row of numbers from 0 to 1.
func ink(c *eager.Context, images *eager.Tensor) *eager.Tensor {
	return c.Scale(c.AddScalar(c.Scale(c.Flatten(images, 1), 6), 5), 1.0/16)
}

// loss is the negative of the evidence lower bound, for an average image. A row's label is not used.
func (m *vae) loss(p *nn.Pass, fields []*eager.Tensor) *eager.Tensor {
	x := ink(p.Context, fields[0])
	halves := p.Chunk(m.Encoder.Forward(p, x), 1, 2)
	mean, logVariance := halves[0], halves[1]
	z := p.Add(mean, p.Mul(p.Exp(p.Scale(logVariance, 0.5)), p.Normal(mean)))

	miss := p.Sum(p.SigmoidCrossEntropy(m.Decoder.Forward(p, z), x), 1)
	divergence := p.Sum(p.Sub(p.Add(p.Square(mean), p.Expm1(logVariance)), logVariance), 1)
	return p.Mean(p.Add(miss, p.Scale(divergence, 0.5)))
}

// fit returns the model, and its loss on the test images.
func fit(dev *parallel.Device, epochs int, path string) (*vae, float64) {
	digits, model := must(data.Digits()), newVAE()
	trainer := must(train.New(dev, model, train.Config{Optimizer: optim.Adam{Rate: 5e-3}, Objective: model.loss}))
	run := train.FitConfig{Epochs: epochs, Test: digits.Test, Checkpoint: checkpoint.Path(path)}
	return model, must(trainer.Fit(context.Background(), digits.Train, run)).Test.Loss
}

func main() {
	epochs, path := flag.Int("epochs", 100, "how long to train"), flag.String("checkpoint", "vae.ckpt", "where to save")
	flag.Parse()
	dev := must(parallel.New(parallel.Config{})) // a device for each core
	defer dev.Close()

	model, loss := fit(dev, *epochs, *path)
	fmt.Printf("test loss: %.2f\n", loss)

	p := nn.Evaluation(dev.Context())
	p.Random = nn.NewRandomState(2)
	images := p.Sigmoid(model.Decoder.Forward(p, p.RandomNormal(p.Read(p.Random), eager.Float32, 8, latent)))
	lines := p.SwapAxes(p.Reshape(images, 8, 8, 8), 0, 1) // the images side by side
	for i, shade := range must(eager.ToSlice[float32](lines)) {
		fmt.Printf("%c", " .+#@"[int(4.99*shade)])
		if i%64 == 63 {
			fmt.Println()
		}
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
