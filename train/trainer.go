package train

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"reflect"
	"slices"

	"go.uber.org/zap"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/callsite"
	"github.com/pdev/pdev/internal/iface"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/internal/batch"
	"github.com/pdev/pdev/train/metric"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

// Config says what a step does. The zero value trains an [nn.Module] with Adam on
// rows of an input and a target.
type Config struct {
	// Optimizer is the algorithm; nil for Adam with its defaults.
	Optimizer optim.Algorithm
	// Groups give some parameters other optimizers. Each belongs to the first that takes it.
	Groups []Group
	// Schedule scales the learning rates; nil keeps them constant.
	Schedule optim.Schedule
	// Clip, if positive, limits the norm of all gradients together.
	Clip float64
	// Accumulate runs each batch as this many smaller pieces, to save memory. BatchNorm then takes
	// its statistics from one piece at a time. Otherwise the result is the same, or a step returns
	// an error: the loss must be a mean over the rows, or a sum of such means and of other terms.
	Accumulate int
	// EMA, if positive, is the decay of a moving average of the weights, such as 0.999.
	// Fit scores the average, and ends with it in the model. See [Trainer.WithAverage].
	EMA float64
	// Shard says what the tasks of a cluster divide among them. By default that is the optimizer's state.
	Shard Sharding
	// NormsEvery, if positive, has every step whose number it divides measure [Trainer.Norms].
	NormsEvery int
	// Seed chooses the order of the rows and what dropout and other noise draw.
	Seed uint64
	// PerDevice hands the model parallel tensors, with each device's rows as a component, for
	// code that means each device to see only its own. The result may then depend on the
	// number of devices. By default the model gets split tensors, and sees one device.
	PerDevice bool
	// Eager runs op by op, with no tracing. The trainer turns it on by itself for Go code that
	// gives other ops each time it runs, and tells Logger, if that is set.
	Eager  bool
	Logger *zap.Logger
	// Options configure the contexts that the trainer makes, as [eager.WithProfile] does.
	Options []eager.Option

	// Collate, if set, makes the fields that the model is given from those of a batch.
	Collate Collate
	// Forward runs a model that is not an [nn.Module], such as one with several
	// inputs. They are a row's fields before the last, which is the target.
	Forward func(p *nn.Pass, inputs []*eager.Tensor) *eager.Tensor
	// Loss compares the output with the target; nil for cross-entropy if that holds
	// integers, and else the mean squared error.
	Loss nn.Loss
	// IgnoreLabels lists labels that count neither in the metrics nor in a cross-entropy of nn.
	IgnoreLabels []int
	// ClassWeights, if set, weigh the classes in the default loss; see [data.BalancedWeights].
	ClassWeights []float64
	// Objective, if set, takes the place of Forward and Loss, for rows with no target
	// or with several. It returns the loss for all fields of a batch.
	Objective func(p *nn.Pass, fields []*eager.Tensor) *eager.Tensor
	// Metrics are scored beside the loss and the accuracy or errors, into [Metrics.Scores].
	// Under an Objective they score what its loss of nn is given, or else [nn.Pass.Report].
	Metrics []metric.Metric
}

// Trainer trains, scores and runs one model. It belongs to one goroutine at a time.
type Trainer struct {
	cfg     Config
	dev     *parallel.Device   // nil: the calling goroutine
	cluster collective.Cluster // nil: one task
	c       *eager.Context
	made    callsite.Site // of the call to New, for errors that have no nearer line

	model any
	parameters
	optimization
	separability separability
	algorithms   watch // of the optimizers that were given as pointers
	norms        norms
	random       *eager.Variable
	scoringNoise
	newShare *eager.Variable // of the next step's weights in their average
	averaged bool            // the model holds the average, and the average's variables its weights

	steps   int     // taken so far
	total   int     // of the run, if known
	lowered float64 // the factor by which a run has lowered the rate
	rate    float64 // in the optimizer's variable, or NaN if not known

	toldOfWhole bool            // the log has said that an optimizer cannot be divided
	memory      *eager.Function // never called; all programs share its arena

	update, score, predict    *program
	trainWeights, evalWeights *weigher
	pieces                    []piece // of the batch in hand
	fields, rows              int     // how many it has; the rows are those from before Collate

	sameBatch func() error // within Step, it waits to hear whether all tasks have this batch

	// These are of the run in progress, if any.
	loader *data.Loader
	onJoin func() error // follows the optimizer's taking in of parameters
}

