// Customop defines softsign, x/(1+|x|), as an op with a gradient. Like a built-in op,
// it then runs on every device, under a tape and in a traced function.
package main

import (
	"fmt"
	"log"
	"math"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
)

type softsign struct{}

func (softsign) Name() string { return "Softsign" }

// Infer checks the input, and says that the output has its dtype and shape.
func (softsign) Infer(in []eager.Spec) ([]eager.Spec, error) {
	if len(in) != 1 || in[0].DType != eager.Float64 {
		return nil, fmt.Errorf("%w: it takes one float64 tensor", eager.ErrDType)
	}
	return in, nil
}

// Eval computes one device's part, in plain Go.
func (softsign) Eval(_ *eager.Env, in, out []eager.Buffer) error {
	y := eager.Data[float64](out[0])
	for i, x := range eager.Data[float64](in[0]) {
		y[i] = x / (1 + math.Abs(x))
	}
	return nil
}

// SplitAxes says that the devices may share the work along any axis, since each element stands alone.
// An op without this method runs on whole tensors.
func (softsign) SplitAxes(_ []eager.Spec, _, axis int) (inAxes, outAxes []int, ok bool) {
	return []int{axis}, []int{axis}, true
}

// VJP is written with ops, so higher derivatives and forward mode follow from it.
func (softsign) VJP(c *eager.Context, a eager.Application, upstream []*eager.Tensor) []*eager.Tensor {
	return []*eager.Tensor{c.Div(upstream[0], c.Square(c.AddScalar(c.Abs(a.In[0]), 1)))}
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	dev, err := parallel.New(parallel.Config{})
	if err != nil {
		return err
	}
	defer dev.Close()
	c := dev.Context()

	x := eager.NewVariable("x", eager.FromSlice([]float64{-3, 1, 4}))
	sum := func(c *eager.Context) *eager.Tensor {
		return c.Sum(c.Apply(softsign{}, parallel.Split(c, c.Read(x)))[0])
	}
	// Check compares a gradient with finite differences. Run it on every new op.
	if err := tape.Check(c, []tape.Source{x}, sum, tape.CheckOptions{}); err != nil {
		return err
	}
	_, grads, err := tape.Gradient(c, []*eager.Variable{x}, sum)
	if err != nil {
		return err
	}
	gradient, err := eager.ToSlice[float64](grads[0])
	if err != nil {
		return err
	}
	fmt.Printf("gradient: %.4f\n", gradient)
	return nil
}
