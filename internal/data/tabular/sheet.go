package tabular

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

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
	type parsed struct {
		table    *table.Table
		checksum string   // empty if it has no rows, as some of a large table's parts do
		header   []string // of such a part
	}
	all, shares := make([]parsed, len(files)), store.Weighed(source.Sizes(files))
	mine := 0
	err = shares.Do(func(i int) (err error) {
		sum := digest.New()
		all[i].table, err = parse(files[i], opts, budget, store, sum)
		if lone, ok := errors.AsType[*table.LoneHeaderError](err); ok {
			all[i].header = lone.Cells
		}
		if errors.Is(err, table.ErrNoRows) && len(files) > 1 || errors.Is(err, source.ErrEmptyPart) {
			return nil
		}
		fmt.Fprint(sum, files[i].Keys)
		all[i].checksum, mine = sum.String(), mine+1
		return source.InFile(files[i].Name, err)
	}, func(i int) []any {
		all[i].table = cmp.Or(all[i].table, &table.Table{Store: store})
		return []any{&all[i].checksum, &all[i].header, all[i].table.Outline()}
	})
	if err != nil {
		return nil, "", err
	}
	s = &Sheet{label: -1}
	var filled []source.Entry
	var tables []*table.Table
	for i, file := range files {
		if all[i].checksum == "" {
			continue
		} else if file.Name != "" {
			s.Parts = append(s.Parts, Part{file.Name, all[i].checksum})
		}
		filled, tables = append(filled, file), append(tables, all[i].table)
	}
	switch {
	case len(tables) == 0:
		return nil, "", table.ErrNoRows
	case len(files) == 1 && files[0].Keys == nil:
		s.Table = tables[0]
		return s, files[0].Name, nil
	}
	s.Table, err = table.Join(filled, tables, store.Held(mine))
	for i := 0; err == nil && i < len(files); i++ {
		err = source.InFile(files[i].Name, s.CheckRowless(all[i].header))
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

// Own returns those of some rows that this task has read.
func (s *Sheet) Own(rows *spill.Set) *spill.Set {
	lo, hi := s.Rows.Mine()
	if hi-lo == s.Rows.Len() {
		return rows
	}
	return rows.Filter(func(_, row int) bool { return lo <= row && row < hi })
}

// divide has one task do the job of each of some columns, on all rows, so that the result is that of a lone
// process. The others get its notes, the column as it leaves it, and element k of the results.
func divide[T any](s *Sheet, columns []int, job func(k, j int) (T, error)) (results []T, err error) {
	results = make([]T, len(columns))
	notes := append([][]string{s.Notes}, make([][]string, len(columns))...)
	err = s.Store.Even(len(columns)).Do(func(k int) (err error) {
		s.Notes = nil
		results[k], err = job(k, columns[k])
		notes[k+1] = s.Notes
		return err
	}, func(k int) []any { return []any{&results[k], &notes[k+1], s.columns[columns[k]].Variables()} })
	s.Notes = slices.Concat(notes...)
	return results, err
}

// visit is divide for jobs that have no results.
func (s *Sheet) visit(columns []int, job func(k, j int) error) error {
	_, err := divide(s, columns, func(k, j int) (bool, error) { return false, job(k, j) })
	return err
}

func (s *Sheet) note(text string, args ...any) { s.Notes = append(s.Notes, fmt.Sprintf(text, args...)) }
