package translate

import (
	"cmp"
	"slices"

	"github.com/pdev/pdev/eager"
)

// ONNX Runtime's own ops for attention. What is refused here serves its generation on GPUs, and its beam search.
var (
	_ = defineMany(microsoft+"Attention", 1, "xw?wkxxk", `num_heads:int! qkv_hidden_sizes:ints scale:float
		unidirectional:int mask_filter_value:float do_rotary:int rotary_embedding_dim:int
		past_present_share_buffer:int`, func(n *call) []*value {
		n.in[0].needRank("the input", 3, 3)
		return n.packedAttention(n.plus(n.matMul(n.in[0], n.in[1]), n.input(2)), n.input(3), n.input(4), n.input(5))
	})
	_ = limit(microsoft+"Attention", func(n *node) []string {
		return n.flagged("do_rotary", "past_present_share_buffer")
	})

	_ = defineMany(microsoft+"MultiHeadAttention", 1, "x?xxwkxxxkk",
		"num_heads:int! scale:float unidirectional:int mask_filter_value:float", multiHeadAttention)
	_ = limit(microsoft+"MultiHeadAttention", func(n *node) []string {
		return slices.Concat(named(n.Inputs, 8, "input past_sequence_length", "input cache_indirection"),
			named(n.Outputs, 3, "output qk"))
	})

	_ = defineMany(microsoft+"GroupQueryAttention", 1, "x?xxxxkskkkxw", `num_heads:int! kv_num_heads:int!
		scale:float softcap:float local_window_size:int do_rotary:int rotary_interleaved:int smooth_softmax:int
		qk_output:int`, groupQueryAttention)
	_ = limit(microsoft+"GroupQueryAttention", func(n *node) []string { return n.flagged("qk_output") })

	_ = define(microsoft+"RotaryEmbedding", 1, "xkkk",
		"interleaved:int num_heads:int rotary_embedding_dim:int scale:float is_packed_batching:int", rotaryByTable)
	_ = limit(microsoft+"RotaryEmbedding", func(n *node) []string {
		if scale := n.attribute("scale"); scale != nil && scale.Float != 1 {
			return append(n.flagged("is_packed_batching"), "attribute scale")
		}
		return n.flagged("is_packed_batching")
	})
)

// packedAttention is Attention after its projection. The last three may be nil.
func (n *call) packedAttention(qkv, mask, past, bias *value) []*value {
	sizes := n.integers("qkv_hidden_sizes")
	if sizes == nil {
		sizes = slices.Repeat([]int{qkv.shape[2] / 3}, 3)
	}
	parts := n.parts(qkv, 2, sizes...)
	for i, part := range parts {
		parts[i] = n.heads(part, "num_heads")
	}
	var pastK, pastV *value
	if past != nil {
		past.needRank("the past", 5, 5)
		both := n.parts(past, 0, 1, 1)
		pastK, pastV = both[0].unmerged(0), both[1].unmerged(0)
	}
	a := attending{q: parts[0]}
	before := n.continueKeys(&a, parts[1], parts[2], pastK, pastV)
	out := []*value{n.attendWithPadding(a, before, mask, bias), nil}
	if n.wants(1) {
		out[1] = n.gathered([]*value{a.k, a.v}, 0, true)
	}
	return out
}

// attendWithPadding returns [batch, time, heads·depth], for queries that come after so many keys.
// A masked key gets a low score, and is not hidden: a query with every key masked still sees them.
func (n *call) attendWithPadding(a attending, past int, mask, bias *value) *value {
	a.scale = n.number("scale", 0)
	if n.flag("unidirectional") && a.q.shape[2] > 1 {
		n.hideLaterKeys(&a, past)
	}
	if mask != nil {
		lowered := n.Where(n.unmaskedKeys(mask, a.q.shape[0], a.k.shape[2]), like(a.q.t, 0),
			like(a.q.t, n.number("mask_filter_value", -10000)))
		bias = n.plus(newValue(lowered), bias)
	}
	if bias != nil {
		a.bias = n.plain(bias)
	}
	return n.moved(n.attendHeads(a), 1, 2).merged(2, 4)
}

