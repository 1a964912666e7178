package nn_test

import (
	"fmt"
	"maps"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
)

type Residual struct {
	Norm *nn.LayerNorm
	Body nn.Sequential
}

func (r *Residual) Forward(p *nn.Pass, x *eager.Tensor) *eager.Tensor {
	return p.Add(x, r.Body.Forward(p, r.Norm.Forward(p, x)))
}

func Example() {
	init := nn.NewInitializer(1)
	model := &Residual{
		Norm: nn.NewLayerNorm(init, 4),
		Body: nn.Sequential{nn.NewLinear(init, 4, 16), nn.GELU{}, nn.Dropout{Rate: 0.1}, nn.NewLinear(init, 16, 4)},
	}
	y := model.Forward(nn.Evaluation(eager.NewContext()), init.Normal(1, 2, 4))
	state, err := nn.StateDict(model)
	fmt.Println(y.Shape(), slices.Sorted(maps.Keys(state)), err)
	// Output: [2 4] [body.0.bias body.0.weight body.3.bias body.3.weight norm.bias norm.weight] <nil>
}
