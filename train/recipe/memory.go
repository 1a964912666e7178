package recipe

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/models"
)

const moreMemory = "give pdev more memory"

// adviseOnMemory adds the way out to an error that is for want of memory.
func adviseOnMemory(err error, advice string) error {
	if errors.Is(err, eager.ErrTooLarge) {
		return fmt.Errorf("%w; %s", err, advice)
	}
	return err
}

// stateCopies is how many times its trained weights a run keeps from step to step.
func (r *Run) stateCopies() int {
	copies := 3 // the weights, and Adam's two moments
	if plain, ok := map[string]int{"sgd": 1, "rmsprop": 2, "adagrad": 2}[r.Optimizer]; ok {
		copies = plain
		if r.Momentum > 0 {
			copies++
		}
	}
	if r.Trainer.EMA > 0 {
		copies++
	}
	if r.Patience > 0 {
		copies++
	}
	return copies
}

// sharding returns what Config.Shard names.
func (c *Config) sharding() train.Sharding {
	return map[string]train.Sharding{"weights": train.ShardWeights, "none": train.ShardNone}[c.Shard]
}

func (c *Config) tasks() int {
	if c.Cluster == nil {
		return 1
	}
	return c.Cluster.Tasks()
}

// trainingCopies is how many times its trained weights a task needs at the least.
func (r *Run) trainingCopies() float64 {
	others := float64(r.stateCopies()) // with the gradient, and without the weights
	switch tasks := float64(r.tasks()); {
	case len(r.Freeze) > 0: // which may leave few weights to train
		return 1
	case tasks > 1 && r.sharding() == train.ShardWeights:
		return (1 + others) / tasks
	case tasks > 1 && r.sharding() == train.ShardState:
		return 1 + others/tasks
	}
	return 1 + others
}

// checkMemory refuses, before it is built, a model that no batch would be small enough to train.
func (r *Run) checkMemory(weights float64) error {
	copies, held := r.trainingCopies(), 0.0
	switch {
	case r.Network == nil: // every task builds all of it
		copies = max(copies, 1)
	case isPretrained(r.Model) && r.sharding() == train.ShardWeights:
		held = 1 / float64(r.tasks())
	default:
		held = 1
	}
	needed := 4 * weights * (copies - held)
	runtime.GC()
	if needed <= float64(array.Available()) {
		return nil
	}
	return fmt.Errorf(
		"training %.3g parameters takes at least %s of memory, %.3g times the weights, and %s is left; %s",
		weights, message.Bytes(4*weights*copies), copies,
		message.Bytes(float64(array.Available())+4*weights*held), r.fewerWeights())
}

// checkSaving follows the first step, by which the plan has taken its memory. A run that
// could not save should end now, and not after its training. Other files are written in pieces.
func (r *Run) checkSaving() error {
	if !r.first() || !r.Merge && !hasONNXName(r.Out) {
		return nil
	}
	needed := 4 * int64(r.Parameters)
	if needed > array.Available() {
		runtime.GC()
	}
	if left := array.Available(); needed > left {
		return fmt.Errorf("%w: saving needs %s of memory, and a step leaves %s",
			eager.ErrTooLarge, message.Bytes(needed), message.Bytes(left))
	}
	return nil
}

const shardAdvice = "divide the model over several machines, with mpirun and --shard weights"

// fewerWeights lists the ways out, of those not yet taken, when a task's weights are too many.
func (r *Run) fewerWeights() string {
	switch {
	case r.omitFrozen: // the frozen weights are not divided
		return r.smallerModel()
	case r.tasks() == 1:
		return r.smallerModel() + ", or " + shardAdvice
	case r.sharding() != train.ShardWeights:
		return "give --shard weights, or " + r.smallerModel()
	}
	return "use more machines, or " + r.smallerModel()
}

// smallerModel is the way out when the weights are too many.
func (r *Run) smallerModel() string {
	switch published := isPretrained(r.Model); {
	case published && r.omitFrozen && r.Weights == eager.Qint4:
		return moreMemory
	case published && r.omitFrozen && r.Weights == eager.Qint8:
		return "give --weights int4"
	case published && r.omitFrozen:
		return "give --weights int8 or int4"
	case published:
		return "train only adapters, with --lora 8"
	}
	switch r.Kind {
	case models.CNN:
		return "lower --hidden, --channels or --image-size"
	case models.ResNet:
		return "lower --channels or --blocks"
	case models.ONNX:
		return "train fewer weights with --freeze"
	case models.GPT:
		return moreMemory
	}
	return "choose a smaller --hidden"
}

// smallerStep is the way out when a step does not fit.
func (r *Run) smallerStep() string {
	advice := "lower --batch or raise --accumulate (BatchNorm then sees one piece at a time), or else "
	if r.Batch <= max(r.Trainer.Accumulate, 1) {
		advice = ""
	}
	if isPretrained(r.Model) && r.Rows.Encoding.Images == nil {
		advice = "lower --length, or " + advice
	}
	if isPretrained(r.Model) && !r.Recompute {
		advice = "give --recompute, or " + advice
	}
	if r.Trainer.Eager {
		advice = "leave out --eager, or " + advice
	}
	return advice + r.fewerWeights()
}
