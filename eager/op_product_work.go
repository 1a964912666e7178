package eager

import (
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Cores share a product or a convolution in one of two ways. If they take rows in order, each
// goes on to the next op without waiting for the others, but each reads all the weights. If
// the weights are large, they take blocks of rows and columns, which the kernel chooses.

// blockUnits is the units of work in blocks. The usual numbers of cores divide it.
const blockUnits = 64 * 9 * 5 * 7

// sharesRows reports whether a result with so many rows is best shared in order.
func sharesRows(rows, weights int) bool {
	const (
		fewRows      = 16       // fewer keep few cores busy
		smallWeights = 64 << 10 // they stay in a core's cache, and are soon packed
		manyRows     = 16 << 10 // each of 64 cores has enough to repay any packing
	)
	return rows >= fewRows && weights <= smallWeights || rows >= manyRows
}

// productCost is the cost of so many results, each a sum of depth products.
func productCost(results, depth int) int {
	const multiplyAddsPerAddition = 6
	return results + results*depth/multiplyAddsPerAddition
}

// partOf returns the part of some work that the op is to compute.
func partOf(env *Env, work op.Work) kernels.Part {
	lo, hi := op.Range(env)
	return kernels.Part{Lo: lo, Hi: hi, Of: work.Units, InOrder: work.InOrder}
}
