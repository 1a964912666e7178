package table

import (
	"cmp"
	"slices"

	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/internal/message"
)

// Read returns the line of each row, and the columns; those skipped are nil.
// decimal is the decimal mark, '.' or ',', or 0 to detect it.
func (t *Table) Read(plan []As, decimal byte, budget *source.Budget) (*spill.Array[int], []*Column, error) {
	r := &reading{Table: t, columns: make([]*Column, len(plan)), budget: budget}
	r.files, r.shares = t.files()
	r.told, r.marks = map[string]int{}, map[byte]marks{}
	for j, as := range plan {
		if as != Skip {
			r.wanted = append(r.wanted, j)
		}
	}
	const perColumn = 2000 // a Column with a page of its cells, and its part of an encoding
	if err := budget.Take(int64(len(r.wanted)), perColumn); err != nil {
		return nil, nil, err
	}
	t.Store.Expect(len(r.wanted))
	for _, j := range r.wanted {
		known := slices.DeleteFunc(slices.Clone(t.Known[j]), func(v string) bool { return !isMissing(v) })
		r.columns[j] = &Column{Cells: spill.NewArray[float64](t.Store), as: plan[j], known: known}
	}
	if err := r.survey(); err != nil {
		return nil, nil, err
	}
	for _, j := range r.wanted {
		if err := r.decide(j); err != nil {
			return nil, nil, err
		}
	}
	for i, p := range r.files {
		r.marks[p.body.separator] = r.addMarks(r.marks[p.body.separator], i)
	}
	r.lines = spill.NewArray[int](t.Store)
	if err := r.shares.EachMine(func(i int) error { return r.convertFile(i, decimal) }); err != nil {
		return nil, nil, err
	}
	if err := r.join(); err != nil {
		return nil, nil, err
	}
	for _, j := range r.wanted {
		c := r.columns[j]
		c.flush()
		if c.as == Detect && c.Values != nil {
			if err := t.checkText(c, j); err != nil {
				return nil, nil, err
			}
		}
		c.spelled, c.unconverted = nil, nil
	}
	return r.lines, r.columns, nil
}

// reading is one call of Read.
type reading struct {
	*Table
	files   []part
	shares  spill.Shares // of those
	wanted  []int
	columns []*Column
	seen    []map[int]*tally // in each file, of the wanted columns that it spells
	lines   *spill.Array[int]
	budget  *source.Budget
	told    map[string]int // how many parts have each note
	marks   map[byte]marks // of all files that have each separator
}

// line returns the whole table's number for a line of file i.
func (r *reading) line(i, line int) int { return line*len(r.files) + i }

func (r *reading) isTyped(i, column int) bool {
	c := r.files[i].gridColumn(column)
	return !r.Untyped && c.hasStrings && !c.hasOthers
}

// survey is the first pass. It counts the kinds of cell in each column.
func (r *reading) survey() error {
	type counted struct {
		rows    int
		spelled []int // the columns that it does not have as numbers
		seen    []tally
	}
	all, rows := make([]counted, len(r.files)), 0
	err := r.shares.Do(func(i int) error {
		p, f := r.files[i], &all[i]
		if err := r.checkFaults(i, r.wanted); err != nil {
			return err
		}
		hasNumbers := func(j int) bool { return p.gridColumn(j).numbers != nil }
		f.spelled = slices.DeleteFunc(slices.Clone(r.wanted), hasNumbers)
		const perTally = 300
		if err := r.budget.Take(int64(len(f.spelled)), perTally); err != nil {
			return err
		}
		first := slices.Index(p.places, 0)
		p.end = p.footer(first >= 0 && r.columns[first] != nil && r.columns[first].as == Numbers)
		f.seen = make([]tally, len(f.spelled))
		return p.rows(r.among(f.spelled), func(line int, cells []string) error {
			for k, j := range f.spelled {
				f.seen[k].add(r.line(i, line), cells[j])
			}
			f.rows++
			return nil
		})
	}, func(i int) []any {
		f := &all[i]
		return []any{&r.files[i].Notes, &f.rows, &f.spelled, func() (tallies []any) {
			f.seen = append(f.seen, make([]tally, len(f.spelled)-len(f.seen))...)
			for k := range f.seen {
				tallies = append(tallies, f.seen[k].variables())
			}
			return tallies
		}}
	})
	if err != nil {
		return err
	}
	for i, p := range r.files {
		r.seen, rows = append(r.seen, map[int]*tally{}), rows+all[i].rows
		for k, j := range all[i].spelled {
			r.seen[i][j] = &all[i].seen[k]
		}
		for _, j := range r.wanted {
			if c, seen := p.gridColumn(j), &r.columns[j].seen; r.seen[i][j] == nil {
				seen.count[whole], seen.count[point] = seen.count[whole]+c.wholes, seen.count[point]+c.fractions
			} else {
				seen.merge(r.seen[i][j])
			}
		}
		for k := 0; p.name != "" && k < len(p.Notes); k++ {
			r.noteOfPart(p.name, p.Notes[k])
		}
	}
	if rows == 0 {
		return ErrNoRows
	}
	return nil
}

