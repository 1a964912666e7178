package tabular

import (
	"fmt"
	"math"
	"slices"

	"github.com/pdev/pdev/internal/data/digest"
	"github.com/pdev/pdev/internal/format/table"
	"github.com/pdev/pdev/internal/runtime/array"
)

// Fingerprint identifies the values that the encoding uses, however they are spelled and
// wherever their columns stand. Models keep it, so it may never give another result.
func (s *Sheet) Fingerprint(rows []int) string {
	return s.fingerprint(rows, func(_ digest.Sum, values []string) func(int) float32 {
		hashes := make([]float32, len(values))
		for i, v := range values {
			hashes[i] = float32(hashText(table.Fold(v)) >> 40) // as many bits as a float32 holds
		}
		return func(value int) float32 { return hashes[value] }
	}, -1)
}

// FirstFingerprint is the one that encodings of version 1 have. It numbers the texts as they come.
func (s *Sheet) FirstFingerprint(rows []int) string {
	return s.fingerprint(rows, func(sum digest.Sum, values []string) func(int) float32 {
		numbers := map[string]float32{}
		return func(value int) float32 {
			text := table.Fold(values[value])
			if numbers[text] == 0 {
				numbers[text] = float32(len(numbers) + 1)
				fmt.Fprintf(sum, "%q", text)
			}
			return numbers[text]
		}
	}, float32(math.Inf(1)))
}

// textCoder returns the function that gives a number for each of a column's values, by its index.
type textCoder func(sum digest.Sum, values []string) func(value int) float32

// fingerprint sums the cells as float32, which hides the digits that a spreadsheet drops.
func (s *Sheet) fingerprint(rows []int, coder textCoder, missingText float32) string {
	sum, cells := digest.New(), make([]float32, len(rows))
	for _, j := range append(slices.Clone(s.inputs), s.label) {
		c := s.columns[j]
		code := coder(sum, c.Values)
		for i, row := range rows {
			switch {
			case c.Values == nil && c.Has(row):
				cells[i] = float32(c.Cells[row])
			case c.Values == nil:
				cells[i] = float32(math.Inf(1))
			case c.Has(row):
				cells[i] = code(int(c.Cells[row]))
			default:
				cells[i] = missingText
			}
		}
		sum.Add(array.BytesOf(cells))
	}
	return sum.String()
}

// RowHashes returns a hash of each row's inputs, and one of its label. Models keep some, so
// it may never give another result.
func (s *Sheet) RowHashes(rows []int) (inputs, labels []uint32) {
	return s.rowHashes(rows, s.inputs), s.rowHashes(rows, []int{s.label})
}

func (s *Sheet) rowHashes(rows, columns []int) []uint32 {
	hashes := make([]uint32, len(rows))
	for _, j := range columns {
		c := s.columns[j]
		texts := make([]uint64, len(c.Values))
		for i, v := range c.Values {
			texts[i] = hashText(table.Fold(v))
		}
		for i, row := range rows {
			cell := uint64(math.MaxUint64)
			if c.Has(row) && c.Values == nil {
				cell = uint64(math.Float32bits(float32(c.Cells[row])))
			} else if c.Has(row) {
				cell = texts[int(c.Cells[row])]
			}
			const odd = 0x9e3779b97f4a7c15 // 2⁶⁴ over the golden ratio, which spreads bits upward
			hashes[i] = uint32((cell + uint64(hashes[i])<<32 + uint64(hashes[i]) + 1) * odd >> 32)
		}
	}
	return hashes
}
