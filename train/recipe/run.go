package recipe

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"syscall"

	"go.uber.org/zap"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/pretrained"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/nn"
)

// Recipe is what one kind of model decides about a run. A value serves one run, which
// calls its methods in the order of this list.
type Recipe interface {
	// Files lists the files that the model is read from, which no output may replace.
	Files() []File
	// Open sets the run's Kind, and its Rows from the source. It also fills in those
	// settings of the run that were left out and for which this kind has its own defaults.
	Open(r *Run, source Source) error
	// Build sets the run's Network, Parameters and About, and adds what the model needs to its Trainer.
	Build(r *Run) error
	// Load gives the network the weights of [Config.Init]. Only the first task calls it.
	Load(r *Run, weights *checkpoint.File) error
	// Save replaces what is at path with the trained model. Only the first task calls it.
	Save(r *Run, path string) error
}

// Run is a model with its data and its settings. It belongs to one goroutine at a time.
type Run struct {
	// Config has the settings, with the defaults that the data and the model have decided.
	Config
	// Kind is the kind of model, such as "tabular".
	Kind string
	// Rows has the training, validation and test rows, and their encoding.
	Rows *data.Bundle
	// Network is the model, and Parameters counts its weights.
	Network    nn.Module
	Parameters int
	// About is what a checkpoint records of the model.
	About checkpoint.About
	// Trainer says what a step does.
	Trainer train.Config
	// Result is how far [Run.Fit] came.
	Result train.Result

	omitFrozen bool // the checkpoint and Out have only the weights that are trained
	start      startingPoint
	spare      data.Validated   // for this run's training rows, with the most Rows that may be held out
	initFile   *checkpoint.File // on the first task, until it is loaded
	store      checkpoint.Store // of the checkpoint, on the first task
}

// startingPoint is what the first task found in the files that only it reads.
type startingPoint struct {
	Init    *checkpoint.About // nil without Config.Init
	Earlier earlierRun
}

// Train trains a model on every core, and writes it to cfg.Out if that is set.
func Train(ctx context.Context, cfg Config) (*Run, error) {
	r, err := New(ctx, cfg)
	if err != nil {
		return nil, err
	}
	dev, err := parallel.New(parallel.Config{Cluster: cfg.Cluster})
	if err != nil {
		return nil, err
	}
	defer dev.Close()
	if err := r.Fit(ctx, dev); err != nil {
		return nil, err
	}
	if err := r.Save(); err != nil {
		return nil, err
	}
	return r, nil
}

// New reads the data, fills in the defaults and builds the model. It does all that can fail before
// the first step, with the quickest checks first. In a cluster every task calls it.
func New(ctx context.Context, cfg Config) (*Run, error) {
	if err := cfg.Check(); err != nil {
		return nil, err
	}
	r := &Run{Config: cfg}
	r.Logger = cmp.Or(r.Logger, zap.NewNop())
	r.Trainer = train.Config{Seed: cfg.Seed, Clip: cfg.Clip, Accumulate: cfg.Accumulate, Eager: cfg.Eager}
	r.Trainer.Shard = cfg.sharding()
	switch {
	case r.Recipe != nil:
	case isPretrained(r.Model):
		r.Recipe = &tuning{ctx: ctx, published: published{origin: origin{Name: r.Model}}}
	case isGraph(r.Model):
		r.Recipe = &graphRecipe{path: r.Model}
	default:
		r.Recipe = &builtIn{}
	}
	if err := r.findStart(); err != nil {
		return nil, err
	}
	if r.initFile != nil {
		defer r.initFile.Close()
	}
	r.keepOldSettings()
	if err := r.prepareRows(ctx); err != nil {
		return nil, err
	}
	r.Trainer.Optimizer, r.Trainer.Schedule = r.algorithm(), r.rateSchedule()
	if err := r.Recipe.Build(r); err != nil {
		return nil, err
	}
	if err := r.freezeWeights(); err != nil {
		return nil, err
	}
	if r.initFile != nil {
		if err := r.Recipe.Load(r, r.initFile); err != nil {
			return nil, fmt.Errorf("--init: %w", err)
		}
		r.initFile = nil
	}
	if err := r.weighClasses(ctx); err != nil {
		return nil, err
	}
	if t, ok := r.Recipe.(*tuning); ok { // whose loss takes the classes' weights
		t.configure(&r.Trainer)
	}
	return r, nil
}

// first reports whether this is the task that reads Init and the checkpoint, and writes files.
func (r *Run) first() bool { return r.Cluster == nil || r.Cluster.Task() == 0 }

// findStart tells every task where the run starts from. The trainer gives them the first one's weights.
func (r *Run) findStart() error {
	if r.first() {
		if err := r.checkOutputs(); err != nil {
			return err
		}
		if err := r.openInit(); err != nil {
			return fmt.Errorf("--init: %w", Advise(err))
		}
		r.readEarlierRun()
	}
	if r.Cluster == nil {
		return nil
	}
	mine, err := json.Marshal(r.start)
	if err != nil {
		return err
	}
	all, err := r.Cluster.AllGather(mine)
	if err != nil || r.first() {
		return err
	}
	if err := json.Unmarshal(all[0], &r.start); err != nil {
		return fmt.Errorf("task:0 runs another command or version of pdev: %w", err)
	}
	return nil
}

