package models

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
)

// stack is a Sequential that first gives its rows a shape. That is not a layer,
// because it would shift the layers' numbers from the reference's.
type stack struct {
	nn.Sequential
	row           []int
	channelsFirst bool
}

func (s stack) Forward(p *nn.Pass, x *eager.Tensor) *eager.Tensor {
	shape := x.Shape()
	switch {
	case x.Err() != nil:
		return x
	case len(shape) == 0 || product(shape[1:]) != product(s.row):
		return misshapen(p, "the model takes rows of %d numbers, and the batch is %v", product(s.row), shape)
	case !slices.Equal(shape[1:], s.row):
		x = p.Reshape(x, append([]int{-1}, s.row...)...)
	}
	if s.channelsFirst {
		x = p.Transpose(x, 0, 2, 3, 1)
	}
	return s.Sequential.Forward(p, x)
}

func product(sizes []int) int {
	n := 1
	for _, size := range sizes {
		n *= size
	}
	return n
}

// chainWeights counts the weights of layers that connect each size to the next,
// over a window of so many places.
func chainWeights(window float64, sizes []int) (weights float64) {
	for i, size := range sizes[1:] {
		weights += (window*float64(sizes[i]) + 1) * float64(size)
	}
	return weights
}

// dense returns linear layers from each size to the next, with a ReLU between them.
func dense(init *nn.Initializer, sizes []int) nn.Sequential {
	var layers nn.Sequential
	for i, size := range sizes[1:] {
		layers = append(layers, nn.NewLinear(init, sizes[i], size), nn.ReLU{})
	}
	return layers[:len(layers)-1]
}

// misshapen fails by way of an op, so that the context knows the cause should the caller go on
// to index the result's shape and panic.
func misshapen(p *nn.Pass, format string, args ...any) *eager.Tensor {
	failure := eager.Fail(fmt.Errorf("%w: %s", eager.ErrShape, fmt.Sprintf(format, args...)))
	if p == nil {
		return failure
	}
	return p.StopGradient(failure)
}
