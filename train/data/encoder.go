package data

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/table"
	"github.com/pdev/pdev/internal/message"
)

// Row is one row of a table, by the columns' names. A value is a string, a number, a
// bool or a time.Time, or nil if it is missing. encoding/json decodes an object to one.
type Row = map[string]any

// Encoder applies an [Encoding] to values in memory, as [Open] does to a file for
// [Predicting]. It is safe for concurrent use. Its errors count rows from 1.
type Encoder struct {
	encoding *Encoding
	decoders *decoders  // of images
	matchers []*matcher // of a table's inputs, which take long to make
}

var errNoEncoder = errors.New("data: the encoder was not made by NewEncoder")

// NewEncoder checks an encoding, which must not change afterwards.
func NewEncoder(e *Encoding) (*Encoder, error) {
	if err := e.Validate(); err != nil {
		return nil, err
	}
	encoder := &Encoder{encoding: e, decoders: newDecoders(device.Memory() / 4)}
	if e.Table != nil {
		encoder.matchers = matchersOf(e.Table)
	}
	return encoder, nil
}

// Rows encodes rows of a table. Each must have all of the model's columns, so that a
// misspelt name is not taken for a missing value; others are ignored. Names match, and
// strings are read, as in a file.
func (e *Encoder) Rows(rows []Row) (Dataset, error) {
	if e == nil || e.encoding == nil {
		return nil, errNoEncoder
	}
	if e.encoding.Table == nil {
		return nil, errors.New("the model was not trained on a table; give it arrays or images")
	}
	budget := source.NewBudget(math.MaxInt64) // the caller holds more than this takes
	grid := table.NewGrid("row", budget)
	columns := e.encoding.Table.Inputs
	for _, c := range columns {
		if _, err := grid.AddColumn(c.Name); err != nil {
			return nil, err
		}
	}
	var cell []byte
	for i, row := range rows {
		for j, c := range columns {
			value, err := lookUp(row, c.Name)
			if err == nil {
				cell, err = table.AppendValue(cell[:0], value)
			}
			if err != nil {
				return nil, fmt.Errorf("row %d, column %s: %w", i+1, message.Quote(c.Name), err)
			}
			grid.Set(j, cell)
		}
		if err := grid.EndRow(i + 1); err != nil {
			return nil, err
		}
	}
	t, err := grid.Table()
	if err != nil {
		return nil, err
	}
	s, err := readSheet(&sheet{Table: t, independent: true, matchers: e.matchers}, Options{Purpose: Predicting, Encoding: e.encoding}, budget)
	if err != nil {
		return nil, err
	}
	return s.encode(sequence(make([]int, len(rows)), 0), Predicting)
}

// lookUp returns the value with this name, or else the one whose name differs only in
// letter case, spaces and the like.
func lookUp(row Row, name string) (any, error) {
	if value, ok := row[name]; ok {
		return value, nil
	}
	var found []string
	key := table.Key(name)
	for other := range row {
		if table.Key(other) == key {
			found = append(found, other)
		}
	}
	switch len(found) {
	case 0:
		return nil, errors.New("the row lacks it; give it a value, or null if it is missing")
	case 1:
		return row[found[0]], nil
	}
	slices.Sort(found)
	return nil, fmt.Errorf("it could be any of %s; spell its name exactly", message.QuoteList(found))
}

// Arrays encodes rows of arrays, each flattened. The numbers are those of the training
// file, so from 0 to 255 if that held uint8.
func (e *Encoder) Arrays(rows [][]float32) (Dataset, error) {
	if e == nil || e.encoding == nil {
		return nil, errNoEncoder
	}
	if e.encoding.Table != nil || e.encoding.Task == NextToken {
		return nil, errors.New("the model was trained on a table or a text, not on arrays")
	}
	fields := e.encoding.fields(Predicting)
	var values slice[float32]
	for i, row := range rows {
		if len(row) != fields[0].Size() {
			return nil, fmt.Errorf("row %d has %d numbers, and the model takes %v", i+1, len(row), e.encoding.Shape)
		}
		for j, v := range row {
			if v-v != 0 {
				return nil, fmt.Errorf("row %d: number %d is %v, which is not finite", i+1, j+1, v)
			}
			if e.encoding.Scaled {
				v /= 255
			}
			values = append(values, v)
		}
	}
	return &memory{len(rows), fields, []elements{values}}, nil
}
