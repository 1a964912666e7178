package eager

import "fmt"

// LocalResponseNorm divides each element of x [..., channels] by (k + alpha·m)^beta, where m is the mean square
// of the size channels around it. Those beyond the ends count as zeros, and an even size has one more
// before than after. PyTorch's defaults are 1e-4, 0.75 and 1.
func (c *Context) LocalResponseNorm(x *Tensor, size int, alpha, beta, k float64) *Tensor {
	channels, err := sizeAlong(x, -1)
	if err == nil {
		err = floatTypes.check(x.DType())
	}
	if err == nil && size < 1 {
		err = fmt.Errorf("%w: the size is %d, and must be positive", ErrValue, size)
	}
	if err != nil {
		return c.refuse("LocalResponseNorm", err, x)
	}
	before, after := min(size/2, channels), min((size-1)/2, channels)
	squares := c.Pad(c.Square(x), -1, before, after)
	var sum *Tensor
	for first := range before + 1 + after {
		sum = c.sumOf(sum, c.Slice(squares, -1, first, first+channels))
	}
	return c.Mul(x, c.Pow(c.AddScalar(c.Scale(sum, alpha/float64(size)), k), constantLike(x, -beta)))
}
