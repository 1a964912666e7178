package table

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/pdev/pdev/internal/format/source"
)

// Grid collects the cells of a table that needs no layout worked out: JSON Lines,
// Parquet, or values in memory. A cell is spelled as a CSV file would spell it, so
// that all formats give one result.
type Grid struct {
	unit    string
	names   []string
	columns []gridColumn
	places  []int // of each row in its file
	budget  *source.Budget
	unpaid  int64 // bytes not yet taken from the budget
}

// gridColumn is a column's cells end to end, and where each one ends.
type gridColumn struct {
	text []byte
	ends []int
	// A column that has only strings holds text, whatever that looks like.
	hasStrings, hasOthers bool

	fault   error // why the column cannot be read, which matters only if it is wanted
	faultAt int
}

// NewGrid returns an empty grid. unit is what messages call a row: "line" or "row".
func NewGrid(unit string, budget *source.Budget) *Grid { return &Grid{unit: unit, budget: budget} }

// AddColumn returns the index of a new column, whose cells so far are missing.
func (g *Grid) AddColumn(name string) (int, error) {
	if len(g.names) == MaxColumns {
		return 0, fmt.Errorf("the table has more than the limit of %d columns", MaxColumns)
	}
	if err := g.budget.Take(int64(len(g.places)+16), 2*8); err != nil {
		return 0, err
	}
	g.names, g.columns = append(g.names, name), append(g.columns, gridColumn{ends: make([]int, len(g.places))})
	return len(g.names) - 1, nil
}

// Set gives the current row its cell in a column. It reports false if it has one already.
func (g *Grid) Set(column int, cell []byte, isString bool) bool {
	c := &g.columns[column]
	if len(c.ends) > len(g.places) {
		return false
	}
	if len(cell) > 0 {
		c.hasStrings, c.hasOthers = c.hasStrings || isString, c.hasOthers || !isString
	}
	c.text = append(c.text, cell...)
	c.ends = append(c.ends, len(c.text))
	g.unpaid += int64(len(cell))
	return true
}

// Refuse marks a column as one that cannot be read, because of the row at a place.
func (g *Grid) Refuse(column, place int, cause error) {
	if c := &g.columns[column]; c.fault == nil {
		c.fault, c.faultAt = cause, place
	}
}

// EndRow completes the current row, which stands at a place in its file. Cells that
// were not set are missing.
func (g *Grid) EndRow(place int) error {
	for j := range g.columns {
		g.Set(j, nil, false)
	}
	g.places = append(g.places, place)
	bytes := g.unpaid + 8*int64(len(g.columns)+1)
	g.unpaid = 0
	return g.budget.Take(bytes, 2) // a slice that grows has spare capacity
}

// Table returns the grid as a table. The grid must not change afterwards.
func (g *Grid) Table() (*Table, error) {
	if len(g.places) == 0 || len(g.names) == 0 {
		return nil, ErrNoRows
	}
	t := &Table{Names: g.names, grid: g}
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

func (g *Grid) rows(use func(place int, cells []string) error) error {
	cells := make([]string, len(g.columns))
	for row, place := range g.places {
		for j := range g.columns {
			c, start := &g.columns[j], 0
			if row > 0 {
				start = c.ends[row-1]
			}
			cells[j] = trim(view(c.text[start:c.ends[row]]))
		}
		if err := use(place, cells); err != nil {
			return err
		}
	}
	return nil
}

// view returns bytes as a string with no copy. That is safe for bytes that are never
// written again, as those of a finished grid and of a loaded file are not.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
