// Recommender learns from made-up clicks which items a user likes, with an embedding for
// each user and item, and stops when the AUC on held-out clicks no longer rises.
package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/metric"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

const users, items, width = 400, 200, 8

type recommender struct {
	Users, Items *nn.Embedding
	Head         *nn.Linear
}

// logit takes a row's user and item.
func (r *recommender) logit(p *nn.Pass, in []*eager.Tensor) *eager.Tensor {
	return p.Squeeze(r.Head.Forward(p, p.Mul(r.Users.Forward(p, in[0]), r.Items.Forward(p, in[1]))), 1)
}

func main() {
	result := run()
	fmt.Printf("test AUC: %.3f, with the weights of epoch %d\n", result.Test.Scores["auc"], result.BestEpoch)
}

func run() train.Result {
	dev := must(parallel.New(parallel.Config{}))
	defer dev.Close()

	init := nn.NewInitializer(1)
	table := func(rows int) *nn.Embedding {
		return &nn.Embedding{Weight: nn.NewParameter("weight", init.Normal(0.1, rows, width))}
	}
	model := &recommender{table(users), table(items), nn.NewLinear(init, width, 1)}
	trainer := must(train.New(dev, model, train.Config{
		Forward:   model.logit,
		Loss:      nn.BinaryCrossEntropy,
		Metrics:   []metric.Metric{metric.AUC()},
		Optimizer: optim.LazyAdam{Rate: 0.02}, // which touches only a batch's users and items
		Groups:    []train.Group{{Part: model.Head, Optimizer: optim.Adam{Rate: 0.01}}},
	}))
	return must(trainer.Fit(context.Background(), clicks(30_000, 1), train.FitConfig{
		Epochs: 30, Batch: 256, Validation: clicks(3000, 2), Test: clicks(3000, 3), Monitor: "auc", Patience: 2,
	}))
}

// clicks returns rows of a user, an item, and whether there was a click. Users and items are
// of four kinds. Nine times in ten, a user clicks exactly if the item is of the same kind.
func clicks(rows int, seed uint64) data.Dataset {
	random := rand.New(rand.NewPCG(seed, 0))
	user, item, clicked := make([]int32, rows), make([]int32, rows), make([]float32, rows)
	for i := range rows {
		user[i], item[i] = random.Int32N(users), random.Int32N(items)
		if (user[i]%4 == item[i]%4) == (random.Float64() < 0.9) {
			clicked[i] = 1
		}
	}
	return must(data.FromTensors(eager.FromSlice(user), eager.FromSlice(item), eager.FromSlice(clicked)))
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