// unmaskedKeys reads a mask. That has a flag for each key, or for each query and key; or it lists where each
// row ends, and then perhaps where each starts.
func (n *call) unmaskedKeys(mask *value, batch, keys int) *eager.Tensor {
	mask.needRank("the mask", 1, 3)
	mask = n.converted(mask, eager.Int64)
	zero := eager.Scalar[int64](0)
	switch {
	case mask.rank() == 3:
		return n.Greater(n.plain(mask.unmerged(0, mask.shape[0], 1)), zero)
	case mask.rank() == 2 && mask.shape[1] == 1: // which stands for no mask
		return eager.Scalar(true)
	case mask.rank() == 2:
		return n.Greater(n.plain(mask.unmerged(0, mask.shape[0], 1, 1)), zero)
	case mask.size() != batch && mask.size() != 2*batch:
		failShape("the mask %v does not have one or two places for each of %d rows", mask.shape, batch)
	}
	bound := func(first int) *eager.Tensor {
		return n.plain(n.sliced(mask, 0, first, first+batch).reshaped(batch, 1, 1, 1))
	}
	places := n.positions(keys, 3, 4)
	if mask.size() == batch {
		return n.Less(places, bound(0))
	}
	return n.And(n.Less(places, bound(0)), n.GreaterEqual(places, bound(batch)))
}

func multiHeadAttention(n *call) []*value {
	var in []*value
	for _, v := range []*value{n.in[0], n.input(1), n.input(2)} {
		switch {
		case v == nil:
		case v.rank() == 5: // [batch, time, heads, parts, depth]
			for _, part := range n.parts(v, 3, slices.Repeat([]int{1}, min(v.shape[3], 3))...) {
				in = append(in, part.merged(2, 5))
			}
		default:
			in = append(in, v)
		}
	}
	if len(in) != 3 {
		failShape("its inputs do not hold queries, keys and values")
	}
	first, bias := 0, n.input(3)
	for i, v := range in {
		if v.rank() == 3 && bias != nil { // keys that come as heads have been projected before, with their bias
			v, first = n.plus(v, n.sliced(bias, 0, first, first+v.shape[2])), first+v.shape[2]
		}
		in[i] = n.heads(v, "num_heads")
	}
	a := attending{q: in[0]}
	past := n.continueKeys(&a, in[1], in[2], n.input(6), n.input(7))
	return []*value{n.attendWithPadding(a, past, n.input(4), n.input(5)), a.k, a.v}
}

// groupQueryAttention is causal attention with a cache, in which each row has its own length.
func groupQueryAttention(n *call) []*value {
	if n.input(5) == nil || n.input(6) == nil || (n.input(1) == nil) != (n.input(2) == nil) {
		failValue("it lacks its lengths, or has only one of the keys and the values")
	}
	n.in[0].needRank("the queries", 3, 3)
	heads, shared := n.headCount("num_heads"), n.headCount("kv_num_heads")
	in := n.in[:3]
	if n.in[1] == nil {
		depth := n.in[0].shape[2] / (heads + 2*shared)
		in = n.parts(n.in[0], 2, heads*depth, shared*depth, shared*depth)
	}
	q, k, v := n.splitHeads(in[0], heads), n.splitHeads(in[1], shared), n.splitHeads(in[2], shared)
	batch, time, total := q.shape[0], q.shape[2], only(n.sizes(n.in[6]))

	// A first prompt starts at 0, and may have padding at its end. Later tokens end where their row does.
	ends := n.AddScalar(n.plain(n.converted(n.in[5], eager.Int64).reshaped(batch, 1)), 1)
	starts := n.AddScalar(ends, float64(-time))
	if time == total {
		starts = n.ZerosLike(ends)
	}
	places := n.Add(starts, n.positions(time, 1, 2))
	if n.flag("do_rotary") {
		if n.input(7) == nil || n.input(8) == nil {
			failValue("do_rotary needs the tables of cosines and sines")
		}
		at, interleaved := cmp.Or(n.tensor(9), places), n.flag("rotary_interleaved")
		if given := n.input(9); given != nil && time == total { // of which a first prompt reads only the first
			first := n.converted(n.sliced(given.reshaped(given.size()), 0, 0, 1), eager.Int64)
			at = n.Add(n.plain(first), places)
		}
		q, k = n.turnedAt(q, n.in[7], n.in[8], at, interleaved), n.turnedAt(k, n.in[7], n.in[8], at, interleaved)
	}
	presentK, presentV := n.cached(n.input(3), k, starts, total), n.cached(n.input(4), v, starts, total)
	inRange := n.And(n.GreaterEqual(starts, like(starts, 0)), n.LessEqual(ends, like(ends, float64(total))))
	if err := n.Assert(inRange, "seqlens_k does not fit the tokens and total_sequence_length"); err != nil {
		panic(failure{err})
	}

	a := attending{q: q, k: n.sliced(presentK, 2, 0, total), v: n.sliced(presentV, 2, 0, total),
		scale: n.number("scale", 0), softcap: n.number("softcap", 0), sinks: n.tensor(11)}
	if a.sinks == nil && n.integer("smooth_softmax", 0) == 1 {
		a.sinks = like(q.t, 0)
	}
	if bias := n.input(10); bias != nil {
		a.bias = n.plain(n.sliced(bias, 3, 0, total))
	}
	ago := n.Sub(n.Reshape(places, batch, 1, time, 1), n.positions(total, 3, 4))
	a.causal = time == total
	if !a.causal {
		a.visible = n.GreaterEqual(ago, like(ago, 0))
	}
	if window := n.integer("local_window_size", -1); window > 0 && window < total {
		a.visible = n.both(a.visible, n.Less(ago, like(ago, float64(window))))
	}
	return []*value{n.rejoined(n.attendHeads(a)), presentK, presentV}
}

