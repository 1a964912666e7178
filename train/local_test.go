package train_test

import (
	"sync"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/cluster/localcluster"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

func TestTasksWithRowsOfTheirOwnNeedStepLocal(t *testing.T) {
	x, y := blobTensors(9, 1)
	cfg, alone := train.Config{Optimizer: optim.SGD{Rate: 0.1}}, stateful(0)
	reference := expect.Must(train.New(nil, alone, cfg))
	want := []float64{expect.Must(reference.Step(x, y)), expect.Must(reference.Step(x, y))}

	var group sync.WaitGroup
	for task, cluster := range localcluster.New(3) {
		group.Go(func() {
			dev := expect.Must(parallel.New(parallel.Config{Devices: 1, Cluster: cluster}))
			defer dev.Close()
			c, model := eager.NewContext(), stateful(uint64(task))
			trainer := expect.Must(train.New(dev, model, cfg))
			rows := func(lo, hi int) (_, _ *eager.Tensor) { return c.Slice(x, 0, lo, hi), c.Slice(y, 0, lo, hi) }

			_, err := trainer.Step(rows(3*task, 3*task+3))
			expect.Error(t, err, "step 1", "task:1 has other rows", "StepLocal")
			_, err = trainer.StepLocal(c.Slice(x, 1, 0, 2+task), y)
			expect.Error(t, err, "disagree on the fields of a row")

			bounds := []int{0, 7, 7, 9}
			got := []float64{
				expect.Must(trainer.StepLocal(rows(bounds[task], bounds[task+1]))), expect.Must(trainer.Step(x, y)),
			}
			expect.Near(t, "losses", got, want, 1e-5)
			expect.Near(t, "weights", weights(model), weights(alone), 1e-5)
		})
	}
	group.Wait()
}

func TestPerDeviceGivesEachDeviceItsOwnRows(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		// About their own means, the rows 1 3 and 10 14 have a variance of 2.5; about the batch's, of 27.5.
		for perDevice, variance := range map[bool]float64{true: 2.5, false: 27.5} {
			w := nn.NewParameter("w", eager.Scalar(1.0))
			objective := func(p *nn.Pass, fields []*eager.Tensor) *eager.Tensor {
				y := p.Mul(fields[0], w.Value(p))
				return parallel.Mean(p.Context, p.Square(p.Sub(y, p.Mean(y))))
			}
			cfg := train.Config{
				Eager: eagerly, PerDevice: perDevice, Objective: objective, Optimizer: optim.SGD{Rate: 0.01},
			}
			trainer, x := expect.Must(train.New(newDevice(t, 2), w, cfg)), eager.FromSlice([]float64{1, 3, 10, 14})
			scored := expect.Must(trainer.Evaluate(t.Context(), dataOf(x), 0)).Loss
			got := append([]float64{scored, expect.Must(trainer.Step(x))}, weights(w)...)
			expect.Near(t, "losses and weight", got, []float64{variance, variance, 1 - 0.01*2*variance}, 1e-12)
		}

		// The library's layers and losses combine the devices' rows themselves.
		run := func(perDevice bool) []*job {
			return launch(t, []int{2, 1}, func(j *job) {
				j.cfg.Eager, j.cfg.PerDevice, j.cfg.Accumulate = eagerly, perDevice, 2
				j.cfg.Loss = mixedLoss(j.model.(nn.Sequential)[0].(*nn.Linear).Weight)
			})
		}
		got, want := run(true)[0], run(false)[0]
		check(t, got.err)
		expect.Near(t, "losses", append(got.losses, got.result.Test.Loss),
			append(want.losses, want.result.Test.Loss), 1e-4)
	})
}
