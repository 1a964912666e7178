package translate

import (
	"cmp"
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
	return n.splitHeads(v, n.headCount(attribute))
}

func (n *call) headCount(attribute string) int {
	count := n.integer(attribute, 0)
	if count < 1 {
		failValue("it needs %s", attribute)
	}
	return count
}

func (n *call) splitHeads(v *value, count int) *value {
	return n.moved(v.unmerged(2, count, v.shape[2]/count), 2, 1)
}

// rejoined undoes heads for a result that goes with the first input.
func (n *call) rejoined(v *value) *value {
	if n.in[0].rank() == 4 {
		return v
	}
	return n.moved(v, 1, 2).merged(2, 4)
}

// attending is what the attention ops have in common.
type attending struct {
	q, k, v        *value        // [batch, heads, time, depth], where several heads of q may share one of k and v
	scale, softcap float64       // 0 for the usual scale, and for no cap
	visible, bias  *eager.Tensor // which keys are seen, and what is added to their scores; either may be nil
	causal         bool          // query i sees no key after key i
	sinks          *eager.Tensor // nil, or for each head the score of one more key, whose value is zero
}

func attention(n *call) []*value {
	a := attending{q: n.heads(n.in[0], "q_num_heads"), scale: n.number("scale", 0), softcap: n.number("softcap", 0)}
	past := n.continueKeys(&a, n.heads(n.in[1], "kv_num_heads"), n.heads(n.in[2], "kv_num_heads"),
		n.input(4), n.input(5))
	a.visible, a.bias = n.attentionMask(a.k.shape[2])
	// The queries come after the past keys or, in a padded cache, go with its last keys.
	if lengths := n.input(6); n.flag("is_causal") && lengths != nil && n.input(4) == nil {
		before := n.Sub(n.plain(lengths.reshaped(lengths.size(), 1, 1, 1)), eager.Scalar(int64(a.q.shape[2])))
		a.visible = n.both(a.visible, n.LessEqual(n.diagonals(a.q.shape[2], a.k.shape[2]), before))
	} else if n.flag("is_causal") {
		n.hideLaterKeys(&a, past)
	}
	if !n.wants(3) {
		return []*value{n.rejoined(n.attendHeads(a)), a.k, a.v}
	}
	y, stages := n.attendInStages(a)
	return []*value{n.rejoined(y), a.k, a.v, newValue(stages[resolve(n.integer("qk_matmul_output_mode", 0), 4)])}
}

// continueKeys sets the keys and values to the past ones, which may be nil, and then the new ones.
// It returns how many are past.
func (n *call) continueKeys(a *attending, k, v, pastK, pastV *value) (past int) {
	a.k, a.v = k, v
	if (pastK == nil) != (pastV == nil) {
		failValue("it needs both the past keys and the past values")
	} else if pastK == nil {
		return 0
	}
	a.k, a.v = n.joined(2, pastK, k), n.joined(2, pastV, v)
	return pastK.shape[2]
}

// hideLaterKeys makes attention causal, for queries that come after so many keys.
func (n *call) hideLaterKeys(a *attending, past int) {
	a.causal = past == 0
	if keys := a.k.shape[2]; past > 0 && keys > past+1 {
		a.visible = n.both(a.visible, n.LessEqual(n.diagonals(a.q.shape[2], keys), eager.Scalar(int64(past))))
	}
}

// sharing returns how many heads of the queries have one of the keys.
func (a attending) sharing() int {
	if a.k.shape[1] == 0 || a.q.shape[1]%a.k.shape[1] != 0 {
		failShape("%d query heads cannot share %d key heads", a.q.shape[1], a.k.shape[1])
	}
	return a.q.shape[1] / a.k.shape[1]
}

func (a attending) factor() float64 { return cmp.Or(a.scale, 1/math.Sqrt(float64(a.q.shape[3]))) }

// attendHeads returns [batch, heads, time, depth], from the fused op if that can give it.
func (n *call) attendHeads(a attending) *value {
	if a.softcap > 0 || a.sinks != nil {
		y, _ := n.attendInStages(a)
		return y
	}
	mask, sharing := cmp.Or(a.bias, a.visible), a.sharing()
	if a.bias != nil && a.visible != nil {
		mask = n.Where(a.visible, a.bias, like(a.bias, math.Inf(-1)))
	}
	if sharing == 1 || a.q.shape[2] > 1 || a.causal {
		k, v := n.repeated(a.k, 1, sharing, false), n.repeated(a.v, 1, sharing, false)
		return n.attend(a.q, k, v, a.factor(), mask, a.causal)
	}
	// In decoding, the heads that share keys are taken for several queries, which spares copies of the cache.
	batch, heads := a.q.shape[0], a.k.shape[1]
	if mask != nil && mask.Rank() > 2 && mask.Shape()[mask.Rank()-3] > 1 {
		mask = n.plain(newValue(mask).padded(4).unmerged(1, heads, sharing).unmerged(3))
	}
	y := n.attend(a.q.reshaped(batch, heads, sharing, a.q.shape[3]), a.k, a.v, a.factor(), mask, false)
	return y.reshaped(batch, a.q.shape[1], 1, y.shape[3])
}

