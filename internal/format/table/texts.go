package table

import (
	"io"
	"strings"

	"github.com/pdev/pdev/internal/format/spill"
)

// Texts returns the cells of some columns as the file has them, with no value taken for missing and none
// respelled. rows are some of those that Read returned, and it returns those of them that this task has read.
func (t *Table) Texts(columns []int, rows *spill.Set) ([]*spill.Texts, error) {
	texts := make([]*spill.Texts, len(columns))
	for k := range texts {
		texts[k] = spill.NewTexts(t.Store)
	}
	r := &reading{Table: t}
	r.files, r.shares = t.files()
	row, _ := t.Rows.Mine()
	err := r.shares.EachMine(func(i int) error {
		if err := r.checkFaults(i, columns); err != nil {
			return err
		}
		return r.files[i].rows(t.among(columns), func(_ int, cells []string) error {
			for k := 0; k < len(columns) && rows.Has(row); k++ {
				texts[k].Append(cells[columns[k]])
			}
			row++
			return nil
		})
	})
	for _, column := range texts {
		column.Flush()
	}
	return texts, err
}

// Sample returns a column's first cells. What is wrong with the rows is left for Read to report.
func (t *Table) Sample(column, most int) (cells []string) {
	files, shares := t.files()
	shares.InTurn(func(i int) {
		if len(cells) == most {
			return
		}
		p := files[i]
		p.end = p.footer(false)
		_ = p.rows(t.among([]int{column}), func(_ int, row []string) error {
			if len(cells) == most {
				return io.EOF
			}
			cells = append(cells, strings.Clone(row[column]))
			return nil
		})
	}, &cells)
	return cells
}
