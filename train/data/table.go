package data

import (
	"errors"
	"io"
	"iter"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/data/order"
	"github.com/pdev/pdev/internal/data/tabular"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/table"
)

// TableReader reads a file whose format another package knows. It returns the columns'
// names and the rows, each with a value for every column, as a [Row] has. A value that
// cannot be read is an error, which is reported only if its column is used. A row is
// valid until the next.
type TableReader func(file io.ReaderAt, size int64) (names []string, rows iter.Seq2[[]any, error], err error)

// scheme returns what package tabular needs of a table's encoding, which may be nil.
func (e *Encoding) scheme() *tabular.Scheme {
	if e == nil {
		return nil
	}
	return &tabular.Scheme{Version: e.Version, Table: e.Table, Regression: e.Task == Regression, Classes: e.Classes}
}

func encodingOf(s *tabular.Scheme) *Encoding {
	e := &Encoding{Version: s.Version, Task: Regression, Shape: []int{s.Table.Width()}, Outputs: 1, Table: s.Table}
	if !s.Regression {
		e.Task, e.Outputs, e.Classes = Classification, len(s.Classes), s.Classes
	}
	return e
}

func (o *Options) forTable() tabular.Options {
	return tabular.Options{
		Known: o.Encoding.scheme(), Predicting: o.Purpose == Predicting,
		Regression: o.Task == Regression, Classification: o.Task == Classification,
		Label: o.Label, Ignore: o.Ignore, Categorical: o.Categorical, Numeric: o.Numeric, Dates: o.Dates, Text: o.Text,
		Decimal: o.Decimal, DateOrder: o.DateOrder, Features: o.Features, Parquet: o.Parquet,
	}
}

func openTable(f *source.File, opts Options, budget *source.Budget) (*Bundle, error) {
	switch head, e := f.Peek(4<<10), opts.Encoding; {
	case !table.IsText(head) && !tabular.IsParquet(head):
		return nil, errors.New("it is not text, nor any format that pdev reads: IDX, npy, npz, CSV, TSV, JSON Lines or Parquet, with or without gzip")
	case e != nil && e.Images != nil:
		return nil, errors.New("it is text or a table, but the model was trained on images; give a JPEG or PNG file, or a folder of them")
	case e != nil && e.Table == nil:
		return nil, errors.New("it is text or a table, but the model was trained on arrays; give an .npz, or a folder of npy or IDX files")
	}
	s, err := tabular.Read(f, opts.forTable(), budget)
	if err != nil {
		return nil, err
	}
	rows, dropped, err := s.Labelled()
	if err != nil {
		return nil, err
	}
	b := &Bundle{Encoding: opts.Encoding, Dropped: dropped}
	train, test := splitRows(rows, opts.Seed)
	if opts.Encoding == nil {
		if err := s.Fit(rows, train, opts.forTable()); err != nil {
			return nil, err
		}
		if b.Encoding = encodingOf(s.Scheme); opts.Features {
			b.Columns = s.Scheme.Table.Describe()
		}
	}
	switch opts.Purpose {
	case Training:
		// A copy, since a model that is trained further has a new test split.
		encoding, columns := *b.Encoding, *b.Encoding.Table
		columns.Fingerprint, columns.Seed = s.Fingerprint(rows), opts.Seed
		encoding.Table, b.Encoding = &columns, &encoding
		if b.Train, err = encodeRows(s, train, b.Encoding.fields(opts.Purpose)); err != nil {
			return nil, err
		}
	case Scoring:
		_, test = splitRows(rows, b.Encoding.Table.Seed)
		if b.AllRows = len(test) == 0 || s.Fingerprint(rows) != b.Encoding.Table.Fingerprint; b.AllRows {
			test = rows
		}
	case Predicting:
		test, b.AllRows = rows, true
		s.NoteEmptyRow()
	}
	if opts.Encoding != nil {
		s.NoteUnseen()
		s.NoteExtremes()
	}
	if len(test) > 0 {
		if b.Test, err = encodeRows(s, test, b.Encoding.fields(opts.Purpose)); err != nil {
			return nil, err
		}
	}
	b.Notes, b.Imputed, b.Unseen = s.Notes, s.Imputed, s.Unseen
	return b, nil
}

// splitRows chooses a fifth of the rows as the test split.
func splitRows(rows []int, seed uint64) (train, test []int) {
	train, test = order.Choose(len(rows), len(rows)/5, seed, order.TestStream)
	for _, part := range [][]int{train, test} {
		for i, at := range part {
			part[i] = rows[at]
		}
	}
	return train, test
}

// encodeRows returns some of a table's rows as a data set.
func encodeRows(s *tabular.Sheet, rows []int, fields []eager.Spec) (Dataset, error) {
	inputs, err := s.Encode(rows)
	if err != nil || len(fields) == 1 {
		return tableRows(len(rows), fields, inputs, nil), err
	}
	if s.Scheme.Regression {
		amounts, err := s.Amounts(rows)
		return tableRows(len(rows), fields, inputs, slice[float32](amounts)), err
	}
	classes, err := s.Classes(rows)
	return tableRows(len(rows), fields, inputs, slice[int32](classes)), err
}

func tableRows(length int, fields []eager.Spec, inputs tabular.Inputs, targets elements) Dataset {
	if inputs.Gather == nil {
		return &memory{length, fields, []elements{slice[float32](inputs.Dense), targets}[:len(fields)]}
	}
	gather := func(dst []float32, rows []int) error {
		inputs.Gather(dst, rows)
		return nil
	}
	return &gathered{length, fields, gather, targets, true}
}
