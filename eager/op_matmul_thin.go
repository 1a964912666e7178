package eager

import (
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
)

// A kernel's tile is mostly empty for a product with two short sides. The functions here compute the rows
// lo to hi-1 of such products in other ways, which they choose by the shapes alone, and report whether they did.

// multiplyThin takes one product.
func multiplyThin[T kernels.Float](env *Env, product []T, a, b kernels.Matrix[T], lo, hi int) bool {
	const (
		fewColumns = 3
		manyRows   = 64
		perRow     = 4 // multiply-adds of vectors that take less time than a row of one column does in a tile
	)
	k, n := a.Cols, b.Cols
	if n > fewColumns {
		return false
	}
	rows := product[lo*n : hi*n]
	switch {
	case suitsDots(env, &a, &b) && (n == 1 || k >= 8*longDot):
		multiplyByDots(env.Kernels, rows, a.Data[lo*k:], b.Data, n, k)
		return true
	case a.Transposed && n == 1 && !env.Kernels.Bfloat16(): // the column of results is just as well a row
		kernels.Gemm(env.Kernels, env.Workspace, kernels.Dense(rows, 1, hi-lo), b.T(), a.SliceRows(lo, hi).T(),
			kernels.Epilogue[T]{})
		return true
	case a.Transposed || a.Rows < manyRows || array.SizeOf[T]() != 4 || env.Kernels.ISA() == kernels.Portable:
		return false
	}
	a.Rows = 1 // each row is a product of its own
	small, ok := kernels.NewSmallProducts(env.Kernels, env.Workspace, &a, &b, k, 0, perRow/n)
	if ok {
		small.Multiply(rows, a.Data[lo*k:hi*k], b.Data, 0)
	}
	return ok
}

// multiplySmall takes stacks of products, with the batch axes of each factor and of the result.
func multiplySmall[T kernels.Float](
	env *Env, product []T, a, b *kernels.Matrix[T], left, right, batch []int, lo, hi int,
) bool {
	const perProduct = 128 // multiply-adds that take less time than a call of a kernel
	m, k, n := a.Rows, a.Cols, b.Cols
	run, aStep, bStep := evenRun(left, right, batch)
	small, ok := kernels.NewSmallProducts(env.Kernels, env.Workspace, a, b, aStep*m*k, bStep*k*n, perProduct)
	for ok && lo < hi {
		index, end := lo/m, min(hi, (lo/m/run+1)*run*m)
		small.Multiply(product[lo*n:end*n], a.Data[broadcastSource(index, batch, left)*m*k:],
			b.Data[broadcastSource(index, batch, right)*k*n:], lo%m)
		lo = end
	}
	return ok
}

// evenRun returns for how many products on end each factor either takes its next matrix, with a step of 1,
// or repeats one, with a step of 0.
func evenRun(left, right, batch []int) (run, leftStep, rightStep int) {
	run = 1
	for back := 1; back <= len(batch); back++ {
		step := func(shape []int) int {
			if back > len(shape) || shape[len(shape)-back] == 1 {
				return 0
			}
			return 1
		}
		switch size := batch[len(batch)-back]; {
		case run == 1:
			run, leftStep, rightStep = size, step(left), step(right)
		case size > 1 && (step(left) != leftStep || step(right) != rightStep):
			return run, leftStep, rightStep
		default:
			run *= size
		}
	}
	return run, leftStep, rightStep
}

// longDot is the length from which a dot product repays its call.
const longDot = 32

// suitsDots reports whether each result is a long sum over two contiguous runs.
func suitsDots[T kernels.Float](env *Env, a, b *kernels.Matrix[T]) bool {
	return !a.Transposed && (b.Transposed || b.Cols == 1) && a.Cols >= longDot && !env.Kernels.Bfloat16()
}

// multiplyByDots multiplies rows of k elements with each of n columns, which are stored as rows too.
func multiplyByDots[T kernels.Float](set *kernels.Set, product, rows, columns []T, n, k int) {
	for ; len(product) > 0; product, rows = product[n:], rows[k:] {
		for j := range n {
			product[j] = kernels.Dot(set, rows[:k], columns[j*k:][:k])
		}
	}
}
