package tabular

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/internal/format/table"
	"github.com/pdev/pdev/internal/message"
)

// fitLabel completes the scheme, whose task has been decided.
func (s *Sheet) fitLabel(rows, train *spill.Set, opts Options) error {
	e, label, name := s.Scheme, s.columns[s.label], message.Quote(s.Names[s.label])
	e.Table.Label = Column{Name: s.Names[s.label]}
	if e.Regression {
		if label.Values != nil {
			return fmt.Errorf("the label %s holds text, which is no regression target", name)
		}
		e.Table.Label.Mean, e.Table.Label.Scale = standardScale(label.Cells, train)
		return nil
	}
	if err := s.fitClasses(e, rows); err != nil {
		return err
	}
	switch classes := len(e.Classes); {
	case classes == 1:
		s.note("the label %s has only one value; is it the right column?", name)
	case e.Table.NumericClasses && classes > 10 && !opts.Classification:
		s.note("the label %s has %d distinct whole numbers, each read as a class; "+
			"set the task to regression if they are amounts", name, classes)
	case nearlyAll(classes, rows.Len()):
		s.note("the label %s has another value in nearly every row, so nothing can be learned; is it the right column?",
			name)
	}
	return nil
}

func (s *Sheet) isRegression(rows *spill.Set, opts Options) bool {
	label := s.columns[s.label]
	switch {
	case opts.Regression || opts.Classification:
		return opts.Regression
	case label.Values != nil:
		return false
	case s.forced[s.label] == kindNumber, hasFractions(label, rows):
		return true
	case s.holdsAmounts(rows):
		s.note("the label %s has many distinct whole numbers, so this is a regression; "+
			"set the task to classification if they are classes", message.Quote(s.Names[s.label]))
		return true
	}
	return false
}

func (s *Sheet) fitClasses(e *Scheme, rows *spill.Set) error {
	label := s.columns[s.label]
	if len(label.Values) > table.MaxValues {
		return fmt.Errorf("the label %s has more than the limit of 10,000 distinct values; is it the right column?",
			message.Quote(s.Names[s.label]))
	}
	if label.Values != nil {
		e.Classes = sortedValues(label.Values)
		s.noteLookalikes(s.label)
		return nil
	}
	seen := map[float64]bool{}
	for row, v := range label.Cells.Pick(rows) {
		seen[v] = true
		if len(seen) > table.MaxValues {
			return s.Errorf(s.lines.At(row), s.label, "the label has more than the limit of 10,000 distinct values; "+
				"set the task to regression if they are amounts")
		}
		if math.Abs(v) >= 1<<53 {
			return s.Errorf(s.lines.At(row), s.label, "the class has too many digits for a number; "+
				"list the column in the categorical option, or set the task to regression")
		}
	}
	for _, v := range slices.Sorted(maps.Keys(seen)) {
		e.Classes = append(e.Classes, numberName(v))
	}
	e.Table.NumericClasses = true
	return nil
}

func numberName(v float64) string { return strconv.FormatFloat(v, 'f', -1, 64) }

func (r *Rows) addLabels(rows []int) error {
	s := r.sheet
	e, label := s.Scheme, s.columns[s.label]
	r.cells = label.Cells.Gather(r.cells[:0], rows)
	for i, v := range r.cells {
		if e.Regression {
			z := (v - e.Table.Label.Mean) / e.Table.Label.Scale
			if math.Abs(z) > math.MaxFloat32 {
				return s.Errorf(s.lines.At(rows[i]), s.label,
					"%g is too far from the training rows' values for float32; correct or empty the cell", v)
			}
			r.Amounts = append(r.Amounts, float32(z))
			continue
		}
		class := r.classOf(v)
		if class == unseen {
			name := numberName(v)
			if label.Values != nil {
				name = label.Value(v)
			}
			return s.Errorf(s.lines.At(rows[i]), s.label, "%s is not one of the model's classes, %s",
				message.Quote(name), message.QuoteList(e.Classes))
		}
		r.Classes = append(r.Classes, int32(class))
	}
	return nil
}

// classFinder returns the function that gives the class of a label's cell, or unseen.
func (s *Sheet) classFinder() func(cell float64) int {
	if label := s.columns[s.label]; label.Values != nil {
		return table.PerValue(label, newMatcher(s.Scheme.Classes).match)
	}
	classes := map[float64]int{}
	for class, name := range s.Scheme.Classes {
		if v, err := strconv.ParseFloat(name, 64); err == nil && numberName(v) == name {
			classes[v] = class
		}
	}
	return func(cell float64) int {
		if class, ok := classes[cell]; ok {
			return class
		}
		return unseen
	}
}
