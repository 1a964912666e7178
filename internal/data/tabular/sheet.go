package tabular

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/text/encoding"

	"github.com/pdev/pdev/internal/data/order"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/table"
	"github.com/pdev/pdev/internal/message"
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
	Charset                                   encoding.Encoding
	Parquet                                   Reader

	asTexts bool // the table is for ReadTexts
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

// Read parses files as one table, and reads the columns that the options need. Errors name a
// file by its entry, unless that has no name.
func Read(files []source.Entry, opts Options, budget *source.Budget) (*Sheet, error) {
	t, name, err := parseAll(files, opts, budget)
	if err != nil {
		return nil, err
	}
	s, err := readSheet(&Sheet{Table: t}, opts, budget)
	return s, source.InFile(name, err)
}

// parseAll also returns the name that errors about a lone file lack.
func parseAll(files []source.Entry, opts Options, budget *source.Budget) (_ *table.Table, name string, _ error) {
	var names []string
	var tables []*table.Table
	for _, file := range files {
		t, err := parse(file, opts, budget)
		if errors.Is(err, table.ErrNoRows) && len(files) > 1 { // as some of a large table's parts have
			continue
		} else if err != nil {
			return nil, "", source.InFile(file.Name, err)
		}
		names, tables = append(names, file.Name), append(tables, t)
	}
	switch {
	case len(tables) == 0:
		return nil, "", table.ErrNoRows
	case len(files) == 1:
		return tables[0], names[0], nil
	}
	t, err := table.Join(names, tables)
	return t, "", err
}

// SortedByDate returns the name of a column by whose dates the rows are sorted, or "".
func (s *Sheet) SortedByDate() (name string, newestFirst bool) {
	j, newestFirst := s.Table.SortedByDate(func(j int) bool {
		return s.forced[j] == kindDate || namesDates(nameWords(s.Names[j]))
	})
	if j < 0 {
		return "", false
	}
	return s.Names[j], newestFirst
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
