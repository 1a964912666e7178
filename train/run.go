package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"time"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/iface"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
)

// run is one call of Fit.
//
// Every task takes the same path through it. What can fail on one task alone, such as
// loading or a callback, is passed to together before anything collective.
type run struct {
	*Trainer
	FitConfig
	ctx  context.Context
	data data.Dataset

	perEpoch int
	progress progress
	best     bestWeights
	climb    climb
	followed int                        // the version of the model that began, best and the settings are of
	began    []string                   // the names of the parameters that the run began to train
	own      map[string]*eager.Variable // what the model saves beside its weights
	board    board
	unlock   func() // the store, if it has been locked
	saving   bool   // task 0 has a store
	saved    int    // the step that its checkpoint is of, or -1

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
	r.steps, r.rate, r.lowered = r.progress.Step, math.NaN(), r.loweredBy()
	var err error
	if r.TensorBoard != "" && r.leads() {
		r.board.encoding = r.About.Encoding
		r.progress.Curves, err = r.board.open(r.TensorBoard, r.progress.Curves, r.steps+1)
	}
	if err == nil && r.OnStart != nil {
		err = r.OnStart(StartEvent{Step: r.steps, Steps: r.total, StepsPerEpoch: r.perEpoch})
	}
	return r.afterCallback(err)
}

func (r *run) end() {
	r.lowered, r.onJoin = 1, nil
	r.board.close()
	if r.unlock != nil {
		r.unlock()
	}
}

func (r *run) check() (err error) {
	empty := func(d data.Dataset) bool { return iface.IsNil(d) || d.Len() < 1 }
	switch {
	case empty(r.data):
		return invalid("there are no rows to train on")
	case r.Validation != nil && empty(r.Validation) || r.Test != nil && empty(r.Test):
		return invalid("the validation or test data has no rows")
	case min(r.Epochs, r.Steps, r.Batch, r.Patience, r.LowerAfter, r.CheckpointEvery) < 0 || !(r.MinDelta >= 0):
		return invalid("Epochs, Steps, Batch, Patience, MinDelta, LowerAfter and CheckpointEvery cannot be negative")
	case r.averaged:
		return invalid("the model cannot train within WithAverage")
	}
	if err := r.checkMonitor(); err != nil {
		return err
	}
	if r.Checkpoint != nil && r.leads() {
		r.unlock, err = checkpoint.Lock(r.Checkpoint)
		if err != nil {
			return err
		}
	}
	if err := r.needOptimizer(); err != nil {
		return err
	}
	r.own, err = nn.TrainingState(r.model)
	return cmp.Or(err, r.takeModel(), r.restartAverage())
}

// takeModel notes the model's variables, at the start and whenever a callback has added or removed some.
// The best epoch of another model is of no use to this one, so the search for it starts again.
func (r *run) takeModel() (err error) {
	r.followed, r.began = r.version, r.selection().Trained
	r.progress.BestEpoch, r.progress.BestScore, r.progress.StaleEpochs = 0, 0, 0
	if r.progress.Settings != nil {
		maps.Copy(r.progress.Settings, r.settings())
	}
	if r.Patience > 0 {
		r.best, r.onJoin = bestWeights{}, r.coverBest
		err = r.coverBest()
	}
	return err
}

// afterCallback returns a callback's error, or takes in what it has done to the model.
func (r *run) afterCallback(err error) error {
	if err := r.together(err); err != nil {
		return err
	}
	err = r.followModel()
	if err == nil && r.followed != r.version {
		err = r.takeModel()
	}
	if err == nil && r.saving {
		r.own, err = nn.TrainingState(r.model)
	}
	return r.together(err)
}

func (r *run) loop() error {
	loader, err := r.newLoader(r.ctx, r.data, r.cfg.Accumulate, data.LoaderConfig{
		Batch: r.Batch, Shuffle: !r.NoShuffle, Seed: r.cfg.Seed,
		Start: data.Position{Epoch: r.steps / r.perEpoch, Batch: r.steps % r.perEpoch},
	})
	r.loader = loader
	defer func() {
		if loader != nil {
			loader.Close()
		}
		r.loader = nil
	}()
	r.clock = time.Now()
	var fields []*eager.Tensor
	// err is this task's alone until the next step, in whose place it reaches the others.
	for r.steps < r.total && !r.outOfPatience() {
		var batch *data.Batch
		if err == nil {
			batch, err = loader.Next()
		}
		if err != nil && r.cluster == nil {
			return err
		}
		var loss float64
		var failure error
		if err == nil {
			fields = borrow(fields[:0], batch)
		}
		if err == nil && !r.stopRequested() {
			loss, failure = r.advance(fields)
		} else {
			failure = r.together(interruption{cmp.Or(err, errStopRequested)})
		}
		if errors.Is(failure, errStopRequested) {
			return r.stop(err, fields)
		}
		if failure != nil {
			return failure
		}
		err = r.endStep(batch, loss)
		if batch.Last || r.saveIsDue(batch) || r.steps == r.total {
			if failure := r.pause(err, batch, fields, loss); failure != nil {
				return failure
			}
		}
	}
	return r.together(err)
}

