package models

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
)

// The kinds of model.
const (
	MLP = "mlp"
	CNN = "cnn"
	GPT = "gpt"
	// Tabular is a linear model with an MLP beside it, made for tables of any size.
	Tabular = "tabular"
	// ResNet is a residual network for images, with torchvision's names.
	ResNet = "resnet"
)

// kinds has a line for each kind of model, whose functions are in a file of its own.
var kinds = []kind{
	{MLP, completeMLP, designMLP},
	{CNN, completeCNN, designCNN},
	{GPT, completeGPT, designGPT},
	{Tabular, completeTabular, designTabular},
	{ResNet, completeResNet, designResNet},
}

type kind struct {
	name     string
	complete func(*Description) // fills in the sizes that were left out
	design   func(Description) (design, error)
}

func kindNamed(name string) (kind, bool) {
	for _, k := range kinds {
		if k.name == name {
			return k, true
		}
	}
	return kind{}, false
}

// Kinds returns the names that [Description.Kind] may have.
func Kinds() (names []string) {
	for _, k := range kinds {
		names = append(names, k.name)
	}
	return names
}

// Description is all that it takes to build a model. Model files keep it as JSON.
// Sizes that are left out are those of the reference.
type Description struct {
	Kind string `json:"kind"`
	// Input is the shape of one row. For a GPT it is the context's length.
	Input []int `json:"input"`
	// Outputs counts the classes, the regression targets or the tokens.
	Outputs int `json:"outputs"`
	// Hidden has the widths of the hidden linear layers of an MLP (512, 256), a CNN
	// (128) or a Tabular model (128, 128). Nil means those, and an empty list none.
	Hidden []int `json:"hidden"`
	// Lookups describes the ids at the end of a table's row, for an MLP or a Tabular model.
	Lookups []data.Lookup `json:"lookups,omitempty"`
	// Channels has the width of each of a CNN's convolutions (32, 64), or of each of a
	// ResNet's stages (16, 64, 128; after a Stem of 7, it is 32, 64, 128, 256).
	Channels []int `json:"channels,omitempty"`
	// Flatten is the order in which a CNN's first linear layer takes its features:
	// [FlattenNCHW], the default, or [FlattenNHWC]. In JSON it is left out for the latter.
	Flatten string `json:"flatten,omitempty"`
	// Stem is the window of a ResNet's first convolution: 3, or 7, which with its stride
	// and pooling quarters each side. Images with both sides above 48 get 7.
	Stem int `json:"stem,omitempty"`
	// Width, Heads and Blocks size a GPT (128, 4, 4). Blocks also counts the
	// residual blocks in each stage of a ResNet (1).
	Width  int `json:"width,omitempty"`
	Heads  int `json:"heads,omitempty"`
	Blocks int `json:"blocks,omitempty"`
}

// maxLayers bounds the work that a damaged description can ask for.
const maxLayers = 10_000

// descriptionFields is a Description without its methods.
type descriptionFields Description

// Parse reads the description in a model file.
func Parse(text json.RawMessage) (Description, error) {
	var file struct {
		descriptionFields
		Defaults int `json:"defaults"` // of a checkpoint's run, which do not concern the model
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&file)
	d := Description(file.descriptionFields)
	if err != nil {
		return d, fmt.Errorf("the file does not describe a model that this pdev knows: %s",
			message.Printable(err.Error()))
	}
	if d.Kind == CNN {
		d.Flatten = cmp.Or(d.Flatten, FlattenNHWC)
	}
	return d, nil
}

// UnmarshalJSON implements json.Unmarshaler with [Parse].
func (d *Description) UnmarshalJSON(text []byte) (err error) {
	*d, err = Parse(text)
	return err
}

// MarshalJSON implements json.Marshaler. A CNN's order of features has another default in files than in Go, and
// in the wrong order its weights would still load.
func (d Description) MarshalJSON() ([]byte, error) {
	if d.Flatten == FlattenNHWC {
		d.Flatten = ""
	} else if d.Kind == CNN {
		d.Flatten = cmp.Or(d.Flatten, FlattenNCHW)
	}
	return json.Marshal(descriptionFields(d))
}

// JSON returns the description, with every size filled in, for a model file.
func (d Description) JSON() json.RawMessage {
	text, _ := json.Marshal(d.Complete()) // numbers and a string cannot fail
	return text
}

// For returns the description with the inputs and outputs of an encoding's rows.
func (d Description) For(e *data.Encoding) Description {
	if e != nil {
		d.Input, d.Outputs, d.Lookups = e.Shape, e.Outputs, e.Lookups()
	}
	return d
}

// Complete returns the description with the sizes that were left out.
func (d Description) Complete() Description {
	if k, ok := kindNamed(d.Kind); ok {
		k.complete(&d)
	}
	return d
}

func orDefault(sizes []int, defaults ...int) []int {
	if sizes == nil {
		return defaults
	}
	return sizes
}

// design is a description that has been checked, with nothing allocated yet.
type design struct {
	weights float64 // an int could overflow
	build   func(*nn.Initializer) nn.Module
}

func (d Description) design() (design, error) {
	d = d.Complete()
	sizes := slices.Concat(d.Input, d.Hidden, d.Channels, []int{d.Outputs})
	if slices.Min(sizes) < 1 {
		return design{}, fmt.Errorf("a model's sizes must be positive: inputs %v, hidden layers %v, channels %v, "+
			"outputs %d", d.Input, d.Hidden, d.Channels, d.Outputs)
	}
	if max(len(sizes), d.Blocks, len(d.Lookups)) > maxLayers {
		return design{}, fmt.Errorf("a model may have at most %d layers", maxLayers)
	}
	if _, err := format.Elements(d.Input); err != nil {
		return design{}, fmt.Errorf("the model's input: %w", err)
	}
	if d.Flatten != "" && (d.Kind != CNN || d.Flatten != FlattenNCHW && d.Flatten != FlattenNHWC) {
		return design{}, fmt.Errorf("only a cnn has an order of flattening, which is nchw or nhwc, and this %s has %s",
			message.Quote(d.Kind), message.Quote(d.Flatten))
	}
	k, ok := kindNamed(d.Kind)
	if !ok {
		return design{}, fmt.Errorf("there is no model %s; choose one of %s",
			message.Quote(d.Kind), strings.Join(Kinds(), ", "))
	}
	if len(d.Lookups) > 0 && d.Kind != MLP && d.Kind != Tabular {
		return design{}, fmt.Errorf("a %s takes no codes or words; choose mlp or tabular", d.Kind)
	}
	return k.design(d)
}

// Weights counts the model's parameters without building it.
func (d Description) Weights() (float64, error) {
	plan, err := d.design()
	return plan.weights, err
}

// Build returns the model, initialized from the seed. An MLP, a CNN or a ResNet gives
// [rows, Outputs]. A GPT takes integers [rows, time], with any time up to its
// context, and gives [rows, time, Outputs].
func Build(d Description, seed uint64) (nn.Module, error) {
	plan, err := d.design()
	if err != nil {
		return nil, err
	}
	// A parameter is a copy of the four-byte values that were drawn for it.
	if memory := float64(device.Memory()); 2*4*plan.weights > memory {
		return nil, fmt.Errorf("%w: a model of %.3g weights does not fit in this machine's %.1f GB of memory",
			eager.ErrTooLarge, plan.weights, memory/1e9)
	}
	model := plan.build(nn.NewInitializer(seed))
	if _, err := nn.StateDict(model); err != nil {
		return nil, err
	}
	return model, nil
}
