package train

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/data"
)

// run is one call of Fit.
//
// Every task takes the same path through it. What can fail on one task alone, such as
// loading or a callback, is passed to together or poll before anything collective.
type run struct {
	*Trainer
	FitConfig
	ctx  context.Context
	data data.Dataset

	perEpoch int
	progress progress
	best     bestWeights
	saving   bool // task 0 has a store
	saved    int  // the step that its checkpoint is of, or -1

	clock            time.Time // since when the epoch has been running here
	clocked          int       // rows since then
	validation, test *Metrics
	scored           int // the step that they are of, or -1
}

func (r *run) start() error {
	r.saved, r.scored = -1, -1
	if err := r.together(r.check()); err != nil {
		return err
	}
	r.Batch = min(cmp.Or(r.Batch, defaultBatch), r.data.Len())
	r.perEpoch = (r.data.Len()-1)/r.Batch + 1
	r.total = r.Steps
	if r.Epochs > 0 || r.Steps == 0 {
		r.total = min(max(r.Epochs, 1), math.MaxInt/r.perEpoch) * r.perEpoch
		r.total = min(r.total, cmp.Or(r.Steps, r.total))
	}
	if err := r.resume(); err != nil {
		return err
	}
	r.steps, r.rate = r.progress.Step, math.NaN()
	var err error
	if r.OnStart != nil {
		err = r.OnStart(StartEvent{Step: r.steps, Steps: r.total, StepsPerEpoch: r.perEpoch})
	}
	return r.together(err)
}

func (r *run) check() (err error) {
	switch {
	case r.data == nil || r.data.Len() < 1:
		return invalid("there are no rows to train on")
	case r.Validation != nil && r.Validation.Len() < 1 || r.Test != nil && r.Test.Len() < 1:
		return invalid("the validation or test data has no rows")
	case min(r.Epochs, r.Steps, r.Batch, r.Patience, r.CheckpointEvery) < 0 || !(r.MinDelta >= 0):
		return invalid("Epochs, Steps, Batch, Patience, MinDelta and CheckpointEvery cannot be negative")
	case r.Patience > 0 && r.Validation == nil:
		return invalid("Patience needs Validation data; data.Split holds some out")
	case r.Patience > 0:
		r.best, err = newBestWeights(r.c, r.model)
	}
	return cmp.Or(err, r.needOptimizer())
}

func (r *run) loop() error {
	loader, err := r.newLoader(r.ctx, r.data, r.cfg.Accumulate, data.LoaderConfig{
		Batch: r.Batch, Shuffle: !r.NoShuffle, Seed: r.cfg.Seed,
		Start: data.Position{Epoch: r.steps / r.perEpoch, Batch: r.steps % r.perEpoch},
	})
	r.loader = loader
	defer func() {
		loader.Close()
		r.loader = nil
	}()
	r.clock = time.Now()
	var fields []*eager.Tensor
	// err is this task's alone until poll, so that a step needs just one exchange more.
	for r.steps < r.total && !r.outOfPatience() {
		var batch *data.Batch
		if err == nil {
			batch, err = loader.Next()
		}
		stop, failure := r.poll(err, r.stopRequested())
		if failure != nil {
			return failure
		}
		if stop {
			return cmp.Or(r.save(), fmt.Errorf("%w after step %d", ErrStopped, r.steps))
		}
		fields = borrow(fields[:0], batch)
		loss, failure := r.Step(fields...)
		if failure != nil {
			return failure
		}
		if err = r.endStep(batch, loss); batch.Last || r.saveIsDue(batch) {
			if failure := r.pause(err, batch); failure != nil {
				return failure
			}
		}
	}
	return r.together(err)
}

func (r *run) stopRequested() bool {
	select {
	case <-r.Stop:
		return true
	default:
		return false
	}
}

func (r *run) endStep(batch *data.Batch, loss float64) error {
	r.progress.Step = r.steps
	r.progress.EpochLoss += loss * float64(batch.Total)
	r.clocked += batch.Total
	if r.OnStep == nil {
		return nil
	}
	return r.OnStep(StepEvent{Step: r.steps, Epoch: batch.Epoch + 1, Rows: batch.Total, Loss: loss, Rate: r.rate})
}

func (r *run) saveIsDue(batch *data.Batch) bool {
	if r.CheckpointEvery == 0 {
		return r.saving && batch.Last
	}
	return r.saving && r.steps%r.CheckpointEvery == 0
}

// pause ends an epoch, saves, or both, unless some task's step ended in an error.
func (r *run) pause(failure error, batch *data.Batch) error {
	err := r.together(failure)
	if err == nil && batch.Last {
		err = r.endEpoch(batch.Epoch + 1)
	}
	if err == nil && r.saveIsDue(batch) {
		err = r.save()
	}
	return err
}

func (r *run) endEpoch(epoch int) error {
	event := EpochEvent{
		Epoch: epoch, Step: r.steps, Loss: r.progress.EpochLoss / float64(r.data.Len()),
		SamplesPerSecond: float64(r.clocked) / max(time.Since(r.clock).Seconds(), 1e-9),
	}
	r.progress.EpochLoss = 0
	r.loader.Pause() // the splits, and the callback, may read the same data set
	if err := r.scoreSplits(); err != nil {
		return err
	}
	event.Validation, event.Test = r.validation, r.test
	err := r.judge(epoch)
	if err == nil && r.OnEpoch != nil {
		err = r.OnEpoch(event)
	}
	r.clock, r.clocked = time.Now(), 0
	return r.together(err)
}

// scoreSplits scores in batches no larger than those that training has found room for.
func (r *run) scoreSplits() (err error) {
	batch := (r.Batch-1)/r.cfg.Accumulate + 1
	if r.Validation != nil {
		if r.validation, err = r.evaluate(r.ctx, r.Validation, batch); err != nil {
			return fmt.Errorf("scoring the validation data: %w", err)
		}
	}
	if r.Test != nil {
		if r.test, err = r.evaluate(r.ctx, r.Test, batch); err != nil {
			return fmt.Errorf("scoring the test data: %w", err)
		}
	}
	r.scored = r.steps
	return nil
}

func (r *run) finish() error {
	if err := r.together(r.checkWeights()); err != nil {
		return err
	}
	if err := r.save(); err != nil {
		return err
	}
	if r.progress.BestEpoch > 0 {
		if err := r.together(r.best.restore(r.c)); err != nil {
			return err
		}
	} else if r.scored == r.steps {
		return nil
	}
	return r.scoreSplits()
}
