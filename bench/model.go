package bench

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
)

// job is what a model does again and again: a training step, or an answer.
type job struct {
	samples int // in one call
	// start prepares the calls on a device, and also returns their FLOPs per sample.
	start func(dev *parallel.Device, options ...eager.Option) (loop, float64, error)
}

// measureModel returns a job's rate, with its share of the ceiling and its scaling.
func (r *runner) measureModel(j job) (Line, error) {
	if r.Project > 0 {
		return r.project(j)
	}
	line, err := r.rate(j)
	if err != nil || r.Brief {
		return line, err
	}
	line.Ceiling, err = r.shareOfCeiling(line.GFLOPS)
	if err != nil || line.Devices == 1 || !r.leads() {
		return line, err
	}
	one := r.oneCore()
	one.Profile = nil
	alone, err := one.rate(j)
	line.Scaling = line.Value / alone.Value
	return line, err
}

// rate times a job on the runner's devices.
func (r *runner) rate(j job) (Line, error) {
	dev, err := r.newDevice()
	if err != nil {
		return Line{}, err
	}
	defer dev.Close()
	calls, flops, err := j.start(dev)
	if err != nil {
		return Line{}, err
	}
	t, err := r.time(calls)
	if err != nil {
		return Line{}, err
	}
	line := t.line(float64(j.samples)/t.median, samplesPerSecond)
	line.Devices, line.GFLOPS = dev.Len(), 1e-9*line.Value*flops
	if r.Profile == nil {
		return line, nil
	}
	profile := new(eager.Profile)
	calls, _, err = j.start(dev, eager.WithProfile(profile))
	if err != nil {
		return Line{}, err
	}
	if err := calls(warmUpCalls); err != nil {
		return Line{}, err
	}
	*profile = eager.Profile{} // the first calls compile, and touch new memory
	if err := calls(t.calls); err != nil || !r.leads() {
		return line, err
	}
	return line, r.Profile(r.current, profile)
}
