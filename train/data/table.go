package data

import (
	"fmt"
	"math"
	"slices"

	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/table"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/runtime/array"
)

// sheet is a table on its way to becoming data sets.
type sheet struct {
	*table.Table
	bundle  *Bundle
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

func openTable(f *source.File, opts Options, budget *source.Budget) (*Bundle, error) {
	t, err := parseTable(f, opts, budget)
	if err != nil {
		return nil, err
	}
	s, err := readSheet(&sheet{Table: t}, opts, budget)
	if err != nil {
		return nil, err
	}
	b := s.bundle
	rows := sequence(make([]int, len(s.lines)), 0)
	if s.label >= 0 {
		rows = slices.DeleteFunc(rows, func(row int) bool { return math.IsNaN(s.columns[s.label].Cells[row]) })
		if b.Dropped = len(s.lines) - len(rows); len(rows) == 0 {
			return nil, fmt.Errorf("no row has a value in the label's column, %s; choose another label", message.Quote(s.Names[s.label]))
		}
	}
	train, test := splitRows(rows, opts.Seed)
	if opts.Encoding == nil {
		if err := s.fit(rows, train, opts); err != nil {
			return nil, err
		}
	}
	switch opts.Purpose {
	case Training:
		// A copy, since a model that is trained further has a new test split.
		encoding, tabular := *b.Encoding, *b.Encoding.Table
		tabular.Fingerprint, tabular.Seed = s.fingerprint(rows), opts.Seed
		encoding.Table, b.Encoding = &tabular, &encoding
		if b.Train, err = s.encode(train, opts.Purpose); err != nil {
			return nil, err
		}
	case Scoring:
		_, test = splitRows(rows, b.Encoding.Table.Seed)
		if b.AllRows = len(test) == 0 || s.fingerprint(rows) != b.Encoding.Table.Fingerprint; b.AllRows {
			test = rows
		}
	case Predicting:
		test, b.AllRows = rows, true
		s.noteEmptyRow()
	}
	if opts.Encoding != nil {
		s.noteUnseen()
		s.noteExtremes()
	}
	if len(test) > 0 {
		if b.Test, err = s.encode(test, opts.Purpose); err != nil {
			return nil, err
		}
	}
	b.Notes = append(s.Notes, b.Notes...)
	return b, nil
}

// splitRows chooses a fifth of the rows as the test split.
func splitRows(rows []int, seed uint64) (train, test []int) {
	train, test = choose(len(rows), len(rows)/5, seed, testStream)
	for _, part := range [][]int{train, test} {
		for i, at := range part {
			part[i] = rows[at]
		}
	}
	return train, test
}

// fingerprint identifies the values that the encoding uses, however they are
// spelled and wherever their columns stand. float32 hides the digits that a
// spreadsheet drops.
func (s *sheet) fingerprint(rows []int) string {
	sum, cells := newDigest(), make([]float32, len(rows))
	for _, j := range append(slices.Clone(s.inputs), s.label) {
		c := s.columns[j]
		if s.bundle.Encoding.Version >= featuresVersion && c.Values != nil { // perhaps millions of them
			hashes := make([]float32, len(c.Values))
			for i, v := range c.Values {
				hashes[i] = float32(hashText(table.Fold(v)) >> 40) // as many bits as a float32 holds
			}
			for i, row := range rows {
				if cells[i] = -1; c.Has(row) {
					cells[i] = hashes[int(c.Cells[row])]
				}
			}
			sum.bytes(array.BytesOf(cells))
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
		sum.bytes(array.BytesOf(cells))
	}
	return sum.String()
}
