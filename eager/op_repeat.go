package eager

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
)

// These ops repeat or rearrange elements. Each is a broadcast or a transpose between two reshapes.

// Tile repeats all of x so many times along each axis. The counts belong to the last axes, and
// more counts than axes add axes in front.
func (c *Context) Tile(x *Tensor, times ...int) *Tensor {
	if len(times) > array.MaxRank {
		return c.refuse("Tile", fmt.Errorf("%w: it has counts for %d axes", ErrShape, len(times)), x)
	}
	for x.Err() == nil && x.Rank() < len(times) {
		x = c.ExpandDims(x, 0)
	}
	return c.repeat("Tile", x, x.Rank()-len(times), times, 0)
}

// RepeatInterleave repeats each slice of x along the axis so many times, before the next.
func (c *Context) RepeatInterleave(x *Tensor, axis, times int) *Tensor {
	axis, err := array.Axis(axis, x.Rank())
	if err != nil {
		return c.refuse("RepeatInterleave", err, x)
	}
	return c.repeat("RepeatInterleave", x, axis, []int{times}, 1)
}

// repeat broadcasts along a new axis for each count, from the first axis on. That lies before the axis that
// it repeats, or with an offset of 1 after it.
func (c *Context) repeat(name string, x *Tensor, first int, times []int, offset int) *Tensor {
	if x.Err() != nil || len(times) > 0 && slices.Min(times) < 0 {
		return c.refuse(name, fmt.Errorf("%w: the counts %v are negative", ErrShape, times), x)
	}
	shape, wide := x.Shape(), slices.Repeat([]int{-1}, x.Rank())
	for i, count := range slices.Backward(times) {
		if axis := first + i; count != 1 {
			x, wide = c.ExpandDims(x, axis+offset), slices.Insert(wide, axis+offset, count)
			shape[axis] = array.Size([]int{shape[axis], count})
		}
	}
	return c.Reshape(c.BroadcastTo(x, wide...), shape...)
}

// PixelShuffle turns NHWC images [n, h, w, c·side²] into [n, h·side, w·side, c], with the channels in PyTorch's order.
func (c *Context) PixelShuffle(x *Tensor, side int) *Tensor {
	s := x.Shape()
	if len(s) != 4 || min(s[1], s[2], s[3]) < 0 || side < 1 || s[3]%side != 0 || s[3]/side%side != 0 {
		return c.refuse("PixelShuffle",
			fmt.Errorf("%w: it takes images whose channels fill squares with a side of %d", ErrShape, side), x)
	}
	blocks := c.Reshape(x, s[0], s[1], s[2], s[3]/side/side, side, side)
	return c.Reshape(c.Transpose(blocks, 0, 1, 4, 2, 5, 3), s[0], s[1]*side, s[2]*side, s[3]/side/side)
}

// PixelUnshuffle undoes [Context.PixelShuffle].
func (c *Context) PixelUnshuffle(x *Tensor, side int) *Tensor {
	s := x.Shape()
	if len(s) != 4 || min(s[1], s[2], s[3]) < 0 || side < 1 || s[1]%side != 0 || s[2]%side != 0 {
		return c.refuse("PixelUnshuffle",
			fmt.Errorf("%w: it takes images whose sides are multiples of %d", ErrShape, side), x)
	}
	blocks := c.Reshape(x, s[0], s[1]/side, side, s[2]/side, side, s[3])
	return c.Reshape(c.Transpose(blocks, 0, 1, 3, 5, 2, 4), s[0], s[1]/side, s[2]/side, s[3]*side*side)
}
