package kernels

import (
	"cmp"
	"math"
)

// attentionScratch is the part of a Workspace that attention uses.
type attentionScratch[T Float] struct {
	k, v, queries, weights, slopes buffer[T]
	factors                        buffer[T] // of dropout
	blocks                         []keyBlock
	columns                        columnBlock[T]
}

// strip is some adjacent queries of a head. Its scores have a row per key and a column
// per query, so that a softmax runs down the lanes of a vector and never across them.
// In a causal head, only the blocks of a staircase are computed:
//
//	          queries
//	        ███████████   the keys of earlier strips
//	keys    ███████████
//	           ████████   the strip's own keys, in steps
//	              █████
type strip[T Float] struct {
	Head[T]
	set     *Set
	table   *table[T]
	scratch *scratch[T]
	scale   T // of the scores

	top, count   int // the strip's first query, and how many it has
	width        int // the most queries in a strip, and the stride of scores
	keys, before int // how many keys this strip sees, and how many the last one did
	blocks       []keyBlock
	weights      []T
	// k and v are compact copies of the keys seen so far. In place, their rows may lie
	// far apart, between those of other heads, and share a few sets of the L1 cache.
	k, v    Matrix[T]
	inPlace bool // so few queries read them that copies would not pay
}

// keyBlock is the scores of keys lo to hi-1, for a strip's queries from skip on.
type keyBlock struct{ lo, hi, skip int }

const (
	stairStep = 16  // a vector of the widest set
	blockKeys = 256 // bounds a routine's time, and the length of a running sum
)

// start readies a strip to advance to the first queries of a head that has keys.
func (p *strip[T]) start(s *Set, w *Workspace, h *Head[T]) {
	p.Head, p.set, p.table, p.scratch = *h, s, tableOf[T](s), scratchOf[T](w)
	p.scale = cmp.Or(h.Scale, T(1/math.Sqrt(float64(max(h.Q.Cols, 1)))))
	// Narrow strips keep the scores of few keys in the L1 cache. Wide ones read many keys less often.
	p.width = stripQueries
	if h.K.Rows <= blockKeys {
		p.width /= 2
	}
	p.width = min(p.width, alignedStride(h.Q.Rows))
	memory, keys := &p.scratch.attention, h.K.Rows
	p.weights = memory.weights.take(keys * p.width)
	p.inPlace = h.Q.Rows <= stairStep && h.K.Cols > 0
	if p.inPlace {
		p.k, p.v = h.K, h.V
		return
	}
	p.k, p.v = Dense(memory.k.take(keys*h.K.Cols), keys, h.K.Cols), Dense(memory.v.take(keys*h.V.Cols), keys, h.V.Cols)
}

// advance moves on to the next queries, and reports whether there are any.
func (p *strip[T]) advance() bool {
	p.top += p.count
	p.count = min(p.width, p.Q.Rows-p.top)
	if p.count == 0 {
		return false
	}
	common := p.K.Rows // the keys that every query of the strip comes after
	p.before, p.keys = p.keys, common
	if p.Causal {
		common, p.keys = min(common, p.top), min(common, p.top+p.count)
	}
	blocks := p.scratch.attention.blocks[:0]
	for lo := 0; lo < common; lo += blockKeys {
		blocks = append(blocks, keyBlock{lo, min(lo+blockKeys, common), 0})
	}
	for lo := common; lo < p.keys; lo += stairStep {
		blocks = append(blocks, keyBlock{lo, min(lo+stairStep, p.keys), lo - p.top})
	}
	p.blocks, p.scratch.attention.blocks = blocks, blocks
	if !p.inPlace {
		p.copyNewKeys(&p.k, &p.K)
		p.copyNewKeys(&p.v, &p.V)
	}
	return true
}

func (p *strip[T]) copyNewKeys(dst, x *Matrix[T]) {
	for i := p.before; i < p.keys && x.Cols > 0; i += stripQueries {
		p.table.copyRows(dst.Data[i*dst.Stride:], x.Data[i*x.Stride:], min(stripQueries, p.keys-i),
			x.Cols, dst.Stride, x.Stride)
	}
}

