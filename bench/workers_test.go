package bench

import (
	"maps"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/pdev/pdev/bench/internal/everyday"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/rehearse"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/nn"
)

// The models are of full size, so all of them take minutes. PDEV_TEST_MODELS=all asks for that.
func TestModelsGiveOneWorkersBits(t *testing.T) {
	var workloads []workload
	for _, w := range peersWorkloads() {
		workloads = append(workloads, w.workload())
	}
	for _, w := range everyday.Workloads() {
		workloads = append(workloads, everydayWorkload(w))
	}
	check := func(name string, program rehearse.Program) {
		t.Run(name, func(t *testing.T) {
			if name != "train/tiny" && name != "train/cnn" && os.Getenv("PDEV_TEST_MODELS") != "all" {
				t.Skip("PDEV_TEST_MODELS is not all")
			}
			t.Parallel()
			if err := rehearse.Check(program, rehearse.Options{NoClaims: true}); err != nil {
				t.Error(err)
			}
		})
	}
	for _, w := range workloads {
		check("train/"+w.name, trainingOf(w))
	}
	for _, w := range everyday.Workloads() {
		check("infer/"+w.Name, answersOf(w))
	}
}

// mostRows is the largest batch. Each step has one of every size up to it.
const mostRows = 3

// trainingOf returns the program whose step trains, and gives the losses and the model's new state.
func trainingOf(w workload) rehearse.Program {
	return func(dev *parallel.Device, options ...eager.Option) (rehearse.Step, error) {
		made, err := w.build()
		if err != nil {
			return nil, err
		}
		made.config.Options = options
		trainer, err := train.New(dev, made.model, made.config)
		if err != nil {
			return nil, err
		}
		state, err := nn.StateDict(made.model)
		return func() (results []*eager.Tensor, _ error) {
			for rows := 1; rows <= mostRows; rows++ {
				loss, err := trainer.Step(w.batches(rows)[0]...)
				if err != nil {
					return nil, err
				}
				results = append(results, eager.Scalar(loss))
			}
			for _, name := range slices.Sorted(maps.Keys(state)) {
				results = append(results, dev.Context().Read(state[name]))
			}
			return results, nil
		}, err
	}
}

func answersOf(w everyday.Workload) rehearse.Program {
	model := sync.OnceValue(func() everyday.Model { return w.New(nn.NewInitializer(0)) })
	return func(dev *parallel.Device, options ...eager.Option) (rehearse.Step, error) {
		answer := eager.NewFunction(w.Name, func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
			return []*eager.Tensor{model().Logits(nn.Evaluation(c), in)}, nil
		})
		return func() (results []*eager.Tensor, _ error) {
			for rows := 1; rows <= mostRows; rows++ {
				fields := w.Rows(newRandom(), rows)
				out, err := dev.Context(options...).Call(answer, fields[:len(fields)-1]...)
				if err != nil {
					return nil, err
				}
				results = append(results, out...)
			}
			return results, nil
		}, nil
	}
}
