package translate

import (
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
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
	o := n.poolOptions(n.slides(x, n.integers("kernel_shape")))
	if !x.dtype().IsFloat() {
		x = n.converted(x, eager.Float64)
	}
	y := n.onImages(x, func(t *eager.Tensor) *eager.Tensor { return n.MaxPoolND(t, o) })
	out := []*value{n.converted(y, n.in[0].dtype())}
	if !n.wants(1) {
		return out
	}
	return append(out, n.onImages(x, func(t *eager.Tensor) *eager.Tensor {
		places, sides, last := n.MaxPoolIndices(t, o), x.shape[2:], x.rank()-1
		if n.flag("storage_order") { // which counts with the first axis fastest
			reversed := slices.Clone(sides)
			slices.Reverse(reversed)
			byColumns := n.Transpose(n.Reshape(n.positions(array.Size(sides), 0, 1), reversed...))
			places = n.Gather(n.Flatten(byColumns, 0), places, 0)
		}
		// ONNX counts through the whole batch, one channel after another.
		planes := n.Add(n.Scale(n.positions(x.shape[0], 0, x.rank()), float64(x.shape[1])),
			n.positions(x.shape[1], last, x.rank()))
		return n.Add(places, n.Scale(planes, float64(array.Size(sides))))
	}))
}

func averagePool(n *call) *value {
	slides := n.slides(n.in[0], n.integers("kernel_shape"))
	if n.node.Op == "QLinearAveragePool" { // ONNX Runtime, whose op it is, takes what lies past the padding for more
		for i, s := range slides {
			slides[i].after = max(s.after, s.place(s.out-1, s.taps-1)+1-s.size)
		}
	}
	o := n.poolOptions(slides)
	return n.onImages(n.in[0], func(t *eager.Tensor) *eager.Tensor { return n.AvgPoolND(t, o) })
}
