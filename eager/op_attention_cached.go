package eager

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// CachedAttention is causal [Context.PackedAttention] in float32, for one pack whose sequences go on from their
// caches in a table. It writes k and v to a layer of each cache, after the tokens that this has, and each query sees
// those too. Of the options it takes Window and Scale. A token gets the same bits however its sequence is cut into
// steps, and whichever others share them. It has no derivative, and is for one process.
func (c *Context) CachedAttention(q, k, v, offsets *Tensor, table *KVTable, layer int, o AttentionOptions) *Tensor {
	if table == nil || layer < 0 || o.Bias != nil || o.Dropout != 0 || c.runner().Cluster() != nil {
		err := fmt.Errorf("%w: it needs a table and a layer, and takes no bias, no dropout and no cluster", ErrValue)
		return c.refuse("CachedAttention", err, q, k, v, offsets)
	}
	at := cacheLayer{table, layer}
	stored := c.apply(storeKeysOp{at}, q, k, v, offsets)
	return c.apply(mergeStripesOp{}, c.apply(attendCacheOp{at, o.Window, o.Scale}, q, k, offsets, stored))
}

// cacheLayer is what the ops on a cache share.
type cacheLayer struct {
	table *KVTable
	layer int
}

// eachSequence calls f with the cache of each sequence that has some of the tokens first to end-1, with those tokens,
// and with the place of the first of them in the sequence. The keys give the shape.
func (l cacheLayer) eachSequence(k, offsets *Buffer, first, end int, f func(c *KVCache, lo, hi, place int)) error {
	p, err := packOf(*offsets, 0, k.Shape[1])
	if err != nil {
		return err
	}
	for sequence := p.at(first); sequence < p.sequences() && int(p[sequence]) < end; sequence++ {
		lo, hi := p.tokens(sequence)
		if lo == hi {
			continue
		}
		c, err := l.table.cacheOf(sequence, hi-lo, l.layer, k.Shape[2], k.Shape[3])
		if err != nil {
			return err
		}
		if slices.Contains(l.table.Caches[:sequence], c) {
			return fmt.Errorf("%w: sequence %d has the cache of an earlier one", ErrValue, sequence)
		}
		f(c, max(lo, first), min(hi, end), c.length+max(first-lo, 0))
	}
	return nil
}

// storeKeysOp takes (like q, k, v, offsets). It gives true, for the op that reads the cache to wait on.
type storeKeysOp struct{ cacheLayer }

func (storeKeysOp) Name() string { return "StoreKeys" }

func (storeKeysOp) Traits() op.Traits {
	return op.Traits{Effect: true, Fallible: true, Opaque: true, ShapeOnly: 1}
}

func (storeKeysOp) Infer(in []Spec) ([]Spec, error) {
	if err := floatTypes.checkFirst(in, 4); err != nil {
		return nil, err
	}
	if err := checkHeads(in); err != nil {
		return nil, err
	}
	if in[0].DType != Float32 || in[0].Shape[0] != 1 {
		return nil, fmt.Errorf("%w: a cache takes one pack of float32", ErrShape)
	}
	return []Spec{{DType: Bool}}, nil
}

func (storeKeysOp) Work(in, _ []Spec) op.Work {
	return op.Work{Units: max(in[1].Shape[2]*blocksOf(in[1].Shape[1]), 1), Cost: 4 * in[1].Size()}
}

