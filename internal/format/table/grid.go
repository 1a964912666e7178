package table

import (
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/spill"
)

// Grid collects the cells of a table that needs no layout worked out: JSON Lines,
// Parquet, or values in memory. A cell reads as a CSV file would spell it, so
// that all formats give one result. It is filled row by row, or else column by column.
type Grid struct {
	unit    string
	names   []string
	columns []*gridColumn
	count   int               // of the rows
	places  *spill.Array[int] // of each row in its file; empty if they count from 1
	budget  *source.Budget
	store   *spill.Store
}

// gridColumn has its cells as numbers while they all are, which saves spelling and parsing them.
type gridColumn struct {
	skipped           int // rows before its first cell
	numbers           *spill.Array[float64]
	wholes, fractions int
	texts             *spill.Texts
	// A column that has only strings holds text, whatever that looks like.
	hasStrings, hasOthers bool

	fault   error // why the column cannot be read, which matters only if it is wanted
	faultAt int
}

// NewGrid returns an empty grid. unit is what messages call a row: "line" or "row".
func NewGrid(unit string, budget *source.Budget, store *spill.Store) *Grid {
	return &Grid{unit: unit, budget: budget, store: store, places: spill.NewArray[int](store)}
}

// AddColumn returns the index of a new column, whose cells so far are missing.
func (g *Grid) AddColumn(name string) (int, error) {
	if len(g.names) == MaxColumns {
		return 0, fmt.Errorf("the table has more than the limit of %d columns", MaxColumns)
	}
	const perColumn = 500
	if err := g.budget.Take(1, perColumn); err != nil {
		return 0, err
	}
	g.names, g.columns = append(g.names, name), append(g.columns, &gridColumn{skipped: g.count})
	g.store.Expect(2 * len(g.names))
	return len(g.names) - 1, nil
}

func (c *gridColumn) len() int {
	switch {
	case c.texts != nil:
		return c.skipped + c.texts.Len()
	case c.numbers != nil:
		return c.skipped + c.numbers.Len()
	}
	return c.skipped
}

func (c *gridColumn) addText(cell string, isString bool, store *spill.Store) {
	if c.texts == nil {
		texts, spell := spill.NewTexts(store), c.reader()
		for row := c.skipped; row < c.len(); row++ {
			texts.Append(spell(row))
		}
		c.texts, c.numbers = texts, nil
	}
	if cell != "" {
		c.hasStrings, c.hasOthers = c.hasStrings || isString, c.hasOthers || !isString
	}
	c.texts.Append(cell)
}

// addNumber takes NaN for a missing cell.
func (c *gridColumn) addNumber(v float64, store *spill.Store) {
	if c.texts != nil || math.Abs(v) > math.MaxFloat32 { // which reading refuses, by its spelling
		c.addText(spellNumber(v), false, store)
		return
	}
	if c.numbers == nil {
		c.numbers = spill.NewArray[float64](store)
	}
	switch {
	case v == 0:
		v, c.wholes = 0, c.wholes+1 // not -0, which a spreadsheet would not keep
	case v == math.Trunc(v):
		c.wholes++
	case !math.IsNaN(v):
		c.fractions++
	}
	c.hasOthers = c.wholes+c.fractions > 0
	c.numbers.Append(v)
}

// reader returns the function that spells a row's cell.
func (c *gridColumn) reader() func(row int) string {
	spell := func(int) string { return "" }
	if c.texts != nil {
		spell = c.texts.Reader()
	} else if c.numbers != nil {
		numbers := c.numbers.Cursor()
		spell = func(i int) string { return spellNumber(numbers.From(i)[0]) }
	}
	return func(row int) string {
		if row < c.skipped {
			return ""
		}
		return spell(row - c.skipped)
	}
}

func (c *gridColumn) flush() {
	if c.texts != nil {
		c.texts.Flush()
	} else if c.numbers != nil {
		c.numbers.Flush()
	}
}

