package nn

import "github.com/pdev/pdev/eager"

// Sequences says where the sequences of a [Packing] lie among the tokens [packs, tokens, ...] of a model.
// Most layers need not know. Those that do are its methods.
type Sequences struct {
	Offsets   *eager.Tensor // int32 [packs, rows+1], as for [eager.Context.ReduceSequences]
	Positions *eager.Tensor // int32 [packs, tokens]: each token's place in its sequence
	Places    *eager.Tensor // int32 [packs, tokens]: each token's place in the whole batch, for dropout
	// Caches, if set, has the earlier tokens of each sequence, which Positions must then count too.
	Caches *eager.KVTable
}

// Attend is [eager.Context.PackedAttention] for a layer of the model, whose number finds its part of the caches.
// It draws the dropout of the weights from the pass, and has none in evaluation.
func (s Sequences) Attend(p *Pass, layer int, q, k, v *eager.Tensor, o eager.AttentionOptions) *eager.Tensor {
	if !p.Training {
		o.Dropout = 0
	}
	if o.Dropout != 0 {
		o.Key, o.Places = p.Read(p.Random), s.Places
	}
	if s.Caches != nil {
		return p.CachedAttention(q, k, v, s.Offsets, s.Caches, layer, o)
	}
	return p.PackedAttention(q, k, v, s.Offsets, o)
}

// Dropout is [Dropout] for x [packs, tokens, width]. A token's mask does not depend on the packing.
func (s Sequences) Dropout(p *Pass, x *eager.Tensor, rate float64) *eager.Tensor {
	if !p.Training || rate == 0 {
		return x
	}
	return p.DropoutAt(x, p.Read(p.Random), s.Places, rate)
}

// DropoutRows is [Sequences.Dropout] for x [packs, rows, width], which has a row for each sequence.
func (s Sequences) DropoutRows(p *Pass, x *eager.Tensor, rate float64) *eager.Tensor {
	if !p.Training || rate == 0 {
		return x
	}
	places := s.First(p, p.ExpandDims(p.Cast(s.Places, eager.Float64), -1))
	return Sequences{Places: p.Squeeze(p.Cast(places, eager.Int32), -1)}.Dropout(p, x, rate)
}

// Lengths returns the number of tokens in each row, as int32 [packs, rows]. A spare row has none.
func (s Sequences) Lengths(p *Pass) *eager.Tensor {
	return p.Sub(s.bounds(p, 1), s.bounds(p, 0))
}

// bounds returns where each row begins (0) or ends (1).
func (s Sequences) bounds(p *Pass, side int) *eager.Tensor {
	if s.Offsets.Rank() != 2 {
		return p.misshapen("the offsets of sequences are [packs, rows+1], not %v", s.Offsets.Shape())
	}
	return p.Slice(s.Offsets, 1, side, s.Offsets.Shape()[1]-1+side)
}

// Sum turns x [packs, tokens, width] into [packs, rows, width], as all poolings do. A spare row gets zeros.
func (s Sequences) Sum(p *Pass, x *eager.Tensor) *eager.Tensor {
	return p.ReduceSequences(x, s.Offsets, eager.PoolSum)
}

// Mean is the mean of each sequence's tokens.
func (s Sequences) Mean(p *Pass, x *eager.Tensor) *eager.Tensor {
	lengths := p.Cast(p.Maximum(s.Lengths(p), eager.Scalar[int32](1)), x.DType())
	return p.Div(s.Sum(p, x), p.ExpandDims(lengths, -1))
}

// Max is the greatest of each sequence's tokens, element by element.
func (s Sequences) Max(p *Pass, x *eager.Tensor) *eager.Tensor {
	return p.ReduceSequences(x, s.Offsets, eager.PoolMax)
}

// First is each sequence's first token.
func (s Sequences) First(p *Pass, x *eager.Tensor) *eager.Tensor {
	return p.ReduceSequences(x, s.Offsets, eager.PoolFirst)
}

// Last is each sequence's last token.
func (s Sequences) Last(p *Pass, x *eager.Tensor) *eager.Tensor {
	return p.ReduceSequences(x, s.Offsets, eager.PoolLast)
}
