package nn

import (
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/internal/batch"
)

// NewRandomState returns a variable for [Pass.Random]: the seed and a count of draws.
func NewRandomState(seed uint64) *eager.Variable {
	return eager.NewVariable("random", eager.FromSlice([]int64{int64(seed), 0}))
}

// Uniform draws fresh numbers from [0, 1), in the shape and float dtype of x. An element gets
// the same number on any device, and with or without accumulation.
func (p *Pass) Uniform(x *eager.Tensor) *eager.Tensor {
	return p.RandomUniformLike(p.Read(p.Random), x)
}

// Normal is [Pass.Uniform] for the standard normal distribution.
func (p *Pass) Normal(x *eager.Tensor) *eager.Tensor {
	return p.RandomNormalLike(p.Read(p.Random), x)
}

// Read is [eager.Context.Read], except that reading [Pass.Random] advances it. Each read
// therefore gives a key for the random ops that no other draw has used.
func (p *Pass) Read(v *eager.Variable) *eager.Tensor {
	switch {
	case v != p.Random:
		return p.Context.Read(v)
	case v == nil:
		return p.invalid("a variable is nil; noise needs Pass.Random, which nn.NewRandomState makes")
	}
	key := p.Context.Read(v)
	if err := p.Assign(v, p.Add(key, eager.FromSlice([]int64{0, 1}))); err != nil {
		return p.fail(err)
	}
	return key
}

// RandomUniformLike is [eager.Context.RandomUniformLike]. When the trainer runs a batch in
// pieces, each gets its own part of the whole batch's numbers.
func (p *Pass) RandomUniformLike(key, like *eager.Tensor) *eager.Tensor {
	return p.draw(key, like, p.RandomUniform, p.Context.RandomUniformLike)
}

// RandomNormalLike is [Pass.RandomUniformLike] for the standard normal distribution.
func (p *Pass) RandomNormalLike(key, like *eager.Tensor) *eager.Tensor {
	return p.draw(key, like, p.RandomNormal, p.Context.RandomNormalLike)
}

// draw is given the two ops of a distribution: the one that takes a shape, and the one that takes a tensor.
func (p *Pass) draw(
	key, x *eager.Tensor,
	shaped func(key *eager.Tensor, dtype eager.DType, shape ...int) *eager.Tensor,
	like func(key, x *eager.Tensor) *eager.Tensor,
) *eager.Tensor {
	piece := batch.Of(p).Piece
	if piece == nil || !slices.Equal(key.Shape(), []int{2}) {
		return like(key, x)
	}
	var firstRow *eager.Tensor
	switch _, repeats, isSplit := parallel.SplitAxis(x); {
	case !isSplit && !x.IsParallel() && piece.FromRows != nil && !piece.FromRows(x):
		return like(key, x)
	case repeats > 1 && piece.Total > piece.Rows:
		// The piece's elements are strewn through the batch's, as in [time, batch, width].
		width := eager.Spec{Shape: x.Shape()}.Size() / repeats / piece.Rows
		all := shaped(key, x.DType(), repeats, piece.Total*width)
		return p.ReshapeLike(p.Slice(all, 1, piece.First*width, (piece.First+piece.Rows)*width), x)
	case piece.Start != nil:
		firstRow = p.Read(piece.Start)
	case piece.First > 0:
		firstRow = eager.Scalar(int64(piece.First))
	default:
		return like(key, x)
	}
	// The count comes from the tensor, since the model may have merged axes into the first.
	elements := parallel.Count(p.Context, p.Cast(x, eager.Int64))
	first := p.Div(p.Mul(elements, firstRow), eager.Scalar(int64(piece.Rows)))
	return like(p.Concat(0, key, p.Reshape(first, 1)), x)
}
