package translate

import (
	"slices"

	"github.com/pdev/pdev/eager"
)

var (
	_ = defineMany("MaxPool", 1, "x", windowAttributes+"kernel_shape:ints! ceil_mode:int storage_order:int", maxPool)
	_ = define("AveragePool", 1, "x", windowAttributes+"kernel_shape:ints! ceil_mode:int count_include_pad:int",
		averagePool)
)

func (n *call) poolOptions(slides []slide) eager.PoolNDOptions {
	o := convOptions(slides, 0)
	return eager.PoolNDOptions{
		Window: n.integers("kernel_shape"), Stride: o.Stride, Dilation: o.Dilation,
		Padding: o.Padding, PaddingAfter: o.PaddingAfter, SkipPadding: !n.flag("count_include_pad"),
		CeilMode: n.flag("ceil_mode") && n.text("auto_pad", "NOTSET") == "NOTSET",
	}
}

func maxPool(n *call) []*value {
	x := n.in[0]
	slides := n.slides(x, n.integers("kernel_shape"))
	if !x.dtype().IsFloat() || n.wants(1) {
		return n.maxPoolByTable(x, slides)
	}
	return []*value{n.onImages(x, func(t *eager.Tensor) *eager.Tensor { return n.MaxPoolND(t, n.poolOptions(slides)) })}
}

// maxPoolByTable gathers every window, and also gives the place of its greatest element.
func (n *call) maxPoolByTable(x *value, slides []slide) []*value {
	// A tap in the padding repeats the nearest tap of its window that is not.
	count := len(slides)
	byRows, byColumns := eager.Scalar[int64](0), eager.Scalar[int64](0)
	shape, windows, taps, pixels := slices.Clone(x.shape[:2]), 1, 1, 1
	for i, s := range slides {
		places := make([]int, 0, tableSize(s.out, s.taps))
		for window := range s.out {
			first, last := max(0, (s.dilation-1-s.place(window, 0))/s.dilation),
				min(s.taps-1, (s.size-1-s.place(window, 0))/s.dilation)
			for tap := range s.taps {
				places = append(places, s.place(window, min(max(tap, first), last)))
			}
		}
		table := alongAxis(s.out, i, 2*count)
		table[count+i] = s.taps
		along := n.checked(indices(places, table...), s.size)
		byRows, byColumns = n.Add(n.Scale(byRows, float64(s.size)), along),
			n.Add(byColumns, n.Scale(along, float64(pixels)))
		shape, windows, taps, pixels = append(shape, s.out), windows*s.out, taps*s.taps, pixels*s.size
	}
	images := x.merged(2, x.rank())
	best := n.ArgMax(n.Gather(n.plain(images), n.Reshape(byRows, windows, taps), 2), -1)
	best = n.Add(best, n.Scale(n.positions(windows, 0, 1), float64(taps)))
	placeIn := func(table *eager.Tensor) *eager.Tensor { return n.Gather(n.Reshape(table, windows*taps), best, 0) }
	y := newValue(n.takeAlong(images, placeIn(byRows), 2)).reshaped(shape...)
	if n.flag("storage_order") {
		byRows = byColumns
	}
	planes := n.Reshape(n.positions(shape[0]*shape[1], 0, 1), shape[0], shape[1], 1)
	return []*value{y, newValue(n.Add(placeIn(byRows), n.Scale(planes, float64(pixels)))).reshaped(shape...)}
}

func averagePool(n *call) *value {
	o := n.poolOptions(n.slides(n.in[0], n.integers("kernel_shape")))
	return n.onImages(n.in[0], func(t *eager.Tensor) *eager.Tensor { return n.AvgPoolND(t, o) })
}
