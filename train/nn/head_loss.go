package nn

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/tape"
)

// CrossEntropies takes the layer for the head of a language model. It returns the loss of each token [..., tokens],
// given x [..., tokens, width] and integer labels [..., tokens]. The logits of 1,024 tokens over 50,000 words
// are 200 MB, so it makes those of one block of tokens at a time.
func (l *Linear) CrossEntropies(p *Pass, x, labels *eager.Tensor) *eager.Tensor {
	if err := firstError(x, labels, l.Weight.Value(p)); err != nil {
		return p.fail(err)
	}
	if x.Rank() < 2 || labels.Rank() != x.Rank()-1 {
		return p.misshapen("CrossEntropies takes [..., tokens, width] and labels [..., tokens], not %v and %v",
			x.Shape(), labels.Shape())
	}
	// Fewer tokens would not repay reading the weights for each block.
	const mostLogits, leastTokens = 16 << 20, 128
	axis := labels.Rank() - 1
	tokens, packs := x.Shape()[axis], max(eager.Spec{Shape: x.Shape()[:axis]}.Size(), 1)
	block := max(max(mostLogits/max(l.Weight.Shape()[0], 1), leastTokens)/packs, 1)
	if tokens <= block {
		return p.SparseSoftmaxCrossEntropy(l.Forward(p, x), labels)
	}
	trained, err := Trainable(l)
	if err != nil {
		return p.fail(err)
	}
	losses := make([]*eager.Tensor, (tokens+block-1)/block)
	for i := range losses {
		lo, hi := i*tokens/len(losses), (i+1)*tokens/len(losses)
		loss := func(x *eager.Tensor) *eager.Tensor {
			return p.SparseSoftmaxCrossEntropy(l.Forward(p, x), p.Slice(labels, axis, lo, hi))
		}
		part := p.Slice(x, axis, lo, hi)
		var out []*eager.Tensor
		if p.Training && len(trained) == 0 {
			out, err = withSlope(p, part, loss)
		} else {
			out, err = tape.Recompute(p.Context, func(*eager.Context) []*eager.Tensor {
				return []*eager.Tensor{loss(part)}
			})
		}
		if err != nil {
			return p.fail(err)
		}
		losses[i] = out[0]
	}
	return p.Concat(axis, losses...)
}

// withSlope returns a loss for each row of x, and finds its gradient for that row at once. The backward pass then
// needs neither the logits nor another product to make them again.
func withSlope(p *Pass, x *eager.Tensor, loss func(*eager.Tensor) *eager.Tensor) ([]*eager.Tensor, error) {
	forward := func(c *eager.Context, in []*eager.Tensor) []*eager.Tensor {
		var t tape.Tape
		var losses, total *eager.Tensor
		t.Watch(in[0])
		t.Record(c, func() {
			losses = loss(in[0])
			total = c.Sum(losses)
		})
		slopes, err := t.Gradient(c, total, in[0])
		if err != nil {
			return []*eager.Tensor{eager.Fail(err)}
		}
		return []*eager.Tensor{losses, c.StopGradient(slopes[0])}
	}
	return tape.Custom(p.Context, []*eager.Tensor{x}, forward,
		func(c *eager.Context, a eager.Application, upstream []*eager.Tensor) []*eager.Tensor {
			// The slope depends on x, in a way that only the logits could tell.
			slope, err := tape.Custom(c, a.In, func(c *eager.Context, _ []*eager.Tensor) []*eager.Tensor {
				return []*eager.Tensor{c.StopGradient(a.Out[1])}
			}, func(*eager.Context, eager.Application, []*eager.Tensor) []*eager.Tensor {
				return []*eager.Tensor{invalid("CrossEntropies has no second derivative where its layer is frozen")}
			})
			if err != nil {
				return []*eager.Tensor{eager.Fail(err)}
			}
			return []*eager.Tensor{c.Mul(c.ExpandDims(upstream[0], -1), slope[0])}
		})
}
