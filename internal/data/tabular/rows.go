package tabular

import "github.com/pdev/pdev/internal/data/order"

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

// Encode returns the inputs of some rows, and counts the cells that tell it nothing.
func (s *Sheet) Encode(rows []int) (Inputs, error) {
	e := s.Scheme
	set := &keyedRows{width: e.Table.Width()}
	var numbers []int                    // the inputs that are numbers
	var keysOf []func(row int) (key int) // for each of the others
	for i, place := range placesOf(e.Table.Inputs) {
		c := &e.Table.Inputs[i]
		if c.Kind == kindNumber {
			numbers = append(numbers, i)
			set.places = append(set.places, order.Sequence(make([]int, c.Width()), place)...)
		} else {
			write, keyOf := s.keyed(i)
			set.keyed, keysOf = append(set.keyed, keyedColumn{place, c.Width(), write}), append(keysOf, keyOf)
		}
		if cells := s.columns[s.inputs[i]]; !c.Missing && c.Kind != kindWords {
			for _, row := range rows {
				s.Imputed += count(!cells.Has(row))
			}
		}
	}
	// Reading the table has counted one input for each number.
	if err := s.budget.Take(int64(len(rows)), 4*int64(len(set.places)-len(numbers))); err != nil {
		return Inputs{}, err
	}
	set.numbers, set.keys = make([]float32, len(rows)*len(set.places)), make([]int32, len(rows)*len(keysOf))
	// In blocks of rows, since the cells lie by columns and the inputs by rows.
	const block = 256
	for first := 0; first < len(rows); first += block {
		some, place := rows[first:min(first+block, len(rows))], 0
		for _, i := range numbers {
			c, cells := &e.Table.Inputs[i], s.columns[s.inputs[i]].Cells
			for at, row := range some {
				c.writeNumber(set.numbers[(first+at)*len(set.places)+place:], cells[row])
			}
			place += c.Width()
		}
		for k, keyOf := range keysOf {
			for at, row := range some {
				set.keys[(first+at)*len(keysOf)+k] = int32(keyOf(row))
			}
		}
	}
	if len(set.keyed) == 0 {
		return Inputs{Dense: set.numbers}, nil
	}
	return Inputs{Gather: set.Gather}, nil
}

// keyed returns the writer of an input that is no number, and the key of each row's cell.
func (s *Sheet) keyed(i int) (write writer, keyOf func(row int) int) {
	c, cells := &s.Scheme.Table.Inputs[i], s.columns[s.inputs[i]]
	switch c.Kind {
	case kindDate:
		return c.dateWriter(cells.Cells), func(row int) int { return row }
	case kindWords:
		if s.words[i] == nil { // both splits share it
			s.words[i] = c.wordsWriter(cells.Values)
		}
		return s.words[i], func(row int) int {
			if !cells.Has(row) {
				return unseen
			}
			return int(cells.Cells[row])
		}
	case kindCode:
		write = writeCode
	default:
		write = writeCategory
	}
	indices, missing := c.indices(cells.Values, s.matcher(i)), c.missingIndex()
	return write, func(row int) int {
		if !cells.Has(row) {
			return missing
		}
		index := indices[int(cells.Cells[row])]
		s.Unseen += count(index == unseen)
		return index
	}
}
