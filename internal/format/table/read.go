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
	r := &reading{Table: t, files: t.files(), columns: make([]*Column, len(plan)), budget: budget}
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
	for i := range r.files {
		if err := r.convertFile(i, decimal); err != nil {
			return nil, nil, err
		}
	}
	for _, j := range r.wanted {
		c := r.columns[j]
		c.flush()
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
	rows := 0
	for i, p := range r.files {
		var spelled []int
		for _, j := range r.wanted {
			switch c, seen := p.gridColumn(j), &r.columns[j].seen; {
			case c.fault != nil:
				return r.Errorf(r.line(i, c.faultAt), j, "%v", c.fault)
			case c.numbers != nil:
				seen.count[whole], seen.count[point] = seen.count[whole]+c.wholes, seen.count[point]+c.fractions
			default:
				spelled = append(spelled, j)
			}
		}
		const perTally = 300
		if err := r.budget.Take(int64(len(spelled)), perTally); err != nil {
			return err
		}
		first := slices.Index(p.places, 0)
		p.end = p.footer(first >= 0 && r.columns[first] != nil && r.columns[first].as == Numbers)
		seen := make([]tally, len(spelled))
		err := p.rows(r.among(spelled), func(line int, cells []string) error {
			for k, j := range spelled {
				seen[k].add(r.line(i, line), cells[j])
			}
			rows++
			return nil
		})
		if err != nil {
			return err
		}
		r.seen = append(r.seen, map[int]*tally{})
		for k, j := range spelled {
			r.columns[j].seen.merge(&seen[k])
			r.seen[i][j] = &seen[k]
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
			c := r.columns[j]
			v, err := r.convert(c, j, line, cells[j], r.budget)
			if err != nil {
				return err
			}
			c.Cells.Append(v)
		}
		r.lines.Append(line)
		return nil
	})
}
