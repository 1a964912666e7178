package eager_test

import (
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
)

// Package nn compares these ops' values and first derivatives with PyTorch's.
func TestRecurrentDerivatives(t *testing.T) {
	lengths := vectorOf[int32](3, 0, 2)
	for _, o := range []eager.RecurrentOptions{{}, {Lengths: lengths, Reverse: true}} {
		first := func(c *eager.Context, x *eager.Tensor) *eager.Tensor { return c.Sin(c.Slice(c.Sum(x, 1), 1, 0, 2)) }
		checkPair(t, func(c *eager.Context, x, weight *eager.Tensor) *eager.Tensor {
			outputs, h, cell := c.LSTM(c.AddScalar(x, -1), c.AddScalar(weight, -1), first(c, x), c.Cos(first(c, x)), o)
			return c.Concat(1, c.Flatten(outputs, 1), h, cell)
		}, []int{3, 3, 8}, []int{8, 2})
		checkPair(t, func(c *eager.Context, x, weight *eager.Tensor) *eager.Tensor {
			outputs, h := c.GRU(c.AddScalar(x, -1), c.AddScalar(weight, -1), c.Cos(c.Sum(weight, 1)), first(c, x), o)
			return c.Concat(1, c.Flatten(outputs, 1), h)
		}, []int{3, 3, 6}, []int{6, 2})
		checkPair(t, func(c *eager.Context, x, weight *eager.Tensor) *eager.Tensor {
			outputs, h := c.RNN(c.AddScalar(x, -1), c.AddScalar(weight, -1), first(c, x), false, o)
			outputs, h = c.RNN(outputs, c.AddScalar(weight, -1), h, true, o)
			return c.Concat(1, c.Flatten(outputs, 1), h)
		}, []int{3, 3, 2}, []int{2, 2})
	}
}

func TestRecurrentOpsRefuseWhatDoesNotFit(t *testing.T) {
	c, x, weight, h := eager.NewContext(), positiveTensor(1, 2, 3, 4), positiveTensor(1, 4, 1), positiveTensor(1, 2, 1)
	for want, k := range map[string]struct{ x, h, lengths *eager.Tensor }{
		"x must be [batch, time, 4·width]": {weight, h, nil},
		"the state must be [2 1]":          {x, weight, nil},
		"the lengths must be [2]":          {x, h, vectorOf[int32](1)},
		"the lengths must be integers":     {x, h, vectorOf[float64](1, 1)},
		"length -1 of sequence 1":          {x, h, vectorOf[int32](1, -1)},
	} {
		outputs, _, _ := c.LSTM(k.x, weight, k.h, h, eager.RecurrentOptions{Lengths: k.lengths})
		expect.Error(t, outputs.Err(), want)
	}
	outputs, _ := c.GRU(x, weight, nil, h, eager.RecurrentOptions{})
	expect.Error(t, outputs.Err(), "3·width")
}
