package tabular

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/pdev/pdev/internal/format/table"
	"github.com/pdev/pdev/internal/message"
)

// Fit makes the scheme: its task and classes from all labelled rows, and
// the scales and values from the training rows.
func (s *Sheet) Fit(rows, train []int, opts Options) error {
	e := &Scheme{Version: 1, Regression: s.isRegression(rows, opts), Table: &Encoding{}}
	s.Scheme = e
	if opts.Features {
		e.Version = FeaturesVersion
		if err := s.fitFeatures(rows, train, opts); err != nil {
			return err
		}
	} else {
		s.fitPlain(train)
	}
	if len(e.Table.Inputs) == 0 {
		return errors.New("no column but the label has values")
	}
	name := message.Quote(s.Names[s.label])
	if e.Regression {
		if s.columns[s.label].Values != nil {
			return fmt.Errorf("the label %s holds text, which is no regression target", name)
		}
		e.Table.Label, _ = s.fitColumn(s.label, train)
		return nil
	}
	e.Table.Label.Name = s.Names[s.label]
	if err := s.fitClasses(e, rows); err != nil {
		return err
	}
	switch {
	case len(e.Classes) == 1:
		s.note("the label %s has only one value; is it the right column?", name)
	case e.Table.NumericClasses && len(e.Classes) > 10 && !opts.Classification:
		s.note("the label %s has %d distinct whole numbers, each read as a class; set the task to regression if they are amounts", name, len(e.Classes))
	case nearlyAll(len(e.Classes), len(rows)):
		s.note("the label %s has another value in nearly every row, so nothing can be learned; is it the right column?", name)
	}
	return nil
}

func (s *Sheet) isRegression(rows []int, opts Options) bool {
	label := s.columns[s.label]
	switch {
	case opts.Regression || opts.Classification:
		return opts.Regression
	case label.Values != nil:
		return false
	case s.forced[s.label] == kindNumber, slices.ContainsFunc(rows, func(row int) bool { return label.Cells[row] != math.Trunc(label.Cells[row]) }):
		return true
	case opts.Features && s.holdsAmounts(rows):
		s.note("the label %s has many distinct whole numbers, so this is a regression; set the task to classification if they are classes", message.Quote(s.Names[s.label]))
		return true
	}
	return false
}

// fitPlain encodes the inputs as the first release did, which its checkpoints rely on.
func (s *Sheet) fitPlain(train []int) {
	e := s.Scheme.Table
	var kept []int
	for _, j := range s.inputs {
		if c, ok := s.fitColumn(j, train); ok {
			kept, e.Inputs = append(kept, j), append(e.Inputs, c)
		} else {
			s.note("column %s is empty in the training rows, and is left out", message.Quote(c.Name))
		}
	}
	s.inputs = kept
}

func (s *Sheet) fitClasses(e *Scheme, rows []int) error {
	label := s.columns[s.label]
	if len(label.Values) > table.MaxValues {
		return fmt.Errorf("the label %s has more than the limit of 10,000 distinct values; is it the right column?", message.Quote(s.Names[s.label]))
	}
	if label.Values != nil {
		e.Classes = sortedValues(label.Values)
		s.noteLookalikes(s.label)
		return nil
	}
	seen := map[float64]bool{}
	for _, row := range rows {
		v := label.Cells[row]
		if seen[v] = true; len(seen) > table.MaxValues {
			return s.Errorf(s.lines[row], s.label, "the label has more than the limit of 10,000 distinct values; set the task to regression if they are amounts")
		}
		if math.Abs(v) >= 1<<53 {
			return s.Errorf(s.lines[row], s.label, "the class has too many digits for a number; list the column in the categorical option, or set the task to regression")
		}
	}
	for _, v := range slices.Sorted(maps.Keys(seen)) {
		e.Classes = append(e.Classes, numberName(v))
	}
	e.Table.NumericClasses = true
	return nil
}

func numberName(v float64) string { return strconv.FormatFloat(v, 'f', -1, 64) }

func sortedValues(values []string) []string {
	return slices.SortedFunc(slices.Values(values), func(a, b string) int { return strings.Compare(table.Identity(a), table.Identity(b)) })
}

// fitColumn returns a column's encoding, and whether any of the rows has a value.
func (s *Sheet) fitColumn(j int, rows []int) (Column, bool) {
	c, fitted := s.columns[j], Column{Name: s.Names[j]}
	present := func(yield func(float64) bool) {
		for _, row := range rows {
			if v := c.Cells[row]; !math.IsNaN(v) && !yield(v) {
				return
			}
		}
	}
	if c.Values == nil {
		// Welford's method: exact for a constant column, and for a large mean.
		var n, squares float64
		for v := range present {
			n++
			step := v - fitted.Mean
			fitted.Mean += step / n
			squares += float64(step * (v - fitted.Mean)) // not fused, so that every processor agrees
		}
		if fitted.Scale = math.Sqrt(squares / n); !(fitted.Scale > 0) {
			fitted.Scale = 1
		}
		return fitted, n > 0
	}
	counts := map[string]int{}
	for v := range present {
		counts[c.Values[int(v)]]++
	}
	fitted.Values = sortedValues(slices.Collect(maps.Keys(counts)))
	for i, v := range fitted.Values {
		if counts[v] > counts[fitted.Values[fitted.Mode]] {
			fitted.Mode = i
		}
	}
	if len(counts) > 20 && 2*len(counts) > len(rows) {
		s.note("column %s has another text in most rows, like a name or a date, and each becomes an input; list it in the ignore option to leave it out", message.Quote(fitted.Name))
	}
	s.noteLookalikes(j)
	return fitted, len(counts) > 0
}
