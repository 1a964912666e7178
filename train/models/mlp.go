package models

import (
	"slices"

	"github.com/pdev/pdev/train/nn"
)

func completeMLP(d *Description) { d.Hidden = orDefault(d.Hidden, 512, 256) }

func designMLP(d Description) (design, error) {
	return withLookups(d, false, func(inputs int) design {
		sizes := slices.Concat([]int{inputs}, d.Hidden, []int{d.Outputs})
		return design{chainWeights(1, sizes), func(init *nn.Initializer) nn.Module {
			return stack{Sequential: dense(init, sizes), row: sizes[:1]}
		}}
	})
}