// prefetch asks for the next strip's rows of x, which are too far apart for the
// hardware to foresee. Calls are spread out, since few requests can be under way.
func (p *strip[T]) prefetch(x *Matrix[T]) {
	if next := p.top + p.count; next < x.Rows && x.Cols > 0 {
		p.table.prefetchRows(x.Data[next*x.Stride:], min(p.width, x.Rows-next), x.Cols, x.Stride)
	}
}

// dots stores in scores the product of each row of keys with each of the strip's rows
// of queries, times a factor.
func (p *strip[T]) dots(scores []T, keys, queries *Matrix[T], factor T) {
	depth := queries.Cols
	columns := p.scratch.attention.queries.take(max(depth, 1) * p.width)
	for d := 0; d < depth; d += span / stripQueries {
		part := columns[d*p.width : min(d+span/stripQueries, depth)*p.width]
		if p.count < p.width {
			clear(part) // what lay there might be subnormal, and slow to multiply
		}
		p.table.transposeBlock(part, queries.Data[p.top*queries.Stride+d:], p.count,
			len(part)/p.width, p.width, queries.Stride)
		if factor != 1 {
			p.table.binary[Mul].scalarRight(part, part, factor)
		}
	}
	x := tile[T]{
		k: depth, aStride: keys.Stride, aStep: 1, bStride: p.width, cStride: p.width, segments: p.scratch.origin[:],
	}
	for _, b := range p.blocks {
		x.m, x.n = b.hi-b.lo, p.count-b.skip
		x.c, x.a, x.b = scores[b.lo*p.width+b.skip:], keys.Data[b.lo*keys.Stride:], columns[b.skip:]
		x.runProduct(p.set, p.scratch)
	}
}

// sumOverKeys sets each of the strip's rows of dst to a sum of the rows of values, one
// per key, with its scores as factors.
func (p *strip[T]) sumOverKeys(dst *Matrix[T], scores []T, values *Matrix[T]) {
	x := tile[T]{
		n: dst.Cols, aStride: 1, aStep: p.width, bStride: values.Stride, cStride: dst.Stride,
		segments: p.scratch.origin[:],
	}
	for lo := 0; lo < p.keys && x.n > 0; lo += blockKeys {
		for i := 0; i < p.count; i += x.m {
			x.m, x.k = p.count-i, min(blockKeys, p.keys-lo)
			if seen := p.top + i + stairStep - lo; p.Causal && seen < x.k {
				x.m, x.k = min(x.m, stairStep), seen
			}
			x.c, x.a, x.b = dst.Data[(p.top+i)*dst.Stride:], scores[lo*p.width+i:], values.Data[lo*values.Stride:]
			if lo > 0 {
				x.Add = x.c
			}
			x.runProduct(p.set, p.scratch)
		}
	}
}

// sumOverQueries adds to each key's row of dst the strip's rows of values, with its
// scores as factors. The row of a key that no earlier strip saw counts as zeros, unless adds.
func (p *strip[T]) sumOverQueries(dst *Matrix[T], scores []T, values *Matrix[T], adds bool) {
	if dst.Cols == 0 {
		return
	}
	x := tile[T]{
		n: dst.Cols, aStride: p.width, aStep: 1, bStride: values.Stride, cStride: dst.Stride,
		segments: p.scratch.origin[:],
	}
	for _, b := range p.blocks {
		x.m, x.k, x.Add = b.hi-b.lo, p.count-b.skip, nil
		x.c, x.a, x.b = dst.Data[b.lo*dst.Stride:], scores[b.lo*p.width+b.skip:],
			values.Data[(p.top+b.skip)*values.Stride:]
		if adds || b.lo < p.before {
			x.Add = x.c
		}
		x.runProduct(p.set, p.scratch)
	}
}
