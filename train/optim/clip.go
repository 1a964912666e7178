package optim

import (
	"fmt"

	"github.com/pdev/pdev/eager"
)

// ClipNorm scales gradients so that their Euclidean norm, taken as one vector, is at
// most limit, as PyTorch's clip_grad_norm_ does. It also returns the norm before, as
// a float64 scalar, which is infinite if a square overflows a gradient's dtype. The
// gradients are the whole batch's, so shared or split; nil ones stay nil.
func ClipNorm(c *eager.Context, grads []*eager.Tensor, limit float64) (clipped []*eager.Tensor, norm *eager.Tensor) {
	squares := eager.Scalar(0.0)
	if !(limit > 0) {
		squares = eager.Fail(fmt.Errorf("optim: %w: the norm to clip to must be positive, not %v",
			eager.ErrValue, limit))
	}
	for _, grad := range grads {
		if grad.IsParallel() {
			squares = eager.Fail(fmt.Errorf("optim: %w: ClipNorm was given a per-device gradient; all-reduce it first",
				eager.ErrPlacement))
		}
		if grad != nil {
			squares = c.Add(squares, c.Cast(c.Sum(c.Square(grad)), eager.Float64))
		}
	}
	norm = c.Sqrt(squares)
	factor := c.Minimum(c.Div(eager.Scalar(limit), c.AddScalar(norm, 1e-6)), eager.Scalar(1.0))
	clipped = make([]*eager.Tensor, len(grads))
	for i, grad := range grads {
		if grad != nil {
			clipped[i] = c.Mul(grad, c.Cast(factor, grad.DType()))
		}
	}
	return clipped, norm
}
