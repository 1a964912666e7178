package recipe

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"time"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/scaling"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

// Speed is how fast a run's step is on some workers.
type Speed struct {
	// Workers counts those of all Machines, which have links of so many Gigabits a second if they are several.
	Workers, Machines int
	Gigabits          float64
	Projected         bool
	SamplesPerSecond  float64
	// Time has the seconds of a step.
	Time StepTime
	// Ops has each op's share of the computing. Only the speed on all of this machine's workers has it.
	Ops map[string]float64
}

// StepTime is the seconds of a step, by what a worker does in them on average.
type StepTime struct {
	// Computing includes Waiting and Serial, unless the step is projected to more cores.
	Computing float64
	Waiting   float64 // for the other workers
	Serial    float64 // for work that one worker does alone
	Reading   float64 // for the next batch
	Network   float64
}

// Seconds returns the whole time.
func (t StepTime) Seconds() float64 {
	return t.Computing + t.Waiting + t.Serial + t.Reading + t.Network
}

// NewTrial is [New] for [Run.Scaling]. The run is this task's alone, and touches no file that cfg would write.
func NewTrial(ctx context.Context, cfg Config) (*Run, error) {
	if err := cfg.Check(); err != nil {
		return nil, err
	}
	cfg.Out, cfg.Merge, cfg.Checkpoint, cfg.CheckpointEvery = "", false, "", 0
	cfg.TensorBoard, cfg.OtherOutputs, cfg.Cluster, cfg.Shard = "", nil, nil, ""
	return New(ctx, cfg)
}

// Scaling times the run's step on 1, 2, 4 and so on up to all workers of a device, and then projects it
// to more cores and to more machines. It reports each speed as soon as that is known. The learning rate is 0,
// so the weights stay as they are, but BatchNorm's statistics move.
func (r *Run) Scaling(ctx context.Context, dev *parallel.Device, report func(Speed) error) error {
	return r.scaling(ctx, dev, 75*time.Millisecond, report)
}

func (r *Run) scaling(ctx context.Context, dev *parallel.Device, span time.Duration, report func(Speed) error) error {
	if dev.Tasks() > 1 {
		return configErrorf("scaling is measured on one task's device")
	}
	m, err := newMeter(ctx, r, span)
	if err != nil {
		return err
	}
	defer m.loader.Close()
	err = m.scale(dev, func(s Speed) error {
		s.SamplesPerSecond = float64(m.rows) / s.Time.Seconds()
		return report(s)
	})
	if errors.Is(err, train.ErrStopped) { // with no step or checkpoint to tell of
		return err
	}
	return r.explain(err)
}

func (m *meter) scale(dev *parallel.Device, report func(Speed) error) (err error) {
	all, bfloat16 := dev.Workers(), dev.Context().Bfloat16()
	for workers := 1; workers < all; workers *= 2 {
		fewer, err := parallel.New(parallel.Config{Devices: workers, Bfloat16: bfloat16})
		if err != nil {
			return err
		}
		times, err := m.measure(fewer, m.rows)
		if err := cmp.Or(err, fewer.Close()); err != nil {
			return err
		}
		if err := report(Speed{Workers: workers, Machines: 1, Time: times}); err != nil {
			return err
		}
	}
	here := Speed{Workers: all, Machines: 1}
	if here.Time, err = m.measure(dev, m.rows); err != nil {
		return err
	}
	if here.Ops, err = m.profile(dev); err != nil {
		return err
	}
	if err := report(here); err != nil {
		return err
	}
	if err := m.projectCores(here, bfloat16, report); err != nil {
		return err
	}
	return m.projectMachines(dev, report)
}

// newTrainer returns one that leaves the weights as they are, and so cannot diverge.
func (m *meter) newTrainer(dev *parallel.Device, options ...eager.Option) (*train.Trainer, error) {
	runtime.GC() // the last one's optimizer and plans
	cfg := m.run.Trainer
	cfg.Schedule = optim.ScheduleFunc(func(int, int) float64 { return 0 })
	cfg.Options = slices.Concat(cfg.Options, options, []eager.Option{eager.WithCancel(m.ctx)})
	return train.New(dev, m.run.Network, cfg)
}

// profile returns each op's share of a step.
func (m *meter) profile(dev *parallel.Device) (map[string]float64, error) {
	var p scaling.Profile
	trainer, err := m.newTrainer(dev, p.Attach)
	if err == nil {
		err = m.step(trainer, m.kept[0])
	}
	p = scaling.Profile{} // the first step touches new memory
	for start, steps := time.Now(), 0; err == nil && (steps == 0 || time.Since(start) < m.span); steps++ {
		err = m.step(trainer, m.kept[0])
	}
	return p.Shares(), err
}

// projectCores reports twice, four times and so on as many workers, up to 64 or else once.
func (m *meter) projectCores(here Speed, bfloat16 bool, report func(Speed) error) error {
	most := min(max(64, 2*here.Workers), device.MaxDevices)
	for workers := 2; workers <= most; workers *= 2 {
		// Each takes two steps on one core at least, so a slow model gets fewer.
		if workers <= here.Workers || here.Time.Seconds() > 1 && workers != 16 && 2*workers <= most {
			continue
		}
		p, err := m.rehearse(workers, bfloat16)
		if err != nil {
			return err
		}
		scale := m.meanOverFirst
		times := StepTime{
			Computing: scale * p.Computing, Waiting: scale * p.Waiting, Serial: scale * p.Serial,
			Reading: here.Time.Reading,
		}
		if err := report(Speed{Workers: workers, Machines: 1, Projected: true, Time: times}); err != nil {
			return err
		}
	}
	return nil
}

func (m *meter) rehearse(workers int, bfloat16 bool) (p scaling.Projection, err error) {
	stage, err := scaling.NewStage(workers, bfloat16)
	if err != nil {
		return p, err
	}
	defer stage.Close()
	trainer, err := m.newTrainer(stage.Device)
	if err != nil {
		return p, err
	}
	const mostCalls = 50
	var calls []scaling.Call
	for start := time.Now(); len(calls) < 2 || len(calls) < mostCalls && time.Since(start) < 3*m.span; {
		call, err := stage.Time(func() error { return m.step(trainer, m.kept[0]) })
		if err != nil {
			return p, err
		}
		if calls == nil { // which compiles
			start = time.Now()
		}
		calls = append(calls, call)
	}
	return stage.Project(calls[1:]), nil
}

// projectMachines times this machine on its part of the batch, and adds the time that the gradients take over a link.
func (m *meter) projectMachines(dev *parallel.Device, report func(Speed) error) error {
	trained, err := nn.Trainable(m.run.Network)
	if err != nil {
		return err
	}
	bits := 0.0
	for _, v := range trained {
		bits += 8 * float64(eager.Spec{Shape: v.Shape()}.Size()*v.DType().Size())
	}
	for _, machines := range []int{2, 4, 16} {
		rows := (m.rows-1)/machines + 1
		if machines > m.rows || rows < m.run.Accumulate {
			break
		}
		times, err := m.measure(dev, rows)
		if err != nil {
			return err
		}
		for _, gigabits := range []float64{1, 10, 100} {
			times.Network = 2 * float64(machines-1) / float64(machines) * bits / (gigabits * 1e9)
			s := Speed{Workers: machines * dev.Workers(), Machines: machines, Gigabits: gigabits, Projected: true}
			s.Time = times
			if err := report(s); err != nil {
				return err
			}
		}
	}
	return nil
}
