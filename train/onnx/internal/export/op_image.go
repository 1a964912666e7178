package export

import (
	"cmp"
	"slices"

	"github.com/pdev/pdev/internal/format/onnxfile"
)

// ONNX's images are NCHW, so each op lies between two transposes. Runtimes cancel those of neighbours.
var _ = define(map[string]func(n *operation) string{
	"Conv2D": func(n *operation) string { return n.onImages("Conv", n.convolution(), n.x(1)) },
	"Conv2DInputGrad": func(n *operation) string {
		strides, dilations, padding := n.pair("stride", 1), n.pair("dilation", 1), n.pair("padding", 0)
		// Where the stride leaves pixels over, the sizes decide how many, so those are cut from the most
		// that there can be.
		most := []int{strides[0] - 1, strides[1] - 1}
		y := n.onImages("ConvTranspose", append(n.convolution(), attribute("output_padding", most)), n.x(1))
		cut := make([]int, 8)
		for axis := range most {
			whole := (n.in[0].Shape()[1+axis]-1)*strides[axis] - 2*padding[axis] +
				dilations[axis]*(n.in[1].Shape()[2+axis]-1) + 1 + most[axis]
			cut[5+axis] = n.out[0].Shape()[1+axis] - whole
		}
		return n.op("Pad", y, n.ints(cut...))
	},
	"MaxPool2D": func(n *operation) string { return n.onImages("MaxPool", n.pool()) },
	"AvgPool2D": func(n *operation) string {
		return n.onImages("AveragePool", append(n.pool(), attribute("count_include_pad", true)))
	},
	"MaxPoolIndices": maxPoolIndices,
	"RoiAlign":       roiAlign,
})

// maxPoolIndices takes away the earlier channels and images, which ONNX counts too.
func maxPoolIndices(n *operation) string {
	list := func(name string) []int { return setting[[]int](n, name) }
	last := n.in[0].Rank() - 1
	images := n.transpose(n.x(0), slices.Concat([]int{0, last}, between(1, last))...)
	places := n.add("MaxPool", []string{images}, 2, attribute("kernel_shape", list("window")),
		attribute("strides", list("stride")), attribute("dilations", list("dilation")),
		attribute("pads", append(list("before"), list("after")...)),
		attribute("ceil_mode", setting[bool](n, "ceilMode")))[1]
	pixels := n.op("ReduceProd", n.with("Shape", "start", 2, images))
	return n.transpose(n.op("Mod", places, pixels), slices.Concat([]int{0}, between(2, last+1), []int{1})...)
}

func roiAlign(n *operation) string {
	size, mode, corners := n.pair("size", 0), "avg", "output_half_pixel"
	if setting[bool](n, "max") {
		mode = "max"
	}
	if setting[bool](n, "aligned") {
		corners = "half_pixel"
	}
	return n.onImages("RoiAlign", []*onnxfile.Attribute{
		attribute("output_height", size[0]), attribute("output_width", size[1]), attribute("mode", mode),
		attribute("sampling_ratio", setting[int](n, "samples")), attribute("coordinate_transformation_mode", corners),
		attribute("spatial_scale", cmp.Or(setting[float64](n, "scale"), 1)),
	}, n.x(1), n.x(2))
}

func (n *operation) onImages(op string, attributes []*onnxfile.Attribute, others ...string) string {
	y := n.add(op, append([]string{n.transpose(n.x(0), 0, 3, 1, 2)}, others...), 1, attributes...)[0]
	return n.transpose(y, 0, 2, 3, 1)
}

// pair returns a setting for the rows and the columns, in which 0 stands for a default.
func (n *operation) pair(name string, otherwise int) []int {
	pair := setting[[2]int](n, name)
	return []int{cmp.Or(pair[0], otherwise), cmp.Or(pair[1], otherwise)}
}

func (n *operation) pads() *onnxfile.Attribute {
	padding := n.pair("padding", 0)
	return attribute("pads", append(padding, padding...))
}

func (n *operation) convolution() []*onnxfile.Attribute {
	return []*onnxfile.Attribute{
		attribute("kernel_shape", n.in[1].Shape()[2:]), attribute("strides", n.pair("stride", 1)), n.pads(),
		attribute("dilations", n.pair("dilation", 1)), attribute("group", max(setting[int](n, "groups"), 1)),
	}
}

func (n *operation) pool() []*onnxfile.Attribute {
	window, stride := n.pair("window", 0), n.pair("stride", 0)
	strides := []int{cmp.Or(stride[0], window[0]), cmp.Or(stride[1], window[1])}
	return []*onnxfile.Attribute{attribute("kernel_shape", window), attribute("strides", strides), n.pads()}
}
