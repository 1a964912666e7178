// Package everyday has the seven models of bench/peers/field_peer.py, with the same parameter names.
package everyday

import (
	"math/rand/v2"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

// Workload is a model with its optimizer and its data.
type Workload struct {
	Name      string
	Batch     int
	Optimizer optim.Algorithm
	// New returns the model with fresh weights.
	New func(init *nn.Initializer) Model
	// Rows draws n rows: the inputs, and then the target.
	Rows func(rng *rand.Rand, n int) []*eager.Tensor
}

// Model is a network whose variables [nn.StateDict] finds.
type Model interface {
	// Logits runs it on the inputs of a batch.
	Logits(p *nn.Pass, inputs []*eager.Tensor) *eager.Tensor
	// Cost counts its work on one row.
	Cost() Cost
}

// Cost counts the multiply-adds of the products and convolutions of a forward pass.
type Cost struct {
	OnData int // by layers whose input is the data, and so needs no gradient
	Rest   int
}

// Forward returns the floating-point operations of a forward pass.
func (c Cost) Forward() float64 { return 2 * (float64(c.OnData) + float64(c.Rest)) }

// Step returns the floating-point operations of a forward and a backward pass.
func (c Cost) Step() float64 { return 4*float64(c.OnData) + 6*float64(c.Rest) }

// Config returns the trainer's settings for a model of the workload.
func (w Workload) Config(m Model) train.Config {
	return train.Config{Optimizer: w.Optimizer, Forward: m.Logits}
}

// Workloads returns all seven.
func Workloads() []Workload {
	momentum, adamW := optim.SGD{Rate: 1e-3, Momentum: 0.9}, optim.AdamW{Rate: 1e-5, WeightDecay: 0.01}
	return []Workload{
		{"resnet20", 64, momentum, newResNet20, images(smallImage)},
		{"resnet18", 16, momentum, newResNet18, images(largeImage)},
		{"mobilenet", 16, momentum, newMobileNet, images(largeImage)},
		{"bert", 16, adamW, newBert, func(rng *rand.Rand, n int) []*eager.Tensor {
			tokens := draw([]int{n, bertContext}, func() int32 { return 1 + rng.Int32N(bertTokens-1) })
			return []*eager.Tensor{tokens, integers(rng, 2, n)}
		}},
		{"llama", 4, adamW, newLlama, func(rng *rand.Rand, n int) []*eager.Tensor {
			tokens := func() *eager.Tensor { return integers(rng, llamaTokens, n, llamaContext) }
			return []*eager.Tensor{tokens(), tokens()}
		}},
		{"lstm", 64, optim.Adam{}, newSequenceClassifier, func(rng *rand.Rand, n int) []*eager.Tensor {
			return []*eager.Tensor{floats(rng, n, lstmSteps, lstmInputs), integers(rng, classes, n)}
		}},
		{"dlrm", 1024, optim.SGD{Rate: 1e-3}, newDLRM, func(rng *rand.Rand, n int) []*eager.Tensor {
			return []*eager.Tensor{
				floats(rng, n, dlrmNumbers), integers(rng, dlrmIDs, n, dlrmTables), integers(rng, 2, n),
			}
		}},
	}
}

// classes is how many the models of images and sequences tell apart.
const classes = 10

func images(side int) func(*rand.Rand, int) []*eager.Tensor {
	return func(rng *rand.Rand, n int) []*eager.Tensor {
		return []*eager.Tensor{floats(rng, n, side, side, 3), integers(rng, classes, n)}
	}
}

// fullRows returns the sequences of tokens [rows, length], with a pack for each row.
func fullRows(tokens *eager.Tensor) nn.Sequences {
	shape := tokens.Shape()
	return nn.NewPacking(slices.Repeat(shape[1:], shape[0]), shape[0]).Sequences()
}

func floats(rng *rand.Rand, shape ...int) *eager.Tensor { return draw(shape, rng.Float32) }

func integers(rng *rand.Rand, below int32, shape ...int) *eager.Tensor {
	return draw(shape, func() int32 { return rng.Int32N(below) })
}

func draw[T eager.Element](shape []int, next func() T) *eager.Tensor {
	values := make([]T, eager.Spec{Shape: shape}.Size())
	for i := range values {
		values[i] = next()
	}
	return eager.FromSlice(values, shape...)
}
