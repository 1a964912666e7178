package table

import (
	"strings"

	"github.com/pdev/pdev/internal/message"
)

// sighting is the first cell of some kind in a column.
type sighting struct {
	line int
	cell string
}

// tally is what the first pass learns of a column.
type tally struct {
	count [kindCount]int
	first [kindCount]sighting
}

func (t *tally) add(line int, cell string) {
	k := classify(cell)
	t.count[k]++
	if t.count[k] == 1 {
		t.first[k] = sighting{line, strings.Clone(cell)}
	}
}

func (t *tally) merge(later *tally) {
	for k, count := range later.count {
		if t.count[k] == 0 {
			t.first[k] = later.first[k]
		}
		t.count[k] += count
	}
}

func (t *tally) variables() []any {
	return []any{&t.count, func() (firsts []any) {
		for k, count := range t.count {
			if count > 0 {
				firsts = append(firsts, &t.first[k].line, &t.first[k].cell)
			}
		}
		return firsts
	}}
}

func (t *tally) numbers() (n int) {
	for _, count := range t.count[whole:] {
		n += count
	}
	return n
}

func (t *tally) words() int { return t.count[word] }

// mayBeCodes reports whole numbers whose first word is a code, such as C536379.
func (t *tally) mayBeCodes() bool {
	return t.numbers() == t.count[whole] && isCode(t.first[word].cell)
}

// marks tells which decimal marks a table's columns of numbers clearly use.
type marks struct{ point, comma bool }

func (m *marks) add(t *tally) {
	m.point = m.point || t.count[point] > 0
	m.comma = m.comma || t.count[comma] > 0
}

// decimalComma decides how a column writes numbers: by its own cells, or else
// by the other columns', or else by the separator. forced is '.', ',' or 0.
func (t *Table) decimalComma(file part, column int, seen *tally, others marks, forced byte) (bool, error) {
	points, commas := seen.count[point], seen.count[comma]
	if forced == '.' && commas > 0 || forced == 0 && commas > 0 && points >= commas {
		odd := seen.first[comma]
		return false, t.Errorf(odd.line, column, "%s has a decimal comma, but the column has decimal points; "+
			"write all its numbers one way", message.Quote(odd.cell))
	}
	if points > 0 && (forced == ',' || forced == 0 && commas > 0) {
		odd := seen.first[point]
		return false, t.Errorf(odd.line, column, "%s has a decimal point, but the column has decimal commas; "+
			"write all its numbers one way", message.Quote(odd.cell))
	}
	dots, doubtfulCommas := seen.count[dotted] > 0, seen.count[commaed] > 0
	semicolons := file.body.separator == ';'
	switch {
	case forced != 0:
		return forced == ',', nil
	case points > 0 || commas > 0 || !dots && !doubtfulCommas:
		return commas > 0, nil
	case dots && doubtfulCommas: // one of them sets off thousands
	case file.grid != nil && dots: // as JSON and Go write numbers
		return false, nil
	case file.grid != nil:
	case others.point != others.comma:
		return others.comma, nil
	case dots && !semicolons && !others.comma:
		return false, nil
	case doubtfulCommas && semicolons && !others.point:
		return true, nil
	}
	odd := seen.first[dotted]
	if !dots {
		odd = seen.first[commaed]
	}
	return false, t.Errorf(odd.line, column, `%s is ambiguous: its mark may be decimal or set off thousands; `+
		`set the decimal option to "." or ","`, message.Quote(odd.cell))
}

// strayWord returns the error for a column of numbers that has a word in it.
func (t *Table) strayWord(column int, seen *tally, forced bool) error {
	odd := seen.first[word]
	if Key(unsigned(odd.cell)) == "inf" || Key(unsigned(odd.cell)) == "infinity" {
		return t.Errorf(odd.line, column, "%s is not a finite number; correct or empty the cell",
			message.Quote(odd.cell))
	}
	fix := "correct or empty the cell, or list the column in the categorical option"
	if forced {
		fix = "correct or empty the cell"
	}
	return t.Errorf(odd.line, column, "%s is not a number, in a column of numbers; %s", message.Quote(odd.cell), fix)
}
