package translate

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
)

const lossAttributes = "ignore_index:int reduction:none|sum|mean"

var (
	_ = define("NegativeLogLikelihoodLoss", 12, "xk?k", lossAttributes, func(n *call) *value {
		return n.likelihoodLoss(n.in[0])
	})
	_ = defineMany("SoftmaxCrossEntropyLoss", 12, "xk?k", lossAttributes, func(n *call) []*value {
		logs := n.along(n.in[0], 1, n.LogSoftmax)
		return []*value{n.likelihoodLoss(logs), logs}
	})
)

func (n *call) likelihoodLoss(logs *value) *value {
	logs.needRank("the scores", 2, array.MaxRank)
	labels := n.cast(n.tensor(1), eager.Int64)
	counts := n.Equal(labels, labels)
	if n.has("ignore_index") {
		counts = n.NotEqual(labels, eager.Scalar(int64(n.integer("ignore_index", 0))))
	}
	labels = n.Where(counts, labels, like(labels, 0))
	zero, weights := like(logs.t, 0), like(logs.t, 1)
	if n.input(2) != nil {
		weights = n.Gather(n.tensor(2), labels, 0)
	}
	picked := n.Squeeze(n.takeAlong(logs, n.ExpandDims(labels, 1), 1), 1)
	losses := n.Where(counts, n.Neg(n.Mul(picked, weights)), zero)
	switch n.text("reduction", "mean") {
	case "sum":
		losses = n.Sum(losses)
	case "mean":
		losses = n.Div(n.Sum(losses), n.Sum(n.Where(counts, weights, zero)))
	}
	return newValue(losses)
}
