package tape_test

import (
	"fmt"
	"log"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
)

func ExampleGradient() {
	dev, err := parallel.New(parallel.Config{Devices: 2})
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()
	c := dev.Context()

	x := parallel.Shard(c, eager.FromSlice([]float64{1, 2, 3, 4}))
	w := eager.NewVariable("w", eager.Scalar(1.0))
	loss, grads, err := tape.Gradient(c, []*eager.Variable{w}, func(c *eager.Context) *eager.Tensor {
		return parallel.Mean(c, c.Square(c.Mul(c.Read(w), x)))
	})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(loss.Item())
	fmt.Println(grads[0].Item())
	// Output:
	// 7.5 <nil>
	// 15 <nil>
}

func ExampleTape() {
	c, x := eager.NewContext(), eager.FromSlice([]float64{1, 2})
	var t tape.Tape
	var y *eager.Tensor
	t.Watch(x)
	t.Record(c, func() { y = c.Sum(c.Square(x)) })
	grads, err := t.Gradient(c, y, x)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(eager.ToSlice[float64](grads[0]))
	// Output: [2 4] <nil>
}

// Forward mode over reverse mode gives the product of the Hessian and a vector.
func ExampleJVP() {
	c := eager.NewContext()
	vars := []*eager.Variable{eager.NewVariable("w", eager.FromSlice([]float64{1, 2}))}
	direction := []*eager.Tensor{eager.FromSlice([]float64{1, -1})}
	_, products, err := tape.JVP(c, tape.Sources(vars), direction, func(c *eager.Context) []*eager.Tensor {
		_, grads, err := tape.Gradient(c, vars, func(c *eager.Context) *eager.Tensor {
			w := c.Read(vars[0])
			return c.Sum(c.Mul(c.Square(w), w))
		})
		if err != nil {
			return []*eager.Tensor{eager.Fail(err)}
		}
		return grads
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(eager.ToSlice[float64](products[0]))
	// Output: [6 -12] <nil>
}

// A straight-through estimator rounds, and lets the gradient pass as if it had not.
func ExampleCustom() {
	c, w := eager.NewContext(), eager.NewVariable("w", eager.Scalar(3.7))
	_, grads, err := tape.Gradient(c, []*eager.Variable{w}, func(c *eager.Context) *eager.Tensor {
		rounded, err := tape.Custom(c, []*eager.Tensor{c.Read(w)},
			func(c *eager.Context, in []*eager.Tensor) []*eager.Tensor { return []*eager.Tensor{c.Floor(in[0])} },
			func(_ *eager.Context, _ eager.Application, upstream []*eager.Tensor) []*eager.Tensor { return upstream })
		if err != nil {
			return eager.Fail(err)
		}
		return c.Square(rounded[0])
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(grads[0].Item())
	// Output: 6 <nil>
}

func ExampleRecompute() {
	c, w := eager.NewContext(), eager.NewVariable("w", eager.Scalar(2.0))
	_, grads, err := tape.Gradient(c, []*eager.Variable{w}, func(c *eager.Context) *eager.Tensor {
		out, err := tape.Recompute(c, func(c *eager.Context) []*eager.Tensor {
			hidden := c.Square(c.Read(w)) // computed twice, and not kept in between
			return []*eager.Tensor{c.Square(hidden)}
		})
		if err != nil {
			return eager.Fail(err)
		}
		return out[0]
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(grads[0].Item())
	// Output: 32 <nil>
}

func ExampleCheck() {
	c, x := eager.NewContext(), eager.FromSlice([]float64{0.5, -1})
	fmt.Println(tape.Check(c, []tape.Source{x}, func(c *eager.Context) *eager.Tensor {
		return c.Sum(c.Tanh(x))
	}, tape.CheckOptions{}))
	// Output: <nil>
}
