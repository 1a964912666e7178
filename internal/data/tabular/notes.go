package tabular

import (
	"math"
	"slices"
	"strings"

	"github.com/pdev/pdev/internal/format/table"
	"github.com/pdev/pdev/internal/message"
)

// NoteEmptyRow names the first row that gets a prediction though it has no input.
func (s *Sheet) NoteEmptyRow() {
	for row, line := range s.lines.All() {
		if !slices.ContainsFunc(s.inputs, func(j int) bool { return s.columns[j].Has(row) }) {
			s.note("%v", s.Errorf(line, s.inputs[0],
				"the row has no value here nor in any other input; it gets a prediction all the same"))
			return
		}
	}
}

// NoteUnseen names the first text of each column that the encoding lacks.
func (s *Sheet) NoteUnseen() {
	_ = s.visit(s.inputs, func(i, j int) error {
		c := s.columns[j]
		if len(s.Scheme.Table.Inputs[i].Values) == 0 {
			return nil
		}
		match := table.PerValue(c, s.matcher(i).match)
		if row := c.Cells.Index(func(v float64) bool { return !math.IsNaN(v) && match(v) == unseen }); row >= 0 {
			s.note("%v", s.Errorf(s.lines.At(row), j, "%s was not seen in training, "+
				"so it is encoded as none of the column's values", message.Quote(c.Value(c.Cells.At(row)))))
		}
		return nil
	})
}

// NoteExtremes names the first number of each column that the encoding limits.
func (s *Sheet) NoteExtremes() {
	_ = s.visit(s.inputs, func(i, j int) error {
		c, cells := &s.Scheme.Table.Inputs[i], s.columns[j].Cells
		if c.Kind != kindNumber || c.Low == c.High {
			return nil
		}
		if row := cells.Index(func(v float64) bool { return v < c.Low || v > c.High }); row >= 0 {
			s.note("%v", s.Errorf(s.lines.At(row), j,
				"%g is far beyond the training rows' values, and is read as %.6g",
				cells.At(row), math.Min(math.Max(cells.At(row), c.Low), c.High)))
		}
		return nil
	})
}

// Describe tells what became of the columns, a line for each way.
func (e *Encoding) Describe() (lines []string) {
	var ways []string
	names := map[string][]string{}
	add := func(way, name string) {
		if names[way] == nil {
			ways = append(ways, way)
		}
		names[way] = append(names[way], name)
	}
	for _, c := range e.Inputs {
		way := map[string]string{
			kindNumber: "numbers", kindDate: "dates, as calendar features", kindCategory: "categories, one-hot",
			kindCode: "codes of many values, as embeddings", kindWords: "text, as hashed words",
		}[c.Kind]
		switch {
		case c.Kind == kindNumber && c.Low == c.High:
			way = "constant numbers, which have no effect"
		case len(c.Quantiles) > 0:
			way = "skewed numbers, also as ranks"
		}
		add(way, c.Name)
	}
	for _, c := range e.Inputs {
		if c.Missing {
			add("missing is a value of its own in", c.Name)
		}
	}
	for _, way := range ways {
		const mostNames = 200 // beyond which they are pixels, or the like
		var lists []string
		for some := range slices.Chunk(names[way], 40) { // as many as a list shows
			lists = append(lists, message.QuoteList(some))
		}
		if len(names[way]) > mostNames {
			lists = []string{message.QuoteList(names[way])}
		}
		lines = append(lines, way+": "+strings.Join(lists, ", "))
	}
	return lines
}
