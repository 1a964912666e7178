package translate

import (
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
)

var (
	_ = defineMany("Attention", 23, "xxx?kxxk", `is_causal:int kv_num_heads:int q_num_heads:int
		qk_matmul_output_mode:int scale:float softcap:float softmax_precision:int`, attention)
	_ = define("RotaryEmbedding", 23, "xkk?k", "interleaved:int num_heads:int rotary_embedding_dim:int",
		rotaryEmbedding)
)

// heads returns [batch, heads, time, depth], given that or [batch, time, heads·depth].
func (n *call) heads(v *value, attribute string) *value {
	v.needRank("an input", 3, 4)
	if v.rank() == 4 {
		return v
	}
	count := n.integer(attribute, 0)
	if count < 1 {
		failValue("an input of rank 3 needs %s", attribute)
	}
	return n.moved(v.unmerged(2, count, v.shape[2]/count), 2, 1)
}

// rejoined undoes heads for a result that goes with the first input.
func (n *call) rejoined(v *value) *value {
	if n.in[0].rank() == 4 {
		return v
	}
	return n.moved(v, 1, 2).merged(2, 4)
}

func attention(n *call) []*value {
	q, k, v := n.heads(n.in[0], "q_num_heads"), n.heads(n.in[1], "kv_num_heads"), n.heads(n.in[2], "kv_num_heads")
	past := 0
	if (n.input(4) == nil) != (n.input(5) == nil) {
		failValue("it needs both the past keys and the past values")
	} else if n.input(4) != nil {
		k, v = n.joined(2, n.in[4], k), n.joined(2, n.in[5], v)
		past = n.in[4].shape[2]
	}
	out := []*value{nil, k, v, nil}
	if k.shape[1] == 0 || q.shape[1]%k.shape[1] != 0 {
		failShape("%d query heads cannot share %d key heads", q.shape[1], k.shape[1])
	}
	k, v = n.repeated(k, 1, q.shape[1]/k.shape[1], false), n.repeated(v, 1, q.shape[1]/k.shape[1], false)
	scale := 1 / math.Sqrt(float64(q.shape[3]))
	if n.has("scale") {
		scale = n.number("scale", 0)
	}
	causal := n.flag("is_causal")
	visible, bias := n.attentionMask(k.shape[2])
	fused := bias == nil && n.number("softcap", 0) <= 0 && !n.wants(3)
	lengths := n.input(6)
	if causal && (past > 0 || lengths != nil || !fused) {
		// The queries come after the past keys or, in a padded cache, go with its last keys.
		before := eager.Scalar(int64(past))
		if lengths != nil && n.input(4) == nil {
			before = n.Sub(n.plain(lengths.reshaped(lengths.size(), 1, 1, 1)), eager.Scalar(int64(q.shape[2])))
		}
		causal, visible = false, n.both(visible, n.LessEqual(n.diagonals(q.shape[2], k.shape[2]), before))
	}
	if fused {
		out[0] = n.rejoined(n.attend(q, k, v, scale, visible, causal))
		return out
	}
	// The stages are those that qk_matmul_output_mode counts.
	var stages [4]*eager.Tensor
	stages[0] = n.Scale(n.plain(n.matMul(q, n.swapped(k))), scale)
	stages[1] = stages[0]
	if limit := n.number("softcap", 0); limit > 0 {
		stages[1] = n.Scale(n.Tanh(n.Scale(stages[0], 1/limit)), limit)
	}
	stages[2] = stages[1]
	hidden := like(q.t, math.Inf(-1))
	if bias != nil {
		stages[2] = n.Add(stages[2], bias)
	}
	if visible != nil {
		stages[2] = n.Where(visible, stages[2], hidden)
	}
	// A query that sees no key gets zeros. Its scores are replaced too, or its gradient would be NaN.
	blind, zero := n.Equal(n.ExpandDims(n.Max(stages[2], -1), -1), hidden), like(q.t, 0)
	stages[3] = n.Where(blind, zero, n.Softmax(n.Where(blind, zero, stages[2]), -1))
	out[0], out[3] = n.rejoined(n.matMul(newValue(stages[3]), v)),
		newValue(stages[resolve(n.integer("qk_matmul_output_mode", 0), 4)])
	return out
}

// attentionMask returns which keys are seen, and what is added to their scores. Either may be nil.
func (n *call) attentionMask(keys int) (visible, bias *eager.Tensor) {
	if mask := n.input(3); mask != nil {
		last := resolve(-1, mask.rank())
		missing := max(keys-mask.shape[last], 0)
		if mask.dtype() == eager.Bool {
			visible = n.plain(n.bordered(mask, last, 0, missing, nil))
		} else {
			mask = n.converted(mask, n.in[0].dtype())
			bias = n.plain(n.bordered(mask, last, 0, missing, known(like(mask.t, math.Inf(-1)))))
		}
	}
	if lengths := n.input(6); lengths != nil {
		visible = n.both(visible, n.Less(n.positions(keys, 3, 4), n.plain(lengths.reshaped(lengths.size(), 1, 1, 1))))
	}
	return visible, bias
}

// both is And, where the first may be nil.
func (n *call) both(a, b *eager.Tensor) *eager.Tensor {
	if a == nil {
		return b
	}
	return n.And(a, b)
}

// attend applies the fused op, which scales by the root of the depth.
func (n *call) attend(q, k, v *value, scale float64, visible *eager.Tensor, causal bool) *value {
	queries := n.plain(q)
	if rest := scale * math.Sqrt(float64(q.shape[q.rank()-1])); !near(rest, 1, 3e-7) {
		queries = n.Scale(queries, rest)
	}
	return newValue(n.Attention(queries, n.plain(k), n.plain(v), visible, causal))
}

func rotaryEmbedding(n *call) *value {
	x := n.heads(n.in[0], "num_heads")
	depth, width := x.shape[3], n.integer("rotary_embedding_dim", 0)
	if width == 0 {
		width = depth
	}
	if width < 0 || width > depth || width%2 != 0 {
		failShape("%d of a head's %d elements cannot be turned in pairs", width, depth)
	}
	// The two elements of a pair get an axis of their own.
	pairs, pairAxis := []int{2, width / 2}, 3
	if n.flag("interleaved") {
		pairs, pairAxis = []int{width / 2, 2}, 4
	}
	table := func(v *value) *value {
		if n.input(3) != nil {
			v = newValue(n.Gather(n.plain(v), n.tensor(3), 0))
		}
		v.needRank("the sines and cosines", 3, 3)
		return v.reshaped(slices.Insert([]int{v.shape[0], 1, v.shape[1], width / 2}, pairAxis, 1)...)
	}
	cos, sin := table(n.in[1]), table(n.in[2])
	parts := n.parts(n.sliced(x, 3, 0, width).unmerged(3, pairs...), pairAxis, 1, 1)
	times := func(part int, by *value) *value { return n.binary(n.Mul, parts[part], by) }
	y := n.joined(pairAxis, n.binary(n.Sub, times(0, cos), times(1, sin)),
		n.binary(n.Add, times(0, sin), times(1, cos))).merged(3, 5)
	if width < depth {
		y = n.joined(3, y, n.sliced(x, 3, width, depth))
	}
	return n.rejoined(y)
}
