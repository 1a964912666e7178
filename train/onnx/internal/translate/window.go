package translate

import (
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
)

// Convolutions and pools slide a window along the spatial axes, which follow the batch and the channels.

const windowAttributes = "auto_pad:NOTSET|SAME_UPPER|SAME_LOWER|VALID pads:ints strides:ints dilations:ints "

// slide is the geometry along one axis.
type slide struct {
	size, taps, stride, dilation int
	before, after                int // the padding
	out                          int // the window's places
}

func (s slide) span() int { return (s.taps-1)*s.dilation + 1 }

// place returns where a tap of a window lies, which may be in the padding or, in ceil mode, past it.
func (s slide) place(window, tap int) int { return window*s.stride + tap*s.dilation - s.before }

// declaredSlides reads the attributes for a window of these sizes.
func (n *call) declaredSlides(x *value, taps []int) []slide {
	count := x.rank() - 2
	if count < 1 || len(taps) != count || slices.Min(taps) < 1 || slices.Max(taps) > longestAxis {
		failShape("a window of %v does not fit images of %v", taps, x.shape)
	}
	strides, dilations, pads := n.each("strides", count, 1), n.each("dilations", count, 1), n.each("pads", 2*count, 0)
	slides := make([]slide, count)
	for i := range slides {
		slides[i] = slide{size: x.shape[2+i], taps: taps[i], stride: strides[i], dilation: dilations[i]}
		if n.text("auto_pad", "NOTSET") == "NOTSET" {
			slides[i].before, slides[i].after = pads[i], pads[count+i]
		}
	}
	return slides
}

// slides is declaredSlides with the automatic padding and the size of the result.
func (n *call) slides(x *value, taps []int) []slide {
	slides := n.declaredSlides(x, taps)
	for i := range slides {
		s := &slides[i]
		if n.padsToSame() {
			s.before, s.after = n.halves(max(((s.size+s.stride-1)/s.stride-1)*s.stride+s.span()-s.size, 0))
		}
		slack := s.before + s.size + s.after - s.span()
		if n.flag("ceil_mode") && n.text("auto_pad", "NOTSET") == "NOTSET" {
			slack += s.stride - 1
		}
		if slack < 0 {
			failShape("the window spans %d elements, and axis %d of %v has %d with its padding", s.span(), 2+i,
				x.shape, s.before+s.size+s.after)
		}
		s.out = slack/s.stride + 1
		if n.flag("ceil_mode") && s.place(s.out-1, 0) >= s.size {
			s.out-- // the last window must start in the image
		}
	}
	return slides
}

func (n *call) padsToSame() bool {
	mode := n.text("auto_pad", "NOTSET")
	return mode == "SAME_UPPER" || mode == "SAME_LOWER"
}

// halves divides padding between the two ends. SAME_UPPER puts the odd element last.
func (n *call) halves(total int) (before, after int) {
	if half := total >> 1; n.text("auto_pad", "NOTSET") != "SAME_UPPER" {
		return total - half, half
	}
	return total >> 1, total - total>>1
}

// channelsLast is the layout in which pdev's ops take images.
func channelsLast(rank int) []int { return slices.Insert(upTo(rank-1), 1, rank-1) }

// onImages applies an op that takes and gives images in that layout.
func (n *call) onImages(x *value, apply func(images *eager.Tensor) *eager.Tensor) *value {
	return permuted(apply(n.arranged(x, channelsLast(x.rank()))), channelsLast(x.rank()))
}

// planar applies an op on NHWC images to images with one or two spatial axes. One is taken as a row.
func (n *call) planar(x *value, slides []slide,
	apply func(images *eager.Tensor, rows, columns slide) *eager.Tensor) *value {
	t := n.arranged(x, channelsLast(x.rank()))
	if len(slides) == 2 {
		return permuted(apply(t, slides[0], slides[1]), channelsLast(4))
	}
	row := slide{size: 1, taps: 1, stride: 1, dilation: 1, out: 1}
	return permuted(apply(n.ExpandDims(t, 1), row, slides[0]), channelsLast(4)).unmerged(2)
}

// perChannel returns a vector in the shape that broadcasts along the channels of x.
func perChannel(vector, x *value) *value {
	return vector.reshaped(alongAxis(x.shape[1], 1, x.rank())...)
}

// blend replaces an axis with sums of its elements. The tables have a row for each sum.
func (n *call) blend(x *value, axis int, places *eager.Tensor, weights []float64) *value {
	factors := n.host.Cast(eager.FromSlice(weights, check(places).Shape()...), x.dtype())
	return n.along(x, axis, func(t *eager.Tensor, axis int) *eager.Tensor {
		return n.WeightedGather(t, places, factors, axis)
	})
}

// tableSize returns the size of a table that is made while tracing.
func tableSize(sizes ...int) int {
	const most = 1 << 23
	if err := array.CheckKnown(eager.Spec{DType: eager.Int64, Shape: sizes}); err != nil || array.Size(sizes) > most {
		failShape("it needs a table of %v places, and the limit is %d", sizes, most)
	}
	return array.Size(sizes)
}
