package main

import (
	"cmp"
	"errors"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pdev/pdev/cmd/pdev/internal/curve"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/optim"
)

const patienceNeedsRows = "--patience needs rows to judge by: add --validation 0.1"

// trainOptions holds the flags of pdev train, where it can in the library's own structs.
type trainOptions struct {
	dataPath   string
	data       data.Options
	validation float64
	model      models.Description
	images     imageOptions
	device     parallel.Config
	trainer    train.Config
	fit        train.FitConfig

	optimizer          string
	sgd                optim.SGD // the others take its rate and weight decay too
	classWeights       string
	schedule           string
	warmup, decayEvery int

	init, outPath, checkpoint, plot, trace string
	logEvery                               int

	fineTuning

	given func(flag string) bool // on the command line
}

func (o *trainOptions) addFlags(cmd *cobra.Command) {
	o.optimizer, o.schedule, o.sgd.Rate = "adam", "constant", 0.001
	flags := cmd.Flags()
	flags.SortFlags, o.given = false, flags.Changed

	pathFlag(cmd, &o.dataPath, "data", "a table (CSV, TSV, JSON Lines, Parquet), a folder of images, an npz, a folder of IDX or npy files, or a text (default: the embedded digits)")
	flags.StringVar(&o.data.Label, "label", "", "the `NAME` of a table's target column (default: the last)")
	choiceFlag(cmd, (*string)(&o.data.Task), "task", "what to predict (default: classification for text and for a few whole numbers)", string(data.Classification), string(data.Regression))
	o.addColumnFlags(cmd)

	o.addModelFlags(cmd, "the architecture, or an ONNX file to fine-tune (default: mlp; for a table tabular, for a folder of images resnet)")
	flags.Var(&checkedFlag{"N,N", "", o.parseHidden}, "hidden", "widths of the hidden layers, or none (default: 512,256; for cnn 128)")
	o.addImageFlags(cmd)
	pathFlag(cmd, &o.init, "init", "start from these weights, written by pdev or PyTorch")

	countFlag(cmd, &o.fit.Epochs, "epochs", 1, manyTimes, "passes over the data in all (default: by the data's size; a table's run stops early)")
	countFlag(cmd, &o.fit.Steps, "steps", 1, manyTimes, "steps in all, over as many epochs as they need")
	countFlag(cmd, &o.fit.Batch, "batch", 1, manyTimes, "rows per step, over all devices and machines (default: by the data's size)")
	countFlag(cmd, &o.trainer.Accumulate, "accumulate", 1, manyTimes, "run each batch as N smaller ones, in less memory")
	seedFlag(cmd, &o.trainer.Seed, "the seed of the first weights, the order of the rows and the splits")
	flags.BoolVar(&o.fit.NoShuffle, "no-shuffle", false, "keep the file's order in every epoch")
	numberFlag(cmd, &o.validation, "validation", 1, "hold out this share of the training rows, and score them after each epoch")
	countFlag(cmd, &o.fit.Patience, "patience", 1, manyTimes, "stop after N epochs with no better validation loss, and keep the best model")
	choiceFlag(cmd, &o.classWeights, "class-weights", "weigh the loss so that rare classes count as much as common ones", "balanced")

	choiceFlag(cmd, &o.optimizer, "optimizer", "the update rule", "adam", "adamw", "sgd", "rmsprop", "adagrad", "lazy-adam")
	numberFlag(cmd, &o.sgd.Rate, "lr", anyNumber, "the learning rate")
	numberFlag(cmd, &o.sgd.Momentum, "momentum", anyNumber, "the momentum of sgd or rmsprop")
	flags.BoolVar(&o.sgd.Nesterov, "nesterov", false, "use Nesterov's momentum")
	numberFlag(cmd, &o.sgd.WeightDecay, "weight-decay", anyNumber, "the L2 penalty; for adamw, the decoupled decay")
	numberFlag(cmd, &o.trainer.Clip, "clip", anyNumber, "limit the norm of all gradients together")
	choiceFlag(cmd, &o.schedule, "schedule", "how the learning rate falls", "constant", "cosine", "step")
	countFlag(cmd, &o.decayEvery, "decay-every", 1, manyTimes, "for --schedule step, divide the rate by 10 every N steps")
	countFlag(cmd, &o.warmup, "warmup", 0, manyTimes, "first raise the learning rate over N steps")

	devicesFlag(cmd, &o.device.Devices)
	precisionFlag(cmd, &o.device.Bfloat16)
	flags.BoolVar(&o.device.Pin, "pin", false, "bind each worker to a CPU, on a machine that runs nothing else")
	flags.BoolVar(&o.trainer.Eager, "eager", false, "run op by op, with no tracing")

	pathFlag(cmd, &o.outPath, "out", "write the trained model, as safetensors or, if the name ends in .onnx, as ONNX")
	pathFlag(cmd, &o.checkpoint, "checkpoint", "save all training state here, and continue from it if it exists")
	countFlag(cmd, &o.fit.CheckpointEvery, "checkpoint-every", 1, manyTimes, "steps between checkpoints (default: an epoch)")
	countFlag(cmd, &o.logEvery, "log-every", 0, manyTimes, "print every Nth step's loss (default: 1 with --json, else none)")
	pathFlag(cmd, &o.plot, "plot", "draw the curves, as .png or .svg")
	pathFlag(cmd, &o.fit.TensorBoard, "tensorboard", "record the loss, the rate and the scores in this folder, for TensorBoard")
	pathFlag(cmd, &o.trace, "trace", "write a timeline of each device's ops, for Perfetto")
	for _, name := range []string{"label", "hidden"} {
		completeWith(cmd, name)
	}
}

