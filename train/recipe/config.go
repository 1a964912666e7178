package recipe

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/pretrained/hub"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
)

// Config says what to train. Each field is the flag of pdev train that has its name, as docs/cli.md
// describes it, and its zero value is that flag left out. So the zero Config trains an MLP on the digits.
type Config struct {
	// Data has the paths of the rows, which are read as one set.
	Data []string
	// Test chooses the test rows: a path, "last", "random" or "none".
	Test string
	// Encoding is the character set of a table or a text, such as "shift_jis".
	Encoding string
	Task     data.Task

	// How to read a table, as in [data.Options].
	Label                                     string
	Ignore, Categorical, Numeric, Dates, Text []string
	Decimal, DateOrder                        string

	// How to read images.
	ImageSize int
	// Normalize is "imagenet", "none" or MEAN/STD, as in "0.5/0.5" or "0.5,0.4,0.4/0.2,0.2,0.3".
	Normalize string
	// Crop is the share of the shorter side that is kept of an image's centre. With 0 images are stretched.
	Crop    float64
	Augment bool

	// Model is one of [models.Kinds], the path of an ONNX file, or a published model as [pretrained.Open] takes it.
	Model string
	// These are for a published model and, apart from Length and Recompute, for an ONNX file.
	Length, LoRA int
	Merge        bool
	Recompute    bool
	Weights      eager.DType
	// Progress is told how far the download of a model has come.
	Progress func(hub.Progress)
	// Recipe takes the place of Model, for a kind of model that another package defines.
	Recipe Recipe
	// Hidden has the widths of the hidden layers. Nil means the model's default, and an empty list none.
	Hidden   []int
	Channels []int
	Blocks   int
	Flatten  string
	// Init is the path of the weights to start from.
	Init             string
	Freeze, Unfreeze []string

	Epochs, Steps, Batch, Accumulate int
	Seed                             uint64
	NoShuffle                        bool
	Validation                       float64
	Patience                         int
	ClassWeights                     string
	Eager                            bool

	// Optimizer is one of [Optimizers].
	Optimizer string
	// Rate is --lr. It and WeightDecay are pointers, as in new(0.01), because 0 is not their default.
	Rate, WeightDecay  *float64
	Momentum, Clip     float64
	Nesterov           bool
	Schedule           string
	DecayEvery, Warmup int

	Out, Checkpoint, TensorBoard string
	CheckpointEvery              int
	// OtherOutputs are files that the caller will write. They are checked with the run's own.
	OtherOutputs []File

	// Cluster joins the tasks that train together, each of which has the same Config.
	Cluster collective.Cluster
	// Shard says what they divide among them: "state", "weights" or "none".
	Shard string
	// Logger is told what was assumed about the data and the model.
	Logger *zap.Logger

	// These are as in [train.FitConfig].
	Stop    <-chan struct{}
	OnStart func(train.StartEvent) error
	OnStep  func(train.StepEvent) error
	OnEpoch func(train.EpochEvent) error
}

// ErrConfig matches settings that contradict each other or the model, or that would have no effect.
var ErrConfig = errors.New("the settings are wrong")

type configError struct{ error }

func (configError) Is(target error) bool { return target == ErrConfig }

func configErrorf(format string, args ...any) error { return configError{fmt.Errorf(format, args...)} }

const patienceNeedsRows = "--patience needs rows to judge by: add --validation 0.1"