// cached returns a cache with room for at least total places. Each row has its past up to its start, which
// is in starts [batch, 1], then what is fresh, and then zeros.
func (n *call) cached(past, fresh *value, starts *eager.Tensor, total int) *value {
	batch, heads, time, depth := fresh.shape[0], fresh.shape[1], fresh.shape[2], fresh.shape[3]
	if past == nil {
		past = n.sliced(fresh, 2, 0, 0)
	}
	past.needRank("the past", 4, 4)
	held, room := past.shape[2], max(past.shape[2], total)
	if total < time || total > held+time {
		failShape("total_sequence_length is %d, for %d tokens and a cache of %d", total, time, held)
	} else if time == total {
		return n.bordered(fresh, 2, 0, room-time, nil)
	}
	all := n.joined(2, past, fresh, newValue(n.Fill(fresh.dtype(), 0, batch, heads, 1, depth)))
	places := n.positions(room, 1, 2)
	later := n.Minimum(n.Sub(places, starts), like(places, float64(time)))
	sources := n.Where(n.Less(places, starts), places, n.AddScalar(later, float64(held)))
	firsts := n.Reshape(n.Scale(n.positions(batch*heads, 0, 1), float64(all.shape[2])), batch, heads, 1)
	return newValue(n.Gather(n.plain(all.merged(0, 3)), n.Add(firsts, n.ExpandDims(sources, 1)), 0))
}

// turnedAt is turned with the rows of two tables that the positions name.
func (n *call) turnedAt(x, cos, sin *value, positions *eager.Tensor, interleaved bool) *value {
	cos.needRank("the table of cosines", 2, 2)
	positions = n.BroadcastTo(positions, x.shape[0], x.shape[2])
	cosines, sines := n.Gather(n.plain(cos), positions, 0), n.Gather(n.plain(sin), positions, 0)
	if width := 2 * cos.shape[1]; interleaved || width != x.shape[3] || !cos.known || !sin.known {
		return n.turned(x, newValue(cosines), newValue(sines), width, interleaved)
	}
	timeFirst := []int{0, 2, 1, 3}
	return permuted(n.Rotate(n.arranged(x, timeFirst), cosines, sines), timeFirst)
}

func rotaryByTable(n *call) *value {
	x, cos, sin := n.in[0], n.in[2], n.in[3]
	x.needRank("the input", 3, 4)
	cos.needRank("the table of cosines", 2, 2)
	width := n.integer("rotary_embedding_dim", 0)
	switch {
	case width != 0:
		x, cos, sin = n.heads(x, "num_heads"), n.sliced(cos, 1, 0, width/2), n.sliced(sin, 1, 0, width/2)
	case x.rank() == 3:
		x = n.splitHeads(x, x.shape[2]/(2*cos.shape[1]))
	case x.shape[3] != 2*cos.shape[1]:
		failShape("the table %v does not have an angle for each pair in the heads %v", cos.shape, x.shape)
	}
	positions := n.cast(n.tensor(1), eager.Int64)
	if n.in[1].rank() < 2 { // the first token's
		positions = n.Add(n.Reshape(positions), n.positions(x.shape[2], 1, 2))
	}
	return n.rejoined(n.turnedAt(x, cos, sin, positions, n.flag("interleaved")))
}
