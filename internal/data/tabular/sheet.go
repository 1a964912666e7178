package tabular

import (
	"errors"
	"fmt"

	"golang.org/x/text/encoding"

	"github.com/pdev/pdev/internal/data/digest"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/spill"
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
	// Parts has the files, unless there is just one that has no name.
	Parts []Part

	inputs  []int             // the columns that the encoding's inputs come from
	label   int               // or -1
	lines   *spill.Array[int] // of each row
	columns []*table.Column

	forced      map[int]string // the kinds that the options give columns
	independent bool           // no row's encoding may depend on the others
	matchers    []*matcher     // of the inputs, once they are needed
}

// Part is a file of a table. Its checksum is that of its content, with any compression undone.
type Part struct {
	Name     string `json:"name"`
	Checksum string `json:"checksum"`
}

// Read parses files as one table, and reads the columns that the options need. Errors name a
// file by its entry, unless that has no name. The sheet is valid until the store is closed.
func Read(files []source.Entry, opts Options, budget *source.Budget, store *spill.Store) (*Sheet, error) {
	s, name, err := parseAll(files, opts, budget, store)
	if err != nil {
		return nil, err
	}
	s, err = readSheet(s, opts, budget)
	if err == nil && opts.Label == "" && opts.Known == nil && len(files[0].Keys) > 0 {
		s.note("the label is the last column, %s, and the keys of folders come last; "+
			"set the label option to choose another", message.Quote(s.Names[s.label]))
	}
	return s, source.InFile(name, err)
}

// parseAll also returns the name that errors about a lone file lack.
func parseAll(files []source.Entry, opts Options, budget *source.Budget, store *spill.Store) (
	s *Sheet, name string, err error,
) {
	s = &Sheet{label: -1}
	var filled []source.Entry
	var tables []*table.Table
	rowless := make([]error, len(files))
	for i, file := range files {
		sum := digest.New()
		t, err := parse(file, opts, budget, store, sum)
		if errors.Is(err, table.ErrNoRows) && len(files) > 1 || errors.Is(err, source.ErrEmptyPart) {
			rowless[i] = err
			continue // as some of a large table's parts have
		} else if err != nil {
			return nil, "", source.InFile(file.Name, err)
		}
		if file.Name != "" {
			fmt.Fprint(sum, file.Keys)
			s.Parts = append(s.Parts, Part{file.Name, sum.String()})
		}
		filled, tables = append(filled, file), append(tables, t)
	}
	switch {
	case len(tables) == 0:
		return nil, "", table.ErrNoRows
	case len(files) == 1 && files[0].Keys == nil:
		s.Table = tables[0]
		return s, files[0].Name, nil
	}
	s.Table, err = table.Join(filled, tables)
	for i := 0; err == nil && i < len(files); i++ {
		err = source.InFile(files[i].Name, s.CheckRowless(rowless[i]))
	}
	return s, "", err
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
func (s *Sheet) Labelled() (rows *spill.Set, dropped int, err error) {
	rows = spill.NewSet(s.Store, s.lines.Len(), func(row int) bool {
		return s.label < 0 || s.columns[s.label].Has(row)
	})
	if rows.Len() == 0 {
		name := message.Quote(s.Names[s.label])
		return nil, 0, fmt.Errorf("no row has a value in the label's column, %s; choose another label", name)
	}
	return rows, s.lines.Len() - rows.Len(), nil
}

func (s *Sheet) note(text string, args ...any) { s.Notes = append(s.Notes, fmt.Sprintf(text, args...)) }