// Check reports what is wrong with the settings, as far as that shows without reading a file. [New] calls it.
func (c *Config) Check() error {
	gpt, published, noData := c.Model == models.GPT, isPretrained(c.Model), len(c.Data) == 0
	isOneOf := func(value string, choices ...string) bool { return value == "" || slices.Contains(choices, value) }
	for _, rule := range []struct {
		broken bool
		advice string
	}{
		{c.Recipe != nil && c.Model != "", "set Model or Recipe, not both"},
		{!isOneOf(c.Model, models.Kinds()...) && !isGraph(c.Model) && !published,
			fmt.Sprintf("--model %s: choose one of %s, or give an ONNX file, a model's folder or hf:OWNER/NAME",
				message.Quote(c.Model), strings.Join(models.Kinds(), " "))},
		{!published && c.Task == MultiLabel, multiLabelNeedsText},
		{!published && c.Recompute, "--recompute needs a --model that is a folder or hf:OWNER/NAME"},
		{!isOneOf(c.Shard, "state", "weights", "none"), "--shard: choose one of state weights none"},
		{!published && c.Length != 0, "--length needs a --model that is a folder or hf:OWNER/NAME"},
		{!published && !isGraph(c.Model) && (c.LoRA != 0 || c.Merge || c.Weights != 0),
			"--lora, --merge and --weights need a --model that is an ONNX file, a folder or hf:OWNER/NAME"},
		{published && noData, "a published model needs rows to be tuned on: give --data"},
		{published && (c.Hidden != nil || c.Init != ""),
			"a published model has its own layers and weights: leave out --hidden and --init"},
		{published && (len(c.Categorical)+len(c.Numeric)+len(c.Dates) > 0 || c.DateOrder != ""),
			"a published model takes only text: leave out --categorical, --numeric, --dates and --date-order"},
		{published && len(c.Text) > 2, "--text names one column, or two for pairs"},
		{published && hasONNXName(c.Out), "--out is a folder for a published model, and not ONNX"},
		{c.Merge && c.Out == "", "--merge needs somewhere to write: add --out"},
		{published && c.Merge && c.Weights.IsStored(),
			"--merge needs the weights as they were published: leave out --weights"},
		{len(c.Unfreeze) > 0 && !isGraph(c.Model), "--unfreeze needs a --model that is an ONNX file"},
		{!isOneOf(c.Optimizer, Optimizers()...), "--optimizer: choose one of " + strings.Join(Optimizers(), " ")},
		{!isOneOf(c.Schedule, "constant", "cosine", "linear", "step"),
			"--schedule: choose one of constant cosine linear step"},
		{!isOneOf(c.ClassWeights, "balanced"), "--class-weights can only be balanced"},
		{!isOneOf(c.Flatten, "nchw", "nhwc"), "--flatten: choose nchw or nhwc"},
		{min(c.Epochs, c.Steps, c.Batch, c.Patience, c.Blocks, c.DecayEvery, c.Warmup, c.CheckpointEvery) < 0 ||
			min(c.Length, c.LoRA) < 0,
			"a count of epochs, steps, rows or blocks cannot be negative"},
		{!(c.Validation >= 0 && c.Validation < 1), "--validation is a share of the rows: at least 0, and below 1"},
		{slices.Contains(c.Data, ""), "--data has an empty path"},
		{noData && gpt, "--model gpt needs a text to learn: give --data"},
		{noData && (c.namesColumns() || c.Decimal+c.DateOrder != "" || c.Task == data.Regression),
			"--label, --task, --decimal and the flags about columns say how to read a file: give --data"},
		{gpt && c.Hidden != nil, "--model gpt has no hidden layers to size: leave out --hidden"},
		{gpt && (c.namesColumns() || c.Task != ""),
			"--model gpt predicts the next byte: leave out --label, --task and the flags about columns"},
		{c.Optimizer != "sgd" && (c.Nesterov || c.Momentum > 0 && c.Optimizer != "rmsprop"),
			"--momentum and --nesterov need --optimizer sgd; rmsprop takes a --momentum too"},
		{c.Optimizer == "lazy-adam" && c.weightDecay() > 0,
			"--optimizer lazy-adam has no --weight-decay, which would change the rows that are not in use"},
		{c.Nesterov && c.Momentum == 0, "--nesterov needs a --momentum, such as 0.9"},
		{(c.Schedule == "step") != (c.DecayEvery > 0), "--schedule step and --decay-every need each other"},
		{c.Patience > 0 && c.Validation == 0 && noData, patienceNeedsRows},
		{c.CheckpointEvery > 0 && c.Checkpoint == "", "--checkpoint-every needs a file: add --checkpoint"},
	} {
		if rule.broken {
			return configError{errors.New(rule.advice)}
		}
	}
	if err := cmp.Or(c.source().check(), c.checkImageSettings(c.Model), c.checkOptimizer()); err != nil {
		return configError{err}
	}
	return nil
}

func (c *Config) namesColumns() bool {
	return c.Label != "" || len(c.Ignore)+len(c.Categorical)+len(c.Numeric)+len(c.Dates)+len(c.Text) > 0
}

// testPath returns the value of --test if that is a path.
func testPath(test string) string {
	if test == data.TestLast || test == data.TestRandom || test == data.TestNone {
		return ""
	}
	return test
}

// source returns where the training rows are, and how to read them.
func (c *Config) source() Source {
	return Source{Paths: c.Data, Normalize: c.Normalize, Logger: c.Logger, Options: data.Options{
		Test: c.Test, Task: c.Task, Seed: c.Seed, ImageSize: c.ImageSize, Crop: c.Crop,
		Label: c.Label, Charset: c.Encoding, Decimal: c.Decimal, DateOrder: c.DateOrder,
		Ignore: c.Ignore, Categorical: c.Categorical, Numeric: c.Numeric, Dates: c.Dates, Text: c.Text,
	}}
}