func (o *trainOptions) parseHidden(text string) (err error) {
	if o.model.Hidden = []int{}; text != "none" {
		o.model.Hidden, err = parseWidths(text)
	}
	return err
}

func parseWidths(text string) (widths []int, err error) {
	for word := range strings.SplitSeq(text, ",") {
		width, err := strconv.Atoi(strings.TrimSpace(word))
		if err != nil || width < 1 || width > manyTimes {
			return nil, errors.New("give positive widths such as 512,256, or none")
		}
		widths = append(widths, width)
	}
	return widths, nil
}

func (o *trainOptions) plotFormat() curve.Format {
	return curve.Format(strings.ToLower(filepath.Ext(o.plot)))
}

// check refuses flags that contradict each other, or that would be silently ignored.
func (o *trainOptions) check() error {
	gpt := o.model.Kind == models.GPT
	for _, rule := range []struct {
		broken bool
		advice string
	}{
		{o.dataPath == "" && gpt, "--model gpt needs a text to learn: give --data"},
		{o.dataPath == "" && (o.namesColumns() || o.data.Decimal+o.data.DateOrder != "" || o.data.Task == data.Regression),
			"--label, --task, --decimal and the flags about columns say how to read a file: give --data"},
		{gpt && o.model.Hidden != nil, "--model gpt has no hidden layers to size: leave out --hidden"},
		{gpt && (o.namesColumns() || o.data.Task != ""), "--model gpt predicts the next byte: leave out --label, --task and the flags about columns"},
		{o.optimizer != "sgd" && (o.sgd.Nesterov || o.sgd.Momentum > 0 && o.optimizer != "rmsprop"),
			"--momentum and --nesterov need --optimizer sgd; rmsprop takes a --momentum too"},
		{o.optimizer == "lazy-adam" && o.sgd.WeightDecay > 0, "--optimizer lazy-adam has no --weight-decay, which would change the rows that are not in use"},
		{o.sgd.Nesterov && o.sgd.Momentum == 0, "--nesterov needs a --momentum, such as 0.9"},
		{(o.schedule == "step") != (o.decayEvery > 0), "--schedule step and --decay-every need each other"},
		{o.fit.Patience > 0 && o.validation == 0 && o.dataPath == "", patienceNeedsRows},
		{o.fit.CheckpointEvery > 0 && o.checkpoint == "", "--checkpoint-every needs a file: add --checkpoint"},
		{o.plot != "" && o.plotFormat() != curve.PNG && o.plotFormat() != curve.SVG, "--plot needs a name that ends in .png or .svg"},
	} {
		if rule.broken {
			return errors.New(rule.advice)
		}
	}
	return cmp.Or(o.checkImageFlags(), optim.Validate(o.algorithm()))
}

func (o *trainOptions) namesColumns() bool {
	return o.data.Label != "" || o.listedColumns() > 0
}

func (o *trainOptions) algorithm() optim.Algorithm {
	adam := optim.Adam{Rate: o.sgd.Rate, WeightDecay: o.sgd.WeightDecay}
	adagrad := optim.Adagrad{WeightDecay: o.sgd.WeightDecay}
	if o.given("lr") { // its steps shrink, so it needs its own, higher default
		adagrad.Rate = o.sgd.Rate
	}
	return map[string]optim.Algorithm{
		"adam": adam, "adamw": optim.AdamW(adam), "sgd": o.sgd, "adagrad": adagrad, "lazy-adam": optim.LazyAdam{Rate: o.sgd.Rate},
		"rmsprop": optim.RMSprop{Rate: o.sgd.Rate, Momentum: o.sgd.Momentum, WeightDecay: o.sgd.WeightDecay},
	}[o.optimizer]
}

func (o *trainOptions) rateSchedule() optim.Schedule {
	if o.sgd.Rate == 0 { // which an optimizer would take for its default
		return optim.ScheduleFunc(func(int, int) float64 { return 0 })
	}
	schedule := map[string]optim.Schedule{"cosine": optim.Cosine{}, "step": optim.StepDecay{Every: o.decayEvery}}[o.schedule]
	if o.warmup > 0 {
		return optim.Warmup{Steps: o.warmup, Then: schedule}
	}
	return schedule
}

// sizeRun fills in the batch and the length. They follow from the data and never
// from the machine, so that one command gives one result on any number of devices.
func (o *trainOptions) sizeRun(rows int) {
	// Adam at 0.001 needs some hundreds of steps however few the rows, so small
	// data gets small batches and more epochs.
	const leastSteps, mostEpochs = 600, 100
	leastEpochs := 10
	if o.model.Kind == models.GPT {
		leastEpochs = 5
	}
	o.fit.Batch = cmp.Or(o.fit.Batch, o.defaultBatch(rows))
	if o.fit.Epochs == 0 && o.fit.Steps == 0 {
		steps := (max(rows, 1)-1)/o.fit.Batch + 1
		o.fit.Epochs = min(max((leastSteps-1)/steps+1, leastEpochs), mostEpochs)
	}
}

func (o *trainOptions) defaultBatch(rows int) int {
	const stepsPerEpoch = 16
	batch := 16
	for batch < largestBatch(o.model.Kind) && 2*batch*stepsPerEpoch <= rows {
		batch *= 2
	}
	return batch
}

// largestBatch is the default batch for ample data. A gpt's row is 128 predictions.
func largestBatch(kind string) int {
	switch kind {
	case models.GPT:
		return 16
	case models.ONNX: // whose rows may be long texts or large images
		return 32
	}
	return 256
}
