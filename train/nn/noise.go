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

// The four random ops are those of the context, except that when the trainer runs a batch or a data
// set in pieces, each piece gets its own part of the numbers.

// RandomUniformLike is [eager.Context.RandomUniformLike] for the pass's rows.
func (p *Pass) RandomUniformLike(key, like *eager.Tensor) *eager.Tensor {
	return p.draw(key, like, p.Context.RandomUniform, p.Context.RandomUniformLike)
}

// RandomNormalLike is [eager.Context.RandomNormalLike] for the pass's rows.
func (p *Pass) RandomNormalLike(key, like *eager.Tensor) *eager.Tensor {
	return p.draw(key, like, p.Context.RandomNormal, p.Context.RandomNormalLike)
}

// RandomUniform is [eager.Context.RandomUniform] for the pass's rows, if the shape begins with them.
func (p *Pass) RandomUniform(key *eager.Tensor, dtype eager.DType, shape ...int) *eager.Tensor {
	return p.Context.RandomUniform(p.keyForShape(key, shape), dtype, shape...)
}

// RandomNormal is [eager.Context.RandomNormal] for the pass's rows, if the shape begins with them.
func (p *Pass) RandomNormal(key *eager.Tensor, dtype eager.DType, shape ...int) *eager.Tensor {
	return p.Context.RandomNormal(p.keyForShape(key, shape), dtype, shape...)
}

func (p *Pass) keyForShape(key *eager.Tensor, shape []int) *eager.Tensor {
	piece := batch.Of(p).Piece
	if piece == nil || !isPlainKey(key) || piece.Start == nil && (len(shape) == 0 || shape[0] != piece.Rows) {
		return key
	}
	return p.skipEarlierRows(key, eager.Scalar(int64(eager.Spec{Shape: shape}.Size())))
}

// isPlainKey reports whether a key does not yet say where its numbers start.
func isPlainKey(key *eager.Tensor) bool { return slices.Equal(key.Shape(), []int{2}) }

// skipEarlierRows returns the key that starts at the piece's first row, for a draw of so many elements.
func (p *Pass) skipEarlierRows(key, elements *eager.Tensor) *eager.Tensor {
	piece := batch.Of(p).Piece
	row := eager.Scalar(int64(piece.First))
	if piece.Start != nil {
		row = p.Read(piece.Start)
	}
	first := p.Div(p.Mul(elements, row), eager.Scalar(int64(piece.Rows)))
	return p.Concat(0, key, p.Reshape(first, 1))
}

// draw is given the two ops of a distribution: the one that takes a shape, and the one that takes a tensor.
func (p *Pass) draw(
	key, x *eager.Tensor,
	shaped func(key *eager.Tensor, dtype eager.DType, shape ...int) *eager.Tensor,
	like func(key, x *eager.Tensor) *eager.Tensor,
) *eager.Tensor {
	piece := batch.Of(p).Piece
	if piece == nil || !isPlainKey(key) {
		return like(key, x)
	}
	switch _, repeats, isSplit := parallel.SplitAxis(x); {
	case !isSplit && !x.IsParallel() && piece.FromRows != nil && !piece.FromRows(x):
		return like(key, x)
	case repeats > 1 && piece.Total > piece.Rows:
		// The piece's elements are strewn through the batch's, as in [time, batch, width].
		width := eager.Spec{Shape: x.Shape()}.Size() / repeats / piece.Rows
		all := shaped(key, x.DType(), repeats, piece.Total*width)
		return p.ReshapeLike(p.Slice(all, 1, piece.First*width, (piece.First+piece.Rows)*width), x)
	case piece.Start == nil && piece.First == 0:
		return like(key, x)
	}
	// The count comes from the tensor, since the model may have merged axes into the first.
	return like(p.skipEarlierRows(key, parallel.Count(p.Context, p.Cast(x, eager.Int64))), x)
}
