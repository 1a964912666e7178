// Step fits a line by gradient descent, with no trainer: the parallel device splits
// the rows, the tape gives the whole batch's gradient, and a function compiles the step.
package main

import (
	"fmt"
	"log"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
)

func main() {
	slope, intercept, err := fit(parallel.Config{}, []float32{-2, -1, 0, 1, 3}, []float32{-3, -1, 0, 3, 7})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("y = %.3f x + %.3f\n", slope, intercept)
}

func fit(cfg parallel.Config, xs, ys []float32) (slope, intercept float64, err error) {
	dev, err := parallel.New(cfg)
	if err != nil {
		return 0, 0, err
	}
	defer dev.Close()
	c := dev.Context()

	w := eager.NewVariable("w", eager.Scalar[float32](0))
	b := eager.NewVariable("b", eager.Scalar[float32](0))
	vars := []*eager.Variable{w, b}

	step := eager.NewFunction("step", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		x, y := parallel.Split(c, in[0]), parallel.Split(c, in[1]) // the cores share the rows
		loss, grads, err := tape.Gradient(c, vars, func(c *eager.Context) *eager.Tensor {
			predicted := c.Add(c.Mul(x, c.Read(w)), c.Read(b))
			return c.Mean(c.Square(c.Sub(predicted, y)))
		})
		if err != nil {
			return nil, err
		}
		for i, v := range vars {
			if err := c.Assign(v, c.Sub(c.Read(v), c.Scale(grads[i], 0.1))); err != nil {
				return nil, err
			}
		}
		return []*eager.Tensor{loss}, nil
	})

	x, y := eager.FromSlice(xs), eager.FromSlice(ys)
	for range 200 {
		if _, err := c.Call(step, x, y); err != nil {
			return 0, 0, err
		}
	}
	slope, err = c.Read(w).Item()
	if err != nil {
		return 0, 0, err
	}
	intercept, err = c.Read(b).Item()
	return slope, intercept, err
}
