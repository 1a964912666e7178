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
	"StridedSlice": func(n *operation) string {
		x, r := n.x(0), setting[struct{ Start, End, Step int }](n, "route")
		slice := func(x string, start, end, step int) string {
			return n.op("Slice", x, n.ints(start), n.ints(end), n.ints(n.axis()), n.ints(step))
		}
		// Going backwards, ONNX takes a start before the first place for that place, and ONNX Runtime takes
		// the greatest end for an open one. In both cases Python gives nothing.
		if r.Step < 0 && (r.Start < -1 || r.End == math.MaxInt) {
			return slice(slice(x, -1, math.MinInt, -1), -1-r.Start, -1-r.End, -max(r.Step, -math.MaxInt))
		}
		return slice(x, r.Start, r.End, r.Step)
	},
	"PadWith": func(n *operation) string {
		r := setting[struct{ Before, After, Mode int }](n, "route")
		mode := [...]string{eager.PadReflect: "reflect", eager.PadReplicate: "edge", eager.PadCircular: "wrap"}[r.Mode]
		return n.with("Pad", "mode", mode, n.x(0), n.margins(r.Before, r.After))
	},
	"Triangle": func(n *operation) string {
		diagonal := n.constant(eager.Scalar(setting[int64](n, "diagonal")))
		return n.with("Trilu", "upper", setting[bool](n, "upper"), n.x(0), diagonal)
	},
	"Pad": func(n *operation) string {
		return n.op("Pad", n.x(0), n.margins(setting[int](n, "before"), setting[int](n, "after")))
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

// margins lists those of every axis. ONNX Runtime's optimizer misreads a Pad that names its axes, if that
// follows a Transpose.
func (n *operation) margins(before, after int) string {
	all := make([]int, 2*n.in[0].Rank())
	all[n.axis()], all[n.axis()+n.in[0].Rank()] = before, after
	return n.ints(all...)
}

func expand(n *operation) string {
	shape := setting[[]int](n, "shape")
	for i, size := range shape {
		if size < 0 {
			shape[i] = 1
		}
	}
	return n.op("Expand", n.x(0), n.ints(shape...))
}
