package recipe

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/data"
)

// A measurement is the median of so many windows, or of fewer if the steps are slow.
const scalingWindows = 7

// meter times a run's steps.
//
// Batches of one shape are read as in training. Batches that are collated, as texts are, differ in their sizes, so
// every measurement repeats the same few, once their plans are compiled.
type meter struct {
	ctx    context.Context
	run    *Run
	loader *data.Loader
	span   time.Duration // of a window
	rows   int           // of a batch

	// The first measurement, which is on one worker, sets these.
	kept          [][]*eager.Tensor // the first batches
	meanOverFirst float64           // the time of their mean step over that of the first one's

	reading float64 // the seconds that a step last waited for its batch
}

func newMeter(ctx context.Context, r *Run, span time.Duration) (m *meter, err error) {
	m = &meter{ctx: ctx, run: r, span: span, rows: min(r.Batch, r.Rows.Train.Len())}
	order := data.LoaderConfig{Batch: m.rows, Shuffle: !r.NoShuffle, Seed: r.Seed}
	m.loader, err = data.NewLoader(ctx, r.Rows.Train, order)
	return m, err
}

// read returns the next batch that has all its rows. Unless it is kept, it is valid until the next.
func (m *meter) read(keep bool) (fields []*eager.Tensor, err error) {
	batch, err := m.loader.Next()
	for err == nil && batch.Total < m.rows {
		batch, err = m.loader.Next()
	}
	if err != nil {
		return nil, err
	}
	for _, b := range batch.Fields {
		if keep {
			b = array.Clone(b)
		}
		fields = append(fields, eager.Borrow(b))
	}
	return fields, nil
}

func (m *meter) step(trainer *train.Trainer, fields []*eager.Tensor) error {
	select {
	case <-m.run.Stop:
		return train.ErrStopped
	default:
		_, err := trainer.Step(fields...)
		return err
	}
}

// keepBatches steps through the first batches, and keeps as many as a measurement has the time for.
func (m *meter) keepBatches(trainer *train.Trainer) error {
	const most = 8
	for start := time.Now(); ; {
		fields, err := m.read(true)
		if err == nil {
			err = m.step(trainer, fields)
		}
		m.kept = append(m.kept, fields)
		if err != nil || m.run.Trainer.Collate == nil || len(m.kept) == most || time.Since(start) > 20*m.span {
			return err
		}
	}
}

// warmUp compiles the steps for the first rows of the kept batches, and returns those.
func (m *meter) warmUp(trainer *train.Trainer, rows int) (batches [][]*eager.Tensor, err error) {
	if m.kept == nil {
		err = m.keepBatches(trainer)
		return m.kept, err
	}
	for _, fields := range m.kept {
		fields = slices.Clone(fields)
		for i, field := range fields {
			fields[i] = eager.NewContext().Slice(field, 0, 0, rows)
		}
		if err := m.step(trainer, fields); err != nil {
			return nil, err
		}
		batches = append(batches, fields)
	}
	return batches, nil
}

// measure returns the time of a step on some rows of a batch.
func (m *meter) measure(dev *parallel.Device, rows int) (StepTime, error) {
	trainer, err := m.newTrainer(dev)
	if err != nil {
		return StepTime{}, err
	}
	batches, err := m.warmUp(trainer, rows)
	if err != nil {
		return StepTime{}, err
	}
	reads := m.run.Trainer.Collate == nil && rows == m.rows
	var windows []StepTime
	for start := time.Now(); len(windows) < scalingWindows && time.Since(start) < 4*scalingWindows*m.span; {
		times, first, err := m.window(trainer, batches, reads)
		if err != nil {
			return StepTime{}, err
		}
		windows, m.meanOverFirst = append(windows, times), cmp.Or(m.meanOverFirst, times.Computing/first)
	}
	m.loader.Pause() // so that it takes no time from the next measurement
	slices.SortFunc(windows, func(a, b StepTime) int { return cmp.Compare(a.Seconds(), b.Seconds()) })
	times := windows[(len(windows)-1)/2]
	if reads {
		m.reading = times.Reading
	} else {
		times.Reading = m.reading * float64(rows) / float64(m.rows)
	}
	return times, nil
}

// window takes whole rounds of the batches, or reads as many. It returns the time of their mean step, and the seconds
// of a step on the first.
func (m *meter) window(
	trainer *train.Trainer, batches [][]*eager.Tensor, reads bool,
) (mean StepTime, first float64, err error) {
	rounds := 0.0
	for ; mean.Seconds() < m.span.Seconds(); rounds++ {
		for i, fields := range batches {
			if reads {
				began := time.Now()
				if fields, err = m.read(false); err != nil {
					return mean, 0, err
				}
				mean.Reading += time.Since(began).Seconds()
			}
			began := time.Now()
			if err := m.step(trainer, fields); err != nil {
				return mean, 0, err
			}
			took := max(time.Since(began).Seconds(), 1e-9)
			mean.Computing += took
			if i == 0 {
				first += took
			}
		}
	}
	steps := rounds * float64(len(batches))
	return StepTime{Computing: mean.Computing / steps, Reading: mean.Reading / steps}, first / rounds, nil
}
