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
	slides = slices.Clone(slides)
	for i := range slides {
		s, both := &slides[i], min(slides[i].before, slides[i].after)
		if len(slides)-i > 2 {
			both = 0
		}
		x = n.bordered(x, 2+i, s.before-both, s.after-both, nil)
		s.before, s.after = both, both
	}
	if len(slides) > 2 {
		return n.convolveByPlanes(x, filter, slides, groups)
	}
	return n.planar(x, slides, func(images *eager.Tensor, rows, columns slide) *eager.Tensor {
		return n.Conv2D(images, n.planarFilter(filter, rows, columns), convOptions(rows, columns, groups))
	})
}

func (n *call) planarFilter(filter *value, rows, columns slide) *eager.Tensor {
	return n.plain(filter.reshaped(filter.shape[0], filter.shape[1], rows.taps, columns.taps))
}

func convOptions(rows, columns slide, groups int) eager.ConvOptions {
	return eager.ConvOptions{
		Stride: [2]int{rows.stride, columns.stride}, Padding: [2]int{rows.before, columns.before},
		Dilation: [2]int{rows.dilation, columns.dilation}, Groups: groups,
	}
}

// convolveByPlanes moves the first spatial axis into the batch, and adds up a convolution for each of its taps.
func (n *call) convolveByPlanes(x, filter *value, slides []slide, groups int) (sum *value) {
	depth, x := slides[0], n.inChannelsLast(x) // once for all the taps
	for tap := range depth.taps {
		first := tap * depth.dilation
		met := n.picked(x, 2,
			n.Range(eager.Int64, float64(first), float64(first+depth.out*depth.stride), float64(depth.stride)))
		y := n.convolve(n.planes(met), n.sliced(filter, 2, tap, tap+1).unmerged(2), slides[1:], groups)
		if sum != nil {
			y = n.binary(n.Add, sum, y)
		}
		sum = y
	}
	return n.stacked(sum, x.shape[0], depth.out)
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
	if len(slides) > 2 {
		return n.spreadPlanes(x, filter, slides, groups)
	}
	// The op cuts the same from both ends, and then adds less than a stride. Anything else is done after it.
	direct := slices.Clone(slides)
	for i, s := range slides {
		if more := s.before - s.after; s.before < 0 || more < 0 || more >= s.stride {
			direct[i].before, direct[i].after = 0, 0
		}
	}
	y := n.planar(x, direct, func(images *eager.Tensor, rows, columns slide) *eager.Tensor {
		return n.ConvTranspose2D(images, n.planarFilter(filter, rows, columns), convOptions(rows, columns, groups),
			[2]int{rows.before - rows.after, columns.before - columns.after})
	})
	for i, s := range slides {
		y = n.margined(y, 2+i, direct[i].before-s.before, direct[i].after-s.after)
	}
	return y
}

// margined adds zeros at each end of an axis or, for a negative margin, cuts that much off.
func (n *call) margined(x *value, axis, before, after int) *value {
	x = n.bordered(x, axis, max(before, 0), max(after, 0), nil)
	return n.sliced(x, axis, max(-before, 0), x.shape[axis]-max(-after, 0))
}

// spreadPlanes convolves each plane of the first spatial axis with each of its taps, and adds the
// results where they land.
func (n *call) spreadPlanes(x, filter *value, slides []slide, groups int) *value {
	depth := slides[0]
	planes, places := n.planes(n.inChannelsLast(x)), make([]int, 0, tableSize(depth.taps, depth.size))
	parts := make([]*value, depth.taps)
	for tap := range parts {
		parts[tap] = n.stacked(n.convolveTransposed(planes, n.sliced(filter, 2, tap, tap+1).unmerged(2), slides[1:],
			groups), x.shape[0], depth.size)
		for plane := range depth.size {
			places = append(places, plane*depth.stride+tap*depth.dilation)
		}
	}
	whole := n.along(n.joined(2, parts...), 2, func(t *eager.Tensor, axis int) *eager.Tensor {
		zeros := n.Fill(t.DType(), 0, array.WithDim(t.Shape(), axis, slices.Max(places)+1)...)
		return n.ScatterAdd(zeros, indices(places), t, axis)
	})
	return n.margined(whole, 2, -depth.before, -depth.after)
}
