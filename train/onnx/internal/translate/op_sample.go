package translate

import (
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
)

// These ops read images between their pixels. The images have gradients, and so do the coordinates
// of all but RoiAlign.

const gridAttributes = "align_corners:int padding_mode:zeros|border|reflection "

var (
	_ = define("GridSample", 16, "xx", gridAttributes+"mode:bilinear|nearest|bicubic", gridSample)
	_ = define("GridSample", 20, "xx", gridAttributes+"mode:linear|nearest|cubic", gridSample)
	_ = define(microsoft+"GridSample", 1, "xx", gridAttributes+"mode:bilinear|nearest|bicubic", gridSample)
	_ = define("RoiAlign", 10, "xkk", `mode:avg|max output_height:int output_width:int sampling_ratio:int
		spatial_scale:float coordinate_transformation_mode:half_pixel|output_half_pixel`, roiAlign)
	_ = limit("RoiAlign", func(n *node) []string { return n.above("sampling_ratio", 256) })
	_ = define("AffineGrid", 20, "xs", "align_corners:int", affineGrid)
	_ = define("DeformConv", 19, "xwx?wx",
		"pads:ints strides:ints dilations:ints kernel_shape:ints group:int offset_group:int", deformConv)
)

func gridSample(n *call) *value {
	x, grid := n.in[0], n.in[1]
	x.needRank("the images", 3, array.MaxRank)
	last := x.rank() - 1
	if grid.rank() != x.rank() || grid.shape[0] != x.shape[0] || grid.shape[last] != last-1 {
		failShape("the grid %v does not have a point in the images %v at each place", grid.shape, x.shape)
	}
	o := eager.GridOptions{
		Mode: map[string]eager.ResizeMode{
			"linear": eager.ResizeLinear, "bilinear": eager.ResizeLinear,
			"cubic": eager.ResizeCubic, "bicubic": eager.ResizeCubic,
		}[n.text("mode", "linear")],
		Padding: map[string]eager.GridPadding{
			"border": eager.GridBorder, "reflection": eager.GridReflection,
		}[n.text("padding_mode", "zeros")],
		AlignCorners: n.flag("align_corners"),
	}
	if !x.dtype().IsFloat() {
		x = n.converted(x, eager.Float64)
	}
	y := n.onImages(x, func(images *eager.Tensor) *eager.Tensor { return n.GridSample(images, n.plain(grid), o) })
	return n.converted(y, n.in[0].dtype())
}

func affineGrid(n *call) *value {
	theta, shape := n.in[0], n.sizes(n.in[1])
	axes := len(shape) - 2
	if axes < 1 || !slices.Equal(theta.shape, []int{shape[0], axes, axes + 1}) {
		failShape("the matrices %v do not fit images of %v", theta.shape, shape)
	}
	return newValue(n.AffineGrid(n.plain(theta), n.flag("align_corners"), shape[2:]...))
}

// deformConv samples every tap of every window, and multiplies those with the filter.
func deformConv(n *call) *value {
	x, sets := n.in[0], n.integer("offset_group", 1)
	filter, window, groups := n.filter()
	slides := n.slides(x, window)
	axes, batch, channels, taps := len(slides), x.shape[0], x.shape[1], array.Size(window)
	if sets < 1 || channels%sets != 0 || channels != filter.shape[1]*groups {
		failShape("the images %v do not fit the filter %v, %d groups and %d of offsets",
			x.shape, filter.shape, groups, sets)
	}
	out := make([]int, axes)
	for i, s := range slides {
		out[i] = s.out
	}
	pixels := array.Size(out)
	offsets := n.in[2].reshaped(batch*sets, taps, axes, pixels)
	coordinates := make([]*eager.Tensor, axes)
	for i, s := range slides {
		table := alongAxis(s.taps, i, 2*axes)
		table[axes+i] = s.out
		places := n.BroadcastTo(n.Reshape(n.windowPlaces(s), table...), slices.Concat(window, out)...)
		coordinates[axes-1-i] = n.Add(n.plain(n.sliced(offsets, 2, i, i+1).merged(1, 4)),
			n.Cast(n.Reshape(places, taps*pixels), offsets.dtype()))
	}
	images := x.reshaped(slices.Concat([]int{batch * sets, channels / sets}, x.shape[2:])...)
	read := n.GridSample(n.arranged(images, channelsLast(x.rank())), n.Stack(-1, coordinates...),
		eager.GridOptions{Mode: eager.ResizeLinear, InPixels: true})
	if mask := n.input(4); mask != nil {
		read = n.Mul(read, n.plain(mask.reshaped(batch*sets, taps*pixels, 1)))
	}
	// Each group's columns are its taps and then its channels, so that the channels stay together.
	columns := n.transposed(newValue(read).reshaped(batch, sets, taps, pixels, channels/sets), 0, 3, 2, 1, 4)
	columns = n.transposed(columns.reshaped(batch*pixels, taps, groups, channels/groups), 2, 0, 1, 3).merged(2, 4)
	filter = n.swapped(filter.reshaped(groups, filter.shape[0]/groups, channels/groups, taps)).merged(2, 4)
	y := n.moved(n.matMul(columns, n.swapped(filter)), 0, 1).merged(1, 3).unmerged(0, append([]int{batch}, out...)...)
	y = n.moved(y, axes+1, 1)
	if bias := n.input(3); bias != nil {
		return n.plus(y, perChannel(bias, y))
	}
	return y
}

func roiAlign(n *call) *value {
	x := n.in[0]
	x.needRank("the images", 4, 4)
	corners := "half_pixel"
	if n.opset < 16 {
		corners = "output_half_pixel"
	}
	o := eager.RoiOptions{
		Size:    [2]int{n.integer("output_height", 1), n.integer("output_width", 1)},
		Samples: n.integer("sampling_ratio", 0), Max: n.text("mode", "avg") == "max",
		Aligned: n.text("coordinate_transformation_mode", corners) == "half_pixel",
	}
	boxes := n.scale(n.cast(n.tensor(1), x.dtype()), n.number("spatial_scale", 1))
	return n.onImages(x, func(images *eager.Tensor) *eager.Tensor { return n.RoiAlign(images, boxes, n.tensor(2), o) })
}
