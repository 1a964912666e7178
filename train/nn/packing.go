package nn

import (
	"math/bits"

	"github.com/pdev/pdev/eager"
)

// Packing lays a batch of sequences end to end, so that a model does no work on padding. Its tensors are
// [packs, tokens] or [packs, rows]. Both sizes are rounded up to one of a few, so a function that takes
// them soon has a plan for any batch.
type Packing struct {
	Packs, Tokens, Rows int
	slots               []packSlot // of each sequence
}

type packSlot struct{ pack, row, first, length int }

// NewPacking returns the packing of sequences of these lengths. They keep their order, and each pack gets about
// as many tokens. One pack serves any number of cores. Use one for each task, and for each piece of an
// accumulated batch.
func NewPacking(lengths []int, packs int) *Packing {
	k, total := &Packing{Packs: max(packs, 1), Tokens: 1, Rows: 1}, 0
	for _, length := range lengths {
		total += length
	}
	var next packSlot
	before := 0
	for _, length := range lengths {
		// A sequence goes where its middle would lie if the tokens were divided evenly.
		if pack := min((2*before+length)*k.Packs/max(2*total, 1), k.Packs-1); pack > next.pack {
			next = packSlot{pack: pack}
		}
		next.length = length
		k.slots = append(k.slots, next)
		next.row, next.first, before = next.row+1, next.first+length, before+length
		k.Rows, k.Tokens = max(k.Rows, next.row), max(k.Tokens, next.first)
	}
	k.Rows, k.Tokens = 1<<bits.Len(uint(k.Rows-1)), roundTokens(k.Tokens)
	return k
}

// roundTokens has eight sizes between one power of two and the next, which adds 4% to a batch on average.
func roundTokens(n int) int {
	if n <= 8 {
		return n
	}
	step := max(4, 1<<bits.Len(uint(n))/16)
	return (n + step - 1) / step * step
}

// Row returns the place of a sequence among the Packs·Rows rows of a result.
func (k *Packing) Row(sequence int) int { return k.slots[sequence].pack*k.Rows + k.slots[sequence].row }

// First returns the place of a sequence's first token among the Packs·Tokens tokens of a result.
func (k *Packing) First(sequence int) int {
	return k.slots[sequence].pack*k.Tokens + k.slots[sequence].first
}

// Sequences returns the tensors that tell a model where the sequences lie.
func (k *Packing) Sequences() Sequences {
	offsets, before := make([]int32, k.Packs*(k.Rows+1)), make([]int32, len(k.slots))
	for i, s := range k.slots {
		offsets[s.pack*(k.Rows+1)+s.row+1] = int32(s.first + s.length)
		if i > 0 {
			before[i] = before[i-1] + int32(k.slots[i-1].length)
		}
	}
	for i := range offsets { // the spare rows are empty
		if i%(k.Rows+1) > 0 {
			offsets[i] = max(offsets[i], offsets[i-1])
		}
	}
	return Sequences{
		Offsets:   eager.FromSlice(offsets, k.Packs, k.Rows+1),
		Positions: PerToken(k, func(_, token int) int32 { return int32(token) }),
		Places:    PerToken(k, func(sequence, token int) int32 { return before[sequence] + int32(token) }),
	}
}

// PerToken returns [packs, tokens] with a value for each token of each sequence, and zeros for the spare ones.
func PerToken[T eager.Element](k *Packing, value func(sequence, token int) T) *eager.Tensor {
	values := make([]T, k.Packs*k.Tokens)
	for sequence, s := range k.slots {
		for token := range s.length {
			values[k.First(sequence)+token] = value(sequence, token)
		}
	}
	return eager.FromSlice(values, k.Packs, k.Tokens)
}

// PerSequence returns [packs, rows] with a value for each sequence, and zeros for the spare rows.
func PerSequence[T eager.Element](k *Packing, value func(sequence int) T) *eager.Tensor {
	values := make([]T, k.Packs*k.Rows)
	for sequence := range k.slots {
		values[k.Row(sequence)] = value(sequence)
	}
	return eager.FromSlice(values, k.Packs, k.Rows)
}
