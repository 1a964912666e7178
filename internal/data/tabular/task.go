package tabular

import (
	"math"
	"slices"

	"github.com/pdev/pdev/internal/format/spill"
)

// holdsAmounts reports whether a label of whole numbers is an amount, such as a price
// or an age, and not a numbering of classes.
func (s *Sheet) holdsAmounts(rows *spill.Set) bool {
	const few = 10 // values are always classes: digits, grades, stars
	label := s.columns[s.label].Cells
	counts := map[float64]int{}
	for _, v := range label.Pick(rows) {
		counts[v]++
		if len(counts) > 2000 {
			return true
		}
	}
	m, distinct := momentsOf(label, rows), len(counts)
	numbered := (m.least == 0 || m.least == 1) && 4*distinct >= 3*int(m.most)
	switch {
	case distinct <= few:
		return !numbered && distinct > 5 && 4*distinct > 3*rows.Len() // a tiny table
	case 3*distinct > rows.Len(), distinct > 2*few && !numbered:
		return true
	}
	if ordered, sure := s.followsInputs(rows, counts); sure {
		return ordered
	}
	fewest := rows.Len()
	for _, n := range counts {
		fewest = min(fewest, n)
	}
	balanced := 5*fewest*distinct >= rows.Len()
	return !balanced && (distinct > 2*few || m.least == 0 && numbered && m.skewness > 1)
}

// followsInputs reports whether the order of the label's values means something, and
// whether the columns of numbers show that clearly. Of the differences between the values'
// mean inputs, a straight line explains most for an amount, and about one value's share
// for classes that were numbered at will.
func (s *Sheet) followsInputs(rows *spill.Set, counts map[float64]int) (ordered, sure bool) {
	values := make([]float64, 0, len(counts))
	for v := range counts {
		values = append(values, v)
	}
	slices.Sort(values)
	ranks := s.columns[s.label].Cells.Map(func(v float64) float64 {
		rank, _ := slices.BinarySearch(values, v)
		return float64(rank)
	})
	type explained struct{ ByLine, ByValue, Columns float64 } // in the variance that chance gives one degree of freedom
	all, _ := divide(s, s.inputs[:min(len(s.inputs), 400)], func(_, j int) (e explained, _ error) {
		c := s.columns[j]
		m := momentsOf(c.Cells, rows)
		if c.Values != nil || !(m.deviation > 0) || s.isCounter(j) {
			return e, nil
		}
		sums, ns := make([]float64, len(values)), make([]float64, len(values))
		for row, v := range c.Cells.Pick(rows) {
			if !math.IsNaN(v) {
				rank := int(ranks.At(row))
				sums[rank] += (v - m.mean) / m.deviation
				ns[rank]++
			}
		}
		for i, sum := range sums {
			e.ByValue += sum * sum / max(ns[i], 1)
		}
		if r := correlation(c.Cells, ranks, rows); !math.IsNaN(r) {
			e.ByLine = float64(r*r*m.n) - 1
		}
		e.Columns = 1
		return e, nil
	})
	var byLine, byValue, columns float64
	for _, e := range all {
		byLine, byValue, columns = byLine+e.ByLine, byValue+e.ByValue, columns+e.Columns
	}
	chance := columns * float64(len(values)-1)
	ordered = byLine > 0.4*(byValue-chance)
	if ordered {
		return true, byLine > 10+4*math.Sqrt(2*columns)
	}
	return false, byValue > 2*chance+10
}
