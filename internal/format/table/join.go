package table

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/message"
)

// part is one of the files of a table.
type part struct {
	*Table
	name   string
	places []int // of the whole table's columns among its own; -1 for the rows' numbers, if it has none
}

// Join returns the rows of several files as one table. Each may be saved in its own way, and have
// the columns in its own order. The table's lines then also tell the file, which Errorf names.
func Join(names []string, tables []*Table) (*Table, error) {
	first := tables[0]
	t := &Table{Names: slices.Clone(first.Names), Headerless: first.Headerless, RowNames: first.RowNames}
	t.Index()
	for i, other := range tables {
		p := part{other, names[i], make([]int, len(t.Names))}
		differ := func(has, lacks, name string) error {
			return fmt.Errorf("%s has the column %s, and %s has not; give all files the same columns",
				has, message.Quote(name), lacks)
		}
		for j, name := range t.Names {
			at, err := other.Find(name)
			switch {
			case slices.Equal(other.Names, t.Names):
				at = j
			case j == 0 && t.RowNames:
				at = -1
			case err != nil:
				return nil, differ(names[0], p.name, name)
			}
			p.places[j] = at
		}
		for j, name := range other.Names {
			if (j > 0 || !other.RowNames) && (j >= len(p.places) || p.places[j] != j) && !slices.Contains(p.places, j) {
				return nil, differ(p.name, names[0], name)
			}
		}
		t.parts = append(t.parts, p)
	}
	return t, nil
}

// files returns the parts of any table.
func (t *Table) files() []part {
	if t.parts != nil {
		return t.parts
	}
	whole := part{Table: t, places: make([]int, len(t.Names))}
	for j := range whole.places {
		whole.places[j] = j
	}
	return []part{whole}
}

// rows is [Table.rows] with the cells in the whole table's order.
func (p part) rows(use func(line int, cells []string) error) error {
	if p.name == "" {
		return p.Table.rows(p.end, use)
	}
	ordered := make([]string, len(p.places))
	var refusal error // of use, which names the file itself
	err := p.Table.rows(p.end, func(line int, cells []string) error {
		for j, at := range p.places {
			if at >= 0 {
				ordered[j] = cells[at]
			}
		}
		refusal = use(line, ordered)
		return refusal
	})
	return cmp.Or(refusal, source.InFile(p.name, err))
}

// gridColumn returns a column of the whole table, which is empty unless the part is a grid.
func (p part) gridColumn(j int) gridColumn {
	if p.grid == nil || p.places[j] < 0 {
		return gridColumn{}
	}
	return p.grid.columns[p.places[j]]
}
