package export

import (
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
)

var _ = define(map[string]func(n *operation) string{
	"Gather":      func(n *operation) string { return n.with("Gather", "axis", n.axis(), n.x(0), n.indices(1)) },
	"ScatterAdd":  scatter("add"),
	"ScatterSet":  scatter("none"),
	"ScatterMul":  scatter("mul"),
	"ScatterMax":  scatter("max"),
	"ScatterMin":  scatter("min"),
	"TakeAlong":   func(n *operation) string { return n.with("GatherElements", "axis", n.axis(), n.all()...) },
	"PutAlong":    putAlong("none"),
	"PutAlongAdd": putAlong("add"),
	"PutAlongMul": putAlong("mul"),
	"PutAlongMax": putAlong("max"),
	"PutAlongMin": putAlong("min"),
	"WeightedGather": func(n *operation) string {
		weights := n.x(2)
		if last := n.in[0].Rank() - 1; n.axis() < last {
			weights = n.op("Unsqueeze", weights, n.ints(between(2, 2+last-n.axis())...))
		}
		terms := n.op("Mul", n.with("Gather", "axis", n.axis(), n.x(0), n.x(1)), weights)
		return n.reduce("ReduceSum", terms, false, []int{n.axis() + 1})
	},
	"OneHot": func(n *operation) string {
		classes := n.positions(n.ints(setting[int](n, "depth")))
		return n.cast(n.op("Equal", n.op("Unsqueeze", n.indices(0), n.ints(-1)), classes), n.out[0].DType())
	},
	"ArgSort": func(n *operation) string { return n.topK(n.size(n.x(0), n.axis())) },
	"TopK":    func(n *operation) string { return n.topK(n.ints(setting[int](n, "k"))) },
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

func putAlong(reduction string) func(n *operation) string {
	return func(n *operation) string {
		return n.add("ScatterElements", n.all(), 1, attribute("axis", n.axis()), attribute("reduction", reduction))[0]
	}
}

// topK returns the first k places of an order.
func (n *operation) topK(k string) string {
	return n.add("TopK", []string{n.x(0), k}, 2, attribute("axis", n.axis()),
		attribute("largest", setting[bool](n, "descending")))[1]
}
