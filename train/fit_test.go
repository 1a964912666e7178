package train_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

func TestEventsAndTheLengthOfARun(t *testing.T) {
	for _, c := range []struct{ epochs, steps, wantSteps, wantEpochs int }{
		{0, 0, 3, 1}, {2, 0, 6, 2}, {0, 7, 7, 2}, {1, 7, 3, 1}, {5, 2, 2, 0},
	} {
		var start train.StartEvent
		var epochs []train.EpochEvent
		losses, result, err := fit(t, nil, classifier(1), train.Config{}, blobs(10, 1), train.FitConfig{
			Epochs: c.epochs, Steps: c.steps, Batch: 4, Test: blobs(5, 2),
			OnStart: func(e train.StartEvent) error { start = e; return nil },
			OnEpoch: func(e train.EpochEvent) error { epochs = append(epochs, e); return nil },
		})
		check(t, err)
		if start != (train.StartEvent{Steps: c.wantSteps, StepsPerEpoch: 3}) ||
			len(losses) != c.wantSteps || len(epochs) != c.wantEpochs ||
			result.Steps != c.wantSteps || result.Epochs != c.wantEpochs || result.Test.Examples != 5 {
			t.Errorf("%+v: started with %+v, had %d steps and %d epochs, and ended with %+v",
				c, start, len(losses), len(epochs), result)
		}
		for i, e := range epochs {
			l := losses[3*i:]
			expect.Near(t, "epoch", []float64{float64(e.Epoch), e.Loss},
				[]float64{float64(i + 1), (4*l[0] + 4*l[1] + 2*l[2]) / 10}, 1e-12)
		}
	}
}

func TestShufflingIsNewEachEpochAndTheSameOnAnyDevices(t *testing.T) {
	order := func(devices int, seed uint64) (rows []int) {
		d := watched{blobs(20, 1), func(some []int) error { rows = append(rows, some...); return nil }}
		_, _, err := fit(t, newDevice(t, devices), classifier(1), train.Config{Seed: seed},
			d, train.FitConfig{Epochs: 2, Batch: 6})
		check(t, err)
		return rows[:40] // a slow read may have been followed by reading ahead
	}
	one := order(1, 1)
	if slices.Equal(one[:20], one[20:]) || len(slices.Compact(slices.Sorted(slices.Values(one[20:])))) != 20 {
		t.Errorf("the epochs' orders are %v", one)
	}
	if !slices.Equal(order(3, 1), one) || slices.Equal(order(1, 2), one) {
		t.Error("the order depends on the devices, or not on the seed")
	}
}

func TestSeveralInputsAndALossOfOnesOwn(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		// The target is 3x plus 1 or -2, by group.
		x, groups, y := make([]float32, 12), make([]int32, 12), make([]float32, 12)
		for i := range x {
			x[i], groups[i] = float32(i)/6-1, int32(i%2)
			y[i] = 3*x[i] + 1 - 3*float32(groups[i])
		}
		d := expect.Must(data.FromTensors(eager.FromSlice(x, 12, 1), eager.FromSlice(groups),
			eager.FromSlice(y, 12, 1)))
		for _, whole := range []bool{false, true} {
			init := nn.NewInitializer(1)
			model := struct {
				Offset *nn.Embedding
				Slope  *nn.Linear
			}{nn.NewEmbedding(init, 2, 1), nn.NewLinear(init, 1, 1)}
			model.Slope.Bias = nil
			forward := func(p *nn.Pass, in []*eager.Tensor) *eager.Tensor {
				return p.Add(model.Slope.Forward(p, in[0]), model.Offset.Forward(p, in[1]))
			}
			cfg := train.Config{Eager: eagerly, Optimizer: optim.SGD{Rate: 0.5}, Forward: forward, Loss: nn.Huber(2)}
			if whole {
				cfg.Forward, cfg.Loss = nil, nil
				cfg.Objective = func(p *nn.Pass, f []*eager.Tensor) *eager.Tensor {
					return nn.Huber(2)(p, forward(p, f), f[2])
				}
			}
			_, result, err := fit(t, newDevice(t, 2), model, cfg, d, train.FitConfig{Epochs: 80, Test: d})
			check(t, err)
			expect.Near(t, "weights and loss", append(weights(model), result.Test.Loss), []float64{1, -2, 3, 0}, 1e-3)
		}
	})
}

// overfitting returns a run whose validation loss soon rises.
func overfitting() (train.Config, data.Dataset, train.FitConfig) {
	return train.Config{Optimizer: optim.Adam{Rate: 0.1}}, blobs(12, 1), train.FitConfig{
		Epochs: 200, Batch: 6, Validation: blobs(40, 2), Patience: 3,
	}
}

func TestEarlyStoppingKeepsTheBestEpoch(t *testing.T) {
	cfg, d, run := overfitting()
	model := stateful(1)
	var losses []float64
	var history [][]float64
	run.OnEpoch = func(e train.EpochEvent) error {
		losses, history = append(losses, e.Validation.Loss), append(history, weights(model))
		return nil
	}
	_, result, err := fit(t, newDevice(t, 2), model, cfg, d, run)
	check(t, err)
	best := slices.Index(losses, slices.Min(losses))
	if !result.StoppedEarly || result.BestEpoch != best+1 || result.Epochs != best+4 ||
		result.Validation.Loss != losses[best] {
		t.Fatalf("ended with %+v after the losses %v", result, losses)
	}
	expect.Near(t, "weights", weights(model), history[best], 0)
}

func TestCancellationEndsARunAndLeavesTheTrainerUsable(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	trainer := expect.Must(train.New(newDevice(t, 2), classifier(1), train.Config{}))
	result, err := trainer.Fit(ctx, blobs(10, 1),
		train.FitConfig{Steps: 1000, Batch: 4, OnStep: func(e train.StepEvent) error {
			if e.Step == 2 {
				cancel()
			}
			return nil
		}})
	if !errors.Is(err, context.Canceled) || result.Steps != 2 {
		t.Errorf("ended with %v after %d steps", err, result.Steps)
	}
	_, err = trainer.Step(blobTensors(4, 1))
	check(t, err)
}

func TestBadRunsAreErrors(t *testing.T) {
	for want, run := range map[string]train.FitConfig{
		"cannot be negative": {Batch: -1},
		"Patience needs":     {Patience: 2},
		"scoring the test": {Test: expect.Must(data.FromTensors(eager.FromSlice([]float32{1}, 1, 1),
			eager.FromSlice([]int32{0})))},
		"the callback failed": {OnEpoch: func(train.EpochEvent) error { return errors.New("the callback failed") }},
	} {
		_, _, err := fit(t, nil, classifier(1), train.Config{}, blobs(4, 1), run)
		expect.Error(t, err, want)
	}
	_, _, err := fit(t, nil, classifier(1), train.Config{}, nil, train.FitConfig{})
	expect.Error(t, err, "no rows")
}