func (o storeKeysOp) Eval(env *Env, in, out []Buffer) error {
	if lo, _ := op.Range(env); lo == 0 { // one core writes the result
		Data[bool](out[0])[0] = true
	}
	k, v := &in[1], &in[2]
	for r := runsOf(env, max(blocksOf(k.Shape[1]), 1)); r.advance(); {
		err := o.eachSequence(k, &in[3], r.lo*tokenBlock, r.hi*tokenBlock, func(c *KVCache, lo, hi, place int) {
			head := c.head(o.layer, r.index)
			keys, values := headOf[float32](k, 0, r.index, lo, hi), headOf[float32](v, 0, r.index, lo, hi)
			head.Store(env.Kernels, place, keys, values)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// attendCacheOp takes (q, like k, offsets, what storeKeysOp gave). It gives each query's partial result for each
// stripe of the keys, as [1, tokens, stripes, heads, kernels.PartialSize].
type attendCacheOp struct {
	cacheLayer
	window int
	scale  float64
}

func (attendCacheOp) Name() string { return "CachedAttention" }
func (attendCacheOp) Traits() op.Traits {
	return op.Traits{Fallible: true, Opaque: true, ShapeOnly: 1 << 1}
}

func (o attendCacheOp) Infer(in []Spec) ([]Spec, error) {
	q := in[0].Shape
	shape := []int{1, q[1], kernels.Stripes, q[2], kernels.PartialSize(q[3])}
	return []Spec{{DType: Float32, Shape: shape}}, checkReach(o.window, o.scale)
}

// Work has a unit for each head of keys, token and stripe. The caches' lengths are not known, so it takes a usual one.
func (attendCacheOp) Work(in, _ []Spec) op.Work {
	const usualKeys = 512
	q := in[0].Shape
	return op.Work{Units: in[1].Shape[2] * kernels.Stripes * q[1], Cost: q[1] * q[2] * usualKeys * (8 + q[3])}
}

func (o attendCacheOp) Eval(env *Env, in, out []Buffer) error {
	q, k := &in[0], &in[1]
	tokens, heads, depth := q.Shape[1], q.Shape[2], q.Shape[3]
	group, size := heads/k.Shape[2], kernels.PartialSize(depth)
	scale := cmp.Or(o.scale, 1/math.Sqrt(float64(depth)))
	queries := kernels.CachedQueries{Group: group, Window: o.window, Scale: float32(scale)}
	for r := runsOf(env, tokens*kernels.Stripes); r.advance(); {
		for stripe := range kernels.Stripes {
			tokenFrom := func(unit int) int { return (unit + kernels.Stripes - 1 - stripe) / kernels.Stripes }
			first, end := tokenFrom(r.lo), tokenFrom(r.hi)
			partials := kernels.Matrix[float32]{
				Data: Data[float32](out[0])[(stripe*heads+r.index*group)*size:],
				Rows: tokens, Cols: group * size, Stride: kernels.Stripes * heads * size,
			}
			done := first
			err := o.eachSequence(k, &in[2], first, end, func(c *KVCache, lo, hi, place int) {
				head := c.head(o.layer, r.index)
				queries.Q, queries.First, done = headOf[float32](q, 0, r.index*group, lo, hi), place, hi
				queries.Q.Cols *= group
				kernels.AttendStripe(env.Kernels, env.Workspace, partials.SliceRows(lo, hi), queries, &head, stripe)
			})
			if err != nil {
				return err
			}
			clearRows(partials.SliceRows(done, end))
		}
	}
	return nil
}

// mergeStripesOp takes what attendCacheOp gives.
type mergeStripesOp struct{}

func (mergeStripesOp) Name() string      { return "MergeStripes" }
func (mergeStripesOp) Traits() op.Traits { return op.Traits{} }

func (mergeStripesOp) Infer(in []Spec) ([]Spec, error) {
	shape := in[0].Shape
	return []Spec{{DType: Float32, Shape: []int{1, shape[1], shape[3], shape[4] - kernels.PartialSize(0)}}}, nil
}

func (mergeStripesOp) Work(in, out []Spec) op.Work {
	const perQuery = 400
	queries := array.Size(out[0].Shape[:3])
	return op.Work{Units: queries, Cost: in[0].Size() + perQuery*queries}
}

func (mergeStripesOp) Eval(env *Env, in, out []Buffer) error {
	heads, depth, size := out[0].Shape[2], out[0].Shape[3], in[0].Shape[4]
	for query, end := op.Range(env); query < end; query++ {
		partials := Data[float32](in[0])[(query/heads*kernels.Stripes*heads+query%heads)*size:]
		dst := Data[float32](out[0])[query*depth:][:depth]
		kernels.MergeStripes(env.Kernels, env.Workspace, dst, partials, heads*size)
	}
	return nil
}
