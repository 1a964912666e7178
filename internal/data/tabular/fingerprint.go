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
