package translate

import (
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
)

// Ops that later opsets replaced, and the experimental ones that files of up to opset 9 have.
var (
	_ = define("Upsample", 7, "x", "mode:nearest|linear scales:floats!", func(n *call) *value {
		return n.oldResize(known(eager.FromSlice(n.node.attribute("scales").Floats)))
	})
	_ = define("Upsample", 9, "xs", "mode:nearest|linear", func(n *call) *value { return n.oldResize(n.in[1]) })
	_ = define("Resize", 10, "xs", "mode:nearest|linear", func(n *call) *value { return n.oldResize(n.in[1]) })
	_ = define("Scatter", 9, "xkx", "axis:int", scatterElements)
	_ = defineMany("Scan", 8, "?kx*", "body:graph! num_scan_inputs:int! directions:ints", batchedScan)

	_ = define("DynamicSlice", 1, "mss?s", "", slice)
	_ = define("Crop", 1, "m", "border:ints! scale:ints", crop)
	_ = define("ImageScaler", 1, "x", "scale:float bias:floats", imageScaler)
	_ = define("Affine", 1, "x", "alpha:float beta:float", unary(func(n *call, x *eager.Tensor) *eager.Tensor {
		return n.AddScalar(n.scale(x, n.number("alpha", 1)), n.number("beta", 0))
	}))
	_ = define("ScaledTanh", 1, "x", "alpha:float! beta:float!", scaledAround((*call).Tanh))
	_ = define("ParametricSoftplus", 1, "x", "alpha:float! beta:float!", scaledAround((*call).Softplus))
)

var _ = limit("Scan", func(n *node) []string {
	if n.def.since == 8 {
		return named(n.Inputs, 0, "input sequence_lens")
	}
	return nil
})

// scaledAround returns alpha·f(beta·x).
func scaledAround(f unaryFunc) func(*call) *value {
	return unary(func(n *call, x *eager.Tensor) *eager.Tensor {
		return n.scale(f(n, n.scale(x, n.number("beta", 1))), n.number("alpha", 1))
	})
}

// oldResize follows ONNX Runtime, since the specification does not say where the elements lie. An element
// stands for its place over the scale. The nearest is the one before that place when an axis grows, and else the next.
func (n *call) oldResize(scales *value) *value {
	x, growing := n.in[0], n.floats(scales)
	shrinking := slices.Clone(growing)
	for i, scale := range growing {
		growing[i], shrinking[i] = max(scale, 1), min(scale, 1)
	}
	apply := func(scales []float64, rounding string) {
		x = n.as("Resize", []*value{x, nil, known(eager.FromSlice(scales))},
			textAttribute("mode", n.text("mode", "nearest")), textAttribute("nearest_mode", rounding),
			textAttribute("coordinate_transformation_mode", "asymmetric"))
	}
	apply(shrinking, "ceil")
	apply(growing, "floor")
	return x
}

// batchedScan is the Scan of opset 8, whose states and sequences have a first axis for the batch.
func batchedScan(n *call) []*value {
	if len(n.in) < 2 || n.in[1].rank() == 0 || n.in[1].shape[0] == 0 || n.in[1].shape[0] > longestSequence {
		failShape("it needs a batch of 1 to %d rows", longestSequence)
	}
	row, source := *n, *n.node.Node
	row.node = &node{Node: &source, bodies: n.node.bodies}
	if a := n.node.attribute("directions"); a != nil {
		source.Attributes = append(slices.Clip(source.Attributes),
			&onnxfile.Attribute{Name: "scan_input_directions", Ints: a.Ints})
	}
	var rows [][]*value
	for i := range n.in[1].shape[0] {
		row.in = nil
		for _, v := range n.in[1:] {
			row.in = append(row.in, n.sliced(v, 0, i, i+1).unmerged(0))
		}
		rows = append(rows, scan(&row))
	}
	out := make([]*value, len(rows[0]))
	for k := range out {
		parts := make([]*value, len(rows))
		for i := range rows {
			parts[i] = rows[i][k]
		}
		out[k] = n.gathered(parts, 0, true)
	}
	return out
}

// crop takes a left, a top, a right and a bottom border off images. A height and a width overrule the last two.
func crop(n *call) *value {
	x, border := n.in[0], n.each("border", 4, 0)
	x.needRank("the images", 4, 4)
	for i, first := range []int{border[1], border[0]} {
		end := x.shape[2+i] - border[3-i]
		if n.has("scale") {
			end = first + n.each("scale", 2, 0)[i]
		}
		x = n.sliced(x, 2+i, first, end)
	}
	return x
}

func imageScaler(n *call) *value {
	x := n.in[0]
	x.needRank("the images", 4, 4)
	x = x.with(n.scale(x.t, n.number("scale", 1)))
	if bias := n.node.attribute("bias"); bias != nil {
		return n.plus(x, perChannel(known(n.host.Cast(eager.FromSlice(bias.Floats), x.dtype())), x))
	}
	return x
}
