package nn

import (
	"fmt"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/callsite"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/internal/batch"
)

// Module is a layer or a model with one input and one output.
type Module interface {
	Forward(p *Pass, x *eager.Tensor) *eager.Tensor
}

// Pass is one run of a model: the context that runs its ops, and the mode.
type Pass struct {
	*eager.Context
	// Training turns dropout on, and makes BatchNorm use and track the batch's statistics.
	Training bool
	// Random is the state that noise and dropout draw from, made by [NewRandomState].
	Random *eager.Variable

	trainerLink //nolint:unused // reached through batch.Of
}

// The alias keeps the embedded field unexported.
type trainerLink = batch.Link //nolint:unused // as above

// Training returns a pass for training. Without dropout, random may be nil.
func Training(c *eager.Context, random *eager.Variable) *Pass {
	return &Pass{Context: c, Training: true, Random: random}
}

// Evaluation returns a pass that changes no variable, so that many can run at once.
func Evaluation(c *eager.Context) *Pass { return &Pass{Context: c} }

// WeightedMean returns sum(values*weights) / sum(weights) over the whole batch, as a
// shared scalar, or 0 if the weights add up to 0. They are broadcast to the shape of
// values, and have no gradient. A value of weight 0 does not count, even if it is NaN.
// Unlike a quotient of two sums, it stays exact when the batch runs in pieces.
func (p *Pass) WeightedMean(values, weights *eager.Tensor) *eager.Tensor {
	if err := firstError(values, weights); err != nil {
		return p.fail(err)
	}
	if weights.Rank() != values.Rank() {
		return p.misshapen("WeightedMean: weights %v need the rank of values %v", weights.Shape(), values.Shape())
	}
	weights = p.StopGradient(p.BroadcastLike(weights, values))
	return p.normalize(p.weigh(values, weights), weights)
}

// weigh multiplies, with 0 for the product of a weight of 0 and an infinity or NaN.
func (p *Pass) weigh(values, weights *eager.Tensor) *eager.Tensor {
	return p.Mul(p.Where(p.Equal(weights, constant(weights, 0)), constant(values, 0), values), weights)
}

// normalize divides the sum of terms by that of weights, over the whole batch.
func (p *Pass) normalize(terms, weights *eager.Tensor) *eager.Tensor {
	var divisor *eager.Tensor
	if piece := batch.Of(p).Piece; piece != nil && piece.Divisor != nil {
		divisor = piece.Divisor(weights)
	} else {
		divisor = parallel.Sum(p.Context, weights)
	}
	divisor = p.Where(p.Equal(divisor, constant(divisor, 0)), constant(divisor, 1), divisor)
	return p.Div(parallel.Sum(p.Context, terms), divisor)
}

// fail returns a failed tensor by way of an op. The context then knows the cause, should the
// model go on to index the tensor's shape and panic.
func (p *Pass) fail(err error) *eager.Tensor { return p.StopGradient(eager.Fail(err)) }

func (p *Pass) invalid(format string, args ...any) *eager.Tensor {
	return p.fail(callsite.Here().Explain(invalid(format, args...).Err(), "at"))
}

func (p *Pass) misshapen(format string, args ...any) *eager.Tensor {
	return p.fail(callsite.Here().Explain(misshapen(format, args...).Err(), "at"))
}

// constant returns a scalar with the dtype of like, or its error.
func constant(like *eager.Tensor, v float64) *eager.Tensor {
	if like.Err() != nil {
		return eager.Fail(like.Err())
	}
	return eager.Constant(like.DType(), v)
}

func invalid(format string, args ...any) *eager.Tensor {
	return eager.Fail(fmt.Errorf("nn: %w: %s", eager.ErrValue, fmt.Sprintf(format, args...)))
}

func misshapen(format string, args ...any) *eager.Tensor {
	return eager.Fail(fmt.Errorf("nn: %w: %s", eager.ErrShape, fmt.Sprintf(format, args...)))
}
