package nn

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/tape"
)

// Recompute is a block that keeps only its input for the backward pass, which computes its activations again.
// That saves their memory, for the time of one more forward pass. Its results and its names in files are those
// of the module.
type Recompute struct{ Module }

// Forward implements [Module].
func (r Recompute) Forward(p *Pass, x *eager.Tensor) *eager.Tensor {
	if r.Module == nil {
		return p.invalid("a Recompute has no module")
	}
	if !p.Training {
		return r.Module.Forward(p, x)
	}
	y, err := tape.Recompute(p.Context, func(*eager.Context) []*eager.Tensor {
		return []*eager.Tensor{r.Module.Forward(p, x)}
	})
	if err != nil {
		return p.fail(err)
	}
	return y[0]
}
