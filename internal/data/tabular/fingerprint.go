package tabular

import (
	"fmt"
	"math"
	"slices"

	"github.com/pdev/pdev/internal/data/digest"
	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/internal/format/table"
	"github.com/pdev/pdev/internal/runtime/array"
)

// Fingerprint identifies the values that the encoding uses, however they are spelled and
// wherever their columns stand. Models keep it, so it may never give another result.
func (s *Sheet) Fingerprint(rows *spill.Set) string {
	return s.fingerprint(rows, func(_ *digest.Sum, c *table.Column) func(float64) float32 {
		return table.PerValue(c, func(text string) float32 {
			return float32(hashText(table.Fold(text)) >> 40) // as many bits as a float32 holds
		})
	}, -1)
}

// FirstFingerprint is the one that encodings of version 1 have. It numbers the texts as they come.
func (s *Sheet) FirstFingerprint(rows *spill.Set) string {
	return s.fingerprint(rows, func(sum *digest.Sum, c *table.Column) func(float64) float32 {
		numbers := map[string]float32{}
		for text := range textsOf(c, rows) {
			if text = table.Fold(text); numbers[text] == 0 && len(numbers) <= table.MaxValues { // as no file had then
				numbers[text] = float32(len(numbers) + 1)
				fmt.Fprintf(sum, "%q", text)
			}
		}
		return table.PerValue(c, func(text string) float32 { return numbers[table.Fold(text)] })
	}, float32(math.Inf(1)))
}

// textCoder returns the function that gives a number for each cell of a column of text.
type textCoder func(sum *digest.Sum, c *table.Column) func(cell float64) float32

// fingerprint sums the cells as float32, which hides the digits that a spreadsheet drops.
func (s *Sheet) fingerprint(rows *spill.Set, coder textCoder, missingText float32) string {
	sum, own := digest.New(), s.Own(rows)
	var cells []float32
	for _, j := range append(slices.Clone(s.inputs), s.label) {
		var mine digest.Sum
		c := s.columns[j]
		var code func(float64) float32
		missing := float32(math.Inf(1))
		if c.Values != nil {
			code, missing = coder(sum, c), missingText
		}
		for _, block := range c.Cells.Blocks(own) {
			cells = slices.Grow(cells[:0], len(block))[:len(block)]
			for i, v := range block {
				switch {
				case math.IsNaN(v):
					cells[i] = missing
				case code == nil:
					cells[i] = float32(v)
				default:
					cells[i] = code(v)
				}
			}
			mine.Add(array.BytesOf(cells))
		}
		sum.Append(spill.Gather(s.Store, mine)...)
	}
	return sum.String()
}

// RowHashes returns a hash of each row's inputs, and one of its label. Models keep some, so
// it may never give another result.
func (s *Sheet) RowHashes(rows *spill.Set) (inputs, labels *spill.Array[uint32]) {
	rows = s.Own(rows)
	return s.rowHashes(rows, s.inputs), s.rowHashes(rows, []int{s.label})
}

func (s *Sheet) rowHashes(rows *spill.Set, columns []int) *spill.Array[uint32] {
	texts := make([]func(float64) uint64, len(columns))
	for k, j := range columns {
		if c := s.columns[j]; c.Values != nil {
			texts[k] = table.PerValue(c, func(text string) uint64 { return hashText(table.Fold(text)) })
		}
	}
	all := spill.NewArray[uint32](s.Store)
	var cells []float64
	for block := range rows.Blocks() {
		hashes := all.Grow(len(block))
		clear(hashes)
		for k, j := range columns {
			cells = s.columns[j].Cells.Gather(cells[:0], block)
			for i, v := range cells {
				cell := uint64(math.Float32bits(float32(v)))
				if math.IsNaN(v) {
					cell = math.MaxUint64
				} else if texts[k] != nil {
					cell = texts[k](v)
				}
				const odd = 0x9e3779b97f4a7c15 // 2⁶⁴ over the golden ratio, which spreads bits upward
				hashes[i] = uint32((cell + uint64(hashes[i])<<32 + uint64(hashes[i]) + 1) * odd >> 32)
			}
		}
	}
	all.Join()
	return all
}
