package nn

import (
	"fmt"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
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
	// Random is the state that dropout draws from, made by [NewRandomState].
	Random *eager.Variable
	// Piece is set if the pass covers only some rows of its batch.
	Piece *Piece
	// Scoring, if set, links the losses to the metrics.
	Scoring *Scoring
}

// Piece lets a pass over some rows of a batch give what it would have given as part
// of a pass over all. The trainer sets it, to accumulate gradients and to evaluate.
type Piece struct {
	// First is the piece's first row in the batch, and Rows counts its rows on all devices.
	First, Rows int
	// Divisor is given a weighted mean's weights, and returns the shared scalar to
	// use in place of their sum.
	Divisor func(weights *eager.Tensor) *eager.Tensor
	// Total, if set, counts the batch's rows.
	Total int
	// FromRows, if set, reports whether a tensor was computed from the piece's rows. One that
	// was not, such as a weight, is the same in every piece.
	FromRows func(x *eager.Tensor) bool
}

// Training returns a pass for training. Without dropout, random may be nil.
func Training(c *eager.Context, random *eager.Variable) *Pass {
	return &Pass{Context: c, Training: true, Random: random}
}

// Evaluation returns a pass that changes no variable, so that many can run at once.
func Evaluation(c *eager.Context) *Pass { return &Pass{Context: c} }

// NewRandomState returns a variable for [Pass.Random]: the seed and a count of draws.
func NewRandomState(seed uint64) *eager.Variable {
	return eager.NewVariable("random", eager.FromSlice([]int64{int64(seed), 0}))
}

// Uniform draws numbers from [0, 1) in the shape and float dtype of x, and advances the
// random state. An element gets the same number on any device, and in any piece. If x is
// parallel, that takes the batch to be its first axis.
func (p *Pass) Uniform(x *eager.Tensor) *eager.Tensor {
	if err := p.check(); err != nil {
		return p.fail(err)
	}
	if p.Random == nil {
		return p.invalid("a random layer needs Pass.Random; make one with nn.NewRandomState")
	}
	key := p.Read(p.Random)
	if err := p.Assign(p.Random, p.Add(key, eager.FromSlice([]int64{0, 1}))); err != nil {
		return p.fail(err)
	}
	piece := p.Piece
	_, repeats, isSplit := parallel.SplitAxis(x)
	switch {
	case piece == nil || piece.Rows == 0 || !isSplit && !x.IsParallel() && piece.FromRows != nil && !piece.FromRows(x):
	case repeats > 1 && piece.Total > piece.Rows:
		// The piece's elements are strewn through the batch's, as in [time, batch, width].
		width := eager.Spec{Shape: x.Shape()}.Size() / repeats / piece.Rows
		all := p.RandomUniform(key, x.DType(), repeats, piece.Total*width)
		return p.ReshapeLike(p.Slice(all, 1, piece.First*width, (piece.First+piece.Rows)*width), x)
	case piece.First > 0:
		// The count comes from the tensor, since the model may have merged axes into the first.
		elements := parallel.Count(p.Context, p.Cast(x, eager.Int64))
		first := p.Div(p.Mul(elements, eager.Scalar(int64(piece.First))), eager.Scalar(int64(piece.Rows)))
		key = p.Concat(0, key, p.Reshape(first, 1))
	}
	return p.RandomUniformLike(key, x)
}

// WeightedMean returns sum(values*weights) / sum(weights) over the whole batch, as a
// shared scalar, or 0 if the weights add up to 0. They are broadcast to the shape of
// values, and have no gradient. A value of weight 0 does not count, even if it is NaN.
// Unlike a quotient of two sums, it stays exact when the batch runs in pieces.
func (p *Pass) WeightedMean(values, weights *eager.Tensor) *eager.Tensor {
	if err := p.check(values, weights); err != nil {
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
	if p.Piece != nil && p.Piece.Divisor != nil {
		divisor = p.Piece.Divisor(weights)
	} else {
		divisor = parallel.Sum(p.Context, weights)
	}
	divisor = p.Where(p.Equal(divisor, constant(divisor, 0)), constant(divisor, 1), divisor)
	return p.Div(parallel.Sum(p.Context, terms), divisor)
}

// check returns the error of a pass that cannot run ops, or else of the first failed tensor.
func (p *Pass) check(tensors ...*eager.Tensor) error {
	if p == nil || p.Context == nil {
		return fmt.Errorf("nn: %w: the pass or its context is nil; make one with nn.Training or nn.Evaluation", eager.ErrValue)
	}
	return firstError(tensors...)
}

// fail returns a failed tensor by way of an op. The context then knows the cause, should the
// model go on to index the tensor's shape and panic.
func (p *Pass) fail(err error) *eager.Tensor {
	if p == nil || p.Context == nil {
		return eager.Fail(err)
	}
	return p.StopGradient(eager.Fail(err))
}

func (p *Pass) invalid(format string, args ...any) *eager.Tensor {
	return p.fail(invalid(format, args...).Err())
}

func (p *Pass) misshapen(format string, args ...any) *eager.Tensor {
	return p.fail(misshapen(format, args...).Err())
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
