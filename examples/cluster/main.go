// Cluster trains on the cores of many machines. It differs from a program for one
// machine in the marked lines, and without a launcher it runs as one.
//
//	go build ./examples/cluster
//	mpirun -np 2 --host a,b --bind-to none ./cluster
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/pdev/pdev/collective/mpi"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
)

func main() {
	cluster := must(mpi.Join(mpi.Config{})) // extra: join the other tasks
	defer cluster.Close()                   // extra: leave together with them
	dev := must(parallel.New(parallel.Config{Cluster: cluster}))
	defer dev.Close()

	digits := must(data.Digits())
	init := nn.NewInitializer(1)
	model := nn.Sequential{nn.Flatten{}, nn.NewLinear(init, 64, 64), nn.ReLU{}, nn.NewLinear(init, 64, 10)}
	trainer := must(train.New(dev, model, train.Config{}))
	run := train.FitConfig{Epochs: 5, Batch: 64, Test: digits.Test}
	result := must(trainer.Fit(context.Background(), digits.Train, run))
	if dev.Task() == 0 { // every task has the same result
		fmt.Printf("tasks: %d, test loss: %.6f\n", dev.Tasks(), result.Test.Loss)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
