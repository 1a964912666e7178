package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

// Config says what a step does. The zero value trains an [nn.Module] with Adam on
// rows of an input and a target.
type Config struct {
	// Optimizer is the algorithm; nil for Adam with its defaults.
	Optimizer optim.Algorithm
	// Schedule scales its learning rate; nil keeps it constant.
	Schedule optim.Schedule
	// Clip, if positive, limits the norm of all gradients together.
	Clip float64
	// Accumulate runs each batch as this many smaller ones, to save memory. The result
	// is the same except under BatchNorm, if the loss is a mean over the rows, or a
	// sum of such means and of terms that do not depend on the rows.
	Accumulate int
	// Seed chooses the order of the rows and what dropout draws.
	Seed uint64
	// Eager runs op by op, with no tracing.
	Eager bool
	// Options configure the contexts that the trainer makes, as [eager.WithProfile] does.
	Options []eager.Option

	// Forward runs a model that is not an [nn.Module], such as one with several
	// inputs. They are a row's fields before the last, which is the target.
	Forward func(p *nn.Pass, inputs []*eager.Tensor) *eager.Tensor
	// Loss compares the output with the target; nil for cross-entropy if that holds
	// integers, and else the mean squared error.
	Loss nn.Loss
	// IgnoreLabels lists labels that count neither in the metrics nor in the default loss.
	IgnoreLabels []int
	// Objective, if set, takes the place of Forward and Loss, for rows with no target
	// or with several. It returns the loss for all fields of a batch.
	Objective func(p *nn.Pass, fields []*eager.Tensor) *eager.Tensor
}

// Trainer trains, scores and runs one model. It belongs to one goroutine at a time.
type Trainer struct {
	cfg     Config
	dev     *parallel.Device   // nil: the calling goroutine
	cluster collective.Cluster // nil: one task
	c       *eager.Context

	model     any
	vars      []*eager.Variable
	optimizer *optim.Optimizer
	random    *eager.Variable

	steps int     // taken so far
	total int     // of the run, if known
	rate  float64 // in the optimizer's variable, or NaN if not known

	update, score, predict    *program
	trainWeights, evalWeights *weigher
	pieces                    []piece // of the batch in hand
	fields                    int     // how many it has

	loader *data.Loader // of the run in progress, if any
}

// New returns a trainer for a model, whose variables it finds as [nn.StateDict] does.
// With a nil device it runs on the calling goroutine. In a cluster it checks that the
// tasks agree, and gives them all task 0's weights.
func New(dev *parallel.Device, model any, cfg Config) (*Trainer, error) {
	cfg.Options, cfg.IgnoreLabels = slices.Clone(cfg.Options), slices.Clone(cfg.IgnoreLabels)
	t := &Trainer{cfg: cfg, dev: dev, model: model, random: nn.NewRandomState(cfg.Seed), rate: math.NaN()}
	if dev != nil {
		t.cluster = dev.Cluster()
	}
	t.c = t.newContext()
	t.update, t.score, t.predict = newProgram("train", t.updateBody), newProgram("evaluate", t.scoreBody), newProgram("predict", t.predictBody)
	t.trainWeights, t.evalWeights = t.newWeigher(true), t.newWeigher(false)
	if err := t.together(t.prepare()); err != nil {
		return nil, err
	}
	if t.cluster != nil {
		if err := t.agreeOn(t.settings().with("accumulation", t.cfg.Accumulate).with("eager mode", cfg.Eager)); err != nil {
			return nil, err
		}
		if err := t.shareState(nil); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// prepare checks the configuration and fills in its defaults.
func (t *Trainer) prepare() (err error) {
	cfg := &t.cfg
	switch {
	case !(cfg.Clip >= 0):
		return invalid("Clip is 0 or a positive norm, not %v", cfg.Clip)
	case cfg.Accumulate < 0:
		return invalid("Accumulate cannot be %d", cfg.Accumulate)
	case cfg.Objective != nil && cfg.Loss != nil:
		return invalid("set Objective or Loss, not both")
	}
	if t.vars, err = nn.Trainable(t.model); err != nil {
		return err
	}
	if _, isModule := t.model.(nn.Module); !isModule && cfg.Forward == nil && cfg.Objective == nil {
		return invalid("%T is not an nn.Module; give it that Forward method, or set Config.Forward", t.model)
	}
	if cfg.Optimizer == nil {
		cfg.Optimizer = optim.Adam{}
	}
	cfg.Accumulate = max(cfg.Accumulate, 1)
	return cmp.Or(optim.Validate(cfg.Optimizer), t.c.Err())
}

// needOptimizer makes the optimizer, whose moments a trainer that only scores never needs.
func (t *Trainer) needOptimizer() (err error) {
	if t.optimizer != nil {
		return nil
	}
	if len(t.vars) == 0 {
		return errors.New("train: the model has no parameter to train: it has none, or all are frozen")
	}
	t.optimizer, err = optim.New(t.c, t.cfg.Optimizer, t.vars)
	return err
}

// bind makes ctx cancel the trainer's work, until release.
func (t *Trainer) bind(ctx context.Context) (release func()) {
	previous := t.c
	t.c = t.newContext(eager.WithCancel(ctx))
	return func() { t.c = previous }
}

// forward runs the model on a batch's inputs.
func (t *Trainer) forward(p *nn.Pass, inputs []*eager.Tensor) *eager.Tensor {
	module, isModule := t.model.(nn.Module)
	switch {
	case t.cfg.Forward != nil:
		return t.cfg.Forward(p, inputs)
	case !isModule:
		return eager.Fail(invalid("%T is not an nn.Module, so it needs Config.Forward to predict", t.model))
	case len(inputs) != 1:
		return eager.Fail(invalid("a row has %d inputs, and an nn.Module takes one; set Config.Forward", len(inputs)))
	}
	return module.Forward(p, inputs[0])
}

// objective returns a batch's loss, and the model's output unless an Objective hides it.
func (t *Trainer) objective(p *nn.Pass, fields []*eager.Tensor) (loss, output *eager.Tensor) {
	if t.cfg.Objective != nil {
		return t.cfg.Objective(p, fields), nil
	}
	last := len(fields) - 1
	if last < 1 {
		return eager.Fail(invalid("a row needs an input and a target, or else set Config.Objective")), nil
	}
	compare := t.cfg.Loss
	if compare == nil && fields[last].DType().IsInteger() {
		compare = nn.CrossEntropyWith(nn.CrossEntropyOptions{Ignore: t.cfg.IgnoreLabels})
	} else if compare == nil {
		compare = nn.MeanSquaredError
	}
	output = t.forward(p, fields[:last:last])
	return compare(p, output, fields[last]), output
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("train: %w: %s", eager.ErrValue, fmt.Sprintf(format, args...))
}
