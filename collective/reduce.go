package collective

import "github.com/pdev/pdev/internal/kernels"

// blockLen is how many elements are folded at a time. The block of dst then
// stays in the L1 cache while the sources stream past.
const blockLen = 2048

// Reduce sets dst[i] to ((srcs[0][i] op srcs[1][i]) op srcs[2][i]) and so on.
// An element's bits depend on nothing else, so callers may split the range
// between them in any way. It allocates nothing.
//
// There must be at least one source, each at least as long as dst. dst may be
// srcs[0] or srcs[1] itself, and must not otherwise overlap a source. The set
// speeds up float32, and may be nil.
func Reduce[T Number](s *kernels.Set, op Op, dst []T, srcs [][]T) {
	for lo := 0; lo < len(dst); lo += blockLen {
		block := dst[lo:min(lo+blockLen, len(dst))]
		fold(s, op, block, len(srcs), func(i int) []T { return srcs[i][lo:] })
	}
}

// fold reduces the n sources that src returns into one block.
func fold[T Number](s *kernels.Set, op Op, dst []T, n int, src func(i int) []T) {
	if n == 1 {
		copy(dst, src(0))
		return
	}
	if op == Mean && T(1)/2 == 0 {
		integerMean(dst, n, src)
		return
	}
	combine(s, op, dst, src(0), src(1))
	for i := 2; i < n; i++ {
		combine(s, op, dst, dst, src(i))
	}
	if op == Mean {
		for i := range dst {
			dst[i] /= T(n)
		}
	}
}

func combine[T Number](s *kernels.Set, op Op, dst, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	if floats, ok := any(dst).([]float32); ok && s != nil && op.known() {
		kernel := [...]kernels.BinaryOp{
			Sum: kernels.Add, Prod: kernels.Mul, Min: kernels.Minimum, Max: kernels.Maximum, Mean: kernels.Add,
		}[op]
		kernels.Binary(s, kernel, floats, any(a).([]float32), any(b).([]float32))
		return
	}
	switch op {
	case Sum, Mean:
		for i := range dst {
			dst[i] = a[i] + b[i]
		}
	case Prod:
		for i := range dst {
			dst[i] = a[i] * b[i]
		}
	case Min:
		for i := range dst {
			dst[i] = min(a[i], b[i])
		}
	case Max:
		for i := range dst {
			dst[i] = max(a[i], b[i])
		}
	default:
		panic("collective: Reduce with the unknown " + op.String())
	}
}

// integerMean sums quotients and remainders apart, so that nothing overflows.
func integerMean[T Number](dst []T, n int, src func(i int) []T) {
	count := int64(n)
	for i := range dst {
		var whole, rest int64
		for j := range n {
			v := int64(src(j)[i])
			whole, rest = whole+v/count, rest+v%count
		}
		whole, rest = whole+rest/count, rest%count
		if whole > 0 && rest < 0 {
			whole--
		} else if whole < 0 && rest > 0 {
			whole++
		}
		dst[i] = T(whole)
	}
}
