package main

import (
	"errors"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pdev/pdev/cmd/pdev/internal/curve"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/recipe"
)

// trainOptions holds the flags of pdev train.
type trainOptions struct {
	config      recipe.Config
	device      parallel.Config
	plot, trace string
	logEvery    int
	scaling     bool
}

func (o *trainOptions) addFlags(cmd *cobra.Command) {
	cmd.Flags().SortFlags = false
	c := &o.config
	addDataFlags(cmd, c)
	addModelFlags(cmd, c)
	addRunFlags(cmd, c)
	addOptimizerFlags(cmd, c)

	devicesFlag(cmd, &o.device.Devices)
	precisionFlag(cmd, &o.device.Bfloat16)
	cmd.Flags().BoolVar(&o.device.Pin, "pin", false, "bind each worker to a CPU, on a machine that runs nothing else")
	choiceFlag(cmd, &c.Shard, "shard",
		"what the tasks of a cluster divide: the optimizer's state (default), the weights too, or nothing",
		"state", "weights", "none")
	cmd.Flags().BoolVar(&c.Eager, "eager", false, "run op by op, with no tracing")
	cmd.Flags().BoolVar(&o.scaling, "scaling", false,
		"train and write nothing: time the step on 1, 2, 4... workers, and project it to more cores and machines")

	pathFlag(cmd, &c.Out, "out", "write the trained model, as safetensors or, if the name ends in .onnx, as ONNX; "+
		"a published model as a folder")
	pathFlag(cmd, &c.Checkpoint, "checkpoint", "save all training state here, and continue from it if it exists")
	countFlag(cmd, &c.CheckpointEvery, "checkpoint-every", 1, manyTimes,
		"steps between checkpoints (default: an epoch)")
	countFlag(cmd, &o.logEvery, "log-every", 0, manyTimes,
		"print every Nth step's loss (default: 1 with --json, else none)")
	pathFlag(cmd, &o.plot, "plot", "draw the curves, as .png or .svg")
	pathFlag(cmd, &c.TensorBoard, "tensorboard",
		"record the loss, the rate and the scores in this folder, for TensorBoard")
	pathFlag(cmd, &o.trace, "trace", "write a timeline of each device's ops, for Perfetto")
}

func addDataFlags(cmd *cobra.Command, c *recipe.Config) {
	dataFlag(cmd, &c.Data, "a table (CSV, TSV, JSON Lines, Parquet), a folder of images, an npz, "+
		"a folder of IDX or npy files, or a text (default: the embedded digits)")
	testFlag(cmd, &c.Test, "the test rows (default: the data's own; the last fifth of a table sorted by a date; "+
		"else a random fifth)")
	cmd.Flags().StringVar(&c.Label, "label", "", "the `NAME` of a table's target column (default: the last)")
	completeWith(cmd, "label")
	taskFlag(cmd, &c.Task, "what to predict (default: classification for text and for a few whole numbers)")
	for _, f := range []struct {
		names       *[]string
		name, usage string
	}{
		{&c.Ignore, "ignore", "to leave out, separated by commas"},
		{&c.Categorical, "categorical", "to read as categories, even if they hold numbers, and with letter case kept"},
		{&c.Numeric, "numeric", "to read as amounts, even if they look like identifiers"},
		{&c.Dates, "dates", "to read as dates or times"},
		{&c.Text, "text", "to read as words; for a published model, the text or the pair"},
	} {
		cmd.Flags().StringSliceVar(f.names, f.name, nil, "`NAMES` of columns "+f.usage)
		completeWith(cmd, f.name)
	}
	spellingFlags(cmd, &c.Encoding, &c.Decimal, &c.DateOrder)
	countFlag(cmd, &c.ImageSize, "image-size", 1, 4096,
		"resize a folder's images to N by N (default: their one size up to 128, or else 64)")
	pixelFlags(cmd, &c.Normalize, &c.Crop)
	cmd.Flags().BoolVar(&c.Augment, "augment", false, "shift and mirror the training images at random")
}

func dataFlag(cmd *cobra.Command, paths *[]string, usage string) {
	cmd.Flags().Var(&checkedFlag{"PATH", "", func(text string) error {
		if text == "" {
			return errors.New("give a path")
		}
		*paths = append(*paths, text)
		return nil
	}}, "data", usage+"; it may be repeated")
}

func testFlag(cmd *cobra.Command, test *string, usage string) {
	textFlag(cmd, test, "test", "PATH|last|random|none", usage)
	onlyOneFile(cmd, "test")
}