// checkFaults refuses the first of some columns that cannot be read in file i.
func (r *reading) checkFaults(i int, columns []int) error {
	for _, j := range columns {
		if c := r.files[i].gridColumn(j); c.fault != nil {
			return r.Errorf(r.line(i, c.faultAt), j, "%v", c.fault)
		}
	}
	return nil
}

// noteOfPart tells a note once, however many parts have it.
func (r *reading) noteOfPart(name, note string) {
	r.told[note]++
	switch r.told[note] {
	case 1:
		r.note("%s: %s", message.Printable(name), note)
	case 2:
		r.note("%s, and any later file like it: %s", message.Printable(name), note)
	}
}

// decide settles whether a column holds text.
func (r *reading) decide(j int) error {
	c := r.columns[j]
	if c.as == Detect {
		if err := r.checkTypes(j); err != nil {
			return err
		}
	}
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
		for task := 0; r.Store.Cluster() != nil && task < r.Store.Tasks(); task++ {
			c.unconverted = append(c.unconverted, spill.NewTexts(r.Store))
		}
	}
	return nil
}

// checkTypes refuses a column that one file of JSON or Parquet has as numbers, and another as bools or dates.
// Read as text, true and 1 would be two values.
func (r *reading) checkTypes(j int) error {
	numbers, others := -1, -1
	for i, p := range r.files {
		c, seen := p.gridColumn(j), r.seen[i][j]
		switch {
		case c.hasStrings || !c.hasOthers:
		case seen == nil || seen.words() == 0:
			numbers = i
		case seen.numbers() == 0:
			others = i
		}
	}
	if numbers < 0 || others < 0 {
		return nil
	}
	odd := r.seen[others][j].first[word]
	return r.Errorf(odd.line, j, "%s is not a number, and %s has numbers there; give the column one type in all files",
		message.Quote(odd.cell), message.Printable(r.files[numbers].name))
}

// addMarks adds those of file i's columns of numbers.
func (r *reading) addMarks(used marks, i int) marks {
	for j, seen := range r.seen[i] {
		if r.columns[j].spelled == nil {
			used.add(seen)
		}
	}
	return used
}

// convertFile is the second pass over file i, which may have its own way of writing numbers.
func (r *reading) convertFile(i int, decimal byte) (err error) {
	used := cmp.Or(r.addMarks(marks{}, i), r.marks[r.files[i].body.separator])
	var parsed []int
	for _, j := range r.wanted {
		c := r.columns[j]
		c.typed = r.isTyped(i, j)
		if numbers := r.files[i].gridColumn(j).numbers; numbers != nil && c.spelled == nil {
			c.Cells.Extend(numbers)
			continue
		}
		if parsed = append(parsed, j); c.spelled != nil {
			continue
		}
		if c.decimalComma, err = r.decimalComma(r.files[i], j, r.seen[i][j], used, decimal); err != nil {
			return err
		}
	}
	return r.files[i].rows(r.among(parsed), func(line int, cells []string) error {
		line = r.line(i, line)
		for _, j := range parsed {
			if texts := r.columns[j].unconverted; texts != nil {
				texts[r.Store.Task()].Append(cells[j])
			} else if err := r.appendCell(j, line, cells[j]); err != nil {
				return err
			}
		}
		r.lines.Append(line)
		return nil
	})
}

func (r *reading) appendCell(j, line int, cell string) error {
	c := r.columns[j]
	v, err := r.convert(c, j, line, cell, r.budget)
	c.Cells.Append(v)
	return err
}

// join makes whole columns of the rows that each task has read. Texts are numbered in the order of their first
// rows, so one task converts all of a column of those.
func (r *reading) join() error {
	r.Rows = r.Store.Held(r.lines.Len())
	r.lines.Join()
	var texts []int
	for _, j := range r.wanted {
		if c := r.columns[j]; c.unconverted == nil {
			c.Cells.Join()
		} else {
			texts = append(texts, j)
			r.Store.Exchange(func(task int) []any { return []any{&c.unconverted[task]} })
		}
	}
	return r.Store.Even(len(texts)).Do(func(k int) error {
		j, c := texts[k], r.columns[texts[k]]
		for _, cells := range c.unconverted {
			for cell := range cells.All() {
				line := r.lines.At(c.Cells.Len())
				c.typed = r.isTyped(line%len(r.files), j)
				if err := r.appendCell(j, line, cell); err != nil {
					return err
				}
			}
		}
		return nil
	}, func(k int) []any { return r.columns[texts[k]].Variables() })
}
