package models

import (
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
)

// tabular is the sum of a linear model and an MLP. Under an L2 penalty the MLP fades
// away where the rows are too few to support it, and the linear model is left.
type tabular struct {
	Linear *nn.Linear
	Deep   stack
}

const (
	// linearGain scales the linear model's output, so that it learns faster than the MLP
	// and is penalised less.
	linearGain = 2
	// deepLimit bounds the MLP's inputs: beyond the usual values only a line can be trusted.
	deepLimit = 4
	// mostEffects is the most outputs for which each code or word has weights of its own.
	mostEffects = 64
)

func completeTabular(d *Description) { d.Hidden = orDefault(d.Hidden, 128, 128) }

func designTabular(d Description) (design, error) {
	return withLookups(d, d.Outputs <= mostEffects, func(inputs int) design {
		sizes := slices.Concat([]int{inputs}, d.Hidden, []int{d.Outputs})
		weights := chainWeights(1, sizes) + chainWeights(1, []int{inputs, d.Outputs})
		return design{weights, func(init *nn.Initializer) nn.Module {
			return &tabular{
				Deep: stack{Sequential: dense(init, sizes), row: sizes[:1]},
				Linear: &nn.Linear{
					Weight: nn.NewParameter("weight", init.Uniform(0.01, d.Outputs, inputs)),
					Bias:   nn.NewParameter("bias", init.Fill(0, d.Outputs)),
				},
			}
		}}
	})
}

func (m *tabular) Forward(p *nn.Pass, x *eager.Tensor) *eager.Tensor {
	deep := m.Deep.Forward(p, p.Clip(x, -deepLimit, deepLimit))
	return p.Add(deep, p.Scale(m.Linear.Forward(p, p.Reshape(x, -1, m.Deep.row[0])), linearGain))
}