// stop ends the run on request, unless some task has failed too. It is given the batch that would have come next.
func (r *run) stop(failure error, fields []*eager.Tensor) error {
	err := r.afterCallback(failure)
	if err == nil && r.saving && r.saved != r.steps && r.clocked > 0 {
		err = r.checkUpdate(fields, r.climb.from(math.Inf(1)))
	}
	if err == nil {
		err = r.save()
	}
	return cmp.Or(err, fmt.Errorf("%w after step %d", ErrStopped, r.steps))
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
	r.climb.add(loss)
	event := StepEvent{Step: r.steps, Epoch: batch.Epoch + 1, Rows: batch.Total, Loss: loss, Rate: r.rate}
	if err := r.board.step(event, r.Norms()); err != nil || r.OnStep == nil {
		return err
	}
	return r.OnStep(event)
}

func (r *run) saveIsDue(batch *data.Batch) bool {
	if r.CheckpointEvery == 0 {
		return r.saving && batch.Last
	}
	return r.saving && r.steps%r.CheckpointEvery == 0
}

// pause follows a step that ends an epoch or the run, or is to be saved, unless some task's step ended in an error.
func (r *run) pause(failure error, batch *data.Batch, fields []*eager.Tensor, loss float64) error {
	err := r.afterCallback(failure)
	mayBeKept := r.saving || r.steps == r.total || r.Patience > 0 && r.bestEpoch() == 0
	if err == nil && mayBeKept {
		err = r.checkUpdate(fields, r.climb.from(loss))
	}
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
	score := func() error {
		if err := r.scoreSplits(); err != nil {
			return err
		}
		return r.together(r.judge(epoch))
	}
	var err error
	if r.cfg.EMA > 0 {
		err = r.withSwappedAverage(score)
	} else {
		err = score()
	}
	if err != nil {
		return err
	}
	event.Validation, event.Test = r.validation, r.test
	err = r.board.epoch(event)
	if err == nil && r.OnEpoch != nil {
		err = r.OnEpoch(event)
	}
	r.clock, r.clocked = time.Now(), 0
	return r.afterCallback(err)
}

// scoreSplit evaluates in batches no larger than those of training, and in smaller ones if
// those do not fit beside the memory that training keeps.
func (r *run) scoreSplit(d data.Dataset) (*Metrics, error) {
	for batch := (r.Batch-1)/r.cfg.Accumulate + 1; ; batch /= 4 {
		metrics, err := r.evaluate(r.ctx, d, batch)
		if batch < 4 || r.cluster != nil || !errors.Is(err, eager.ErrTooLarge) {
			return metrics, err
		}
	}
}

func (r *run) scoreSplits() (err error) {
	if r.Validation != nil {
		r.validation, err = r.scoreSplit(r.Validation)
		if err != nil {
			return fmt.Errorf("scoring the validation data: %w", err)
		}
	}
	if r.Test != nil {
		r.test, err = r.scoreSplit(r.Test)
		if err != nil {
			return fmt.Errorf("scoring the test data: %w", err)
		}
	}
	r.scored = r.steps
	return nil
}

func (r *run) finish() error {
	if err := r.save(); err != nil {
		return err
	}
	var err error
	if r.bestEpoch() > 0 {
		err = r.restoreBest()
	} else if r.cfg.EMA > 0 {
		err = r.takeAverage()
	}
	if err := r.together(cmp.Or(err, r.board.flush())); err != nil || r.bestEpoch() == 0 && r.scored == r.steps {
		return err
	}
	if err := r.scoreSplits(); err != nil || r.bestEpoch() > 0 || r.clocked == 0 {
		return err
	}
	return r.together(r.board.scores(r.steps, r.validation, r.test)) // of a run that ends within an epoch
}
