package table

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pdev/pdev/internal/message"
)

var errNoRows = errors.New("the table has no rows of data")

// Table is a file whose layout is known.
type Table struct {
	// Names has a name for each column; one with none in the file is "column N".
	Names []string
	// Headerless is set if the file has no row of names.
	Headerless bool
	// RowNames is set if the first column has no name, as pandas and R write
	// the rows' numbers.
	RowNames bool
	// Irregular is set if the first rows differ so in length that the file may be prose.
	Irregular bool
	// Notes tells what was skipped or assumed.
	Notes []string

	header []string // as in the file
	body   scanner
	grid   *Grid            // has the cells in place of body, unless the file is CSV
	exact  map[string][]int // the columns by name
	folded map[string][]int // and by the name's key
}

// Parse finds the layout of a file. known lists names that its header is
// expected to have, which settles where that is.
func Parse(data []byte, known []string) (*Table, error) {
	text, err := Decode(data)
	if err != nil {
		return nil, err
	}
	records, scanErr := sample(detectSeparator(text))
	if scanErr != nil && len(records) < 3 {
		return nil, scanErr
	} else if len(records) == 0 {
		return nil, errors.New("the file is empty")
	}
	f := measure(records)
	if f.share < 0.25 && len(records) > 20 || f.rows == 0 {
		f.width = 1
	}
	keys := map[string]bool{}
	for _, name := range known {
		keys[Key(name)] = true
	}
	delete(keys, "")
	header, first := newLayout(records, f.width).find(keys)
	if first == len(records) {
		return nil, cmp.Or(scanErr, errNoRows)
	}
	t := &Table{Irregular: f.share < 0.6 && len(records) > 20, Headerless: header < 0, body: records[first].before}
	top := records[first]
	if t.Headerless {
		t.Names = make([]string, f.width)
		t.note("line %d looks like data, so the table is read as having no header", top.before.line)
	} else {
		top = records[header]
		t.header, t.Names = top.cells, headerNames(top.cells, f.width)
		if len(top.cells) == f.width-1 && numbered(records[first:], f.width) {
			t.Names = append([]string{""}, t.Names...) // as R's write.table leaves it
		}
		t.RowNames = len(t.Names) > 1 && isRowNames(t.Names[0])
	}
	if start := records[0].before.line; start < top.before.line {
		t.note("the table begins on line %d; what is above it was skipped", top.before.line)
	}
	t.Index()
	return t, nil
}

func isRowNames(name string) bool { return name == "" || name == "Unnamed: 0" }

// numbered reports whether the rows are full, and begin with 1, 2, 3.
func numbered(records []record, width int) bool {
	for i, r := range records {
		if extent(r.cells) != width || r.cells[0] != strconv.Itoa(i+1) {
			return false
		}
	}
	return true
}

func (t *Table) note(message string, args ...any) {
	t.Notes = append(t.Notes, fmt.Sprintf(message, args...))
}

// Index makes Find follow a change of Names.
func (t *Table) Index() {
	t.exact, t.folded = map[string][]int{}, map[string][]int{}
	for j, name := range t.Names {
		if name = clean(name); name == "" {
			name = "column " + strconv.Itoa(j+1)
		}
		t.Names[j] = name
		t.exact[name] = append(t.exact[name], j)
		t.folded[Key(name)] = append(t.folded[Key(name)], j)
	}
}

// Find returns the column with this name, or else the one whose name differs
// only in letter case, spaces and the like. With no header, a number will do.
func (t *Table) Find(name string) (int, error) {
	found := t.exact[clean(trim(name))]
	if found == nil {
		found = t.folded[Key(name)]
	}
	if found == nil && t.Headerless {
		found = t.exact["column "+name]
	}
	switch len(found) {
	case 0:
		return 0, fmt.Errorf("no column is named %s; the columns are %s", message.Quote(name), message.QuoteList(t.Names))
	case 1:
		return found[0], nil
	}
	return 0, fmt.Errorf("columns %d and %d are both named %s; rename one", found[0]+1, found[1]+1, message.Quote(name))
}

// Errorf returns an error about a cell.
func (t *Table) Errorf(line, column int, text string, args ...any) error {
	if t.grid != nil {
		return fmt.Errorf("%s %d, column %s: %s", t.grid.unit, line, message.Quote(t.Names[column]), fmt.Sprintf(text, args...))
	}
	return fmt.Errorf("line %d, column %d (%s): %s", line, column+1, message.Quote(t.Names[column]), fmt.Sprintf(text, args...))
}

// rows calls use with each row of data that begins before line end, and its
// line. A row has a cell for each name.
func (t *Table) rows(end int, use func(line int, cells []string) error) (err error) {
	if t.grid != nil {
		return t.grid.rows(use)
	}
	width := len(t.Names)
	var cells []string
	for s := t.body; !s.done() && s.line < end; {
		line := s.line
		if cells, err = s.row(cells); err != nil {
			return err
		}
		n := extent(cells)
		switch {
		case n == 0, len(cells) < width && isComment(cells), t.repeatsHeader(cells[:n]):
			continue
		case n > width:
			return fmt.Errorf("line %d, column %d: the row has %d cells, but the table has %d columns; name every column, and quote a cell that holds %s",
				line, n, n, width, strconv.QuoteRune(rune(s.separator)))
		case len(cells) < width:
			return t.Errorf(line, len(cells), "the row ends after %d of %d cells; add the missing cells, or remove the row", len(cells), width)
		}
		if err := use(line, cells[:width]); err != nil {
			return err
		}
	}
	return nil
}

// repeatsHeader reports the header of a file that was joined on.
func (t *Table) repeatsHeader(cells []string) bool {
	return len(t.header) > 1 && cells[0] == t.header[0] && slices.Equal(cells, t.header[:extent(t.header)]) && classify(cells[len(cells)-1]) == word
}

// footer returns the line on which the data ends: that of a last row of totals,
// or of notes of one cell each that follow a blank row.
func (t *Table) footer() int {
	var cells []string
	var notes, total, totals int
	s, gap := t.body, false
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
		case n == 1 && len(t.Names) > 2 && !first && (gap || notes > 0) && classify(cells[0]) == word:
			if notes == 0 {
				notes = line
			}
		case isTotal(cells[0]) && !first:
			notes, total = 0, line
			totals++
		case len(cells) >= len(t.Names) || !isComment(cells):
			notes, total = 0, 0
		}
		first, gap = false, false
	}
	switch {
	case total > 0 && totals == 1:
		t.note("line %d is a row of totals, and was skipped", total)
		return total
	case notes > 0:
		t.note("the table ends before line %d; what follows was skipped", notes)
		return notes
	}
	return s.line + 1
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
