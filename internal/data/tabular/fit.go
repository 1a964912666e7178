package tabular

import (
	"errors"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/internal/format/table"
	"github.com/pdev/pdev/internal/message"
)

// Fit makes the scheme: its task and classes from all labelled rows, and the scales and
// values from the training rows.
func (s *Sheet) Fit(rows, train *spill.Set, opts Options) error {
	s.Scheme = &Scheme{Regression: s.isRegression(rows, opts), Table: &Encoding{}}
	if err := s.fitInputs(rows, train, opts); err != nil {
		return err
	}
	if len(s.inputs) == 0 {
		return errors.New("no column but the label has values")
	}
	return s.fitLabel(rows, train, opts)
}

// fitPlain makes one input of a number, and one for each value of a text, for a model that takes no ids.
func (s *Sheet) fitPlain(j int, train *spill.Set) Column {
	c, name := s.columns[j], s.Names[j]
	if c.Values == nil {
		mean, scale := standardScale(c.Cells, train)
		return PlainNumber(name, mean, scale)
	}
	counts := map[string]int{}
	for _, v := range c.Cells.Pick(train) {
		if !math.IsNaN(v) {
			counts[c.Value(v)]++
		}
	}
	if len(counts) > 20 && 2*len(counts) > train.Len() {
		s.note("column %s has another text in most rows, like a name or a date, and each becomes an input; "+
			"list it in the ignore option to leave it out", message.Quote(name))
	}
	s.noteLookalikes(j)
	values := sortedValues(slices.Collect(maps.Keys(counts)))
	return PlainCategory(name, values, slices.MaxFunc(values, func(a, b string) int { return counts[a] - counts[b] }))
}

func sortedValues(values []string) []string {
	return slices.SortedFunc(slices.Values(values), func(a, b string) int {
		return strings.Compare(table.Identity(a), table.Identity(b))
	})
}
