package table

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/internal/message"
)

// ErrNoRows is the error of a table that has a header at most.
var ErrNoRows = errors.New("the table has no rows of data")

// LoneHeaderError is ErrNoRows with the cells that were taken for the header.
type LoneHeaderError struct{ Cells []string }

func (*LoneHeaderError) Error() string { return ErrNoRows.Error() }
func (*LoneHeaderError) Unwrap() error { return ErrNoRows }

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
	// AnyValues lifts the limit of MaxValues, for a caller that does not make an input of each.
	AnyValues bool
	// Known has, for some columns, the values that a model knows. Those are never missing, as "NA" is otherwise.
	Known map[int][]string
	// Untyped reads the strings of JSON and Parquet as the cells of a CSV file.
	Untyped bool
	// Notes tells what was skipped or assumed.
	Notes []string
	// Store has the cells, and gets the columns that are read.
	Store *spill.Store
	// Rows tells, after Read, which of them each task has read.
	Rows spill.Shares

	everyRow bool
	end      int          // the line on which Read found the data to end
	parts    []part       // the files, if it joins several
	parsed   spill.Shares // of those, by each task

	header []string // as in the file
	body   scanner  // at the first row of data
	// The body's text is in the contents, or else it goes on with more, which can be read once.
	contents *Contents
	more     func() (string, error)

	grid   *Grid            // has the cells in place of body, unless the file is CSV
	exact  map[string][]int // the columns by name
	folded map[string][]int // and by the name's key
}

// Outline lists, for [spill.Store.Exchange], what a task needs of a file that another has parsed. Only that one
// can read its rows.
func (t *Table) Outline() []any {
	grid := cmp.Or(t.grid, &Grid{})
	return []any{&t.Names, &t.Headerless, &t.RowNames, &t.body.separator, &grid.unit, func() (types []any) {
		for j := 0; grid.unit != "" && j < len(t.Names); j++ {
			if j == len(grid.columns) {
				t.grid, grid.columns = grid, append(grid.columns, &gridColumn{})
			}
			c := grid.columns[j]
			types = append(types, &c.hasStrings, &c.hasOthers, &c.wholes, &c.fractions)
		}
		return types
	}}
}

// Hints is what a caller knows of a file, which settles where its header and rows are.
type Hints struct {
	// Label is a name that the header may have, and Inputs are those that a model needs.
	Label  string
	Inputs []string
	// EveryRow keeps each row that has the table's columns, even an empty one: all need a prediction.
	EveryRow bool
}

// Parse finds the layout of a file's text.
func Parse(contents *Contents, hints Hints, budget *source.Budget) (*Table, error) {
	file := &window{more: contents.chunks()}
	if err := file.extend(0, 1); err != nil {
		return nil, err
	}
	if start, ok := jsonStart(file.text); ok {
		return parseJSON(file, start, NewGrid("line", budget, contents.store))
	}
	t, err := file.layout(hints)
	if err != nil {
		return nil, err
	}
	// A table may have thousands of parts, so none keeps its text in memory.
	t.body.text, t.more, t.contents, t.Store = "", nil, contents, contents.store
	for _, names := range [][]string{t.header, t.Names} {
		for j, name := range names {
			names[j] = strings.Clone(name)
		}
	}
	t.Index()
	return t, nil
}

// layout finds that of a CSV file from its start.
func (w *window) layout(hints Hints) (*Table, error) {
	for {
		t, err := layoutOf(w.text, hints)
		if err == nil {
			t.more = w.more
		}
		if err == nil || w.more == nil {
			return t, err
		}
		if err := w.retry(0, 1, err); err != nil { // one of the first rows may be very long
			return nil, err
		}
	}
}

