package tabular

import (
	"math"
	"slices"

	"github.com/pdev/pdev/internal/data/order"
	"github.com/pdev/pdev/internal/format/table"
)

// Inputs is the inputs of some rows. One of its fields is set.
type Inputs struct {
	Dense  []float32                       // row after row, where a cell makes few inputs
	Gather func(dst []float32, rows []int) // writes some of the rows
}

// writer writes the inputs of one cell, which it knows by a key, to out, which holds zeros.
type writer func(out []float32, key int32)

// keyedRows is a table whose cells may each make many inputs. It keeps the inputs of
// its numbers, and a key for every other cell, which it expands as rows are read.
type keyedRows struct {
	width int

	numbers []float32
	places  []int // in a row, of each of its numbers
	keys    []int32
	keyed   []keyedColumn
}

type keyedColumn struct {
	place, width int
	write        writer
}

func (t *keyedRows) Gather(dst []float32, rows []int) {
	all, width := dst, t.width
	clear(all)
	for at, row := range rows {
		out := all[at*width:][:width]
		for i, v := range t.numbers[row*len(t.places):][:len(t.places)] {
			out[t.places[i]] = v
		}
		for i, key := range t.keys[row*len(t.keyed):][:len(t.keyed)] {
			c := &t.keyed[i]
			c.write(out[c.place:][:c.width], key)
		}
	}
}

// placesOf returns where each column's inputs begin in a row: in order, but with all ids last.
func placesOf(columns []Column) []int {
	places, at := make([]int, len(columns)), 0
	for _, lookups := range []bool{false, true} {
		for i := range columns {
			if c := &columns[i]; c.isLookup() == lookups {
				places[i], at = at, at+c.Width()
			}
		}
	}
	return places
}

// Rows is some of a sheet's rows, encoded.
type Rows struct {
	// Classes or Amounts has the labels, if the sheet has any. Amounts are standardised.
	Classes []int32
	Amounts []float32

	set     *keyedRows
	dates   *[]float64   // the cells that the keys of dates stand for
	words   *[][]float32 // likewise
	sheet   *Sheet
	keysOf  []func(cell float64) int // for each input, or nil for a number
	classOf func(cell float64) int
	cells   []float64
}

// Size returns about how much memory so many encoded rows take.
func (s *Sheet) Size(rows int) int64 {
	perRow, words := 4, 0
	for i, c := range s.Scheme.Table.Inputs {
		switch c.Kind {
		case kindNumber:
			perRow += 4 * c.Width()
		case kindDate:
			perRow += 4 + 8
		case kindWords:
			perRow, words = perRow+4+24, words+2*s.columns[s.inputs[i]].TextSize()
		default:
			perRow += 4
		}
	}
	return int64(rows)*int64(perRow) + int64(words)
}

// NewRows returns no rows, with room for so many. Their inputs do not refer to the sheet.
func (s *Sheet) NewRows(room int) *Rows {
	e := s.Scheme.Table
	set := &keyedRows{width: e.Width()}
	r := &Rows{set: set, sheet: s, dates: new([]float64), words: new([][]float32)}
	for i, place := range placesOf(e.Inputs) {
		c := &e.Inputs[i]
		if c.Kind == kindNumber {
			set.places = append(set.places, order.Sequence(make([]int, c.Width()), place)...)
			r.keysOf = append(r.keysOf, nil)
		} else {
			write, keyOf := r.keyed(i)
			set.keyed, r.keysOf = append(set.keyed, keyedColumn{place, c.Width(), write}), append(r.keysOf, keyOf)
		}
	}
	set.numbers, set.keys = make([]float32, 0, room*len(set.places)), make([]int32, 0, room*len(set.keyed))
	if s.label >= 0 && !s.Scheme.Regression {
		r.classOf = s.classFinder()
	}
	return r
}

// Clear removes the rows.
func (r *Rows) Clear() {
	r.Classes, r.Amounts, r.set.numbers, r.set.keys = r.Classes[:0], r.Amounts[:0], r.set.numbers[:0], r.set.keys[:0]
	*r.dates, *r.words = (*r.dates)[:0], (*r.words)[:0]
}

// Inputs returns those of the rows so far.
func (r *Rows) Inputs() Inputs {
	if len(r.set.keyed) == 0 {
		return Inputs{Dense: r.set.numbers}
	}
	return Inputs{Gather: r.set.Gather}
}

// Add encodes more rows, and counts the cells that tell it nothing. A few hundred at a time are quickest, since
// the cells lie by columns and the inputs by rows.
func (r *Rows) Add(rows []int) error {
	s, set := r.sheet, r.set
	numbers, keys := grow(&set.numbers, len(rows)*len(set.places)), grow(&set.keys, len(rows)*len(set.keyed))
	for i, keyOf := range r.keysOf {
		c, missing := &s.Scheme.Table.Inputs[i], 0
		r.cells = s.columns[s.inputs[i]].Cells.Gather(r.cells[:0], rows)
		for at, v := range r.cells {
			missing += count(math.IsNaN(v))
			if keyOf == nil {
				c.writeNumber(numbers[at*len(set.places):], v)
			} else {
				keys[at*len(set.keyed)] = int32(keyOf(v))
			}
		}
		if keyOf == nil {
			numbers = numbers[c.Width():]
		} else {
			keys = keys[1:]
		}
		if !c.Missing && c.Kind != kindWords {
			s.Imputed += missing
		}
	}
	if s.label < 0 {
		return nil
	}
	return r.addLabels(rows)
}

// grow appends n zeros, and returns them.
func grow[T any](values *[]T, n int) []T {
	*values = slices.Grow(*values, n)[:len(*values)+n]
	added := (*values)[len(*values)-n:]
	clear(added)
	return added
}

// keyed returns the writer of an input that is no number, and the function that gives a cell its key.
func (r *Rows) keyed(i int) (write writer, keyOf func(cell float64) int) {
	s, dates, words := r.sheet, r.dates, r.words
	c, cells := &s.Scheme.Table.Inputs[i], s.columns[s.inputs[i]]
	switch c.Kind {
	case kindDate:
		return c.dateWriter(dates), func(seconds float64) int {
			*dates = append(*dates, seconds)
			return len(*dates) - 1
		}
	case kindWords:
		idsOf := table.PerValue(cells, c.wordIDs)
		return func(out []float32, key int32) { copy(out, (*words)[key]) }, func(cell float64) int {
			*words = append(*words, nil)
			if !math.IsNaN(cell) {
				(*words)[len(*words)-1] = idsOf(cell)
			}
			return len(*words) - 1
		}
	case kindCode:
		write = writeCode
	default:
		write = writeCategory
	}
	known, missing := s.matcher(i), c.missingIndex()
	indexOf := table.PerValue(cells, func(text string) int { return c.index(text, known) })
	return write, func(cell float64) int {
		if math.IsNaN(cell) {
			return missing
		}
		index := indexOf(cell)
		s.Unseen += count(index == unseen)
		return index
	}
}
