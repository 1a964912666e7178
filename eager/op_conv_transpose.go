package eager

import (
	"cmp"
	"fmt"
	"math"
)

// ConvTranspose2D is the transpose of [Context.Conv2D] with the same filter and options: it
// spreads each pixel of x [batch, height, width, filters] over a window, and gives
// [batch, height', width', channels]. Along each axis,
// size' = (size-1)·Stride - 2·Padding + Dilation·(taps-1) + 1 + extra. The extra pixels,
// PyTorch's output_padding, are fewer than the stride or the dilation.
func (c *Context) ConvTranspose2D(x, filter *Tensor, o ConvOptions, extra [2]int) *Tensor {
	if err := firstError([]*Tensor{x, filter}); err != nil {
		return Fail(err)
	}
	sides, err := o.transposedSides(x.Shape(), filter.Shape(), extra)
	if err != nil {
		return c.refuse("ConvTranspose2D", err, x, filter)
	}
	// The result is the input gradient of a convolution. One element of x, broadcast, gives that op its shape.
	corner := c.StopGradient(x)
	for axis := 1; axis < 4; axis++ {
		corner = c.Slice(corner, axis, 0, 1)
	}
	// If the extra pixels amount to a stride, that convolution has more places than x, so x is padded to match.
	for axis, n := range extra {
		if more := n / cmp.Or(o.Stride[axis], 1); more > 0 {
			x = c.Pad(x, 1+axis, 0, more)
		}
	}
	channels := filter.Shape()[1] * cmp.Or(o.Groups, 1)
	return c.convInputGrad(o, x, filter, c.BroadcastTo(corner, -1, sides[0], sides[1], channels))
}

func (o ConvOptions) transposedSides(x, filter []int, extra [2]int) (sides [2]int, err error) {
	if len(x) != 4 || len(filter) != 4 || x[3] != filter[0] ||
		min(x[1], x[2], x[3], filter[1], filter[2], filter[3]) < 1 {
		return sides, fmt.Errorf("%w: it takes images [batch, height, width, filters] and a filter "+
			"[filters, channels/groups, rows, columns], with no empty axis but the batch", ErrShape)
	}
	if o.Groups < 0 || o.Groups > filter[0] {
		return sides, fmt.Errorf("%w: the number of groups is %d", ErrValue, o.Groups)
	}
	for axis := range sides {
		stride, padding, dilation := cmp.Or(o.Stride[axis], 1), o.Padding[axis], cmp.Or(o.Dilation[axis], 1)
		if min(stride, padding, dilation) < 0 || max(stride, padding, dilation) > math.MaxInt32 {
			return sides, fmt.Errorf("%w: the stride %v, padding %v or dilation %v is out of range",
				ErrValue, o.Stride, o.Padding, o.Dilation)
		}
		if extra[axis] < 0 || extra[axis] >= max(stride, dilation) {
			return sides, fmt.Errorf("%w: the output padding %v must be less than the stride or the dilation, "+
				"and not negative", ErrValue, extra)
		}
		sides[axis] = (x[1+axis]-1)*stride - 2*padding + dilation*(filter[2+axis]-1) + 1 + extra[axis]
		if sides[axis] < 1 {
			return sides, fmt.Errorf("%w: the padding %v leaves no pixel", ErrShape, o.Padding)
		}
	}
	return sides, nil
}
