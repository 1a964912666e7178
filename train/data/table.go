package data

import (
	"errors"
	"io"
	"iter"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/data/tabular"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/message"
)

// TableReader reads a file whose format another package knows. It returns the columns'
// names and the rows, each with a value for every column, as a [Row] has, but that a string
// is always text. A value that
// cannot be read is an error, which is reported only if its column is used. A row is
// valid until the next.
type TableReader func(file io.ReaderAt, size int64) (names []string, rows iter.Seq2[[]any, error], err error)

// scheme returns what package tabular needs of a table's encoding, which may be nil.
func (e *Encoding) scheme() *tabular.Scheme {
	if e == nil {
		return nil
	}
	return &tabular.Scheme{
		Table: e.Table, Regression: e.Task == Regression, Classes: e.Classes, OldReading: e.OldReading,
	}
}

func encodingOf(s *tabular.Scheme) *Encoding {
	e := &Encoding{Version: EncodingVersion, Task: Regression, Shape: []int{s.Table.Width()}, Outputs: 1}
	e.Table, e.OldReading = s.Table, s.OldReading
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
		Decimal: o.Decimal, DateOrder: o.DateOrder, Features: o.Features, Parquet: o.Parquet, Charset: o.charset,
	}
}

func openTable(files []source.Entry, opts Options, budget *source.Budget) (*Bundle, error) {
	switch e := opts.Encoding; {
	case e != nil && e.Images != nil:
		return nil, errors.New("it is text or a table, but the model was trained on images; " +
			"give a JPEG or PNG file, or a folder of them")
	case e != nil && e.Table == nil:
		return nil, errors.New("it is text or a table, but the model was trained on arrays; " +
			"give an .npz, or a folder of npy or IDX files")
	}
	s, err := tabular.Read(files, opts.forTable(), budget)
	if err != nil {
		return nil, err
	}
	rows, dropped, err := s.Labelled()
	if err != nil {
		return nil, err
	}
	b := &Bundle{Encoding: opts.Encoding, Dropped: dropped}
	var train, test []int
	if opts.Purpose == Predicting {
		s.NoteEmptyRow()
	} else if train, test, err = b.splitTable(s, rows, &opts); err != nil {
		return nil, err
	}
	if opts.Purpose != Training {
		train, b.AllRows = nil, len(test) == 0
	}
	if b.AllRows {
		test = rows
	}
	if opts.Encoding != nil {
		s.NoteUnseen()
		s.NoteExtremes()
	}
	for i, split := range []*Dataset{&b.Train, &b.Test} {
		if rows := [...][]int{train, test}[i]; len(rows) > 0 {
			if *split, err = encodeRows(s, rows, b.Encoding.fields(opts.Purpose)); err != nil {
				return nil, err
			}
		}
	}
	b.Notes, b.Imputed, b.Unseen = append(s.Notes, b.Notes...), s.Imputed, s.Unseen
	return b, nil
}

// splitTable chooses the test rows, and for training fits the encoding to the others.
func (b *Bundle) splitTable(s *tabular.Sheet, rows []int, opts *Options) (train, test []int, err error) {
	usual, dates, newestFirst := TestRandom, "", false
	if opts.Purpose == Training && opts.Test == "" {
		dates, newestFirst = s.SortedByDate()
	}
	if newestFirst {
		usual = testFirst
	} else if dates != "" {
		usual = TestLast
	}
	var fingerprint string // which for a new encoding is known only once that is fitted
	if opts.Encoding != nil {
		fingerprint = tableFingerprint(s, rows, opts.Encoding)
	}
	h, err := opts.holdout(fingerprint, usual)
	var untrained []int
	if err == nil && opts.mayBeCopy(h) {
		inputs, labels := s.RowHashes(rows)
		untrained, err = b.untrainedRows(opts, h, inputs), opts.followCopy(h, inputs, labels)
	}
	if err != nil {
		return nil, nil, err
	}
	train, test = h.split(len(rows), len(rows)/5)
	if untrained != nil {
		train, test = nil, untrained
	}
	for _, part := range [][]int{train, test} {
		for i, at := range part {
			part[i] = rows[at]
		}
	}
	if opts.Purpose != Training {
		return train, test, nil
	}
	if opts.Encoding == nil {
		if err := s.Fit(rows, train, opts.forTable()); err != nil {
			return nil, nil, err
		}
	}
	b.Encoding, b.InOrder = encodingOf(s.Scheme), h.Rows == TestLast || h.Rows == testFirst
	h.Fingerprint, b.Encoding.Holdout = s.Fingerprint(rows), h
	inputs, labels := s.RowHashes(rows)
	trained, _ := h.split(len(rows), len(rows)/5)
	h.Trail = opts.newTrail(inputs, labels, hashesAt(inputs, trained))
	if opts.Encoding == nil && opts.Features {
		b.Columns = s.Scheme.Table.Describe()
	}
	if dates != "" && b.InOrder {
		b.note(`the rows are sorted by the dates of column %s, so the latest fifth is the test split; `+
			`set the test option to "random" if their order means nothing`, message.Quote(dates))
	}
	return train, test, nil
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
		return &memory{
			length: length, fields: fields, columns: []elements{slice[float32](inputs.Dense), targets}[:len(fields)],
		}
	}
	gather := func(dst []float32, rows []int) error {
		inputs.Gather(dst, rows)
		return nil
	}
	return &gathered{length: length, fields: fields, inputs: gather, targets: targets, resident: true}
}
