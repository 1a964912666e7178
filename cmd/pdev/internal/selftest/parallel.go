package selftest

import (
	"errors"
	"fmt"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
)

// Collectives runs each collective over all devices, against its closed form. Every task calls it.
func Collectives(dev *parallel.Device) error {
	c, n := dev.Context(), dev.Len()
	const width = 1031
	ramp := sequence(width, func(j int) float32 { return float32(j) })
	x := c.Add(c.Cast(parallel.DeviceIDs(c), eager.Float32), eager.FromSlice(ramp)) // device i holds i+j
	sums := sequence(width, func(j int) float32 { return float32(n*j + n*(n-1)/2) })
	last := sequence(width, func(j int) float32 { return float32(n - 1 + j) })
	return errors.Join(
		expect("all-reduce of sums", parallel.AllReduce(c, x, collective.Sum), sums),
		expect("all-reduce of maxima", parallel.AllReduce(c, x, collective.Max), last),
		expect("all-gather", parallel.AllGather(c, parallel.Shard(c, eager.FromSlice(ramp))), ramp),
		expect("reduce-scatter", parallel.AllGather(c, parallel.ReduceScatter(c, x, collective.Sum)), sums),
		expect("broadcast", parallel.Broadcast(c, x, n-1), last),
		parallel.Barrier(c),
	)
}

// Gradient differentiates a traced step over uneven shards, against the closed form. Every task calls it.
func Gradient(dev *parallel.Device) error {
	c, n := dev.Context(), 2*dev.Len()+1
	x := eager.FromSlice(sequence(n, func(i int) float32 { return float32(i) / float32(n) }), n, 1)
	w := eager.NewVariable("w", eager.FromSlice([]float32{3}, 1, 1))
	step := eager.NewFunction("step", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		_, grads, err := tape.Gradient(c, []*eager.Variable{w}, func(c *eager.Context) *eager.Tensor {
			return parallel.Mean(c, c.Square(c.MatMul(in[0], c.Read(w))))
		})
		return grads, err
	})
	grads, err := c.Call(step, parallel.Shard(c, x))
	if err != nil {
		return err
	}
	// d/dw mean((xw)²) = 2w·mean(x²), and the mean of (i/n)² is (n-1)(2n-1)/6n².
	return expect("gradient", grads[0], []float32{float32((n-1)*(2*n-1)) / float32(n*n)})
}

func sequence(n int, at func(int) float32) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = at(i)
	}
	return values
}

func expect(name string, t *eager.Tensor, want []float32) error {
	got, err := eager.ToSlice[float32](t)
	if err == nil {
		err = near(got, want)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
