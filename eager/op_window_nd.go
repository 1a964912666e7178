package eager

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
)

// Windows slide here along any number of axes, of x [batch, ..., channels]. The kernels take two, so one
// axis is taken as a row, and of three or more the first joins the batch.

// slide is a window's geometry along one axis.
type slide struct {
	size, taps, stride, dilation int
	before, after                int // the padding
	out                          int // the window's places
}

func (s slide) span() int { return (s.taps-1)*s.dilation + 1 }

// place returns where a tap of a window lies, which may be in the padding or past it.
func (s slide) place(window, tap int) int { return window*s.stride + tap*s.dilation - s.before }

// asRow is the first axis of images that have only one.
var asRow = slide{size: 1, taps: 1, stride: 1, dilation: 1, out: 1}

// slidesOver checks the options of a window. A stride that is left out is 0.
func slidesOver(x, taps, stride, dilation, before, after []int) ([]slide, error) {
	const longest = 1 << 24
	if len(taps) == 0 || len(x) != len(taps)+2 || slices.Min(x[1:]) < 0 || slices.Min(taps) < 1 {
		return nil, fmt.Errorf("%w: a window of %v needs [batch, ..., channels] with as many axes between, "+
			"each of one size", ErrShape, taps)
	}
	if after == nil {
		after = before
	}
	lists := [][]int{taps, stride, dilation, before, after}
	for i, list := range lists {
		if list == nil {
			lists[i] = make([]int, len(taps))
		} else if len(list) != len(taps) || slices.Min(list) < 0 || slices.Max(list) > longest {
			return nil, fmt.Errorf("%w: each option needs %d numbers from 0 to %d, and one is %v",
				ErrValue, len(taps), longest, list)
		}
	}
	slides := make([]slide, len(taps))
	for i := range slides {
		slides[i] = slide{x[1+i], taps[i], lists[1][i], cmp.Or(lists[2][i], 1), lists[3][i], lists[4][i], 0}
	}
	return slides, nil
}

// count sets how many places the window has. With ceil, the last may reach past the padding.
func (s *slide) count(ceil bool) error {
	slack := s.before + s.size + s.after - s.span()
	if ceil {
		slack += s.stride - 1
	}
	if slack < 0 {
		return fmt.Errorf("%w: the window spans %d elements, and an axis has %d with its padding",
			ErrShape, s.span(), s.before+s.size+s.after)
	}
	s.out = slack/s.stride + 1
	if ceil && s.place(s.out-1, 0) >= s.size {
		s.out-- // the last window must start in the image
	}
	return nil
}

// byPlanes applies f to x with its second axis moved into the batch.
func (c *Context) byPlanes(x *Tensor, f func(planes *Tensor) *Tensor) *Tensor {
	shape := x.Shape()
	if shape == nil {
		return x
	}
	y := f(c.Reshape(x, slices.Concat([]int{array.Size(shape[:2])}, shape[2:])...))
	if y.Err() != nil {
		return y
	}
	return c.Reshape(y, slices.Concat(shape[:2], y.Shape()[1:])...)
}

// margined adds so many of v at each end of an axis or, for a negative margin, cuts that much off.
func (c *Context) margined(x *Tensor, axis, before, after int, v float64) *Tensor {
	switch {
	case before <= 0 && after <= 0:
	case v == 0:
		x = c.Pad(x, axis, max(before, 0), max(after, 0))
	default:
		x = c.PadValue(x, axis, max(before, 0), max(after, 0), v)
	}
	if x.Err() != nil || before >= 0 && after >= 0 {
		return x
	}
	return c.Slice(x, axis, max(-before, 0), x.Shape()[axis]-max(-after, 0))
}

// ConvNDOptions are [ConvOptions] for any number of axes. Each list has a number for each axis, or is nil.
type ConvNDOptions struct {
	Stride, Padding, Dilation []int
	PaddingAfter              []int // at the far end of each axis, if that is not Padding
	Groups                    int
}

func (o ConvNDOptions) slides(x, filter *Tensor) ([]slide, error) {
	taps := filter.Shape()[min(2, len(filter.Shape())):]
	slides, err := slidesOver(x.Shape(), taps, o.Stride, o.Dilation, o.Padding, o.PaddingAfter)
	for i := range slides {
		slides[i].stride = cmp.Or(slides[i].stride, 1)
	}
	return slides, err
}

func planarOptions(slides []slide, groups int) ConvOptions {
	rows, columns := slides[0], slides[1]
	return ConvOptions{
		Stride: [2]int{rows.stride, columns.stride}, Padding: [2]int{rows.before, columns.before},
		Dilation: [2]int{rows.dilation, columns.dilation}, Groups: groups,
	}
}