func layoutOf(text string, hints Hints) (*Table, error) {
	if err := refuseOtherFormats(text); err != nil {
		return nil, err
	}
	start := detectSeparator(text)
	if hints.isOneColumn(start) {
		start.separator = '\t' // so that commas are part of the cell
	}
	records, scanErr := sample(start)
	if scanErr != nil && len(records) < 3 {
		return nil, scanErr
	} else if len(records) == 0 {
		return nil, errors.New("the file is empty")
	}
	f := measure(records)
	if f.share < 0.25 && len(records) > 20 || f.rows == 0 {
		f.width = 1
	}
	l := newLayout(records, f.width)
	header, first := l.findWith(hints)
	t := &Table{Irregular: f.share < 0.6 && len(records) > 20, Headerless: header < 0, everyRow: hints.EveryRow}
	for hints.EveryRow && header < 0 && first > 0 && len(records[first-1].cells) >= f.width {
		first--
	}
	switch {
	case hints.EveryRow && header >= 0 && scanErr == nil:
		t.body = records[header].after
	case first == len(records):
		return nil, cmp.Or[error](scanErr, &LoneHeaderError{records[first-1].cells})
	case hints.EveryRow && first == 0:
		t.body = start
	default:
		t.body = records[first].before
	}
	top := records[min(first, len(records)-1)]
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
	return len(records) > 0
}

func (t *Table) note(message string, args ...any) {
	t.Notes = append(t.Notes, fmt.Sprintf(message, args...))
}

// Index makes Find follow a change of Names.
func (t *Table) Index() {
	t.exact, t.folded = map[string][]int{}, map[string][]int{}
	for j, name := range t.Names {
		name = clean(name)
		if name == "" {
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
		return 0, fmt.Errorf("no column is named %s; the columns are %s",
			message.Quote(name), message.QuoteList(t.Names))
	case 1:
		return found[0], nil
	}
	return 0, fmt.Errorf("columns %d and %d are both named %s; rename one", found[0]+1, found[1]+1, message.Quote(name))
}

// Errorf returns an error about a cell.
func (t *Table) Errorf(line, column int, text string, args ...any) error {
	if n := len(t.parts); n > 0 {
		p := t.parts[line%n]
		if p.places[column] < 0 {
			return source.InFile(p.name, fmt.Errorf("column %s: %s", message.Quote(t.Names[column]),
				fmt.Sprintf(text, args...)))
		}
		return source.InFile(p.name, p.Errorf(line/n, p.places[column], text, args...))
	}
	if t.grid != nil {
		return fmt.Errorf("%s %d, column %s: %s", t.grid.unit, line, message.Quote(t.Names[column]),
			fmt.Sprintf(text, args...))
	}
	return fmt.Errorf("line %d, column %d (%s): %s",
		line, column+1, message.Quote(t.Names[column]), fmt.Sprintf(text, args...))
}

// rows calls use with each row of a CSV file that begins before line end, and its
// line. A row has a cell for each name.
func (t *Table) rows(end int, use func(line int, cells []string) error) (err error) {
	width := len(t.Names)
	var cells []string
	for s := t.walk(); !s.done() && s.line < end; {
		line := s.line
		if cells, err = s.row(cells); err != nil {
			return err
		}
		n := extent(cells)
		switch {
		case n == 0 && !t.isEmptyRow(&s.scanner, cells), len(cells) < width && isComment(cells),
			t.repeatsHeader(cells[:n]):
			continue
		case n > width:
			return fmt.Errorf("line %d, column %d: the row has %d cells, but the table has %d columns; "+
				"name every column, and quote a cell that holds %s",
				line, n, n, width, strconv.QuoteRune(rune(s.separator)))
		case len(cells) < width:
			return t.Errorf(line, len(cells),
				"the row ends after %d of %d cells; add the missing cells, or remove the row", len(cells), width)
		}
		if err := use(line, cells[:width]); err != nil {
			return err
		}
	}
	return nil
}

// repeatsHeader reports the header of a file that was joined on.
func (t *Table) repeatsHeader(cells []string) bool {
	return len(t.header) > 1 && len(cells) > 0 && cells[0] == t.header[0] &&
		slices.Equal(cells, t.header[:extent(t.header)]) && classify(cells[len(cells)-1]) == word
}
