package eager

import (
	"fmt"
	"slices"
)

// These make a model's arithmetic read as it does on paper. Each is a few other ops.

// Select returns x at one index of an axis, without that axis. A negative index counts from the
// end, so Select(x, 1, -1) is x[:, -1].
func (c *Context) Select(x *Tensor, axis, index int) *Tensor {
	size, err := sizeAlong(x, axis)
	if err == nil && (index < -size || index >= size) {
		err = fmt.Errorf("%w: axis %d has no index %d", ErrShape, axis, index)
	}
	if err != nil {
		return c.refuse("Select", err, x)
	}
	index = (index + size) % size
	return c.Squeeze(c.Slice(x, axis, index, index+1), axis)
}

// Chunk cuts x into so many equal parts along an axis, such as the queries, keys and values of
// one product. If it fails, each part carries the error.
func (c *Context) Chunk(x *Tensor, axis, parts int) []*Tensor {
	size, err := sizeAlong(x, axis)
	if err == nil && (parts < 1 || parts > max(size, 1) || size%parts != 0) {
		err = fmt.Errorf("%w: axis %d cannot be cut into %d equal parts", ErrShape, axis, parts)
	}
	if err != nil {
		const most = 1 << 10 // an absurd count must not exhaust the memory
		return slices.Repeat([]*Tensor{c.refuse("Chunk", err, x)}, min(max(parts, 1), most))
	}
	return c.Split(x, axis, slices.Repeat([]int{size / parts}, parts)...)
}

// SwapAxes exchanges two axes of x, which count from the end if they are negative.
func (c *Context) SwapAxes(x *Tensor, a, b int) *Tensor {
	rank := x.Rank()
	if min(a, b) < -rank || max(a, b) >= rank {
		return c.refuse("SwapAxes", fmt.Errorf("%w: there are no axes %d and %d", ErrShape, a, b), x)
	}
	order := make([]int, rank)
	for i := range order {
		order[i] = i
	}
	a, b = (a+rank)%rank, (b+rank)%rank
	order[a], order[b] = b, a
	return c.Transpose(x, order...)
}

// SubFrom returns f - x. For integers, f must be a value of their dtype.
func (c *Context) SubFrom(f float64, x *Tensor) *Tensor { return c.Sub(constantLike(x, f), x) }

// Reciprocal returns 1 / x.
func (c *Context) Reciprocal(x *Tensor) *Tensor {
	if x.Err() == nil && !x.DType().IsFloat() {
		return c.refuse("Reciprocal", fmt.Errorf("%w: it takes floats, not %v", ErrDType, x.DType()), x)
	}
	return c.Div(constantLike(x, 1), x)
}

// MaskedFill returns x with f wherever the mask is true.
func (c *Context) MaskedFill(x, mask *Tensor, f float64) *Tensor {
	return c.Where(mask, constantLike(x, f), x)
}

// sizeAlong returns the size of an axis, which must be known and the same on every device.
func sizeAlong(x *Tensor, axis int) (int, error) {
	shape := x.spec().Shape
	if axis < -len(shape) || axis >= len(shape) {
		return 0, fmt.Errorf("%w: there is no axis %d", ErrShape, axis)
	}
	size := shape[(axis+len(shape))%len(shape)]
	if size < 0 {
		return 0, fmt.Errorf("%w: the size of axis %d is not known, or differs between devices", ErrShape, axis)
	}
	return size, nil
}