// ConvND is [Context.Conv2D] for x [batch, ..., channels] and a filter [filters, channels/Groups, ...],
// with any number of axes for the dots, such as the three of a volume.
func (c *Context) ConvND(x, filter *Tensor, o ConvNDOptions) *Tensor {
	slides, err := o.slides(x, filter)
	for i := range slides {
		err = cmp.Or(err, slides[i].count(false))
	}
	if err != nil {
		return c.refuse("ConvND", err, x, filter)
	}
	for i := range slides { // the kernels pad only their own two axes, and both ends alike
		s, both := &slides[i], min(slides[i].before, slides[i].after)
		if len(slides)-i > 2 {
			both = 0
		}
		x = c.margined(x, 1+i, s.before-both, s.after-both, 0)
		s.before, s.after = both, both
	}
	return c.convolve(x, filter, slides, o.Groups)
}

// convolve adds up a convolution for each tap of the first axis, if there are more than two.
func (c *Context) convolve(x, filter *Tensor, slides []slide, groups int) (sum *Tensor) {
	switch len(slides) {
	case 1:
		return c.Squeeze(c.convolve(c.ExpandDims(x, 1), c.ExpandDims(filter, 2), []slide{asRow, slides[0]}, groups), 1)
	case 2:
		return c.Conv2D(x, filter, planarOptions(slides, groups))
	}
	depth := slides[0]
	for tap := range depth.taps {
		met := c.StridedSlice(x, 1, depth.place(0, tap), depth.place(depth.out-1, tap)+1, depth.stride)
		sum = c.sumOf(sum, c.byPlanes(met, func(planes *Tensor) *Tensor {
			return c.convolve(planes, c.Select(filter, 2, tap), slides[1:], groups)
		}))
	}
	return sum
}

// ConvTransposeND is [Context.ConvTranspose2D] for the tensors of [Context.ConvND]. The extra pixels, if
// given, are added at the far end of each axis.
func (c *Context) ConvTransposeND(x, filter *Tensor, o ConvNDOptions, extra ...int) *Tensor {
	slides, err := o.slides(x, filter)
	if len(extra) > 0 && (len(extra) != len(slides) || slices.Min(extra) < 0 || slices.Max(extra) > math.MaxInt32) {
		err = cmp.Or(err, fmt.Errorf("%w: %v is not a count of extra pixels for each axis", ErrValue, extra))
	}
	for i := 0; err == nil && i < len(slides); i++ {
		// Here the padding is what is cut from the whole result, and is negative where zeros are added.
		s := &slides[i]
		if len(extra) > 0 {
			s.after -= extra[i]
		}
		if s.size < 1 || (s.size-1)*s.stride+s.span() <= s.before+s.after {
			err = fmt.Errorf("%w: axis %d of the result would be empty", ErrShape, 1+i)
		}
	}
	if err != nil {
		return c.refuse("ConvTransposeND", err, x, filter)
	}
	return c.spread(x, filter, slides, o.Groups)
}

func (c *Context) spread(x, filter *Tensor, slides []slide, groups int) *Tensor {
	switch len(slides) {
	case 1:
		return c.Squeeze(c.spread(c.ExpandDims(x, 1), c.ExpandDims(filter, 2), []slide{asRow, slides[0]}, groups), 1)
	case 2:
		// The op cuts the same from both ends, and then adds less than a stride. Anything else is done after it.
		direct := slices.Clone(slides)
		for i, s := range slides {
			if more := s.before - s.after; more < 0 || more >= s.stride {
				direct[i].before, direct[i].after = 0, 0
			}
		}
		y := c.ConvTranspose2D(x, filter, planarOptions(direct, groups),
			[2]int{direct[0].before - direct[0].after, direct[1].before - direct[1].after})
		for i, s := range slides {
			y = c.margined(y, 1+i, direct[i].before-s.before, direct[i].after-s.after, 0)
		}
		return y
	}
	// Each plane is convolved with each tap of the first axis, and the results are added where they land.
	depth := slides[0]
	var sum *Tensor
	for tap := range depth.taps {
		part := c.byPlanes(x, func(planes *Tensor) *Tensor {
			return c.spread(planes, c.Select(filter, 2, tap), slides[1:], groups)
		})
		if sum == nil {
			sum = c.Pad(c.Slice(c.StopGradient(part), 1, 0, 0), 1, 0, (depth.size-1)*depth.stride+depth.span())
		}
		first := tap * depth.dilation
		places := c.Range(Int64, float64(first), float64(first+depth.size*depth.stride), float64(depth.stride))
		sum = c.ScatterAdd(sum, places, part, 1)
	}
	return c.margined(sum, 1, -depth.before, -depth.after, 0)
}

