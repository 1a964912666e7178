package nn

import (
	"math"

	"github.com/pdev/pdev/eager"
)

// Embedding looks up a vector for each integer of its input.
type Embedding struct {
	Weight *Parameter // [count, width]
}

// NewEmbedding returns a table of count vectors.
func NewEmbedding(init *Initializer, count, width int) *Embedding {
	return &Embedding{Weight: NewParameter("weight", init.Normal(1, count, width))}
}

// Forward implements [Module].
func (e *Embedding) Forward(p *Pass, x *eager.Tensor) (output *eager.Tensor) {
	defer p.gave(e, &output)
	return p.Gather(e.Weight.Value(p), x, 0)
}

// EmbeddingBag turns the ids along the last axis of its input, a bag, into one vector.
type EmbeddingBag struct {
	Weight *Parameter // [count, width]
	// Mode is [eager.ReduceSum], [eager.ReduceMean] or [eager.ReduceMax].
	Mode eager.Reduction
	// Padding lists ids that fill up a bag and do not count, such as 0 or -1. A bag with
	// nothing else gives zeros.
	Padding []int
}

// NewEmbeddingBag returns a table of count vectors. PyTorch's default mode is the mean.
func NewEmbeddingBag(init *Initializer, count, width int, mode eager.Reduction) *EmbeddingBag {
	return &EmbeddingBag{Weight: NewEmbedding(init, count, width).Weight, Mode: mode}
}

// Forward implements [Module].
func (e *EmbeddingBag) Forward(p *Pass, ids *eager.Tensor) *eager.Tensor {
	return e.Weighted(p, ids, nil)
}

// Weighted is Forward with each vector multiplied by a weight first. The weights have
// the shape of ids, or are nil. The mode must be the sum.
func (e *EmbeddingBag) Weighted(p *Pass, ids, weights *eager.Tensor) (output *eager.Tensor) {
	defer p.gave(e, &output)
	table := e.Weight.Value(p)
	if err := firstError(ids, table); err != nil {
		return p.fail(err)
	}
	switch {
	case e.Mode != eager.ReduceSum && e.Mode != eager.ReduceMean && e.Mode != eager.ReduceMax:
		return p.invalid("an EmbeddingBag's mode is ReduceSum, ReduceMean or ReduceMax")
	case weights != nil && e.Mode != eager.ReduceSum:
		return p.invalid("an EmbeddingBag takes weights only in the mode ReduceSum")
	case ids.Rank() < 2 || !ids.DType().IsInteger():
		return p.misshapen("EmbeddingBag takes integers [batch, ..., bag], not %v%v", ids.DType(), ids.Shape())
	}
	var counts *eager.Tensor // whether each id does, with an axis for the width
	if len(e.Padding) > 0 {
		ids = p.Cast(ids, eager.Int64)
		counts = p.Equal(ids, ids)
		for _, id := range e.Padding {
			counts = p.And(counts, p.NotEqual(ids, eager.Scalar(int64(id))))
		}
		ids, counts = p.Where(counts, ids, constant(ids, 0)), p.ExpandDims(counts, -1)
	}
	vectors := p.Gather(table, ids, 0)
	zero := constant(vectors, 0)
	if weights != nil {
		vectors = p.Mul(vectors, p.ExpandDims(p.BroadcastLike(weights, ids), -1))
	}
	switch {
	case counts == nil:
		return p.Reduce(vectors, e.Mode, false, -2)
	case e.Mode == eager.ReduceMax:
		return p.Where(p.Max(counts, -2), p.Max(p.Where(counts, vectors, constant(zero, math.Inf(-1))), -2), zero)
	}
	sum := p.Sum(p.Where(counts, vectors, zero), -2)
	if e.Mode == eager.ReduceSum {
		return sum
	}
	return p.Div(sum, p.Maximum(p.Sum(p.Cast(counts, computedIn(table.DType())), -2), constant(zero, 1)))
}