// pixelFlags say how an image becomes a model's input.
func pixelFlags(cmd *cobra.Command, normalize *string, crop *float64) {
	textFlag(cmd, normalize, "normalize", "imagenet|none|MEAN/STD",
		"subtract a mean from pixels of 0 to 1 and divide by a deviation, as in 0.5/0.5")
	completeWith(cmd, "normalize", "imagenet", "none")
	cmd.Flags().Var(&checkedFlag{"F", "", func(text string) (err error) {
		*crop, err = strconv.ParseFloat(text, 64)
		if err != nil || !(*crop > 0 && *crop <= 1) {
			return errors.New("give a share that is above 0 and at most 1, such as 0.875")
		}
		return nil
	}}, "crop", "keep an image's proportions, and cut out its centre: this share of the shorter side")
	cmd.Flag("crop").NoOptDefVal = "1"
	completeWith(cmd, "crop")
}

// joinCrop turns "--crop 0.875" into one argument, which is the only way that pflag takes an optional value.
func joinCrop(args []string) []string {
	i := slices.Index(args, "--crop")
	if i < 0 || i+1 == len(args) {
		return args
	}
	if _, err := strconv.ParseFloat(args[i+1], 64); err != nil {
		return args
	}
	return slices.Concat(args[:i], []string{"--crop=" + args[i+1]}, args[i+2:])
}

func taskFlag(cmd *cobra.Command, task *data.Task, usage string) {
	choiceFlag(cmd, (*string)(task), "task", usage, string(data.Classification), string(data.Regression),
		string(recipe.MultiLabel))
}

// spellingFlags settle what a table leaves in doubt.
func spellingFlags(cmd *cobra.Command, encoding, decimal, dateOrder *string) {
	textFlag(cmd, encoding, "encoding", "NAME", "the character set of a table or a text, such as shift_jis")
	completeWith(cmd, "encoding")
	decimalFlag(cmd, decimal)
	choiceFlag(cmd, dateOrder, "date-order",
		"whether a table's 01/02/2024 has the day or the month first, if no date shows it", "dmy", "mdy")
}

func addModelFlags(cmd *cobra.Command, c *recipe.Config) {
	kinds := models.Kinds()
	cmd.Flags().Var(&checkedFlag{strings.Join(kinds, "|") + "|M.onnx|FOLDER|hf:NAME", "", func(text string) error {
		c.Model = text
		if text == "" {
			return errors.New("give a kind of model or a path")
		}
		return nil
	}}, "model", "the architecture, or an ONNX file or a published model to fine-tune "+
		"(default: mlp; for a table tabular, for a folder of images resnet)")
	complete := func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		if slices.ContainsFunc(kinds, func(kind string) bool { return strings.HasPrefix(kind, typed) }) {
			return kinds, cobra.ShellCompDirectiveNoFileComp
		}
		return []string{"onnx"}, cobra.ShellCompDirectiveFilterFileExt
	}
	_ = cmd.RegisterFlagCompletionFunc("model", complete) // it fails only for a flag that does not exist

	cmd.Flags().Var(&checkedFlag{"N,N", "", func(text string) (err error) {
		c.Hidden = []int{}
		if text != "none" {
			c.Hidden, err = parseWidths(text, "give positive widths such as 512,256, or none")
		}
		return err
	}}, "hidden", "widths of the hidden layers, or none (default: 512,256; for cnn 128)")
	cmd.Flags().Var(&checkedFlag{"N,N", "", func(text string) (err error) {
		c.Channels, err = parseWidths(text, "give positive widths such as 32,64")
		return err
	}}, "channels", "widths of a cnn's convolutions or a resnet's stages (default: 32,64; "+
		"for resnet by the images' size)")
	countFlag(cmd, &c.Blocks, "blocks", 1, 1000, "residual blocks in each stage of a resnet (default 1)")
	choiceFlag(cmd, &c.Flatten, "flatten",
		"the order in which another program's cnn, given as --init, flattens its features (default nchw)",
		"nchw", "nhwc")
	lengthFlag(cmd, &c.Length)
	countFlag(cmd, &c.LoRA, "lora", 1, 4096, "train adapters of this rank on a published or ONNX model")
	cmd.Flags().BoolVar(&c.Merge, "merge", false, "add the adapters into the weights that --out writes")
	weightsFlag(cmd, &c.Weights)
	cmd.Flags().BoolVar(&c.Recompute, "recompute", false,
		"compute a published model's activations again in the backward pass, in less memory")
	pathFlag(cmd, &c.Init, "init", "start from these weights, written by pdev or PyTorch")
	cmd.Flags().StringArrayVar(&c.Freeze, "freeze", nil,
		"keep the weights whose names match this `PATTERN`, such as 'encoder.*', as they are; it may be repeated")
	cmd.Flags().StringArrayVar(&c.Unfreeze, "unfreeze", nil,
		"train the tensors of an ONNX file that match this `PATTERN`, which pdev took for constants")
	for _, name := range []string{"hidden", "channels", "freeze", "unfreeze"} {
		completeWith(cmd, name)
	}
}