// PoolNDOptions are [PoolOptions] for any number of axes. Each list has a number for each axis, or is nil.
type PoolNDOptions struct {
	Window, Stride, Padding, Dilation []int
	PaddingAfter                      []int // at the far end of each axis, if that is not Padding
	// CeilMode also takes a last window that reaches past the padding, if it begins within x.
	CeilMode bool
	// SkipPadding leaves the padding out of a mean: PyTorch's count_include_pad=False.
	SkipPadding bool
}

func (o PoolNDOptions) slides(x *Tensor) ([]slide, error) {
	const mostTaps = 1 << 24 // which bounds the tables
	slides, err := slidesOver(x.Shape(), o.Window, o.Stride, o.Dilation, o.Padding, o.PaddingAfter)
	for i := range slides {
		s := &slides[i]
		s.stride = cmp.Or(s.stride, s.taps)
		err = cmp.Or(err, floatTypes.check(x.DType()), s.count(o.CeilMode))
		if err == nil && s.out > mostTaps/s.taps {
			err = fmt.Errorf("%w: the windows of an axis have over %d taps in all", ErrTooLarge, mostTaps)
		}
	}
	return slides, err
}

// MaxPoolND is [Context.MaxPool2D] for x [batch, ..., channels], with any number of axes for the dots.
func (c *Context) MaxPoolND(x *Tensor, o PoolNDOptions) *Tensor {
	slides, err := o.slides(x)
	if err != nil {
		return c.refuse("MaxPoolND", err, x)
	}
	return c.pool(x, slides, math.Inf(-1), c.MaxPool2D)
}

// AvgPoolND is [Context.MaxPoolND] for the mean.
func (c *Context) AvgPoolND(x *Tensor, o PoolNDOptions) *Tensor {
	slides, err := o.slides(x)
	if err != nil {
		return c.refuse("AvgPoolND", err, x)
	}
	y := c.pool(x, slides, 0, c.AvgPool2D)
	for i, s := range slides { // the kernel divides by all the taps, and not by those that count
		lo, hi := -s.before, s.size+s.after
		if o.SkipPadding {
			lo, hi = 0, s.size
		}
		if s.place(0, 0) >= lo && s.place(s.out-1, s.taps-1) < hi {
			continue
		}
		factors := make([]float64, s.out)
		for window := range factors {
			counted := 0
			for tap := range s.taps {
				if place := s.place(window, tap); place >= lo && place < hi {
					counted++
				}
			}
			factors[window] = float64(s.taps) / float64(counted)
		}
		shape := array.WithDim(slices.Repeat([]int{1}, len(slides)+1-i), 0, s.out)
		y = c.Mul(y, c.Cast(FromSlice(factors, shape...), x.DType()))
	}
	return y
}

// pool first does what the kernels cannot: it pads with the fill, and lays dilated windows side by side.
func (c *Context) pool(x *Tensor, slides []slide, fill float64, kernel func(*Tensor, PoolOptions) *Tensor) *Tensor {
	slides = slices.Clone(slides)
	for i, s := range slides {
		slack := s.size + 2*s.before - s.taps
		if s.dilation == 1 && s.before <= s.taps/2 && slack >= 0 && s.out == slack/s.stride+1 {
			continue
		}
		x, s.before = c.margined(x, 1+i, s.before, s.place(s.out-1, s.taps-1)+1-s.size, fill), 0
		if s.dilation > 1 {
			places := make([]int64, s.out*s.taps)
			for j := range places {
				places[j] = int64(s.place(j/s.taps, j%s.taps))
			}
			x, s.stride = c.Gather(x, FromSlice(places), 1+i), s.taps
		}
		slides[i] = s
	}
	return c.poolEvenly(x, slides, kernel)
}

func (c *Context) poolEvenly(x *Tensor, slides []slide, kernel func(*Tensor, PoolOptions) *Tensor) *Tensor {
	planar := func(x *Tensor, rows, columns slide) *Tensor {
		return kernel(x, PoolOptions{
			Window: [2]int{rows.taps, columns.taps}, Stride: [2]int{rows.stride, columns.stride},
			Padding: [2]int{rows.before, columns.before},
		})
	}
	if slices.ContainsFunc(slides[1:], func(s slide) bool { return s.taps > 1 || s.stride > 1 }) {
		if len(slides) == 2 {
			return planar(x, slides[0], slides[1])
		}
		// Each plane, and then across the planes, so that the first of equal elements still wins.
		x = c.byPlanes(x, func(planes *Tensor) *Tensor { return c.poolEvenly(planes, slides[1:], kernel) })
	}
	if x.Err() != nil {
		return x
	}
	// The axes that the window does not move along join the channels, which fills the kernels' vectors.
	y := c.Squeeze(planar(c.ExpandDims(c.Flatten(x, 2), 1), asRow, slides[0]), 1)
	if len(slides) == 1 {
		return y
	}
	return c.Reshape(y, array.WithDim(x.Shape(), 1, slides[0].out)...)
}
