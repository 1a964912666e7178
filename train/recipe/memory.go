package recipe

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/nn"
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

// savingCopies is how many times its weights a run needs beside those, to save or to resume.
func (r *Run) savingCopies() int {
	switch {
	case r.Checkpoint != "":
		// Resuming holds the file's bytes, the state that replaces the present one, and two copies of a tensor.
		return 2*r.stateCopies() + 2
	case r.Out != "" || r.Patience > 0:
		return 1
	}
	return 0
}

// checkMemory refuses, before it is built, a model that no batch would be small enough to train.
func (r *Run) checkMemory(weights float64) error {
	copies := r.stateCopies() + 1 + r.savingCopies() // with the gradient
	if len(r.Freeze) > 0 {                           // which may leave few weights to train
		copies = 1
	}
	needed := 4 * weights * float64(copies)
	if r.Network != nil { // it has been loaded already
		needed -= 4 * weights
	}
	runtime.GC()
	if needed <= float64(array.Available()) {
		return nil
	}
	return fmt.Errorf("training %.3g parameters takes at least %s of memory, %d times the weights, and %s is left; %s",
		weights, message.Bytes(needed), copies, message.Bytes(array.Available()), r.smallerModel())
}

// checkSaving follows the first step, by which the plan has taken its memory. A run that
// could not save should end now, and not after its training.
func (r *Run) checkSaving() error {
	trained, err := nn.Trainable(r.Network)
	if err != nil || !r.first() {
		return err
	}
	weights := 0
	for _, v := range trained {
		weights += eager.Spec{Shape: v.Shape()}.Size()
	}
	needed := 4 * int64(weights) * int64(r.savingCopies())
	if r.Out != "" && (!r.omitFrozen || r.Merge) { // which has the frozen weights too
		needed = max(needed, 4*int64(r.Parameters))
	}
	if needed > array.Available() {
		runtime.GC()
	}
	if left := array.Available(); needed > left {
		return fmt.Errorf("%w: saving needs %s of memory, and a step leaves %s",
			eager.ErrTooLarge, message.Bytes(needed), message.Bytes(left))
	}
	return nil
}

// smallerModel is the way out when the weights are too many.
func (r *Run) smallerModel() string {
	switch published := isPretrained(r.Model); {
	case published && r.omitFrozen:
		return "lower --length, or give --weights int8 or int4"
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
	if r.Trainer.Eager {
		advice = "leave out --eager, or " + advice
	}
	return advice + r.smallerModel()
}
