// Gan trains a generative adversarial network with an optimizer for each side, until its points lie on
// a ring as the data's do. Run it again, or after killing it, and it goes on from its checkpoint.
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

const noise, hidden, radius = 4, 32, 2

// gan is trained by a trainer, which has the generator's optimizer. The discriminator's is a
// field, so the run's checkpoint keeps it too.
type gan struct {
	Generator, Discriminator nn.Sequential
	Optimizer                *optim.Optimizer
}

func network(init *nn.Initializer, in, out int) nn.Sequential {
	leaky := nn.LeakyReLU{Slope: 0.2}
	return nn.Sequential{
		nn.NewLinear(init, in, hidden), leaky,
		nn.NewLinear(init, hidden, hidden), leaky,
		nn.NewLinear(init, hidden, out),
	}
}

func (g *gan) generate(p *nn.Pass, rows int) *eager.Tensor {
	return g.Generator.Forward(p, p.RandomNormal(p.Read(p.Random), eager.Float32, rows, noise))
}

// judge is the cross-entropy of calling the points real, for a sign of 1, or fake, for -1.
func (g *gan) judge(p *nn.Pass, points *eager.Tensor, sign float64) *eager.Tensor {
	return p.Mean(p.Softplus(p.Scale(g.Discriminator.Forward(p, points), -sign)))
}

// objective takes the discriminator's step, and returns the loss for the generator's.
func (g *gan) objective(p *nn.Pass, fields []*eager.Tensor) *eager.Tensor {
	points := fields[0]
	fakes := g.generate(p, points.Shape()[0])
	if p.Training {
		_, err := g.Optimizer.Minimize(p.Context, func(*eager.Context) *eager.Tensor {
			return p.Add(g.judge(p, points, 1), g.judge(p, p.StopGradient(fakes), -1))
		})
		if err != nil {
			return eager.Fail(err)
		}
	}
	return g.judge(p, fakes, 1)
}

// fit returns some points of the trained generator.
func fit(dev *parallel.Device, epochs int, path string) *eager.Tensor {
	c, init := dev.Context(), nn.NewInitializer(1)
	angles := c.Range(eager.Float32, 0, 4096, 1)
	ring := must(data.FromTensors(c.Scale(c.Stack(1, c.Cos(angles), c.Sin(angles)), radius)))

	g := &gan{Generator: network(init, noise, 2), Discriminator: network(init, 2, 1)}
	adam := optim.Adam{Rate: 1e-3, Betas: [2]float64{0.5, 0.999}}
	g.Optimizer = must(optim.New(c, adam, must(nn.Trainable(g.Discriminator))))
	must(0, nn.Freeze(g.Discriminator, true)) // for the trainer, which is to leave it to that optimizer

	trainer := must(train.New(dev, g, train.Config{Optimizer: adam, EMA: 0.99, Objective: g.objective}))
	run := train.FitConfig{Epochs: epochs, Batch: 128, Checkpoint: checkpoint.Path(path)}
	must(trainer.Fit(context.Background(), ring, run))

	p := nn.Evaluation(c)
	p.Random = nn.NewRandomState(2)
	return g.generate(p, 1000)
}

func main() {
	epochs, path := flag.Int("epochs", 100, "how long to train"), flag.String("checkpoint", "gan.ckpt", "where to save")
	flag.Parse()
	dev := must(parallel.New(parallel.Config{})) // a device for each core
	defer dev.Close()

	c := dev.Context()
	miss := c.Mean(c.Abs(c.SubFrom(radius, c.Norm(fit(dev, *epochs, *path), 1))))
	fmt.Printf("a point is %.2f from the ring, on average\n", must(miss.Item()))
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
