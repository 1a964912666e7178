package tabular

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/internal/format/table"
	"github.com/pdev/pdev/internal/message"
)

// Encoder applies a scheme to rows in memory. It is safe for concurrent use.
type Encoder struct {
	scheme   *Scheme
	matchers []*matcher // of the inputs, which take long to make
}

// NewEncoder returns the encoder of a scheme, which must not change afterwards.
func NewEncoder(s *Scheme) *Encoder { return &Encoder{s, matchersOf(s.Table)} }

// Encode returns the inputs of rows that have their values by the columns' names.
func (e *Encoder) Encode(rows []map[string]any) (Inputs, error) {
	budget := source.NewBudget(math.MaxInt64) // the caller holds more than this takes
	grid := table.NewGrid("row", budget, spill.NewStore(math.MaxInt64))
	columns := e.scheme.Table.Inputs
	for _, c := range columns {
		if _, err := grid.AddColumn(c.Name); err != nil {
			return Inputs{}, err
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
				return Inputs{}, fmt.Errorf("row %d, column %s: %w", i+1, message.Quote(c.Name), err)
			}
			grid.Set(j, string(cell), false)
		}
		grid.EndRow(i + 1)
	}
	t, err := grid.Table()
	if err != nil {
		return Inputs{}, err
	}
	s := &Sheet{Table: t, independent: true, matchers: e.matchers}
	if _, err := readSheet(s, Options{Predicting: true, Known: e.scheme}, budget); err != nil {
		return Inputs{}, err
	}
	encoded := s.NewRows(len(rows))
	for block := range spill.Every(t.Store, len(rows)).Blocks() {
		if err := encoded.Add(block); err != nil {
			return Inputs{}, err
		}
	}
	return encoded.Inputs(), nil
}

// lookUp returns the value with this name, or else the one whose name differs only in
// letter case, spaces and the like.
func lookUp(row map[string]any, name string) (any, error) {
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
