package tabular

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode"

	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/internal/format/table"
	"github.com/pdev/pdev/internal/message"
)

// This file chooses what each column becomes.

// identifier is the kind of a column that tells rows apart and says nothing about them.
const identifier = "identifier"

// fitInputs encodes the inputs. The kind of target has been decided.
func (s *Sheet) fitInputs(rows, train *spill.Set, opts Options) (err error) {
	kinds, numbers := make([]string, len(s.inputs)), make([]Column, len(s.inputs))
	lo, hi := s.Store.Even(len(s.inputs)).Mine() // as divide has them
	for i := lo; i < hi; i++ {
		kinds[i] = s.forced[s.inputs[i]]
		if kinds[i] == "" && opts.Features {
			kinds[i] = s.kindOf(s.inputs[i], rows)
		}
	}
	err = eachColumn(len(s.inputs), func(i int) error {
		if opts.Features && kinds[i] == kindNumber {
			numbers[i].Name = s.Names[s.inputs[i]]
			numbers[i].fitNumber(s.columns[s.inputs[i]].Cells, train)
		}
		return nil
	})
	if err != nil {
		return err
	}
	fitted, err := divide(s, s.inputs, func(i, j int) (c Column, err error) {
		switch c.Name = s.Names[j]; {
		case !train.Any(s.columns[j].Has):
			s.note("column %s is empty in the training rows, and is left out", message.Quote(c.Name))
		case !opts.Features:
			c = s.fitPlain(j, train)
		case kinds[i] == identifier:
			c.Kind = identifier
		case kinds[i] == kindNumber:
			c = numbers[i]
		case kinds[i] == kindDate:
			c.DateOrder, err = s.ReadDates(s.columns[j], j, s.lines, table.DateOrder{Forced: opts.DateOrder})
			if err == nil {
				c.fitDate(s.columns[j].Cells, train)
			}
		case kinds[i] == kindWords:
			c.fitWords(s.columns[j], train)
		default:
			s.fitCategory(&c, j, train)
		}
		return c, err
	})
	if err != nil {
		return err
	}
	var kept []int
	var identifiers []string
	for i, c := range fitted {
		if c.Kind == identifier {
			identifiers = append(identifiers, c.Name)
		} else if c.Kind != "" {
			kept, s.Scheme.Table.Inputs = append(kept, s.inputs[i]), append(s.Scheme.Table.Inputs, c)
		}
	}
	for _, name := range identifiers {
		s.note("column %s has another value in nearly every row, like an identifier, and is left out; "+
			"list it in the categorical, numeric or text option to keep it", message.Quote(name))
	}
	s.inputs = kept
	if len(kept) == 0 && len(identifiers) > 0 {
		return fmt.Errorf("beside the label there is only %s, with another value in nearly every row, "+
			"like an identifier; list it in the categorical, numeric or text option to use it",
			message.QuoteList(identifiers))
	}
	return nil
}

// kindOf returns the kind that a column's cells suggest. A category may yet become a code.
func (s *Sheet) kindOf(j int, rows *spill.Set) string {
	c := s.columns[j]
	switch {
	case c.HoldsDates():
		return kindDate
	case c.Values != nil:
		return kindOfText(c, rows)
	}
	name := nameWords(s.Names[j])
	if namesDates(name) && c.MayCountDates() {
		return kindDate
	}
	named := len(name) > 0 && slices.Contains(codeNames, name[len(name)-1]) || len(name) > 1 && name[0] == "id"
	counter := s.isCounter(j) && !s.needsCounter(j, rows)
	if !named && !counter || hasFractions(c, rows) {
		return kindNumber
	}
	switch distinct, present := countDistinct(c, rows); {
	case nearlyAll(distinct, present):
		return identifier
	case distinct > 2 && named:
		return kindCategory
	}
	return kindNumber
}

// codeNames are the last words of the names of numbers that are no amounts.
var codeNames = []string{"id", "identifier", "uid", "userid", "code", "zip", "zipcode", "postcode", "sku", "rownames"}

// namesDates reports whether the words of a column's name say that its numbers may be dates.
func namesDates(name []string) bool {
	return slices.ContainsFunc(name, func(word string) bool {
		return slices.Contains([]string{"date", "datum", "day", "datetime", "timestamp"}, word)
	})
}

// nameWords splits a name such as "PassengerId" or "store_id" into words, in lower case.
func nameWords(name string) []string {
	var spaced strings.Builder
	var last rune
	for _, r := range name {
		if unicode.IsUpper(r) && unicode.IsLower(last) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(r)
		last = r
	}
	return slices.Collect(table.Words(spaced.String()))
}

// isCounter reports a first column that numbers the rows.
func (s *Sheet) isCounter(j int) bool {
	cells := s.columns[j].Cells
	for row := 1; row < cells.Len() && j == 0; row++ {
		if cells.At(row-1)+1 != cells.At(row) {
			return false
		}
	}
	return j == 0
}

// needsCounter reports whether the rows' numbers are an input after all: the only one, or
// one that an amount rises or falls with, as with a year. If they tell a class, the file
// is merely sorted.
func (s *Sheet) needsCounter(j int, rows *spill.Set) bool {
	return len(s.inputs) == 1 || s.Scheme.Regression &&
		math.Abs(correlation(s.columns[j].Cells, s.columns[s.label].Cells, rows)) > 2.5/math.Sqrt(float64(rows.Len()))
}

// countDistinct returns how many values the rows have, and how many of them have one.
func countDistinct(c *table.Column, rows *spill.Set) (distinct, present int) {
	distinct = spill.CountDistinct(c.Cells.Store(), rows.Len(), func(yield func(uint64) bool) {
		for _, v := range c.Cells.Pick(rows) {
			if !math.IsNaN(v) {
				present++
				yield(math.Float64bits(v))
			}
		}
	})
	return distinct, present
}

// nearlyAll reports whether there are about as many values as rows, and enough to tell.
func nearlyAll(distinct, rows int) bool { return distinct >= 16 && 10*distinct >= 9*rows }
