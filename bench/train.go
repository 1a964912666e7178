package bench

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/optim"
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
		list = append(list, training{workload: w, family: "train/"}.benchmark())
	}
	for _, w := range peersWorkloads() {
		list = append(list, training{workload: w, family: "eager/", opByOp: true}.benchmark())
	}
	return list
}

func variantBenchmarks() (list []benchmark) {
	for _, w := range variantWorkloads() {
		list = append(list, training{workload: w, family: "variant/", variant: true}.benchmark())
	}
	return list
}

func (b training) benchmark() benchmark {
	return benchmark{name: b.family + b.name, measure: b.measure, extra: b.variant}
}

func (b training) measure(r *runner) (Line, error) {
	batches := b.randomBatches()
	line, err := b.rate(r, batches)
	if err != nil || r.Brief {
		return line, err
	}
	if line.Ceiling, err = r.shareOfCeiling(line.GFLOPS); err != nil || line.Devices == 1 || !r.leads() {
		return line, err
	}
	one := r.oneCore()
	one.Profile = nil
	alone, err := b.rate(one, batches)
	line.Scaling = line.Value / alone.Value
	return line, err
}

// rate times steps on the runner's devices.
func (b training) rate(r *runner, batches [][]*eager.Tensor) (Line, error) {
	dev, err := r.newDevice()
	if err != nil {
		return Line{}, err
	}
	defer dev.Close()
	steps, err := b.steps(dev, batches)
	if err != nil {
		return Line{}, err
	}
	t, err := r.time(steps)
	if err != nil {
		return Line{}, err
	}
	line := t.line(float64(b.batch)/t.median, samplesPerSecond)
	line.Devices, line.GFLOPS = dev.Len(), 1e-9*line.Value*b.flopsPerSample()
	if r.Profile == nil {
		return line, nil
	}
	profile := new(eager.Profile)
	if steps, err = b.steps(dev, batches, eager.WithProfile(profile)); err != nil {
		return Line{}, err
	}
	if err := steps(t.calls); err != nil || !r.leads() {
		return line, err
	}
	return line, r.Profile(b.family+b.name, profile)
}

// steps returns the loop that trains a new model on the batches in turn.
func (b training) steps(dev *parallel.Device, batches [][]*eager.Tensor, options ...eager.Option) (loop, error) {
	model, err := models.Build(b.model, 0)
	if err != nil {
		return nil, err
	}
	trainer, err := train.New(dev, model, train.Config{Optimizer: optim.Adam{Rate: learningRate}, Eager: b.opByOp, Options: options})
	if err != nil {
		return nil, err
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
	}, nil
}
