package data

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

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
}

func openTable(f *source.File, opts Options, budget *source.Budget) (*Bundle, error) {
	t, err := parseTable(f, opts)
	if err != nil {
		return nil, err
	}
	s, err := readSheet(t, opts, budget)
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
		if err := s.fit(rows, train, opts.Task); err != nil {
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
	}
	if opts.Encoding != nil {
		s.noteUnseen()
	}
	if len(test) > 0 {
		if b.Test, err = s.encode(test, opts.Purpose); err != nil {
			return nil, err
		}
	}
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

func parseTable(f *source.File, opts Options) (*table.Table, error) {
	if !table.IsText(f.Peek(4 << 10)) {
		return nil, errors.New("it is not text, nor any format that pdev reads: IDX, npy, npz, CSV or TSV, with or without gzip")
	}
	known := []string{opts.Label}
	if e := opts.Encoding; e != nil && e.Table == nil {
		return nil, errors.New("it is text or a table, but the model was trained on arrays; give an .npz, or a folder of npy or IDX files")
	} else if e != nil {
		known = append(known, e.Table.Label.Name)
		for _, c := range e.Table.Inputs {
			known = append(known, c.Name)
		}
	}
	raw, err := f.Load(8) // the bytes, their text, and up to 12 bytes for a cell of 2
	if err != nil {
		return nil, err
	}
	return table.Parse(raw, known)
}

func readSheet(t *table.Table, opts Options, budget *source.Budget) (_ *sheet, err error) {
	s := &sheet{Table: t, bundle: &Bundle{Encoding: opts.Encoding}, label: -1}
	plan := make([]table.As, len(t.Names))
	if opts.Encoding != nil {
		err = s.planKnown(plan, opts)
	} else {
		err = s.planNew(plan, opts)
	}
	if err != nil {
		return nil, err
	}
	if s.lines, s.columns, err = t.Read(plan, (opts.Decimal + "\x00")[0], budget); err != nil {
		if t.Irregular {
			err = fmt.Errorf("it does not look like a table, and plain text is for a language model (gpt): %w", err)
		}
		return nil, err
	}
	s.bundle.Notes = t.Notes
	if opts.Encoding != nil {
		return s, nil
	}
	for j, as := range plan {
		if as == table.Detect {
			s.mergeSpellings(j)
		}
	}
	for s.label < 0 { // the last column, which with no header is the last that holds anything
		last := s.inputs[len(s.inputs)-1]
		if s.inputs = s.inputs[:len(s.inputs)-1]; !t.Headerless || !s.columns[last].IsEmpty() || len(s.inputs) == 0 {
			s.label = last
		}
	}
	return s, nil
}

// planNew says how to read each column of a table that has no encoding yet.
func (s *sheet) planNew(plan []table.As, opts Options) (err error) {
	for j := range plan {
		plan[j] = table.Detect
	}
	if s.RowNames {
		plan[0] = table.Skip
		s.Notes = append(s.Notes, "the first column has no name, so it is taken for the rows' numbers and left out")
	}
	for i, names := range [][]string{opts.Categorical, opts.Ignore} {
		for _, name := range names {
			j, err := s.Find(name)
			if err != nil {
				return err
			}
			plan[j] = [...]table.As{table.Text, table.Skip}[i]
		}
	}
	if opts.Label != "" {
		if s.label, err = s.Find(opts.Label); err != nil {
			return err
		}
		plan[s.label] = max(plan[s.label], table.Detect)
	}
	used := 0
	for j, as := range plan {
		if as == table.Skip {
			continue
		}
		if _, err := s.Find(s.Names[j]); err != nil { // a name must find its column again
			return err
		}
		if used++; j != s.label {
			s.inputs = append(s.inputs, j)
		}
	}
	switch {
	case used < 2:
		return errors.New("a table needs a label and another column, separated by commas, semicolons or tabs; plain text is for a language model (gpt)")
	case opts.Task == Regression && s.label >= 0:
		plan[s.label] = table.Numbers
	case opts.Task == Regression:
		plan[s.inputs[len(s.inputs)-1]] = table.Numbers
	}
	return nil
}

// planKnown finds the columns of an encoding.
func (s *sheet) planKnown(plan []table.As, opts Options) error {
	e := opts.Encoding.Table
	add := func(name string, text bool) (int, error) {
		j, err := s.Find(name)
		if err != nil {
			return 0, fmt.Errorf("the model's columns do not match: %w", err)
		}
		if plan[j] != table.Skip {
			return 0, fmt.Errorf("column %s matches two of the model's columns; spell its name exactly", message.Quote(s.Names[j]))
		}
		if plan[j] = table.Numbers; text {
			plan[j] = table.Known
		}
		return j, nil
	}
	if s.Headerless && len(s.Names) == len(e.Inputs) && opts.Purpose == Predicting && strings.HasPrefix(e.Label.Name, "column ") {
		// Trained with no header too, and now the label's column is cut out.
		for j, c := range e.Inputs {
			s.Names[j] = c.Name
		}
		s.Index()
	}
	for _, c := range e.Inputs {
		j, err := add(c.Name, c.isText())
		if err != nil {
			return err
		}
		s.inputs = append(s.inputs, j)
	}
	if opts.Purpose == Predicting {
		return nil
	}
	var err error
	s.label, err = add(cmp.Or(opts.Label, e.Label.Name), opts.Task == Classification && !e.NumericClasses)
	return err
}

// fingerprint identifies the values that the encoding uses, however they are
// spelled and wherever their columns stand. float32 hides the digits that a
// spreadsheet drops.
func (s *sheet) fingerprint(rows []int) string {
	sum, cells := newDigest(), make([]float32, len(rows))
	for _, j := range append(slices.Clone(s.inputs), s.label) {
		c := s.columns[j]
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
