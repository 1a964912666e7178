package nn

import "github.com/pdev/pdev/eager"

// GroupedQueryAttention is self-attention over sequences [batch, time, width] in which
// several neighbouring heads of queries share a head of keys and values. Its parameters
// have the names of Hugging Face's Llama.
type GroupedQueryAttention struct {
	QProj, KProj, VProj, OProj *Linear
	Heads, KeyHeads            int
	// Causal lets a position attend only to itself and to earlier ones.
	Causal bool
	// Rotary, if set, encodes the positions in the queries and keys.
	Rotary *Rotary
}

// NewGroupedQueryAttention returns a layer with no biases and no positions, which is not
// causal. The key heads divide the heads, and those the width.
func NewGroupedQueryAttention(init *Initializer, width, heads, keyHeads int) *GroupedQueryAttention {
	l := &GroupedQueryAttention{Heads: heads, KeyHeads: keyHeads}
	if heads < 1 || keyHeads < 1 || width%heads != 0 || heads%keyHeads != 0 {
		l.QProj = &Linear{Weight: NewParameter("weight", l.unevenHeads(width))}
		l.KProj, l.VProj, l.OProj = l.QProj, l.QProj, l.QProj
		return l
	}
	linear := func(out int) *Linear { return &Linear{Weight: init.fanIn("weight", width, out, width)} }
	keys := width / heads * keyHeads
	l.QProj, l.KProj, l.VProj, l.OProj = linear(width), linear(keys), linear(keys), linear(width)
	return l
}

func (l *GroupedQueryAttention) unevenHeads(width int) *eager.Tensor {
	return misshapen("GroupedQueryAttention: %d key heads must divide %d heads, and those a width of %d",
		l.KeyHeads, l.Heads, width)
}

// Forward implements [Module].
func (l *GroupedQueryAttention) Forward(p *Pass, x *eager.Tensor) *eager.Tensor {
	return l.Masked(p, x, nil)
}

// Masked is Forward with a mask as for [MultiheadAttention.Attend].
func (l *GroupedQueryAttention) Masked(p *Pass, x, mask *eager.Tensor) (output *eager.Tensor) {
	defer p.gave(l, &output)
	if l.QProj == nil || l.KProj == nil || l.VProj == nil || l.OProj == nil {
		return p.invalid("a projection is nil; make layers with their New functions")
	}
	if x.Err() == nil && (x.Rank() != 3 || x.Shape()[1] < 1) {
		return p.misshapen("GroupedQueryAttention takes [batch, time, width] with one time on all devices, not %v",
			x.Shape())
	}
	q, k, v := l.QProj.Forward(p, x), l.KProj.Forward(p, x), l.VProj.Forward(p, x)
	if err := firstError(q, k, v); err != nil {
		return p.fail(err)
	}
	time, width := q.Shape()[1], q.Shape()[2]
	if l.Heads < 1 || l.KeyHeads < 1 || width%l.Heads != 0 || l.Heads%l.KeyHeads != 0 {
		return l.unevenHeads(width)
	}
	depth := width / l.Heads
	if keys := l.KeyHeads * depth; k.Shape()[2] != keys || v.Shape()[2] != keys {
		return p.misshapen("GroupedQueryAttention: %d key heads need keys and values of width %d, not %d and %d",
			l.KeyHeads, keys, k.Shape()[2], v.Shape()[2])
	}
	q, k, v = splitHeads(p, q, l.Heads), splitHeads(p, k, l.KeyHeads), splitHeads(p, v, l.KeyHeads)
	if l.Rotary != nil {
		q, k = l.Rotary.Forward(p, q), l.Rotary.Forward(p, k)
	}
	repeat := func(t *eager.Tensor) *eager.Tensor {
		return p.ReshapeLike(p.BroadcastTo(p.ExpandDims(t, 2), -1, l.KeyHeads, l.Heads/l.KeyHeads, time, depth), q)
	}
	return l.OProj.Forward(p, joinHeads(p, p.Attention(q, repeat(k), repeat(v), mask, l.Causal)))
}
