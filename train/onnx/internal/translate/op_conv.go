package translate

import (
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
)

var (
	_ = define("Conv", 1, "xw?w", convAttributes, conv)
	_ = define("ConvTranspose", 1, "xw?w",
		windowAttributes+"kernel_shape:ints group:int output_padding:ints output_shape:ints", convTranspose)
)

// filter returns a convolution's filter, its window and its groups.
func (n *call) filter() (filter *value, taps []int, groups int) {
	filter, groups = n.in[1], n.integer("group", 1)
	filter.needRank("the filter", 3, array.MaxRank)
	taps = filter.shape[2:]
	declared := n.integers("kernel_shape")
	if declared != nil && !slices.Equal(declared, taps) || groups < 1 || filter.shape[0]%groups != 0 {
		failShape("the filter %v does not have the window %v and %d groups", filter.shape, declared, groups)
	}
	return filter, taps, groups
}

func (n *call) addBias(y *value) *value {
	if bias := n.input(2); bias != nil {
		if bias.size() != y.shape[1] {
			failShape("its bias %q is %v, for %d filters", n.node.Inputs[2], bias.shape, y.shape[1])
		}
		// On the tensor as the convolution gave it, so that the compiler can fuse them.
		if y.perm != nil && y.t.Shape()[y.t.Rank()-1] == y.shape[1] && y.perm[1] == y.t.Rank()-1 {
			return y.with(n.Add(y.t, n.plain(bias.reshaped(y.shape[1]))))
		}
		return n.binary(n.Add, y, perChannel(bias, y))
	}
	return y
}

func conv(n *call) *value {
	filter, taps, groups := n.filter()
	return n.addBias(n.convolve(n.in[0], filter, n.slides(n.in[0], taps), groups))
}

func (n *call) convolve(x, filter *value, slides []slide, groups int) *value {
	if len(slides) == 1 { // as a row, so that no reshape keeps the compiler from fusing a bias
		return n.planar(x, slides, func(t *eager.Tensor, row, columns slide) *eager.Tensor {
			return n.ConvND(t, n.ExpandDims(n.plain(filter), 2), convOptions([]slide{row, columns}, groups))
		})
	}
	return n.onImages(x, func(t *eager.Tensor) *eager.Tensor {
		return n.ConvND(t, n.plain(filter), convOptions(slides, groups))
	})
}

// convOptions leaves out any padding that is negative.
func convOptions(slides []slide, groups int) eager.ConvNDOptions {
	o := eager.ConvNDOptions{Groups: groups}
	for _, s := range slides {
		o.Stride, o.Dilation = append(o.Stride, s.stride), append(o.Dilation, s.dilation)
		o.Padding, o.PaddingAfter = append(o.Padding, max(s.before, 0)), append(o.PaddingAfter, max(s.after, 0))
	}
	return o
}

func convTranspose(n *call) *value {
	x := n.in[0]
	filter, taps, groups := n.filter()
	slides := n.declaredSlides(x, taps)
	extra, wanted := n.each("output_padding", len(slides), 0), n.integers("output_shape")
	if len(wanted) == x.rank() {
		wanted = wanted[2:]
	}
	if wanted != nil && len(wanted) != len(slides) {
		failShape("output_shape is %v for images of %v", wanted, x.shape)
	}
	// Here the padding is what is cut from the whole result, and is negative where zeros are added.
	for i := range slides {
		s := &slides[i]
		whole := (s.size-1)*s.stride + s.span()
		switch {
		case wanted != nil && wanted[i] > whole+extra[i] && !n.padsToSame():
			s.before, s.after = 0, whole+extra[i]-wanted[i]
		case wanted != nil:
			s.before, s.after = n.halves(whole + extra[i] - wanted[i])
		case n.padsToSame():
			s.before, s.after = n.halves(whole + extra[i] - s.size*s.stride)
		}
		s.after -= extra[i]
		s.out = whole - s.before - s.after
		if s.out < 1 || s.out > longestAxis || s.size < 1 {
			failShape("axis %d of the result would have %d elements", 2+i, s.out)
		}
	}
	return n.addBias(n.convolveTransposed(x, filter, slides, groups))
}

func (n *call) convolveTransposed(x, filter *value, slides []slide, groups int) *value {
	extra := make([]int, len(slides))
	for i, s := range slides {
		extra[i] = max(-s.after, 0)
	}
	y := n.onImages(x, func(t *eager.Tensor) *eager.Tensor {
		return n.ConvTransposeND(t, n.plain(filter), convOptions(slides, groups), extra...)
	})
	for i, s := range slides {
		y = n.bordered(y, 2+i, max(-s.before, 0), 0, nil)
	}
	return y
}

// margined adds zeros at each end of an axis or, for a negative margin, cuts that much off.
func (n *call) margined(x *value, axis, before, after int) *value {
	x = n.bordered(x, axis, max(before, 0), max(after, 0), nil)
	return n.sliced(x, axis, max(-before, 0), x.shape[axis]-max(-after, 0))
}
