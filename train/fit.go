package train

import (
	"context"
	"errors"

	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
)

// ErrStopped matches the end of a run that [FitConfig.Stop] asked for.
var ErrStopped = errors.New("stopped on request")

const defaultBatch = 64

// FitConfig says how long to train, and what to do along the way.
type FitConfig struct {
	// Epochs and Steps give the run's length, counting what a checkpoint has done.
	// With both it ends at the earlier, and with neither after one epoch.
	Epochs, Steps int
	// Batch is the number of rows per step over all devices and tasks; 0 for 64. An
	// epoch's last batch may be short.
	Batch int
	// NoShuffle keeps the data set's order, where each epoch would have a new one.
	NoShuffle bool

	// Validation and Test, if set, are scored after each epoch and at the end.
	Validation, Test data.Dataset
	// Patience, if positive, ends the run when that many epochs in a row have not
	// bettered the best validation score by more than MinDelta. A run that ends without
	// an error, early or not, then leaves the model with the weights of its best epoch.
	Patience int
	MinDelta float64
	// LowerAfter, if positive, multiplies the learning rate by LowerBy (0: 0.1) whenever
	// that many epochs in a row have not bettered the score since it was last lowered.
	LowerAfter int
	LowerBy    float64
	// Monitor names that score, as [Metrics.All] does; "" for the loss.
	Monitor string

	// Checkpoint, if set, gets all training state every CheckpointEvery steps (0: after
	// each epoch), at the end and on a Stop. If it has a file, the run continues from it.
	Checkpoint      checkpoint.Store
	CheckpointEvery int
	// OmitFrozen leaves the weights that are never trained out of the checkpoint. To resume,
	// the model must hold them already; that is verified.
	OmitFrozen bool
	// About is kept in the checkpoint, so that it can be used as a model.
	About checkpoint.About
	// DataID, if set, stands for the training rows in the check that a checkpoint, or
	// another task, has the same data. Rows that differ from one Read to the next need it.
	DataID string
	// Parts, if set, are the files of the rows, as [data.Bundle] lists them. A checkpoint keeps
	// the list, and names a file that has changed since.
	Parts []data.Part

	// TensorBoard, if set, is a folder in which task 0 records each step's "loss" and "lr",
	// and each epoch's scores, as in "test/accuracy".
	TensorBoard string

	// Stop, once closed or sent to on any task, makes all tasks finish the same step,
	// save, and return [ErrStopped]. Cancelling the context ends a run without saving.
	Stop <-chan struct{}

	// The callbacks run on every task, between steps. An error ends the run.
	OnStart func(StartEvent) error
	OnStep  func(StepEvent) error
	OnEpoch func(EpochEvent) error
}

// StartEvent comes before the first step.
type StartEvent struct {
	Step          int // steps that the checkpoint had taken, or 0
	Steps         int // of the whole run
	StepsPerEpoch int
}

// StepEvent follows a step.
type StepEvent struct {
	Step, Epoch int     // counted from 1
	Rows        int     // of the batch
	Loss        float64 // before the update
	Rate        float64 // the learning rate that it used, outside any Group
}

// EpochEvent follows the last step of an epoch.
type EpochEvent struct {
	Epoch, Step      int      // counted from 1
	Loss             float64  // the mean of its steps' losses, weighted by their rows
	SamplesPerSecond float64  // of training, without scoring
	Validation, Test *Metrics // nil without such data
}

// Result is how far a run came.
type Result struct {
	Steps, Epochs int // completed, with those before a checkpoint
	// Validation and Test score the final model. They are nil after an error.
	Validation, Test *Metrics
	// With Patience: whether it ran out, and the epoch whose weights the model has.
	StoppedEarly bool
	BestEpoch    int
}

// Fit trains the model on d. Each call is a run of its own, which counts steps from 0
// and starts from the present weights and optimizer state, unless there is a checkpoint.
//
// A store that another run is using is refused with [checkpoint.ErrInUse].
// A checkpoint of another model, other data or other settings is refused with
// [checkpoint.ErrMismatch]. The run's length, the devices, Accumulate and Eager may
// change. With the same ones, the run ends with the bits of an unbroken one.
func (t *Trainer) Fit(ctx context.Context, d data.Dataset, cfg FitConfig) (Result, error) {
	defer t.bind(ctx)()
	r := &run{Trainer: t, FitConfig: cfg, ctx: ctx, data: d}
	defer r.end()
	err := r.start()
	if err == nil {
		err = r.loop()
	}
	if err == nil {
		err = r.finish()
	}
	result := Result{Steps: r.progress.Step, StoppedEarly: r.outOfPatience(), BestEpoch: r.bestEpoch()}
	if r.perEpoch > 0 {
		result.Epochs = result.Steps / r.perEpoch
	}
	if err == nil {
		result.Validation, result.Test = r.validation, r.test
	}
	return result, err
}
