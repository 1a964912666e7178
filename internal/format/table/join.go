package table

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/internal/message"
)

// part is one of the files of a table.
type part struct {
	*Table
	name string
	// places has those of the whole table's columns among its own. For one that it lacks it has -1, and
	// constants has its value: that of a key=value folder, or none for the rows' numbers.
	places    []int
	constants map[int]string
}

// Join returns the rows of several files as one table. Each may be saved in its own way, and have
// the columns in its own order. The keys of its folders are further columns. The table's lines
// then also tell the file, which Errorf names.
func Join(files []source.Entry, tables []*Table, parsed spill.Shares) (*Table, error) {
	t, _ := tables[0].withKeys(files[0].Keys)
	t.parsed = parsed
	for i, file := range files {
		other, values := tables[i].withKeys(file.Keys)
		p := part{tables[i], file.Name, make([]int, len(t.Names)), map[int]string{}}
		differ := func(has, lacks, name string) error {
			return fmt.Errorf("%s has the column %s, and %s has not; give all files the same columns",
				message.Printable(has), message.Quote(name), message.Printable(lacks))
		}
		alike := slices.Equal(other.Names, t.Names)
		for j, name := range t.Names {
			at, err := other.Find(name)
			switch {
			case alike:
				at = j
			case j == 0 && t.RowNames:
				at = -1
			case err != nil:
				return nil, differ(files[0].Name, p.name, name)
			}
			p.places[j] = at
		}
		for j, name := range other.Names {
			if (j > 0 || !other.RowNames) && (j >= len(p.places) || p.places[j] != j) && !slices.Contains(p.places, j) {
				return nil, differ(p.name, files[0].Name, name)
			}
		}
		for j, at := range p.places {
			if at >= len(p.Names) {
				p.places[j], p.constants[j] = -1, values[at-len(p.Names)]
			}
		}
		p.exact, p.folded = nil, nil // which take more memory than the rest of a part
		t.parts = append(t.parts, p)
	}
	return t, nil
}

// CheckRowless takes the only line of a file that was to be joined to t. It refuses one that was taken for
// a header and is not that of t, since it may be a row.
func (t *Table) CheckRowless(header []string) error {
	for _, cell := range header {
		if _, err := t.Find(cell); err != nil && !isRowNames(cell) {
			return fmt.Errorf("it looks like a header alone, but %s is no column of the other files, so it may be "+
				"a row; give all files the same header", message.Quote(cell))
		}
	}
	return nil
}

// withKeys returns a table that has only names: those of t, and then the keys that are not among them, whose
// values it also returns. Some writers keep such a column in the files too.
func (t *Table) withKeys(keys []source.Key) (named *Table, values []string) {
	named = &Table{Names: slices.Clone(t.Names), Headerless: t.Headerless, RowNames: t.RowNames, Store: t.Store}
	for _, key := range keys {
		if !slices.Contains(named.Names, clean(key.Name)) {
			named.Names, values = append(named.Names, key.Name), append(values, trim(key.Value))
		}
	}
	named.Index()
	return named, values
}

// files returns the parts of any table, and those of which each task can read the rows.
func (t *Table) files() ([]part, spill.Shares) {
	if t.parts != nil {
		return t.parts, t.parsed
	}
	whole := part{Table: t, places: make([]int, len(t.Names))}
	for j := range whole.places {
		whole.places[j] = j
	}
	return []part{whole}, t.Store.Even(1)
}

// rows is [Table.rows] with the cells in the whole table's order. Those that are not wanted may be left out.
func (p part) rows(wanted func(column int) bool, use func(line int, cells []string) error) error {
	var refusal error // of use, which names the file itself
	var moved []int   // the columns that it has, if they are not simply the whole table's
	ordered, columns := make([]string, len(p.places)), slices.Repeat([]int{-1}, len(p.Names))
	inOrder := len(p.places) == len(p.Names)
	for j, at := range p.places {
		ordered[j], inOrder = p.constants[j], inOrder && at == j
		if at >= 0 {
			columns[at] = j
			if wanted(j) {
				moved = append(moved, j)
			}
		}
	}
	each := func(line int, cells []string) error {
		if !inOrder {
			for _, j := range moved {
				ordered[j] = cells[p.places[j]]
			}
			cells = ordered
		}
		refusal = use(line, cells)
		return refusal
	}
	var err error
	if p.grid != nil {
		err = p.grid.rows(func(at int) bool { return columns[at] >= 0 && wanted(columns[at]) }, each)
	} else {
		err = p.Table.rows(p.end, each)
	}
	return cmp.Or(refusal, source.InFile(p.name, err))
}

// gridColumn returns a column of the whole table, which is empty unless the part is a grid.
func (p part) gridColumn(j int) *gridColumn {
	if p.grid == nil || p.places[j] < 0 {
		return &gridColumn{}
	}
	return p.grid.columns[p.places[j]]
}

// among returns the function that tells which of a table's columns are in a list.
func (t *Table) among(columns []int) func(column int) bool {
	listed := make([]bool, len(t.Names))
	for _, j := range columns {
		listed[j] = true
	}
	return func(column int) bool { return listed[column] }
}
