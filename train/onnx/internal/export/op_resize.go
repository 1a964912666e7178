package export

import (
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
)

// No op's tables are exported, so the images may have any size.
var _ = define(map[string]func(n *operation) string{
	"Resize":     resize,
	"GridSample": gridSample,
	// The places are computed as the op computes them. A runtime's Resize may round them in another way.
	"ResizeNearest": func(n *operation) string {
		from, to := n.size(n.x(0), n.axis()), n.ints(n.out[0].Shape()[n.axis()])
		scale := n.op("Div", n.cast(from, eager.Float32), n.cast(to, eager.Float32))
		places := n.cast(n.op("Mul", n.cast(n.positions(to), eager.Float32), scale), eager.Int64)
		return n.with("Gather", "axis", n.axis(), n.x(0), n.op("Min", places, n.op("Sub", from, n.ints(1))))
	},
})

// resize joins the ops for an image's axes into one node.
func resize(n *operation) string {
	options := func(n *operation) eager.ResizeOptions {
		return eager.ResizeOptions{
			Mode: setting[eager.ResizeMode](n, "mode"), AlignCorners: setting[bool](n, "alignCorners"),
			Antialias: setting[bool](n, "antialias"),
		}
	}
	o, x, rank := options(n), n.in[0], n.in[0].Rank()
	for axes := []int{n.axis()}; len(axes) < rank-2; {
		before := n.madeBy(x, "Resize")
		if before == nil || options(before) != o || slices.Contains(axes, before.axis()) {
			break
		}
		x, axes = before.in[0], append(axes, before.axis())
	}
	attributes := []*onnxfile.Attribute{
		attribute("mode", [...]string{eager.ResizeLinear: "linear", eager.ResizeCubic: "cubic"}[o.Mode]),
	}
	if o.AlignCorners {
		attributes = append(attributes, attribute("coordinate_transformation_mode", "align_corners"))
	} else if o.Antialias {
		attributes = append(attributes, attribute("antialias", true), attribute("exclude_outside", true),
			attribute("cubic_coeff_a", -0.5))
	}
	images := n.transpose(n.name(x), slices.Concat([]int{0, rank - 1}, between(1, rank-1))...)
	sizes := func(x string) string {
		return n.with("Concat", "axis", 0, n.size(x, 0), n.size(x, 1), n.ints(n.out[0].Shape()[1:rank-1]...))
	}
	resized := func(x string) string { return n.add("Resize", []string{x, "", "", sizes(x)}, 1, attributes...)[0] }
	var y string
	if o.Mode == eager.ResizeLinear {
		y = resized(images)
	} else { // Without the reshapes, ONNX Runtime would cancel the transposes, and then fail to shrink NHWC images.
		planes := n.with("Concat", "axis", 0, n.ints(-1, 1), n.with("Shape", "start", 2, images))
		y = n.op("Reshape", resized(n.op("Reshape", images, planes)), sizes(images))
	}
	return n.transpose(y, slices.Concat([]int{0}, between(2, rank), []int{1})...)
}

// gridSample takes the points for an image of one row.
func gridSample(n *operation) string {
	grid := n.op("Unsqueeze", n.x(1), n.ints(1))
	if setting[bool](n, "inPixels") {
		sides := n.cast(n.op("Gather", n.op("Shape", n.x(0)), n.ints(2, 1)), n.in[1].DType())
		grid = n.op("Sub", n.op("Div", n.op("Add", n.op("Add", grid, grid), n.number(1)), sides), n.number(1))
	}
	aligned := setting[bool](n, "alignCorners") && !setting[bool](n, "inPixels")
	y := n.with("GridSample", "align_corners", aligned, n.transpose(n.x(0), 0, 3, 1, 2), grid)
	return n.transpose(n.op("Squeeze", y, n.ints(2)), 0, 2, 1)
}