func lengthFlag(cmd *cobra.Command, length *int) {
	countFlag(cmd, length, "length", 2, manyTimes,
		"cut a published model's texts to N tokens (default: the model's; for a decoder at most 1024)")
}

func parseWidths(text, advice string) (widths []int, err error) {
	for word := range strings.SplitSeq(text, ",") {
		width, err := strconv.Atoi(strings.TrimSpace(word))
		if err != nil || width < 1 || width > manyTimes {
			return nil, errors.New(advice)
		}
		widths = append(widths, width)
	}
	return widths, nil
}

func addRunFlags(cmd *cobra.Command, c *recipe.Config) {
	countFlag(cmd, &c.Epochs, "epochs", 1, manyTimes,
		"passes over the data in all (default: by the data's size; a table's run stops early)")
	countFlag(cmd, &c.Steps, "steps", 1, manyTimes, "steps in all, over as many epochs as they need")
	countFlag(cmd, &c.Batch, "batch", 1, manyTimes,
		"rows per step, over all devices and machines (default: by the data's size)")
	countFlag(cmd, &c.Accumulate, "accumulate", 1, manyTimes,
		"run each batch as N smaller ones, in less memory; BatchNorm sees one at a time")
	seedFlag(cmd, &c.Seed, "the seed of the first weights, the order of the rows and the splits")
	cmd.Flags().BoolVar(&c.NoShuffle, "no-shuffle", false, "keep the file's order in every epoch")
	numberFlag(cmd, &c.Validation, "validation", 1,
		"hold out this share of the training rows, and score them after each epoch")
	countFlag(cmd, &c.Patience, "patience", 1, manyTimes,
		"stop after N epochs with no better validation loss, and keep the best model")
	choiceFlag(cmd, &c.ClassWeights, "class-weights",
		"weigh the loss so that rare classes count as much as common ones", "balanced")
}

func addOptimizerFlags(cmd *cobra.Command, c *recipe.Config) {
	choiceFlag(cmd, &c.Optimizer, "optimizer",
		"the update rule (default: adam; for a published model adamw, with warm-up, decay and clipping)",
		recipe.Optimizers()...)
	optionalNumberFlag(cmd, &c.Rate, "lr",
		"the learning rate (default: 0.001; for tabular 0.002, with adagrad 0.01; for a published model by its size)")
	numberFlag(cmd, &c.Momentum, "momentum", anyNumber, "the momentum of sgd or rmsprop")
	cmd.Flags().BoolVar(&c.Nesterov, "nesterov", false, "use Nesterov's momentum")
	optionalNumberFlag(cmd, &c.WeightDecay, "weight-decay",
		"the L2 penalty, or adamw's decoupled decay (default: 0; with adamw 0.01, for tabular by the rows)")
	numberFlag(cmd, &c.Clip, "clip", anyNumber, "limit the norm of all gradients together")
	choiceFlag(cmd, &c.Schedule, "schedule",
		"how the learning rate falls (default: constant; for a published model linear)",
		"constant", "cosine", "linear", "step")
	countFlag(cmd, &c.DecayEvery, "decay-every", 1, manyTimes,
		"for --schedule step, divide the rate by 10 every N steps")
	countFlag(cmd, &c.Warmup, "warmup", 0, manyTimes, "first raise the learning rate over N steps")
}

func (o *trainOptions) plotFormat() curve.Format {
	return curve.Format(strings.ToLower(filepath.Ext(o.plot)))
}

// check refuses flags that contradict each other, or that would be silently ignored.
func (o *trainOptions) check() error {
	if o.plot != "" && o.plotFormat() != curve.PNG && o.plotFormat() != curve.SVG {
		return errors.New("--plot needs a name that ends in .png or .svg")
	}
	return o.config.Check()
}
