package main

import (
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/optim"
)

func TestTwoStepsByHand(t *testing.T) {
	c, w := eager.NewContext(), eager.NewVariable("w", eager.FromSlice([]float64{1, 1}))
	opt := must(optim.New(c, optim.Custom{Rule: lion{Beta1: 0.9, Beta2: 0.99, WeightDecay: 0.5}, Rate: 0.1},
		[]*eager.Variable{w}))
	// The first step gives 0.85 and an average of 1. That outweighs a gradient of -8, but not of -10.
	for _, gradient := range [][]float64{{100, 100}, {-8, -10}} {
		must(0, opt.Step(c, []*eager.Tensor{eager.FromSlice(gradient)}))
	}
	expect.Near(t, "weights", must(eager.ToSlice[float64](c.Read(w))),
		[]float64{0.85*0.95 - 0.1, 0.85*0.95 + 0.1}, 1e-12)
}

func TestItLearnsTheDigits(t *testing.T) {
	if accuracy := run(); !(accuracy >= 0.95) {
		t.Errorf("the accuracy is %v, want 0.95 or more", accuracy)
	}
}
