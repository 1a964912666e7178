package export

import (
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
)

// Sizes go into constants and never into attributes, so that they can follow the free axes.
var _ = define(map[string]func(n *operation) string{
	"Reshape": func(n *operation) string {
		shape := setting[[]int](n, "shape")
		return n.with("Reshape", "allowzero", slices.Contains(shape, 0), n.x(0), n.ints(shape...))
	},
	"ReshapeLike": func(n *operation) string {
		return n.with("Reshape", "allowzero", true, n.x(0), n.op("Shape", n.x(1)))
	},
	"Flatten": func(n *operation) string {
		return n.op("Reshape", n.x(0), n.ints(append(make([]int, n.out[0].Rank()-1), -1)...))
	},
	"MergeRows":  func(n *operation) string { return n.with("Flatten", "axis", -1, n.x(0)) },
	"ExpandDims": func(n *operation) string { return n.op("Unsqueeze", n.x(0), n.ints(setting[int](n, "axis"))) },
	"Squeeze": func(n *operation) string {
		axes := setting[[]int](n, "axes")
		if len(axes) == 0 { // those of the trace, since a free axis may have size 1 later
			axes = slices.DeleteFunc(between(0, n.in[0].Rank()), func(axis int) bool {
				return n.in[0].Shape()[axis] != 1
			})
		}
		if len(axes) == 0 {
			return n.x(0)
		}
		return n.op("Squeeze", n.x(0), n.ints(axes...))
	},
	"Transpose": func(n *operation) string {
		perm := setting[[]int](n, "perm")
		for i, axis := range perm {
			perm[i] = (axis + len(perm)) % len(perm)
		}
		return n.transpose(n.x(0), perm...)
	},
	"BroadcastTo":   expand,
	"Fill":          expand,
	"BroadcastLike": func(n *operation) string { return n.op("Expand", n.x(0), n.op("Shape", n.x(1))) },
	"Range": func(n *operation) string {
		dtype, limits := eager.Int64, []string{}
		if n.out[0].DType().IsFloat() {
			dtype = eager.Float64
		}
		for _, name := range []string{"start", "stop", "step"} {
			v := setting[float64](n, name)
			if dtype == eager.Int64 { // only the stop can have a fraction
				sign := math.Copysign(1, setting[float64](n, "step"))
				v = sign * math.Ceil(v*sign)
			}
			limits = append(limits, n.constant(eager.Constant(dtype, v)))
		}
		return n.cast(n.op("Range", limits...), n.out[0].DType())
	},
	"Concat": func(n *operation) string { return n.with("Concat", "axis", n.axis(), n.all()...) },
	"Slice": func(n *operation) string {
		return n.op("Slice", n.x(0), n.ints(setting[int](n, "start")), n.ints(setting[int](n, "end")), n.ints(n.axis()))
	},
	"Pad": func(n *operation) string {
		return n.op("Pad", n.x(0), n.ints(setting[int](n, "before"), setting[int](n, "after")), "", n.ints(n.axis()))
	},
})

var _ = defineMany(map[string]func(n *operation) []string{
	"Split": func(n *operation) []string {
		sizes := make([]int, len(n.out))
		for i, part := range n.out {
			sizes[i] = part.Shape()[n.axis()]
		}
		return n.add("Split", []string{n.x(0), n.ints(sizes...)}, len(sizes), attribute("axis", n.axis()))
	},
})

func expand(n *operation) string {
	shape := setting[[]int](n, "shape")
	for i, size := range shape {
		if size < 0 {
			shape[i] = 1
		}
	}
	return n.op("Expand", n.x(0), n.ints(shape...))
}
