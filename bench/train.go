package bench

import (
	"cmp"

	"github.com/pdev/pdev/bench/internal/everyday"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train"
)

// training is the benchmark of a workload's step.
type training struct {
	workload
	family  string
	opByOp  bool
	variant bool
}

func trainingBenchmarks() (list []benchmark) {
	for _, w := range peersWorkloads() {
		list = append(list, training{workload: w.workload(), family: "train/"}.benchmark())
	}
	for _, w := range everyday.Workloads() {
		list = append(list, training{workload: everydayWorkload(w), family: "train/"}.benchmark())
	}
	for _, w := range peersWorkloads() {
		list = append(list, training{workload: w.workload(), family: "eager/", opByOp: true}.benchmark())
	}
	return list
}

func variantBenchmarks() (list []benchmark) {
	for _, w := range variantWorkloads() {
		list = append(list, training{workload: w.workload(), family: "variant/", variant: true}.benchmark())
	}
	return list
}

func (b training) benchmark() benchmark {
	return benchmark{name: b.family + b.name, measure: b.measure, extra: b.variant, projects: !b.opByOp}
}

func (b training) measure(r *runner) (Line, error) {
	rows := cmp.Or(r.Batch, b.batch)
	batches := b.batches(rows)
	line, err := r.measureModel(job{
		samples: rows,
		start: func(dev *parallel.Device, options ...eager.Option) (loop, float64, error) {
			return b.steps(dev, batches, options)
		},
	})
	if rows != b.batch {
		line.Batch = rows
	}
	return line, err
}

// steps returns the loop that trains a new model on the batches in turn, and its FLOPs per sample.
func (b training) steps(
	dev *parallel.Device, batches [][]*eager.Tensor, options []eager.Option,
) (loop, float64, error) {
	t, err := b.build()
	if err != nil {
		return nil, 0, err
	}
	t.config.Eager, t.config.Options = b.opByOp, options
	trainer, err := train.New(dev, t.model, t.config)
	if err != nil {
		return nil, 0, err
	}
	next := 0
	return func(calls int) error {
		for range calls {
			if _, err := trainer.Step(batches[next]...); err != nil {
				return err
			}
			next = (next + 1) % len(batches)
		}
		return nil
	}, t.flops, nil
}