// Set gives the current row its cell in a column. It reports false if it has one already.
func (g *Grid) Set(column int, cell string, isString bool) bool {
	c := g.columns[column]
	if c.len() > g.count {
		return false
	}
	c.addText(cell, isString, g.store)
	return true
}

// Refuse marks a column as one that cannot be read, because of the row at a place.
func (g *Grid) Refuse(column, place int, cause error) {
	if c := g.columns[column]; c.fault == nil {
		c.fault, c.faultAt = cause, place
	}
}

// EndRow completes the current row, which stands at a place in its file. Cells that
// were not set are missing.
func (g *Grid) EndRow(place int) {
	for j := range g.columns {
		g.Set(j, "", false)
	}
	g.places.Append(place)
	g.count++
}

// Append adds cells to the end of a column: a []float32 or a []float64, in which NaN is missing, or a []any of
// what [AppendValue] takes, and of errors. Different columns may be filled at once.
func (g *Grid) Append(column int, cells any) {
	c := g.columns[column]
	switch cells := cells.(type) {
	case []float32:
		for _, v := range cells {
			c.addNumber(widen(v), g.store)
		}
	case []float64:
		for _, v := range cells {
			c.addNumber(v, g.store)
		}
	case []any:
		var cell []byte
		for _, value := range cells {
			fault, _ := value.(error)
			if cell = cell[:0]; fault == nil {
				cell, fault = AppendValue(cell, value)
			}
			if fault != nil {
				g.Refuse(column, c.len()+1, fault)
			}
			_, isString := value.(string)
			c.addText(view(cell), isString, g.store)
		}
	default:
		g.Refuse(column, c.len()+1, fmt.Errorf("a %T is no run of cells", cells))
	}
}

// EndColumn follows a column's last Append.
func (g *Grid) EndColumn(column int) { g.columns[column].flush() }

// Table returns the grid as a table. The grid must not change afterwards.
func (g *Grid) Table() (*Table, error) {
	for _, c := range g.columns {
		c.flush()
		g.count = max(g.count, c.len())
	}
	for j, c := range g.columns {
		if c.fault != nil {
			c.skipped = g.count
		} else if c.len() != g.count {
			return nil, fmt.Errorf("the file is damaged: column %d has %d of %d rows", j+1, c.len(), g.count)
		}
	}
	if g.count == 0 || len(g.names) == 0 {
		return nil, ErrNoRows
	}
	g.places.Flush()
	t := &Table{Names: g.names, grid: g, Store: g.store}
	t.RowNames = len(t.Names) > 1 && isRowNames(t.Names[0])
	t.Index()
	return t, nil
}

// reorder puts the columns in the order that indices lists them in.
func (g *Grid) reorder(indices []int) {
	names, columns := slices.Clone(g.names), slices.Clone(g.columns)
	for to, from := range indices {
		g.names[to], g.columns[to] = names[from], columns[from]
	}
}

// rows spells only the cells of the columns that are wanted, which it asks again now and then.
func (g *Grid) rows(wanted func(column int) bool, use func(place int, cells []string) error) error {
	const askEvery = 256
	cells, readers := make([]string, len(g.columns)), make([]func(int) string, len(g.columns))
	var columns []int
	places := g.places.Cursor()
	for row := range g.count {
		if row%askEvery == 0 {
			columns = columns[:0]
			for j, c := range g.columns {
				if !wanted(j) {
					continue
				}
				if columns = append(columns, j); readers[j] == nil {
					readers[j] = c.reader()
				}
			}
		}
		for _, j := range columns {
			cells[j] = trim(readers[j](row))
		}
		place := row + 1
		if g.places.Len() > 0 {
			place = places.From(row)[0]
		}
		if err := use(place, cells); err != nil {
			return err
		}
	}
	return nil
}

// view returns bytes as a string with no copy. That is safe for bytes that are not
// written again while the string is in use.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
