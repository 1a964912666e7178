package eager_test

import (
	"errors"
	"fmt"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
)

func ExampleContext_Print() {
	dev := expect.Must(parallel.New(parallel.Config{Devices: 3}))
	defer dev.Close()
	f := eager.NewFunction("f", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		c.Print("sum", c.Sum(c.BroadcastTo(in[0], 1<<16, 4))) // which takes the longest, and still comes first
		c.Print("x", in[0])
		c.Print("one", eager.Scalar(1.0))
		c.Print("one", eager.Scalar(1.0))
		return nil, c.AssertFinite(c.Log(in[0]), "the logarithm")
	})
	c := dev.Context()
	for _, x := range [][]float32{{1, 2, 3, 4}, {0, 0, 0, 1}} {
		_, err := c.Call(f, parallel.Split(c, eager.FromSlice(x)))
		fmt.Println(errors.Is(err, eager.ErrNonFinite))
	}
	// Output:
	// sum: float32[] 655360
	// x: float32[4] [1 2 3 4]
	// one: float64[] 1
	// one: float64[] 1
	// false
	// sum: float32[] 65536
	// x: float32[4] [0 0 0 1]
	// one: float64[] 1
	// one: float64[] 1
	// true
}

// A backward pass that runs a loop or a block again prints nothing.
func ExampleContext_Print_gradient() {
	w := eager.NewVariable("w", eager.Scalar(3.0))
	loss := func(c *eager.Context) *eager.Tensor {
		return expect.Must(tape.Recompute(c, func(c *eager.Context) []*eager.Tensor {
			c.Print("w", c.Read(w))
			last, _, err := c.Scan([]*eager.Tensor{c.Read(w)}, nil, eager.ScanOptions{Steps: 2},
				func(c *eager.Context, carry, _ []*eager.Tensor) (next, ys []*eager.Tensor) {
					c.Print("carry", carry[0])
					return []*eager.Tensor{c.Square(carry[0])}, nil
				})
			return expect.Must(last, err)
		}))[0]
	}
	c := eager.NewContext()
	_, grads, err := tape.Gradient(c, []*eager.Variable{w}, loss)
	c.Quietly(func() { loss(c) })
	fmt.Println(grads[0], err)
	// Output:
	// w: float64[] 3
	// carry: float64[] 3
	// carry: float64[] 9
	// float64[] 108 <nil>
}

func ExampleContext_Print_perDevice() {
	dev := expect.Must(parallel.New(parallel.Config{Devices: 2}))
	defer dev.Close()
	c := dev.Context()
	expect.Must(c.Call(eager.NewFunction("f", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		c.Print("before", eager.Scalar(0.0))
		c.Print("x", in[0])
		c.Print("sum", parallel.Sum(c, in[0]))
		return nil, nil
	}), parallel.Shard(c, eager.FromSlice([]float32{1, 2, 3}))))
	// Unordered output:
	// before: float64[] 0
	// x, on device 0: float32[2] [1 2]
	// x, on device 1: float32[1] [3]
	// sum: float32[] 6
}
