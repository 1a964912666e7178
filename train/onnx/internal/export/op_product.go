package export

import "math"

var _ = define(map[string]func(n *operation) string{
	"MatMul": func(n *operation) string {
		transposeA, transposeB := setting[bool](n, "transposeA"), setting[bool](n, "transposeB")
		if n.out[0].Rank() == 2 {
			return n.add("Gemm", n.all(), 1, attribute("transA", transposeA), attribute("transB", transposeB))[0]
		}
		factors := n.all()
		for i, transposed := range []bool{transposeA, transposeB} {
			if transposed {
				factors[i] = n.swapped(factors[i], n.in[i].Rank())
			}
		}
		return n.op("MatMul", factors...)
	},
	"Attention": func(n *operation) string {
		var mask string
		if len(n.in) == 4 {
			mask = n.x(3)
		}
		shape := n.in[0].Shape()
		return n.attention(n.x(0), n.x(1), n.x(2), mask, len(shape), shape[len(shape)-1])
	},
	"SelfAttention": func(n *operation) string {
		heads := setting[int](n, "heads")
		depth := n.in[0].Shape()[2] / (3 * heads)
		all := n.transpose(n.op("Reshape", n.x(0), n.ints(0, 0, 3*heads, depth)), 0, 2, 1, 3)
		qkv := n.add("Split", []string{all, n.ints(heads, heads, heads)}, 3, attribute("axis", 1))
		return n.op("Reshape", n.transpose(n.attention(qkv[0], qkv[1], qkv[2], "", 4, depth), 0, 2, 1, 3),
			n.ints(0, 0, heads*depth))
	},
})

// swapped swaps the last two axes.
func (b *builder) swapped(x string, rank int) string {
	return b.transpose(x, append(between(0, rank-2), rank-1, rank-2)...)
}

// attention is spelled out, since ONNX's own op needs a newer opset than most runtimes have.
func (n *operation) attention(q, k, v, mask string, rank, depth int) string {
	scores := n.op("MatMul", n.op("Mul", q, n.number(1/math.Sqrt(float64(depth)))), n.swapped(k, rank))
	visible := mask
	if mask != "" && n.in[3].DType().IsFloat() {
		scores, visible = n.op("Add", scores, mask), ""
	}
	if setting[bool](n, "causal") {
		queries := n.op("Unsqueeze", n.positions(n.size(q, rank-2)), n.ints(1))
		earlier := n.op("LessOrEqual", n.positions(n.size(k, rank-2)), queries)
		if visible != "" {
			earlier = n.op("And", earlier, visible)
		}
		visible = earlier
	}
	if visible != "" {
		scores = n.op("Where", visible, scores, n.number(math.Inf(-1)))
	}
	weights := n.with("Softmax", "axis", -1, scores)
	if mask != "" { // a query that sees no key gets zeros
		weights = n.op("Where", n.op("IsNaN", weights), n.number(0), weights)
	}
	return n.op("MatMul", weights, v)
}
