package pretrained

import (
	"errors"
	"fmt"
	"math"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/pretrained/hub"
)

// Options change how a model is opened. With the zero value it is as its files have it, and frozen.
type Options struct {
	// Task chooses the head. If it is 0, it is that of the files, or Classification if only Labels asks for a head.
	Task Task
	// Labels has the classes, or the names of the values of a regression. A head that knows them all is kept, and any
	// other is replaced. Look a class up in [Model.Labels], which may have more, and in another order.
	Labels []string

	// Train makes the parameters float32 and trainable: all of them, or with adapters those and a head with labels.
	// Any other parameter is frozen, and a frozen matrix stays mapped from its file, in the file's dtype.
	Train bool
	// LoRA is the rank of new adapters on every linear layer but the head. An adapter's folder goes on with its own.
	LoRA int
	// Alpha over the rank is their scale. If it is 0, it is twice the rank.
	Alpha float64
	// Recompute keeps only each block's input for the backward pass, which computes the rest again.
	Recompute bool
	// Divide, if set, has each task of this cluster keep only its rows of the trained matrices as they load, as
	// train.ShardWeights would afterwards. So none needs room for the model. Every task makes the call.
	Divide collective.Cluster
	// Seed decides the weights that are drawn.
	Seed uint64
	// Random draws all weights, for a benchmark. The folder then needs only config.json.
	Random bool

	// Weights converts the frozen matrices as they load, to a dtype such as [eager.Qint8]. If it is 0, an
	// adapter gets the dtype that it was tuned on.
	Weights eager.DType
	// Context does the conversions. That of a parallel device uses its cores.
	Context *eager.Context

	// Hub fetches the models that are named hf:. If it is nil, it is that of [hub.FromEnv].
	Hub *hub.Client
	// Progress, if set, is called as a download advances.
	Progress func(hub.Progress)
	// Base names the model that an adapter applies to, in place of the one that the adapter names.
	Base string

	// Architectures adds to the built-in ones, or replaces them, by model_type.
	Architectures map[string]Architecture
}

func (o Options) check() error {
	switch {
	case o.Task < 0 || o.Task > LanguageModelling:
		return fmt.Errorf("there is no %v", o.Task)
	case o.Task != 0 && !o.Task.HasLabels() && len(o.Labels) > 0:
		return fmt.Errorf("a model for %v takes no labels", o.Task)
	case o.LoRA < 0 || o.LoRA > maxCount || !(o.Alpha >= 0) || math.IsInf(o.Alpha, 1):
		return fmt.Errorf("LoRA needs a rank from 1 to %d and a positive alpha, not %d and %v",
			maxCount, o.LoRA, o.Alpha)
	case o.Weights != 0 && o.Weights != eager.Float32 && !o.Weights.IsStored():
		return fmt.Errorf("weights are stored as qint8, qint4, bfloat16, float16 or float32, not %v", o.Weights)
	}
	for _, a := range o.Architectures {
		if a.Build == nil || len(a.Renames)%2 != 0 {
			return errors.New("an architecture needs Build, and its Renames in pairs")
		}
	}
	return nil
}
