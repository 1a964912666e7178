package tabular

import (
	"math"
	"slices"

	"github.com/pdev/pdev/internal/message"
)

// unseen is the index of a text that the encoding lacks.
const unseen = -1

// Inputs is the inputs of some rows. One of its fields is set.
type Inputs struct {
	Dense  []float32                       // row after row, where a cell makes few inputs
	Gather func(dst []float32, rows []int) // writes some of the rows
}

// Encode returns the inputs of some rows, and counts what it imputes.
func (s *Sheet) Encode(rows []int) (Inputs, error) {
	e := s.Scheme
	if e.Version >= FeaturesVersion {
		return s.encodeFeatures(rows)
	}
	set := &oneHot{inputs: e.Table.Inputs, cells: make([]float32, len(rows)*len(s.inputs))}
	indices := make([][]int, len(s.inputs))
	for i, j := range s.inputs {
		indices[i] = s.matcher(i).match(s.columns[j].Values)
	}
	for at, row := range rows {
		out := set.cells[at*len(s.inputs):]
		for i, j := range s.inputs {
			switch c, v := &set.inputs[i], s.columns[j].Cells[row]; {
			case math.IsNaN(v):
				out[i] = float32(c.Mode) // for numbers 0, the mean
				s.Imputed++
			case c.isText():
				if out[i] = float32(indices[i][int(v)]); out[i] == unseen {
					s.Unseen++
				}
			default:
				var err error
				if out[i], err = s.standardise(c, j, row); err != nil {
					return Inputs{}, err
				}
			}
		}
	}
	for _, c := range set.inputs {
		if c.isText() {
			return Inputs{Gather: set.Gather}, nil
		}
	}
	return Inputs{Dense: set.cells}, nil
}

func (s *Sheet) standardise(c *Column, j, row int) (float32, error) {
	v := s.columns[j].Cells[row]
	z := (v - c.Mean) / c.Scale
	if math.Abs(z) > math.MaxFloat32 {
		return 0, s.Errorf(s.lines[row], j, "%g is too far from the training rows' values for float32; correct or empty the cell", v)
	}
	return float32(z), nil
}

// Amounts returns the standardised labels of a regression's rows.
func (s *Sheet) Amounts(rows []int) (values []float32, err error) {
	values = make([]float32, len(rows))
	for i, row := range rows {
		if values[i], err = s.standardise(&s.Scheme.Table.Label, s.label, row); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// Classes returns the class of each row.
func (s *Sheet) Classes(rows []int) ([]int32, error) {
	e, label := s.Scheme, s.columns[s.label]
	classes, known := make([]int32, len(rows)), newMatcher(e.Classes)
	byText := known.match(label.Values)
	for i, row := range rows {
		var name string
		class := unseen
		if v := label.Cells[row]; label.Values != nil {
			name, class = label.Values[int(v)], byText[int(v)]
		} else if index, ok := known.exact[numberName(v)]; ok {
			class = index
		} else {
			name = numberName(v)
		}
		if classes[i] = int32(class); class == unseen {
			return nil, s.Errorf(s.lines[row], s.label, "%s is not one of the model's classes, %s", message.Quote(name), message.QuoteList(e.Classes))
		}
	}
	return classes, nil
}

// NoteEmptyRow names the first row that gets a prediction though it has no input.
func (s *Sheet) NoteEmptyRow() {
	for row, line := range s.lines {
		if !slices.ContainsFunc(s.inputs, func(j int) bool { return s.columns[j].Has(row) }) {
			s.note("%v", s.Errorf(line, s.inputs[0], "the row has no value here nor in any other input; it gets a prediction all the same"))
			return
		}
	}
}

// NoteUnseen names the first text of each column that the encoding lacks.
func (s *Sheet) NoteUnseen() {
	for i, j := range s.inputs {
		c := s.columns[j]
		if len(s.Scheme.Table.Inputs[i].Values) == 0 {
			continue
		}
		if first := slices.Index(s.matcher(i).match(c.Values), unseen); first >= 0 {
			line := s.lines[slices.Index(c.Cells, float64(first))]
			s.note("%v", s.Errorf(line, j, "%s was not seen in training, so it is encoded as none of the column's values", message.Quote(c.Values[first])))
		}
	}
}

// oneHot is a table with columns of text. It keeps one number a cell, and
// expands it as rows are read, since a column can make 10,000 inputs.
type oneHot struct {
	inputs []Column
	cells  []float32 // a standardised number, or the index of a text
}

func (t *oneHot) Gather(dst []float32, rows []int) {
	out := dst
	clear(out)
	at := 0
	for _, row := range rows {
		for i, cell := range t.cells[row*len(t.inputs):][:len(t.inputs)] {
			values := len(t.inputs[i].Values)
			if values == 0 {
				out[at] = cell
			} else if cell != unseen {
				out[at+int(cell)] = 1
			}
			at += max(values, 1)
		}
	}
}
