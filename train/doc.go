// Package train fits models to data on every device, and scores and runs them.
//
//	trainer, err := train.New(dev, model, train.Config{Optimizer: optim.Adam{Rate: 1e-3}})
//	...
//	result, err := trainer.Fit(ctx, digits.Train, train.FitConfig{Epochs: 10, Batch: 64, Test: digits.Test})
//
// A step is one traced function: the forward and backward passes, the all-reduce,
// clipping, a check that all is finite, and the update. A step that fails
// changes nothing. [Trainer.Step] runs one, and [Trainer.Fit] runs them over a data
// set, with callbacks, early stopping and checkpoints that resume exactly.
//
// In a cluster every task makes the same calls. Each loads only its own rows, all
// start from task 0's weights and get the same results and errors, and only task 0
// touches the checkpoint.
//
// Models are made with package nn, updated by optim, fed by data, scored by metric
// and stored by checkpoint. docs/training.md is the manual.
package train
