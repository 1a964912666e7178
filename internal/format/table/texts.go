package table

import (
	"io"
	"strings"

	"github.com/pdev/pdev/internal/format/spill"
)

// Texts returns the cells of some columns as the file has them, with no value taken for missing and none
// respelled. rows are some of those that Read returned.
func (t *Table) Texts(columns []int, rows *spill.Set) ([]*spill.Texts, error) {
	texts, row := make([]*spill.Texts, len(columns)), 0
	for k := range texts {
		texts[k] = spill.NewTexts(t.Store)
	}
	r := &reading{Table: t, files: t.files()}
	for i, p := range r.files {
		for _, j := range columns {
			if c := p.gridColumn(j); c.fault != nil {
				return nil, t.Errorf(r.line(i, c.faultAt), j, "%v", c.fault)
			}
		}
		err := p.rows(t.among(columns), func(_ int, cells []string) error {
			for k := 0; k < len(columns) && rows.Has(row); k++ {
				texts[k].Append(cells[columns[k]])
			}
			row++
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	for _, column := range texts {
		column.Flush()
	}
	return texts, nil
}

// Sample returns a column's first cells. What is wrong with the rows is left for Read to report.
func (t *Table) Sample(column, most int) (cells []string) {
	for _, p := range t.files() {
		p.end = p.footer(false)
		_ = p.rows(t.among([]int{column}), func(_ int, row []string) error {
			if len(cells) == most {
				return io.EOF
			}
			cells = append(cells, strings.Clone(row[column]))
			return nil
		})
		if len(cells) == most {
			break
		}
	}
	return cells
}
