package bench

import (
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/optim"
)

// workload is a model with its optimizer and its data.
type workload struct {
	name  string
	batch int
	// build returns a model with fresh weights.
	build func() (trainee, error)
	// batches returns random batches of so many rows: the inputs, and then the target.
	batches func(rows int) [][]*eager.Tensor
}

// trainee is a model, and how to train it.
type trainee struct {
	model  any
	config train.Config
	flops  float64 // of a step's products and convolutions, per sample
}

// described is a model of pdev train, and a batch size.
type described struct {
	name  string
	model models.Description
	batch int
}

func (w described) workload() workload {
	return workload{w.name, w.batch, w.build, w.randomBatches}
}

func (w described) build() (trainee, error) {
	model, err := models.Build(w.model, 0)
	return trainee{model, train.Config{Optimizer: optim.Adam{Rate: learningRate}}, w.flopsPerSample()}, err
}

// The settings of peers/workloads.py.
const (
	batchCount   = 32
	learningRate = 1e-3
)

func peersWorkloads() []described {
	gpt := models.Description{Kind: models.GPT, Input: []int{128}, Outputs: 256, Width: 128, Heads: 4, Blocks: 4}
	return []described{
		{"tiny", mlp(64, 64, 64, 10), 64},
		{"mlp", mlp(784, 512, 256, 10), 256},
		{"cnn", cnn(28, 28, 1), 128},
		{"gpt", gpt, 16},
	}
}

// variantWorkloads show whether speed holds away from the peers' round numbers.
func variantWorkloads() []described {
	list := []described{{"odd-mlp", mlp(777, 500, 250, 11), 250}, {"odd-cnn", cnn(32, 32, 3), 128}}
	for _, w := range peersWorkloads() {
		list = append(list, described{"x10-" + w.name, w.model, 10 * w.batch})
	}
	return list
}

func mlp(sizes ...int) models.Description {
	last := len(sizes) - 1
	return models.Description{Kind: models.MLP, Input: sizes[:1], Hidden: sizes[1:last], Outputs: sizes[last]}
}

func cnn(image ...int) models.Description {
	return models.Description{Kind: models.CNN, Input: image, Channels: []int{32, 64}, Hidden: []int{128}, Outputs: 10}
}

// flopsPerSample counts two operations for each multiply-add of the products and convolutions. A step
// computes each of them three times: forward, for the weights' gradient and for the input's. The first
// layer's input is the data, which needs no gradient. Causal attention counts half of its square.
func (w described) flopsPerSample() float64 {
	m := w.model
	if m.Kind == models.GPT {
		tokens := m.Input[0]
		perToken := m.Blocks*(12*m.Width*m.Width+tokens*m.Width) + m.Width*m.Outputs
		return 6 * float64(tokens) * float64(perToken)
	}
	var layers []int
	width := m.Input[0]
	if m.Kind == models.CNN {
		rows, cols, depth := m.Input[0], m.Input[1], m.Input[2]
		for _, filters := range m.Channels {
			layers = append(layers, rows*cols*3*3*depth*filters)
			rows, cols, depth = rows/2, cols/2, filters
		}
		width = rows * cols * depth
	}
	for _, next := range slices.Concat(m.Hidden, []int{m.Outputs}) {
		layers, width = append(layers, width*next), next
	}
	flops := 4 * float64(layers[0])
	for _, multiplyAdds := range layers[1:] {
		flops += 6 * float64(multiplyAdds)
	}
	return flops
}

// randomBatches returns the input and the target of each batch, in the dtypes of package data.
func (w described) randomBatches(rows int) [][]*eager.Tensor {
	rng, m := newRandom(), w.model
	class := func() int32 { return rng.Int32N(int32(m.Outputs)) }
	spec := eager.Spec{Shape: append([]int{rows}, m.Input...)}
	return generate(batchCount, func() []*eager.Tensor {
		if m.Kind != models.GPT {
			return []*eager.Tensor{
				eager.FromSlice(generate(spec.Size(), rng.Float32), spec.Shape...),
				eager.FromSlice(generate(rows, class), rows),
			}
		}
		var tokens, next []int32
		for range rows {
			text := generate(m.Input[0]+1, class)
			tokens, next = append(tokens, text[:m.Input[0]]...), append(next, text[1:]...)
		}
		return []*eager.Tensor{eager.FromSlice(tokens, spec.Shape...), eager.FromSlice(next, spec.Shape...)}
	})
}
