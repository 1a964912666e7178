package export

import (
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
)

var _ = define(map[string]func(n *operation) string{
	"Gather":     func(n *operation) string { return n.with("Gather", "axis", n.axis(), n.x(0), n.indices(1)) },
	"ScatterAdd": scatter("add"),
	"ScatterSet": scatter("none"),
	"ScatterMul": scatter("mul"),
	"ScatterMax": scatter("max"),
	"ScatterMin": scatter("min"),
	"OneHot": func(n *operation) string {
		classes := n.positions(n.ints(setting[int](n, "depth")))
		return n.cast(n.op("Equal", n.op("Unsqueeze", n.indices(0), n.ints(-1)), classes), n.out[0].DType())
	},
	"ArgSort": func(n *operation) string {
		inputs := []string{n.x(0), n.size(n.x(0), n.axis())}
		return n.add("TopK", inputs, 2, attribute("axis", n.axis()),
			attribute("largest", setting[bool](n, "descending")))[1]
	},
	"ArgMax": func(n *operation) string {
		return n.add("ArgMax", []string{n.ordered(0)}, 1, attribute("axis", n.axis()), attribute("keepdims", false))[0]
	},
	"SparseSoftmaxCrossEntropy": func(n *operation) string {
		logs, last := n.with("LogSoftmax", "axis", -1, n.x(0)), n.ints(-1)
		return n.op("Neg",
			n.op("Squeeze", n.with("GatherElements", "axis", -1, logs, n.op("Unsqueeze", n.indices(1), last)), last))
	},
})

// indices returns input i as int64.
func (n *operation) indices(i int) string {
	if n.in[i].DType() == eager.Int64 {
		return n.x(i)
	}
	return n.cast(n.x(i), eager.Int64)
}

// ordered returns input i with bools as numbers.
func (n *operation) ordered(i int) string {
	if n.in[i].DType() == eager.Bool {
		return n.cast(n.x(i), eager.Int32)
	}
	return n.x(i)
}

// positions returns 0 to size-1, for a size that is a vector of one element.
func (b *builder) positions(size string) string {
	return b.op("Range", b.constant(eager.Scalar[int64](0)), b.op("Squeeze", size), b.constant(eager.Scalar[int64](1)))
}

// scatter moves the axis to the front, where ScatterND indexes.
func scatter(reduction string) func(n *operation) string {
	return func(n *operation) string {
		axis, rank, indexRank := n.axis(), n.in[0].Rank(), n.in[1].Rank()
		x := n.transpose(n.x(0), slices.Concat([]int{axis}, between(0, axis), between(axis+1, rank))...)
		updates := n.transpose(n.x(2), slices.Concat(between(axis, axis+indexRank), between(0, axis),
			between(axis+indexRank, rank+indexRank-1))...)
		attributes := []*onnxfile.Attribute{attribute("reduction", reduction)}
		y := n.add("ScatterND", []string{x, n.op("Unsqueeze", n.indices(1), n.ints(-1)), updates}, 1, attributes...)[0]
		return n.transpose(y, slices.Insert(between(1, rank), axis, 0)...)
	}
}
