package tape

import (
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/op"
)

// The ops in this file compute nothing and matter only to derivatives. Being ops,
// they stay in a trace, and so reach a tape that is outside the function.

// detach hides its inputs from every tape. Unlike StopGradient it takes any placement.
type detach struct{ op.Structural }

func (detach) Name() string          { return "Detach" }
func (detach) Passes(inputs int) int { return inputs }
func (detach) StopsGradient()        {}

func (detach) VJP(_ *eager.Context, a eager.Application, _ []*eager.Tensor) []*eager.Tensor {
	return make([]*eager.Tensor, len(a.In))
}

// fence keeps the compiler from merging what is computed from its outputs with the
// same work on its inputs.
type fence struct{ op.Structural }

func (fence) Name() string          { return "Fence" }
func (fence) Passes(inputs int) int { return inputs }
func (fence) Traits() op.Traits     { return op.Traits{Opaque: true} }
func (fence) takesNilUpstream()     {}

func (fence) VJP(_ *eager.Context, _ eager.Application, upstream []*eager.Tensor) []*eager.Tensor {
	return upstream
}

func (fence) JVP(_ *eager.Context, _ eager.Application, tangents []*eager.Tensor) []*eager.Tensor {
	return tangents
}

// attach joins the results of a block that ran on detached inputs to the real ones.
// Its inputs are the results and then those inputs, and its outputs are the results.
type attach struct {
	op.Structural
	name    string
	results int
	rule    Rule // sees only the block's inputs, and nil for an unused result
}

func (b *attach) Name() string    { return b.name }
func (b *attach) Passes(int) int  { return b.results }
func (*attach) takesNilUpstream() {}

// VJP also hands the upstream gradient to the results, for whatever they depend on
// besides the inputs.
func (b *attach) VJP(c *eager.Context, a eager.Application, upstream []*eager.Tensor) []*eager.Tensor {
	block := eager.Application{In: a.In[b.results:], Out: a.Out, Needed: a.Needed[b.results:]}
	if !slices.Contains(block.Needed, true) {
		return slices.Concat(upstream, make([]*eager.Tensor, len(block.In)))
	}
	return slices.Concat(upstream, b.rule(c, block, slices.Clone(upstream)))
}

func (b *attach) apply(c *eager.Context, results, inputs []*eager.Tensor) ([]*eager.Tensor, error) {
	if err := checkResults(results); err != nil || len(results) == 0 {
		return nil, err
	}
	b.results = len(results)
	out := c.Apply(b, slices.Concat(results, inputs)...)
	if err := checkResults(out); err != nil {
		return nil, err
	}
	return out, nil
}
