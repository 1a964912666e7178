package table

import (
	"cmp"
	"math"
	"strings"
)

// footer returns the line on which the data ends: that of a last row of totals, of
// notes of one cell each that follow a blank row, or of the empty rows that a
// spreadsheet leaves below a table.
func (t *Table) footer() int {
	if t.grid != nil || t.endsInData() {
		return math.MaxInt
	}
	var cells []string
	var notes, total place // if no data has followed
	var empty, empties int // the line and number of the empty rows since the last that is not
	s, gap := t.body, false
	for first := true; !s.done(); {
		here := place{line: s.line, gap: cmp.Or(empty, s.line)}
		var err error
		if cells, err = s.row(cells); err != nil {
			return here.line + 1 // for rows to report
		}
		switch n := extent(cells); {
		case n == 0:
			if gap = true; t.isEmptyRow(&s, cells) {
				empty, empties = here.gap, empties+1
			}
			continue
		case n == 1 && len(t.Names) > 2 && !first && (gap || notes.line > 0) && t.isNote(cells):
			notes = cmp.Or(notes, here)
		case isTotal(cells[0]) && !first:
			notes, total = place{}, here
		case len(cells) >= len(t.Names) || !isComment(cells):
			notes, total = place{}, place{}
		}
		first, gap, empty, empties = false, false, 0, 0
	}
	switch {
	case total.line > 0 && t.addsUp(total.line):
		t.note("line %d is a row of totals, and was skipped", total.line)
		return total.gap
	case notes.line > 0:
		t.note("the table ends before line %d; what follows was skipped", notes.line)
		return notes.gap
	case empties > 1 && empty > t.body.line: // one alone is likelier a row with no values
		t.note("the rows from line %d on are empty, and were skipped", empty)
		return empty
	}
	return math.MaxInt
}

// place is the line of a row, and the line on which the empty rows above it begin.
type place struct{ line, gap int }

// endsInData reports, without reading the others, that the last row is plainly data.
func (t *Table) endsInData() bool {
	text := strings.TrimRight(t.body.text[min(t.body.at, len(t.body.text)):], "\r\n")
	last := scanner{text: text[strings.LastIndexAny(text, "\r\n")+1:], separator: t.body.separator}
	cells, err := last.row(nil)
	whole := strings.Count(last.text, `"`)%2 == 0 // and not the end of a cell of several lines
	return err == nil && whole && len(cells) >= len(t.Names) && extent(cells) > 1 && !isTotal(cells[0])
}

// isEmptyRow reports whether the row that s has just read, which holds nothing, is
// still one to predict: it has all its separators, or is the "" of a lone column.
func (t *Table) isEmptyRow(s *scanner, cells []string) bool {
	if len(t.Names) == 1 && len(cells) == 1 {
		return t.everyRow && strings.HasSuffix(strings.TrimRight(s.text[:min(s.at, len(s.text))], "\r\n"), `""`) && !s.blank
	}
	return t.everyRow && len(cells) >= len(t.Names)
}

// isNote reports whether a row with only a first cell is a footnote. Among rows to
// predict it may be data whose other cells are missing, unless it reads as a remark.
func (t *Table) isNote(cells []string) bool {
	if classify(cells[0]) != word {
		return false
	}
	if _, isDate := parseDate(cells[0]); t.everyRow && len(cells) >= len(t.Names) {
		return !isDate && (t.startsWithNumbers || strings.Contains(cells[0], ": ") || strings.HasPrefix(cells[0], "*"))
	}
	return true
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
	s := t.body
	var row []string
	for s.line <= line {
		row, _ = s.row(row) // footer has read it
	}
	row = row[:min(len(row), len(t.Names))]
	// A cell such as 1,234 is added up both ways, since the decimal mark is not yet known.
	sums, counts := make([][2]float64, len(row)), make([]float64, len(row))
	var words, dates int                                 // in the first column
	var repeats bool                                     // another of its words is a value of its column
	_ = t.rows(line, func(_ int, cells []string) error { // Read reports a bad row
		for j, cell := range cells[:len(row)] {
			switch k := classify(cell); {
			case k.isNumber():
				sums[j][0] += value(cell, k == comma)
				sums[j][1] += value(cell, k != point)
				counts[j]++
			case k == word && j > 0:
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
