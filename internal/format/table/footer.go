package table

import (
	"cmp"
	"math"
	"strings"
)

// footer returns the line on which the data ends: that of a last row of totals, or of notes of
// one cell each that follow a blank row. Of rows to predict, it takes none that has the table's
// columns, unless its word stands in a first column that the model needs numbers in.
func (t *Table) footer(needsNumbers bool) int {
	if t.grid != nil || t.endsInData() {
		return math.MaxInt
	}
	var cells []string
	var notes, total int // their lines, if no data has followed
	s, gap := t.walk(), false
	for first := true; !s.done(); {
		line := s.line
		var err error
		if cells, err = s.row(cells); err != nil {
			return line + 1 // for rows to report
		}
		switch n := extent(cells); {
		case n == 0:
			gap = true
			continue
		case t.everyRow && len(cells) >= len(t.Names) && !needsNumbers:
			notes, total = 0, 0
		case n == 1 && len(t.Names) > 2 && !first && (gap || notes > 0) && classify(cells[0]) == word:
			notes = cmp.Or(notes, line)
		case isTotal(cells[0]) && !first:
			notes, total = 0, line
		case len(cells) >= len(t.Names) || !isComment(cells):
			notes, total = 0, 0
		}
		first, gap = false, false
	}
	switch {
	case total > 0 && t.addsUp(total):
		t.note("line %d is a row of totals, and was skipped", total)
		return total
	case notes > 0:
		t.note("the table ends before line %d; what follows was skipped", notes)
		return notes
	}
	return math.MaxInt
}

// endsInData reports, without reading the others, that the last row is plainly data.
func (t *Table) endsInData() bool {
	chunks := t.contents.Len()
	text := t.contents.Reader()(chunks - 1)
	if chunks == 1 {
		text = text[min(t.body.at, len(text)):]
	}
	text = strings.TrimRight(text, "\r\n")
	last := scanner{text: text[strings.LastIndexAny(text, "\r\n")+1:], separator: t.body.separator}
	cells, err := last.row(nil)
	whole := strings.Count(last.text, `"`)%2 == 0 // and not the end of a cell of several lines
	return err == nil && whole && len(cells) >= len(t.Names) && extent(cells) > 1 && !isTotal(cells[0])
}

// isEmptyRow reports whether the row that s has just read, which holds nothing, is
// still one to predict: it has all its separators, or is the "" of a lone column.
func (t *Table) isEmptyRow(s *scanner, cells []string) bool {
	if len(t.Names) == 1 && len(cells) == 1 {
		return t.everyRow && strings.HasSuffix(strings.TrimRight(s.text[:min(s.at, len(s.text))], "\r\n"), `""`) &&
			!s.blank
	}
	return t.everyRow && len(cells) >= len(t.Names)
}

func isTotal(cell string) bool {
	if len(cell) > len("grand total:") {
		return false
	}
	cell = strings.TrimSuffix(cell, ":")
	for _, name := range [...]string{"total", "totals", "grand total", "sum", "summe", "gesamt", "totaal", "totale"} {
		if len(cell) == len(name) && strings.EqualFold(cell, name) {
			return true
		}
	}
	return false
}

// addsUp reports whether the row on a line, which begins with a word for "total", is one.
// It is if that word stands below numbers or dates, or if most of its numbers are the
// sums or means of their columns. Otherwise Total is a brand, say, and the row is data.
func (t *Table) addsUp(line int) bool {
	s := t.walk()
	var row []string
	for s.line <= line {
		row, _ = s.row(row) // footer has read it
	}
	row = row[:min(len(row), len(t.Names))]
	// A cell such as 1,234 is added up both ways, since the decimal mark is not yet known.
	sums, counts := make([][2]float64, len(row)), make([]float64, len(row))
	var words, dates int                                 // in the first column
	var repeats bool                                     // one of its words is a value of its column
	_ = t.rows(line, func(_ int, cells []string) error { // Read reports a bad row
		for j, cell := range cells[:len(row)] {
			switch k := classify(cell); {
			case k.isNumber():
				sums[j][0] += value(cell, k == comma)
				sums[j][1] += value(cell, k != point)
				counts[j]++
			case k == word && (j > 0 || cell == row[0]):
				repeats = repeats || cell == row[j]
			case k == word:
				if _, isDate := parseDate(cell); isDate {
					dates++
				} else {
					words++
				}
			}
		}
		return nil
	})
	if words == 0 && (dates > 0 || counts[0] > 0) {
		return true
	}
	var numbers, totals int
	for j, cell := range row {
		k := classify(cell)
		if !k.isNumber() {
			continue
		}
		numbers++
		for i, decimalComma := range [...]bool{k == comma, k != point} {
			v, sum := value(cell, decimalComma), sums[j][i]
			slack := 1e-3*math.Abs(v) + 1e-9 // the cells may show fewer digits than were added
			if math.Abs(v-sum) <= slack || !repeats && math.Abs(v-sum/counts[j]) <= 10*slack {
				totals++
				break
			}
		}
	}
	return !repeats && totals > 0 && 2*totals >= numbers
}
