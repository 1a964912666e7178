package data

import (
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/message"
)

// unseen is the index of a text that the encoding lacks.
const unseen = -1

// encode returns some rows as a data set, and counts what it imputes.
func (s *sheet) encode(rows []int, purpose Purpose) (Dataset, error) {
	e := s.bundle.Encoding
	if e.Version >= featuresVersion {
		return s.encodeFeatures(rows, purpose)
	}
	set := &oneHot{length: len(rows), inputs: e.Table.Inputs, fields: e.fields(purpose), cells: make([]float32, len(rows)*len(s.inputs))}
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
				s.bundle.Imputed++
			case c.isText():
				if out[i] = float32(indices[i][int(v)]); out[i] == unseen {
					s.bundle.Unseen++
				}
			default:
				var err error
				if out[i], err = s.standardise(c, j, row); err != nil {
					return nil, err
				}
			}
		}
	}
	var err error
	if purpose != Predicting {
		if set.targets, err = s.targets(rows); err != nil {
			return nil, err
		}
	}
	for _, c := range set.inputs {
		if c.isText() {
			return set, nil
		}
	}
	return &memory{len(rows), set.fields, []elements{slice[float32](set.cells), set.targets}[:len(set.fields)]}, nil
}

func (s *sheet) standardise(c *Column, j, row int) (float32, error) {
	v := s.columns[j].Cells[row]
	z := (v - c.Mean) / c.Scale
	if math.Abs(z) > math.MaxFloat32 {
		return 0, s.Errorf(s.lines[row], j, "%g is too far from the training rows' values for float32; correct or empty the cell", v)
	}
	return float32(z), nil
}

func (s *sheet) targets(rows []int) (_ elements, err error) {
	e, label := s.bundle.Encoding, s.columns[s.label]
	if e.Task == Regression {
		values := make(slice[float32], len(rows))
		for i, row := range rows {
			if values[i], err = s.standardise(&e.Table.Label, s.label, row); err != nil {
				return nil, err
			}
		}
		return values, nil
	}
	classes, byText, byName := make(slice[int32], len(rows)), newMatcher(e.Classes).match(label.Values), indexOf(e.Classes)
	for i, row := range rows {
		var name string
		class := unseen
		if v := label.Cells[row]; label.Values != nil {
			name, class = label.Values[int(v)], byText[int(v)]
		} else if index, ok := byName[numberName(v)]; ok {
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

// noteEmptyRow names the first row that gets a prediction though it has no input.
func (s *sheet) noteEmptyRow() {
	for row, line := range s.lines {
		if !slices.ContainsFunc(s.inputs, func(j int) bool { return s.columns[j].Has(row) }) {
			s.bundle.note("%v", s.Errorf(line, s.inputs[0], "the row has no value here nor in any other input; it gets a prediction all the same"))
			return
		}
	}
}

// noteUnseen names the first text of each column that the encoding lacks.
func (s *sheet) noteUnseen() {
	for i, j := range s.inputs {
		c := s.columns[j]
		if len(s.bundle.Encoding.Table.Inputs[i].Values) == 0 {
			continue
		}
		if first := slices.Index(s.matcher(i).match(c.Values), unseen); first >= 0 {
			line := s.lines[slices.Index(c.Cells, float64(first))]
			s.bundle.note("%v", s.Errorf(line, j, "%s was not seen in training, so it is encoded as none of the column's values", message.Quote(c.Values[first])))
		}
	}
}

// oneHot is a table with columns of text. It keeps one number a cell, and
// expands it as rows are read, since a column can make 10,000 inputs.
type oneHot struct {
	length  int
	inputs  []Column
	cells   []float32 // a standardised number, or the index of a text
	targets elements
	fields  []eager.Spec
}

func (t *oneHot) Len() int             { return t.length }
func (t *oneHot) Fields() []eager.Spec { return t.fields }
func (t *oneHot) inMemory() bool       { return true }

func (t *oneHot) Read(rows []int, dst []eager.Buffer) error {
	if err := checkRead(rows, dst, t.length, t.fields); err != nil {
		return err
	}
	out := eager.Data[float32](dst[0])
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
	if t.targets != nil {
		t.targets.gather(dst[1], rows, 1)
	}
	return nil
}
