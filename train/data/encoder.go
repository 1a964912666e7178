package data

import (
	"errors"
	"fmt"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/internal/data/images"
	"github.com/pdev/pdev/internal/data/tabular"
)

// Row is one row of a table, by the columns' names. A value is a string, a number, a
// bool or a time.Time, or nil if it is missing. encoding/json decodes an object to one.
type Row = map[string]any

// Encoder applies an [Encoding] to values in memory, as [Open] does to a file for
// [Predicting]. It is safe for concurrent use. Its errors count rows from 1.
type Encoder struct {
	encoding *Encoding
	decoders *images.Decoders
	table    *tabular.Encoder
}

// NewEncoder checks an encoding, which must not change afterwards.
func NewEncoder(e *Encoding) (*Encoder, error) {
	if err := e.Validate(); err != nil {
		return nil, err
	}
	encoder := &Encoder{encoding: e, decoders: images.NewDecoders(device.Memory() / 4)}
	if e.Table != nil {
		encoder.table = tabular.NewEncoder(e.scheme())
	}
	return encoder, nil
}

// Rows encodes rows of a table. Each must have all of the model's columns, so that a
// misspelt name is not taken for a missing value; others are ignored. Names match, and
// strings are read, as in a file.
func (e *Encoder) Rows(rows []Row) (Dataset, error) {
	if e.encoding.Table == nil {
		return nil, errors.New("the model was not trained on a table; give it arrays or images")
	}
	inputs, err := e.table.Encode(rows)
	if err != nil {
		return nil, err
	}
	return tableRows(len(rows), e.encoding.fields(Predicting), inputs, nil), nil
}

// Arrays encodes rows of arrays, each flattened. The numbers are those of the training
// file, so from 0 to 255 if that held images of uint8.
func (e *Encoder) Arrays(rows [][]float32) (Dataset, error) {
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
	return e.rowsOf(len(rows), values)
}

// rowsOf returns the inputs of images or arrays as a data set, normalised as in training.
func (e *Encoder) rowsOf(count int, values []float32) (Dataset, error) {
	if e.encoding.Mapped {
		return nil, errors.New("the model was trained on images that data.MapImages changed; " +
			"open these with its encoding, wrap them in the same way, and predict that data set")
	}
	rows := &memory{length: count, fields: e.encoding.fields(Predicting), columns: []elements{slice[float32](values)}}
	return e.encoding.Normalization.applyFirst(rows)
}