// prepareRows reads the data, holds out the validation rows, and sizes the run.
func (r *Run) prepareRows(ctx context.Context) error {
	if err := r.openRows(ctx); err != nil {
		return err
	}
	if err := r.findSpareRows(); err != nil {
		return err
	}
	if t, ok := r.Recipe.(*tuning); ok {
		t.chooseDefaults(r)
	}
	r.planEarlyStop()
	if err := r.holdOutValidation(); err != nil {
		return err
	}
	r.sizeRun()
	if err := r.augmentImages(); err != nil {
		return err
	}
	return r.checkImageSettings(r.Kind)
}

func (r *Run) weighClasses(ctx context.Context) (err error) {
	if r.ClassWeights == "" {
		return nil
	}
	if r.Rows.Encoding.Task == MultiLabel {
		return configErrorf("--class-weights needs one class for each row, and these may have several; leave it out")
	}
	if r.Rows.Encoding.Task != data.Classification {
		return configErrorf("--class-weights needs classes, and this run predicts a number or a text; " +
			"leave it out, or give --task classification")
	}
	r.Trainer.ClassWeights, err = data.BalancedWeights(ctx, r.Rows.Train, r.Rows.Encoding.Outputs)
	if cfg := &r.Trainer; r.Kind == models.ONNX && cfg.Loss != nil { // the trainer weighs only its own loss
		cfg.Loss, cfg.ClassWeights = oneAgainstRest(cfg.IgnoreLabels, cfg.ClassWeights), nil
	}
	return err
}

// Fit trains the network on a device, which in a cluster spans all tasks, and sets Result.
// If the checkpoint exists, the run continues from it.
func (r *Run) Fit(ctx context.Context, dev *parallel.Device) error {
	trainer, err := train.New(dev, r.Network, r.Trainer)
	if err != nil {
		return adviseOnMemory(err, r.fewerWeights())
	}
	fit := train.FitConfig{
		Epochs: r.Epochs, Steps: r.Steps, Batch: r.Batch, NoShuffle: r.NoShuffle, Patience: r.Patience,
		Validation: r.Rows.Validation, Test: r.Rows.Test, TensorBoard: r.TensorBoard, Parts: r.Rows.Parts,
		Checkpoint: r.store, CheckpointEvery: r.CheckpointEvery, About: r.checkpointAbout(),
		OmitFrozen: r.omitFrozen, Stop: r.Stop, OnStart: r.OnStart, OnEpoch: r.OnEpoch,
	}
	stepped := false
	fit.OnStep = func(e train.StepEvent) error {
		if !stepped {
			stepped = true
			if err := r.checkSaving(); err != nil {
				return err
			}
		}
		if r.OnStep == nil {
			return nil
		}
		return r.OnStep(e)
	}
	r.Result, err = trainer.Fit(ctx, r.Rows.Train, fit)
	return r.explain(err)
}

// Save writes the model to Out, if that is set and this is the first task. Divided weights come from the
// other tasks, so the cluster must still be open.
func (r *Run) Save() error {
	if r.Out == "" || !r.first() {
		return nil
	}
	return r.explain(r.Recipe.Save(r, r.Out))
}

// Predictor returns the network with its encoding, ready for new rows.
func (r *Run) Predictor() (*models.Predictor, error) {
	if m, ok := r.Network.(*pretrained.Model); ok && m.Images == nil {
		return nil, errors.New("a model of text has no predictor; give the run's Network to package pretrained")
	}
	return models.NewPredictor(r.Network, r.Rows.Encoding)
}

// explain says what to do about a run that did not finish.
func (r *Run) explain(err error) error {
	switch {
	case errors.Is(err, train.ErrStopped) && r.Checkpoint != "":
		return reworded{err, fmt.Sprintf("stopped after step %d, which is saved in %s; "+
			"run the same command to continue", r.Result.Steps, r.Checkpoint)}
	case errors.Is(err, train.ErrStopped):
		return reworded{err, fmt.Sprintf("stopped after step %d with nothing saved; "+
			"give --checkpoint to be able to continue", r.Result.Steps)}
	case errors.Is(err, train.ErrNonFinite):
		return fmt.Errorf("%w (--lr, --clip)", err)
	case errors.Is(err, eager.ErrTooLarge):
		return adviseOnMemory(err, r.smallerStep())
	case errors.Is(err, syscall.ENOSPC):
		return fmt.Errorf("%w; %s", err, diskFullAdvice)
	case errors.Is(err, checkpoint.ErrDamaged):
		return fmt.Errorf("%w; restore it from a copy, or give another --checkpoint to start again", err)
	}
	return err
}

// reworded is an error in other words, which errors.Is still matches.
type reworded struct {
	cause error
	text  string
}

func (e reworded) Error() string { return e.text }
func (e reworded) Unwrap() error { return e.cause }
