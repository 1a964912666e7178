package eager

import "fmt"

// GroupNorm gives each row of x [batch, ..., channels] mean 0 and variance 1 in each of so many groups of
// neighbouring channels, and then scales and shifts each channel. The gain and the bias are [channels].
func (c *Context) GroupNorm(x, gain, bias *Tensor, groups int, eps float64) *Tensor {
	shape, last := x.Shape(), x.Rank()-1
	if last < 1 || x.Err() != nil || groups < 1 || shape[last] < 1 || shape[last]%groups != 0 {
		return c.refuse("GroupNorm", fmt.Errorf("%w: it takes [batch, ..., channels] with channels that fill %d groups",
			ErrShape, groups), x, gain, bias)
	}
	if last == 1 {
		return c.Squeeze(c.GroupNorm(c.ExpandDims(x, 1), gain, bias, groups, eps), 1)
	}
	// The channels' statistics take the one pass over x, and those of a group follow from them.
	mean, variance, _ := c.Moments(x, 1, last)
	ofGroup := func(t *Tensor) *Tensor {
		t = c.Reshape(t, -1, groups, shape[last]/groups)
		return c.Flatten(c.BroadcastLike(c.Reduce(t, ReduceMean, true, 2), t), 1)
	}
	centre := ofGroup(mean)
	scale := c.Mul(gain, c.Rsqrt(c.AddScalar(ofGroup(c.Add(variance, c.Square(c.Sub(mean, centre)))), eps)))
	return c.Normalize(x, centre, scale, c.BroadcastLike(bias, centre), 1, last)
}
