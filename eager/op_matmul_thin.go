package eager

import (
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
)

// A kernel's tile is mostly empty for a product with two short sides. The functions here compute the units
// lo to hi-1 of such products in other ways, which they choose by the shapes alone, and report whether they did.

// shortSide is the most rows or columns that leave a tile mostly empty in every kernel set.
const shortSide = 3

// multiplyThin takes one product. Its units are those of matMulOp.work.
func multiplyThin[T kernels.Float](env *Env, product []T, a, b kernels.Matrix[T], lo, hi int) bool {
	const (
		longSide = 64
		perRow   = 4 // multiply-adds of vectors that take less time than a row of one column does in a tile
	)
	s, k, n := env.Kernels, a.Cols, b.Cols
	vectors := array.SizeOf[T]() == 4 && s.ISA() != kernels.Portable
	switch {
	case s.Bfloat16() || k == 0:
		return false
	case vectors && k <= shortSide && n >= longSide && !b.Transposed:
		multiplyByTerms(env, product, a, b, lo, hi)
		return true
	case n > shortSide:
		return false
	}
	rows := product[lo*n : hi*n]
	switch {
	case suitsDots(env, &a, &b) && (n == 1 || k >= 8*longDot):
		multiplyByDots(s, rows, a.Data[lo*k:], b.Data, n, k)
	case n == 1 && (a.Transposed || k > shortSide):
		kernels.MultiplyColumn(s, env.Workspace, rows, a.SliceRows(lo, hi), b.Data[:k])
	case vectors && !a.Transposed && a.Rows >= longSide:
		a.Rows = 1 // each row is a product of its own
		small, ok := kernels.NewSmallProducts(s, env.Workspace, &a, &b, k, 0, perRow/n)
		if ok {
			small.Multiply(rows, a.Data[lo*k:hi*k], b.Data, 0)
		}
		return ok
	default:
		return false
	}
	return true
}

// multiplyByTerms makes each row a weighted sum of the few rows of b. It writes them one after another, where
// tiles would go down strips of columns with too little arithmetic to hide the wait for memory.
func multiplyByTerms[T kernels.Float](env *Env, product []T, a, b kernels.Matrix[T], lo, hi int) {
	k, n, first, end := a.Cols, b.Cols, 0, b.Cols
	if inBlocks(a.Rows, k, n) { // the units then divide the columns
		first, end = int(int64(n)*int64(lo)/blockUnits), int(int64(n)*int64(hi)/blockUnits)
		lo, hi = 0, a.Rows
	}
	if first == end {
		return
	}
	down, right := a.Stride, 1
	if a.Transposed {
		down, right = 1, a.Stride
	}
	terms := kernels.NewTerms(env.Kernels, env.Workspace,
		kernels.Dense(product, 1, len(product)), kernels.Dense(b.Data, 1, k*n), end-first)
	for i := lo; i < hi; i++ {
		for p := range k {
			terms.Put(i*n+first, p*n+first, a.Data[i*down+p*right], p > 0)
		}
	}
	terms.Flush()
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