// New returns a trainer for a model, whose variables it finds as [nn.StateDict] does.
// With a nil device it runs on the calling goroutine. In a cluster it checks that the
// tasks agree, and gives them all task 0's weights.
func New(dev *parallel.Device, model any, cfg Config) (*Trainer, error) {
	cfg.Options, cfg.IgnoreLabels = slices.Clone(cfg.Options), slices.Clone(cfg.IgnoreLabels)
	cfg.Groups, cfg.Metrics = slices.Clone(cfg.Groups), slices.Clone(cfg.Metrics)
	cfg.ClassWeights = slices.Clone(cfg.ClassWeights)
	t := &Trainer{
		cfg: cfg, dev: dev, model: model, made: callsite.Here(), rate: math.NaN(), lowered: 1,
		random: nn.NewRandomState(cfg.Seed), scoringNoise: newScoringNoise(),
		newShare: eager.NewVariable("average_share", eager.Scalar(1.0)), memory: eager.NewFunction("memory", nil),
	}
	if dev != nil {
		t.cluster = dev.Cluster()
	}
	t.c = t.newContext()
	if err := t.together(t.prepare()); err != nil {
		return nil, err
	}
	if t.cluster != nil {
		all := t.settings().with("accumulation", t.cfg.Accumulate).with("eager mode", cfg.Eager).
			with("sharding", cfg.Shard).with("steps between norms", cfg.NormsEvery)
		if err := t.agreeOn(all.with("number of metrics", len(cfg.Metrics))); err != nil {
			return nil, err
		}
		if err := t.shareState(nil); err != nil {
			return nil, err
		}
		if err := t.together(t.divideWeights(t.vars)); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// prepare checks the configuration and fills in its defaults.
func (t *Trainer) prepare() error {
	cfg := &t.cfg
	switch {
	case !(cfg.Clip >= 0):
		return invalid("Clip is 0 or a positive norm, not %v", cfg.Clip)
	case cfg.Accumulate < 0:
		return invalid("Accumulate cannot be %d", cfg.Accumulate)
	case cfg.Shard < ShardState || cfg.Shard > ShardNone:
		return invalid("Shard cannot be %d", cfg.Shard)
	case cfg.Objective != nil && cfg.Loss != nil:
		return invalid("set Objective or Loss, not both")
	case cfg.Collate != nil && cfg.PerDevice:
		return invalid("set Collate or PerDevice, not both")
	case cfg.ClassWeights != nil && (cfg.Objective != nil || cfg.Loss != nil):
		return invalid("ClassWeights are for the default loss; in your own, use nn.CrossEntropyWith")
	case !(cfg.EMA >= 0 && cfg.EMA < 1):
		return invalid("EMA is 0, or a decay less than 1 such as 0.999, not %v", cfg.EMA)
	case cfg.Schedule != nil && iface.IsNil(cfg.Schedule):
		return invalid("the Schedule is a nil %T", cfg.Schedule)
	}
	if err := t.findParameters(); err != nil {
		return err
	}
	if err := cmp.Or(t.badGroup, checkMetrics(cfg.Metrics)); err != nil {
		return err
	}
	if _, isModule := t.model.(nn.Module); !isModule && cfg.Forward == nil && cfg.Objective == nil {
		return invalid("%T is not an nn.Module; give it that Forward method, or set Config.Forward", t.model)
	}
	if cfg.Optimizer == nil {
		cfg.Optimizer = optim.Adam{}
	}
	cfg.Accumulate = max(cfg.Accumulate, 1)
	isValue := func(a any) bool { return reflect.ValueOf(a).Kind() != reflect.Pointer }
	t.algorithms = newWatch(slices.DeleteFunc(t.allAlgorithms(), isValue)...)
	t.newPrograms()
	return cmp.Or(checkAlgorithm(cfg.Optimizer), t.c.Err())
}

// bind makes ctx cancel the trainer's work, until release.
func (t *Trainer) bind(ctx context.Context) (release func()) {
	if t.loader != nil {
		t.loader.Pause() // a callback of Fit may be about to read the rows that it trains on
	}
	previous := t.c
	t.c = t.newContext(eager.WithCancel(ctx))
	return func() { t.c = previous }
}

// forward runs the model on a batch's inputs.
func (t *Trainer) forward(p *nn.Pass, inputs []*eager.Tensor) *eager.Tensor {
	module, isModule := t.model.(nn.Module)
	switch {
	case t.cfg.Forward != nil:
		return t.locate(t.cfg.Forward(p, inputs), "in the Forward given at")
	case !isModule:
		return eager.Fail(invalid("%T is not an nn.Module, so it needs Config.Forward to predict", t.model))
	case len(inputs) != 1:
		return eager.Fail(invalid("a row has %d inputs, and an nn.Module takes one; set Config.Forward", len(inputs)))
	}
	return t.locate(module.Forward(p, inputs[0]), "in the model given at")
}

// locate adds the line of the call to New to the error of a tensor, if that names no line.
func (t *Trainer) locate(x *eager.Tensor, phrase string) *eager.Tensor {
	if x.Err() == nil {
		return x
	}
	return eager.Fail(t.made.Explain(x.Err(), phrase))
}

// objective returns a batch's loss, and the model's output unless an Objective hides it.
func (t *Trainer) objective(p *nn.Pass, fields []*eager.Tensor) (loss, output *eager.Tensor) {
	batch.Of(p).Scoring = &batch.Scoring{Ignore: t.cfg.IgnoreLabels}
	if t.cfg.Objective != nil {
		return t.locate(t.cfg.Objective(p, fields), "in the Objective given at"), nil
	}
	last := len(fields) - 1
	if last < 1 {
		return eager.Fail(invalid("a row needs an input and a target, or else set Config.Objective")), nil
	}
	compare, target := t.cfg.Loss, fields[last]
	switch {
	case compare != nil:
	case target.DType().IsInteger():
		compare = nn.CrossEntropyWith(nn.CrossEntropyOptions{Weights: t.cfg.ClassWeights})
	case t.cfg.ClassWeights != nil && target.Err() == nil:
		return eager.Fail(invalid("ClassWeights need labels, and the targets are %v", target.DType())), nil
	default:
		compare = nn.MeanSquaredError
	}
	output = t.forward(p, fields[:last:last])
	loss = t.locate(compare(p, output, target), "in the loss of the Config given at")
	compared := batch.Of(p).Scoring.Compared
	hasLabels := func(c batch.Prediction) bool { return c.Binary || c.Target.DType().IsInteger() }
	regression := target.DType().IsFloat() && len(compared) > 0 && !slices.ContainsFunc(compared, hasLabels)
	if regression && len(t.cfg.IgnoreLabels) > 0 {
		return eager.Fail(invalid("IgnoreLabels needs a cross-entropy; " +
			"to leave out targets of a regression, set a Loss that uses Pass.WeightedMean")), nil
	}
	return loss, output
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("train: %w: %s", eager.ErrValue, fmt.Sprintf(format, args...))
}
