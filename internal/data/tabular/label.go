package tabular

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/pdev/pdev/internal/format/table"
	"github.com/pdev/pdev/internal/message"
)

// fitLabel completes the scheme, whose task has been decided.
func (s *Sheet) fitLabel(rows, train []int, opts Options) error {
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
	case nearlyAll(classes, len(rows)):
		s.note("the label %s has another value in nearly every row, so nothing can be learned; is it the right column?",
			name)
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
	case s.forced[s.label] == kindNumber, hasFractions(label, rows):
		return true
	case s.holdsAmounts(rows):
		s.note("the label %s has many distinct whole numbers, so this is a regression; "+
			"set the task to classification if they are classes", message.Quote(s.Names[s.label]))
		return true
	}
	return false
}

func (s *Sheet) fitClasses(e *Scheme, rows []int) error {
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
	for _, row := range rows {
		v := label.Cells[row]
		seen[v] = true
		if len(seen) > table.MaxValues {
			return s.Errorf(s.lines[row], s.label, "the label has more than the limit of 10,000 distinct values; "+
				"set the task to regression if they are amounts")
		}
		if math.Abs(v) >= 1<<53 {
			return s.Errorf(s.lines[row], s.label, "the class has too many digits for a number; "+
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

// Amounts returns the standardised labels of a regression's rows.
func (s *Sheet) Amounts(rows []int) ([]float32, error) {
	label, values := s.Scheme.Table.Label, make([]float32, len(rows))
	for i, row := range rows {
		v := s.columns[s.label].Cells[row]
		z := (v - label.Mean) / label.Scale
		if math.Abs(z) > math.MaxFloat32 {
			return nil, s.Errorf(s.lines[row], s.label,
				"%g is too far from the training rows' values for float32; correct or empty the cell", v)
		}
		values[i] = float32(z)
	}
	return values, nil
}

// Classes returns the class of each row.
func (s *Sheet) Classes(rows []int) ([]int32, error) {
	e, label := s.Scheme, s.columns[s.label]
	classes, known := make([]int32, len(rows)), newMatcher(e.Classes)
	byText := known.match(label.Values)
	for i, row := range rows {
		var name string
		class := unseen
		if v := label.Cells[row]; label.Values != nil {
			name, class = label.Values[int(v)], byText[int(v)]
		} else if index, ok := known.exact[numberName(v)]; ok {
			class = index
		} else {
			name = numberName(v)
		}
		classes[i] = int32(class)
		if class == unseen {
			return nil, s.Errorf(s.lines[row], s.label, "%s is not one of the model's classes, %s",
				message.Quote(name), message.QuoteList(e.Classes))
		}
	}
	return classes, nil
}