// attendInStages is attendHeads in plain ops. The stages are those that qk_matmul_output_mode counts.
func (n *call) attendInStages(a attending) (y *value, stages [4]*eager.Tensor) {
	k, v := n.repeated(a.k, 1, a.sharing(), false), n.repeated(a.v, 1, a.sharing(), false)
	stages[0] = n.Scale(n.plain(n.matMul(a.q, n.swapped(k))), a.factor())
	stages[1] = stages[0]
	if a.softcap > 0 {
		stages[1] = n.Scale(n.Tanh(n.Scale(stages[0], 1/a.softcap)), a.softcap)
	}
	stages[2] = stages[1]
	hidden, zero := like(a.q.t, math.Inf(-1)), like(a.q.t, 0)
	if a.bias != nil {
		stages[2] = n.Add(stages[2], a.bias)
	}
	if a.causal {
		a.visible = n.both(a.visible, n.LessEqual(n.diagonals(a.q.shape[2], k.shape[2]), eager.Scalar[int64](0)))
	}
	if a.visible != nil {
		stages[2] = n.Where(a.visible, stages[2], hidden)
	}
	scores := stages[2]
	if a.sinks != nil {
		scores = n.Concat(3, scores, n.BroadcastTo(n.Reshape(a.sinks, -1, 1, 1), append(a.q.shape[:3:3], 1)...))
	}
	// A query that sees no key gets zeros. Its scores are replaced too, or its gradient would be NaN.
	blind := n.Equal(n.ExpandDims(n.Max(scores, -1), -1), hidden)
	weights := newValue(n.Where(blind, zero, n.Softmax(n.Where(blind, zero, scores), -1)))
	weights = n.sliced(weights, 3, 0, k.shape[2])
	stages[3] = n.plain(weights)
	return n.matMul(weights, v), stages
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
func (n *call) attend(q, k, v *value, scale float64, mask *eager.Tensor, causal bool) *value {
	if rest := scale * math.Sqrt(float64(q.shape[q.rank()-1])); !near(rest, 1, 3e-7) {
		q = q.with(n.Scale(q.t, rest))
	}
	queries, timeFirst := n.headsFirst(q)
	keys, _ := n.headsFirst(k)
	values, _ := n.headsFirst(v)
	y := n.Attention(queries, keys, values, mask, causal)
	if timeFirst {
		return permuted(n.Transpose(y, 0, 2, 1, 3), []int{0, 2, 1, 3})
	}
	return newValue(y)
}

// headsFirst is plain. For heads that are stored side by side, it uses the one transpose that the
// compiler moves into attention, and reports that.
func (n *call) headsFirst(v *value) (t *eager.Tensor, timeFirst bool) {
	if v.rank() == 4 && v.perm != nil {
		if stored := n.transposed(v, 0, 2, 1, 3); stored.perm == nil {
			return n.Transpose(n.plain(stored), 0, 2, 1, 3), true
		}
	}
	return n.plain(v), false
}

func rotaryEmbedding(n *call) *value {
	table := func(v *value) *value {
		if n.input(3) != nil {
			return newValue(n.Gather(n.plain(v), n.tensor(3), 0))
		}
		return v
	}
	x := n.heads(n.in[0], "num_heads")
	width := cmp.Or(n.integer("rotary_embedding_dim", 0), x.shape[3])
	return n.rejoined(n.turned(x, table(n.in[1]), table(n.in[2]), width, n.flag("interleaved")))
}

// turned turns the first elements of each head in pairs. cos and sin are [batch, time, width/2].
func (n *call) turned(x, cos, sin *value, width int, interleaved bool) *value {
	depth := x.shape[3]
	if width < 0 || width > depth || width%2 != 0 {
		failShape("%d of a head's %d elements cannot be turned in pairs", width, depth)
	}
	// The two elements of a pair get an axis of their own.
	pairs, pairAxis := []int{2, width / 2}, 3
	if interleaved {
		pairs, pairAxis = []int{width / 2, 2}, 4
	}
	table := func(v *value) *value {
		v.needRank("the sines and cosines", 3, 3)
		return v.reshaped(slices.Insert([]int{v.shape[0], 1, v.shape[1], width / 2}, pairAxis, 1)...)
	}
	cos, sin = table(cos), table(sin)
	parts := n.parts(n.sliced(x, 3, 0, width).unmerged(3, pairs...), pairAxis, 1, 1)
	times := func(part int, by *value) *value { return n.binary(n.Mul, parts[part], by) }
	y := n.joined(pairAxis, n.binary(n.Sub, times(0, cos), times(1, sin)),
		n.binary(n.Add, times(0, sin), times(1, cos))).merged(3, 5)
	if width < depth {
		y = n.joined(3, y, n.sliced(x, 3, width, depth))
	}
	return y
}
