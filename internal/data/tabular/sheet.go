package tabular

import (
	"fmt"
	"math"
	"slices"

	"github.com/pdev/pdev/internal/data/digest"
	"github.com/pdev/pdev/internal/data/order"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/table"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/runtime/array"
)

// Options says how to read a table. Those with no comment are as in package data.
type Options struct {
	Known      *Scheme // a model's, which settles the columns
	Predicting bool    // there is no label, and every row counts
	// At most one of these overrides what the label suggests.
	Regression, Classification bool

	Label                                     string
	Ignore, Categorical, Numeric, Dates, Text []string
	Decimal, DateOrder                        string
	Features                                  bool
	Parquet                                   Reader
}

// Sheet is a table on its way to becoming data sets.
type Sheet struct {
	*table.Table
	Scheme *Scheme // the known one, or what Fit has made
	// Imputed counts the missing cells that have been encoded, and Unseen the unknown texts.
	Imputed, Unseen int

	inputs  []int // the columns that the encoding's inputs come from
	label   int   // or -1
	lines   []int // of each row
	columns []*table.Column

	budget      *source.Budget
	forced      map[int]string // the kinds that the options give columns
	independent bool           // no row's encoding may depend on the others
	matchers    []*matcher     // of the inputs, once they are needed
	words       map[int]writer // likewise
}

// Fingerprint identifies the values that the encoding uses, however they are
// spelled and wherever their columns stand. float32 hides the digits that a
// spreadsheet drops.
func (s *Sheet) Fingerprint(rows []int) string {
	sum, cells := digest.New(), make([]float32, len(rows))
	for _, j := range append(slices.Clone(s.inputs), s.label) {
		c := s.columns[j]
		if s.Scheme.Version >= FeaturesVersion && c.Values != nil { // perhaps millions of them
			hashes := make([]float32, len(c.Values))
			for i, v := range c.Values {
				hashes[i] = float32(hashText(table.Fold(v)) >> 40) // as many bits as a float32 holds
			}
			for i, row := range rows {
				if cells[i] = -1; c.Has(row) {
					cells[i] = hashes[int(c.Cells[row])]
				}
			}
			sum.Add(array.BytesOf(cells))
			continue
		}
		groups, count := groupSpellings(c.Values)
		renumbered := make([]float32, count) // as if the dropped rows were not there
		next := float32(0)
		for i, row := range rows {
			switch v := c.Cells[row]; {
			case math.IsNaN(v):
				cells[i] = float32(math.Inf(1))
			case c.Values == nil:
				cells[i] = float32(v)
			default:
				group := groups[int(v)]
				if renumbered[group] == 0 {
					next++
					renumbered[group] = next
					fmt.Fprintf(sum, "%q", table.Fold(c.Values[int(v)]))
				}
				cells[i] = renumbered[group]
			}
		}
		sum.Add(array.BytesOf(cells))
	}
	return sum.String()
}

// Read parses a file, and reads the columns that the options need.
func Read(f *source.File, opts Options, budget *source.Budget) (*Sheet, error) {
	t, err := parse(f, opts, budget)
	if err != nil {
		return nil, err
	}
	return readSheet(&Sheet{Table: t}, opts, budget)
}

// Labelled returns the rows that have a label, or all if none is needed, and counts the others.
func (s *Sheet) Labelled() (rows []int, dropped int, err error) {
	rows = order.Sequence(make([]int, len(s.lines)), 0)
	if s.label >= 0 {
		rows = slices.DeleteFunc(rows, func(row int) bool { return !s.columns[s.label].Has(row) })
	}
	if len(rows) == 0 {
		name := message.Quote(s.Names[s.label])
		return nil, 0, fmt.Errorf("no row has a value in the label's column, %s; choose another label", name)
	}
	return rows, len(s.lines) - len(rows), nil
}

func (s *Sheet) note(text string, args ...any) { s.Notes = append(s.Notes, fmt.Sprintf(text, args...)) }
