package export

var _ = define(map[string]func(n *operation) string{
	"Sum":  reduction("ReduceSum"),
	"Mean": reduction("ReduceMean"),
	"Prod": reduction("ReduceProd"),
	"Max":  reduction("ReduceMax"),
	"Min":  reduction("ReduceMin"),
	"LogSumExpShift": func(n *operation) string {
		greatest := reduction("ReduceMax")(n)
		return n.op("Where", n.isFinite(greatest), greatest, n.number(0))
	},
	"SumLike": func(n *operation) string {
		from, to, axes := n.in[0].Shape(), n.in[1].Shape(), []int{}
		for axis, size := range from {
			if own := axis - len(from) + len(to); own < 0 || to[own] != size {
				axes = append(axes, axis)
			}
		}
		sum := n.with("ReduceSum", "noop_with_empty_axes", true, n.x(0), n.ints(axes...))
		return n.with("Reshape", "allowzero", true, sum, n.op("Shape", n.x(1)))
	},
	"CumSum": func(n *operation) string {
		return n.with("CumSum", "reverse", setting[bool](n, "reverse"), n.x(0), n.op("Squeeze", n.ints(n.axis())))
	},
	"Softmax":    func(n *operation) string { return n.with("Softmax", "axis", n.axis(), n.x(0)) },
	"LogSoftmax": func(n *operation) string { return n.with("LogSoftmax", "axis", n.axis(), n.x(0)) },
	"RMSNorm": func(n *operation) string {
		squares := n.reduce("ReduceMean", n.op("Mul", n.x(0), n.x(0)), true, between(-n.in[1].Rank(), 0))
		return n.op("Mul",
			n.op("Div", n.x(0), n.op("Sqrt", n.op("Add", squares, n.number(setting[float64](n, "eps"))))), n.x(1))
	},
	"LayerNorm": func(n *operation) string {
		return n.add("LayerNormalization", n.all(), 1, attribute("axis", -n.in[1].Rank()),
			attribute("epsilon", setting[float64](n, "eps")))[0]
	},
	"Normalize": func(n *operation) string {
		from, to := setting[int](n, "from"), setting[int](n, "to")
		if from == 0 { // with Add and Mul alone, which a runtime can fold into a convolution
			return n.op("Add", n.op("Mul", n.op("Add", n.x(0), n.op("Neg", n.x(1))), n.x(2)), n.x(3))
		}
		spread := func(i int) string { return n.op("Unsqueeze", n.x(i), n.ints(between(from, to)...)) }
		return n.op("Add", n.op("Mul", n.op("Sub", n.x(0), spread(1)), spread(2)), spread(3))
	},
})

var _ = defineMany(map[string]func(n *operation) []string{
	"Moments": func(n *operation) []string {
		run := setting[struct{ From, To int }](n, "axes")
		x, axes := n.x(3), between(run.From, run.To)
		mean := n.reduce("ReduceMean", x, true, axes)
		centred := n.op("Sub", x, mean)
		variance := n.reduce("ReduceMean", n.op("Mul", centred, centred), false, axes)
		count := n.reduce("ReduceProd", n.op("Gather", n.op("Shape", x), n.ints(axes...)), false, nil)
		return []string{n.op("Squeeze", mean, n.ints(axes...)), variance,
			n.op("Expand", n.cast(count, n.in[3].DType()), n.op("Shape", variance))}
	},
})

// reduce reduces along the axes, or along all.
func (b *builder) reduce(op, x string, keep bool, axes []int) string {
	if len(axes) == 0 {
		return b.with(op, "keepdims", keep, x)
	}
	return b.with(op, "keepdims", keep, x, b.ints(axes...))
}

func reduction(op string) func(n *operation) string {
	return func(n *operation) string {
		return n.reduce(op, n.x(0), setting[bool](n, "keepDims"), setting[[]int](n, "axes"))
	}
}
