package parallel

import (
	"fmt"
	"math"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Sum returns the sum of all elements of all components, as a shared scalar.
func Sum(c *eager.Context, x *eager.Tensor) *eager.Tensor {
	return AllReduce(c, c.Sum(x), collective.Sum)
}

// Count returns the number of elements in all components, as a shared scalar of
// x's dtype.
func Count(c *eager.Context, x *eager.Tensor) *eager.Tensor {
	x = own(c, "Count", x)
	if x.Err() != nil {
		return x
	}
	if !x.IsParallel() && layout.ValueOf(x).Size() < 0 {
		return c.Sum(c.OnesLike(x))
	}
	count := eager.Constant(x.DType(), float64(layout.ValueOf(x).Size()))
	if count.Err() != nil {
		err := fmt.Errorf("%w: %v cannot hold the count; cast the tensor first", eager.ErrValue, x.DType())
		return refuse(c, "Count", err)
	}
	return count
}

// Mean returns the mean of all elements of all components, as a shared scalar. It
// refuses a scalar per device, whose mean would weigh unequal shards equally; for
// that, ask for [AllReduce] with collective.Mean.
func Mean(c *eager.Context, x *eager.Tensor) *eager.Tensor {
	switch {
	case !x.IsParallel():
		return Share(c, c.Mean(x))
	case x.Rank() == 0:
		return refuse(c, "Mean", fmt.Errorf("%w: the input is already a scalar per device, "+
			"and a mean of means is not the batch's mean; use parallel.Mean in place of c.Mean", eager.ErrShape))
	case !x.DType().IsFloat():
		return refuse(c, "Mean", fmt.Errorf("%w: it takes floats, not %v", eager.ErrDType, x.DType()))
	}
	return c.Div(Sum(c, x), Count(c, x))
}

// Max returns the greatest element of all components, as a shared scalar.
func Max(c *eager.Context, x *eager.Tensor) *eager.Tensor {
	return batchExtreme(c, x, collective.Max, c.Max)
}

// Min returns the least element of all components, as a shared scalar.
func Min(c *eager.Context, x *eager.Tensor) *eager.Tensor {
	return batchExtreme(c, x, collective.Min, c.Min)
}

func batchExtreme(
	c *eager.Context, x *eager.Tensor, how collective.Op, reduce func(*eager.Tensor, ...int) *eager.Tensor,
) *eager.Tensor {
	if !x.IsParallel() || layout.ValueOf(x).Size() == 0 {
		return Share(c, reduce(x))
	}
	// One more element, which never wins, gives an empty component a result.
	padded := c.Concat(0, c.Flatten(c.ExpandDims(x, 0), 0), loser(x.DType(), how))
	best := c.Apply(extreme{Op: how}, reduce(padded))[0]
	return c.Apply(selection{WholeBatch: true}, best, x)[0]
}

// loser returns a vector with the value that every other beats or equals.
func loser(dtype eager.DType, how collective.Op) *eager.Tensor {
	end := 0
	if how == collective.Min {
		end = 1
	}
	switch dtype {
	case eager.Float32:
		return eager.FromSlice([]float32{float32(math.Inf(2*end - 1))})
	case eager.Int32:
		return eager.FromSlice([]int32{math.MinInt32, math.MaxInt32}[end:][:1])
	case eager.Int64:
		return eager.FromSlice([]int64{math.MinInt64, math.MaxInt64}[end:][:1])
	case eager.Uint8:
		return eager.FromSlice([]uint8{0, math.MaxUint8}[end:][:1])
	case eager.Bool:
		return eager.FromSlice([]bool{end == 1})
	}
	return eager.FromSlice([]float64{math.Inf(2*end - 1)})
}

// extreme is the minimum or maximum over devices. Its derivative is left to selection.
type extreme struct {
	op.Structural
	Op collective.Op
}

func (extreme) Name() string               { return "AllReduce" }
func (e extreme) Reduction() collective.Op { return e.Op }

func (extreme) VJP(*eager.Context, eager.Application, []*eager.Tensor) []*eager.Tensor {
	return []*eager.Tensor{nil}
}

func (extreme) JVP(*eager.Context, eager.Application, []*eager.Tensor) []*eager.Tensor {
	return []*eager.Tensor{nil}
}

// selection passes on its first input, an extreme of its second, and shares the
// gradient equally among the elements that tie for it, on whichever devices.
type selection struct {
	op.Structural
	WholeBatch bool
}

func (selection) Name() string   { return "Selection" }
func (selection) Passes(int) int { return 1 }

func (s selection) sum(c *eager.Context, x *eager.Tensor) *eager.Tensor {
	if s.WholeBatch {
		return Sum(c, x)
	}
	return AllReduce(c, x, collective.Sum)
}

func (s selection) shares(c *eager.Context, a eager.Application) *eager.Tensor {
	winners := c.Cast(c.Equal(a.In[1], a.In[0]), a.In[1].DType())
	return c.Div(winners, s.sum(c, winners))
}

func (s selection) VJP(c *eager.Context, a eager.Application, upstream []*eager.Tensor) []*eager.Tensor {
	return []*eager.Tensor{nil, c.Mul(s.shares(c, a), upstream[0])}
}

func (s selection) JVP(c *eager.Context, a eager.Application, tangents []*eager.Tensor) []*eager.Tensor {
	if tangents[1] == nil {
		return []*eager.Tensor{nil}
	}
	return []*eager.Tensor{s.sum(c, c.Mul(s.shares(c, a), tangents[1]))}
}
