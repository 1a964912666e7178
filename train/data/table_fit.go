package data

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

// fit makes the bundle's encoding: the classes from all labelled rows, and all
// else from the training rows.
func (s *sheet) fit(rows, train []int, task Task) error {
	e := &Encoding{Version: encodingVersion, Task: task, Outputs: 1, Table: &TableEncoding{}}
	s.bundle.Encoding = e
	var kept []int
	width := 0
	for _, j := range s.inputs {
		if c, ok := s.fitColumn(j, train); ok {
			kept, e.Table.Inputs = append(kept, j), append(e.Table.Inputs, c)
			width += c.width()
		} else {
			s.bundle.note("column %s is empty in the training rows, and is left out", message.Quote(c.Name))
		}
	}
	if s.inputs, e.Shape = kept, []int{width}; width == 0 {
		return errors.New("no column but the label has values")
	}
	label := s.columns[s.label]
	fraction := slices.IndexFunc(rows, func(row int) bool { return label.Cells[row] != math.Trunc(label.Cells[row]) })
	if task == Regression || task == "" && fraction >= 0 {
		if label.Values != nil {
			return fmt.Errorf("the label %s holds text, which is no regression target", message.Quote(s.Names[s.label]))
		}
		e.Task = Regression
		e.Table.Label, _ = s.fitColumn(s.label, train)
		return nil
	}
	e.Task, e.Table.Label.Name = Classification, s.Names[s.label]
	if err := s.fitClasses(e, rows); err != nil {
		return err
	}
	switch name := message.Quote(s.Names[s.label]); {
	case e.Outputs == 1:
		s.bundle.note("the label %s has only one value; is it the right column?", name)
	case e.Table.NumericClasses && e.Outputs > 20 && task == "":
		s.bundle.note("the label %s has %d distinct whole numbers, each read as a class; set the task to regression if they are amounts", name, e.Outputs)
	}
	return nil
}

func (s *sheet) fitClasses(e *Encoding, rows []int) error {
	label := s.columns[s.label]
	if label.Values != nil {
		e.Classes = sortedValues(label.Values)
		e.Outputs = len(e.Classes)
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
	e.Outputs, e.Table.NumericClasses = len(e.Classes), true
	return nil
}

func numberName(v float64) string { return strconv.FormatFloat(v, 'f', -1, 64) }

func sortedValues(values []string) []string {
	return slices.SortedFunc(slices.Values(values), func(a, b string) int { return strings.Compare(table.Identity(a), table.Identity(b)) })
}

// fitColumn returns a column's encoding, and whether any of the rows has a value.
func (s *sheet) fitColumn(j int, rows []int) (Column, bool) {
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
		s.bundle.note("column %s has another text in most rows, like a name or a date, and each becomes an input; list it in the ignore option to leave it out", message.Quote(fitted.Name))
	}
	s.noteLookalikes(j)
	return fitted, len(counts) > 0
}
