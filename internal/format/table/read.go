package table

import (
	"slices"
	"strings"

	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/message"
)

// Read returns the line of each row, and the columns; those skipped are nil.
// decimal is the decimal mark, '.' or ',', or 0 to detect it.
func (t *Table) Read(plan []As, decimal byte, budget *source.Budget) (lines []int, columns []*Column, err error) {
	r := &reading{Table: t, files: t.files(), columns: make([]*Column, len(plan)), budget: budget}
	for j, as := range plan {
		if as != Skip {
			r.wanted = append(r.wanted, j)
		}
	}
	const perColumn, perTally = 400, 250 // the first is a Column, and its part of an encoding
	if err := budget.Take(int64(len(r.wanted)), perColumn+perTally*int64(len(r.files))); err != nil {
		return nil, nil, err
	}
	for _, j := range r.wanted {
		known := slices.DeleteFunc(slices.Clone(t.Known[j]), func(v string) bool { return !isMissing(v) })
		r.columns[j] = &Column{as: plan[j], known: known}
	}
	rows, err := r.survey()
	if err != nil {
		return nil, nil, err
	}
	for _, j := range r.wanted {
		r.columns[j].Cells = make([]float64, 0, rows)
		if err := r.decide(j); err != nil {
			return nil, nil, err
		}
	}
	r.lines = make([]int, 0, rows)
	for i := range r.files {
		if err := r.convertFile(i, decimal); err != nil {
			return nil, nil, err
		}
	}
	for _, j := range r.wanted {
		c := r.columns[j]
		if c.as == Detect && c.Values != nil {
			if err := t.checkText(c, j); err != nil {
				return nil, nil, err
			}
		}
		c.spelled = nil
	}
	return r.lines, r.columns, nil
}

// reading is one call of Read.
type reading struct {
	*Table
	files   []part
	wanted  []int
	columns []*Column
	seen    [][]tally // in each file, of each wanted column
	lines   []int
	budget  *source.Budget
}

// line returns the whole table's number for a line of file i.
func (r *reading) line(i, line int) int { return line*len(r.files) + i }

func (r *reading) isTyped(i, column int) bool {
	c := r.files[i].gridColumn(column)
	return !r.Untyped && c.hasStrings && !c.hasOthers
}

// survey is the first pass. It counts the rows, and the kinds of cell in each column.
func (r *reading) survey() (rows int, err error) {
	// Each cell is a float64 here, and then a float32 in a data set.
	perRow := int64(12*len(r.wanted) + 32)
	for i, p := range r.files {
		for _, j := range r.wanted {
			if c := p.gridColumn(j); c.fault != nil {
				return 0, r.Errorf(r.line(i, c.faultAt), j, "%v", c.fault)
			}
		}
		if err := p.checkSize(perRow, r.budget); err != nil {
			return 0, err
		}
		first := slices.Index(p.places, 0)
		p.end = p.footer(first >= 0 && r.columns[first] != nil && r.columns[first].as == Numbers)
		seen := make([]tally, len(r.wanted))
		err := p.rows(func(line int, cells []string) error {
			for k, j := range r.wanted {
				seen[k].add(r.line(i, line), cells[j])
			}
			rows++
			return nil
		})
		if err != nil {
			return 0, err
		}
		for k, j := range r.wanted {
			r.columns[j].seen.merge(&seen[k])
		}
		r.seen = append(r.seen, seen)
		for k := 0; p.name != "" && k < len(p.Notes); k++ {
			r.note("%s: %s", message.Printable(p.name), p.Notes[k])
		}
	}
	if rows == 0 {
		return 0, ErrNoRows
	}
	return rows, r.budget.Take(int64(rows), perRow)
}

// checkSize refuses a table that is far too large without reading its rows,
// which it counts by their separators.
func (t *Table) checkSize(perRow int64, budget *source.Budget) error {
	text := t.body.text[min(t.body.at, len(t.body.text)):]
	rows := max(strings.Count(text, "\n"), strings.Count(text, "\r"))
	if len(t.Names) > 1 {
		rows = min(rows, strings.Count(text, string(rune(t.body.separator)))/(len(t.Names)-1))
	}
	if int64(rows) > budget.Left()/perRow {
		return budget.Take(int64(rows), perRow)
	}
	return nil
}

// decide settles whether a column holds text.
func (r *reading) decide(j int) error {
	c := r.columns[j]
	words, numbers := c.seen.words(), c.seen.numbers()
	for i := range r.files {
		if c.as == Detect && r.isTyped(i, j) {
			c.as = Text
			if numbers > words {
				r.note("column %s holds numbers as strings, which stay text; "+
					"list it in the numeric option if they are amounts",
					message.Quote(r.Names[j]))
			}
		}
	}
	fewWords := words < 3 || words < numbers/20 && !c.seen.mayBeCodes()
	switch {
	case words > 0 && (c.as == Numbers || c.as == Detect && numbers > words && fewWords):
		return r.strayWord(j, &c.seen, c.as == Numbers)
	case c.as == Text || c.as == Known || words > 0 || c.as == Detect && numbers == 0 && c.seen.count[blank] > 0:
		c.spelled = map[string]int{}
	}
	return nil
}

// convertFile is the second pass over file i, which has its own way of writing numbers.
func (r *reading) convertFile(i int, decimal byte) (err error) {
	var used marks
	for k, j := range r.wanted {
		if r.columns[j].spelled == nil {
			used.add(&r.seen[i][k])
		}
	}
	for k, j := range r.wanted {
		c := r.columns[j]
		c.typed = r.isTyped(i, j)
		if c.spelled != nil {
			continue
		}
		if c.decimalComma, err = r.decimalComma(r.files[i], j, &r.seen[i][k], used, decimal); err != nil {
			return err
		}
	}
	return r.files[i].rows(func(line int, cells []string) error {
		line = r.line(i, line)
		for _, j := range r.wanted {
			c := r.columns[j]
			v, err := r.convert(c, j, line, cells[j], r.budget)
			if err != nil {
				return err
			}
			c.Cells = append(c.Cells, v)
		}
		r.lines = append(r.lines, line)
		return nil
	})
}
