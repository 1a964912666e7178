package bench

import (
	"slices"

	"github.com/pdev/pdev/bench/internal/everyday"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/nn"
)

// inference is the benchmark of a model's answer to one row, as a server computes it.
type inference struct{ everyday.Workload }

func inferenceBenchmarks() (list []benchmark) {
	for _, w := range served(everyday.Workloads()) {
		list = append(list, benchmark{
			name: "infer/" + w.Name, measure: inference{w}.measure, oneTask: true, projects: true,
		})
	}
	return list
}

// served keeps the models that the peers time on one row.
func served(all []everyday.Workload) []everyday.Workload {
	return slices.DeleteFunc(all, func(w everyday.Workload) bool {
		return !slices.Contains([]string{"resnet18", "mobilenet", "bert"}, w.Name)
	})
}

func (b inference) measure(r *runner) (Line, error) {
	model, row := b.New(nn.NewInitializer(0)), b.Rows(newRandom(), 1)
	answer := eager.NewFunction(b.Name, func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		logits := model.Logits(nn.Evaluation(c), in)
		return []*eager.Tensor{logits}, logits.Err()
	})
	return r.measureModel(job{
		samples: 1,
		start: func(dev *parallel.Device, options ...eager.Option) (loop, float64, error) {
			c := dev.Context(options...)
			return func(calls int) error {
				for range calls {
					if _, err := c.Call(answer, row[:len(row)-1]...); err != nil {
						return err
					}
				}
				return nil
			}, model.Cost().Forward(), nil
		},
	})
}
