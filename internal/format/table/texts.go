package table

import (
	"io"
	"strings"
)

// Texts returns the cells of some columns as the file has them, with no value taken for missing and none
// respelled. lines are those that Read returned.
func (t *Table) Texts(columns, lines []int) ([][]string, error) {
	texts, next := make([][]string, len(columns)), 0
	r := &reading{Table: t, files: t.files()}
	for i, p := range r.files {
		for _, j := range columns {
			if c := p.gridColumn(j); c.fault != nil {
				return nil, t.Errorf(r.line(i, c.faultAt), j, "%v", c.fault)
			}
		}
		p.end = p.footer(false)
		err := p.rows(func(line int, cells []string) error {
			if next < len(lines) && lines[next] == r.line(i, line) {
				next++
				for k, j := range columns {
					texts[k] = append(texts[k], strings.Clone(cells[j]))
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return texts, nil
}

// Sample returns a column's first cells. What is wrong with the rows is left for Read to report.
func (t *Table) Sample(column, most int) (cells []string) {
	for _, p := range t.files() {
		p.end = p.footer(false)
		_ = p.rows(func(_ int, row []string) error {
			if len(cells) == most {
				return io.EOF
			}
			cells = append(cells, strings.Clone(row[column]))
			return nil
		})
	}
	return cells
}
