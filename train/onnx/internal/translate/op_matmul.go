package translate

import (
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
)

var (
	_ = define("MatMul", 1, "ww", "", matMulOp)
	_ = define("Gemm", 1, "ww?w", "alpha:float beta:float transA:int transB:int", gemm)
)

// swapped returns v with its last two axes swapped.
func (n *call) swapped(v *value) *value { return n.moved(v, v.rank()-1, v.rank()-2) }

// matrices returns v as a factor, and whether that is transposed.
func (n *call) matrices(v *value) (t *eager.Tensor, transposed bool) {
	if other := n.swapped(v); v.perm != nil && other.perm == nil {
		return n.plain(other), true
	}
	return n.plain(v), false
}

// matMul multiplies values of rank 2 or more.
func (n *call) matMul(a, b *value) *value {
	if !a.dtype().IsFloat() { // exact, where a product in floats would round
		left, right := n.ExpandDims(n.plain(a), -1), n.ExpandDims(n.plain(b), -3)
		if a.shape[a.rank()-1] != b.shape[b.rank()-2] {
			failShape("%v and %v cannot be multiplied", a.shape, b.shape)
		}
		return newValue(n.Sum(n.Mul(left, right), -2))
	}
	right, transposeRight := n.matrices(b)
	if b.rank() == 2 && a.rank() > 2 { // the rows may come in any order
		left, perm := n.trailing(a, 1)
		return n.adapted(permuted(n.MatMulT(left, right, false, transposeRight), perm), a, b)
	}
	left, transposeLeft := n.matrices(a)
	return n.adapted(newValue(n.MatMulT(left, right, transposeLeft, transposeRight)), a, b)
}

func matMulOp(n *call) *value {
	a, b := n.in[0], n.in[1]
	a.needRank("a factor", 1, array.MaxRank)
	b.needRank("a factor", 1, array.MaxRank)
	var added []int
	if b.rank() == 1 {
		b, added = b.reshaped(b.size(), 1), append(added, -1)
	}
	if a.rank() == 1 {
		a, added = a.padded(2), append(added, -2)
	}
	product := n.matMul(a, b)
	return product.without(resolveAll(added, product.rank()))
}

func gemm(n *call) *value {
	factors := slices.Clone(n.in[:2])
	for i, name := range []string{"transA", "transB"} {
		factors[i].needRank("a factor", 2, 2)
		if n.flag(name) {
			factors[i] = n.swapped(factors[i])
		}
	}
	y := n.scale(n.plain(n.matMul(factors[0], factors[1])), n.number("alpha", 1))
	if beta := n.number("beta", 1); n.input(2) != nil && beta != 0 {
		y = n.Add(y, n.scale(n.tensor(2), beta))
	}
	return newValue(y)
}
