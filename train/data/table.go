package data

import (
	"cmp"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/data/order"
	"github.com/pdev/pdev/internal/data/tabular"
	"github.com/pdev/pdev/internal/data/trail"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/internal/message"
)

// TableReader returns the columns of a file whose format another package knows.
type TableReader func(file io.ReaderAt, size int64) ([]FileColumn, error)

// FileColumn is a column that a [TableReader] finds: its name, and its cells in runs.
type FileColumn = tabular.FileColumn

// Part is one of the files that a table was read from, with a checksum of its content.
type Part = tabular.Part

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

// sheetReader reads the columns of a table into a store.
type sheetReader func(tabular.Options, *source.Budget, *spill.Store) (*tabular.Sheet, error)

func openTable(read sheetReader, opts Options, budget *source.Budget) (b *Bundle, err error) {
	switch e := opts.Encoding; {
	case e != nil && e.Images != nil:
		return nil, errors.New("it is text or a table, but the model was trained on images; " +
			"give a JPEG or PNG file, or a folder of them")
	case e != nil && e.Table == nil:
		return nil, errors.New("it is text or a table, but the model was trained on arrays; " +
			"give an .npz, or a folder of npy or IDX files")
	}
	store := spill.NewStore(min(budget.Left()/4, cmp.Or(opts.StreamAbove, math.MaxInt64))).Until(opts.Context)
	defer store.Close()
	defer store.End(&err)
	defer spill.Catch(&err)
	s, err := read(opts.forTable(), budget, store.Share(opts.Cluster))
	if err != nil {
		return nil, err
	}
	rows, dropped, err := s.Labelled()
	if err != nil {
		return nil, err
	}
	b = &Bundle{Encoding: opts.Encoding, Dropped: dropped, Parts: s.Parts}
	var train, test *spill.Set
	if opts.Purpose == Predicting {
		s.NoteEmptyRow()
	} else if train, test, err = b.splitTable(s, rows, &opts); err != nil {
		return nil, err
	}
	if opts.Purpose != Training {
		train, b.AllRows = nil, test == nil || test.Len() == 0
	}
	if b.AllRows {
		test = rows
	}
	if opts.Encoding != nil {
		s.NoteUnseen()
		s.NoteExtremes()
	}
	size := s.Size(rows.Len())
	fits := size <= cmp.Or(opts.StreamAbove, budget.Left()/3) && budget.Take(size, 1) == nil
	fits = !slices.Contains(spill.Gather(store, fits), false)
	for i, split := range []*Dataset{&b.Train, &b.Test} {
		if rows := [...]*spill.Set{train, test}[i]; rows != nil && rows.Len() > 0 {
			if *split, err = encodeRows(s, rows, b.Encoding.fields(opts.Purpose), fits); err != nil {
				return nil, err
			}
		}
	}
	if b.Streamed = !fits; b.Streamed {
		s.Imputed, s.Unseen = store.Sum(s.Imputed), store.Sum(s.Unseen)
	}
	b.Notes, b.Imputed, b.Unseen = append(s.Notes, b.Notes...), s.Imputed, s.Unseen
	return b, nil
}

// splitTable chooses the test rows, and for training fits the encoding to the others.
func (b *Bundle) splitTable(s *tabular.Sheet, rows *spill.Set, opts *Options) (train, test *spill.Set, err error) {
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
	var tested *spill.Set // by their ranks among the rows
	if err == nil && opts.mayBeCopy(h) {
		inputs, labels := s.RowHashes(rows)
		tested, err = b.untrainedRows(opts, h, inputs), opts.followCopy(h, inputs, labels)
	}
	if err != nil {
		return nil, nil, err
	}
	if tested == nil {
		tested = order.Tested(s.Store, h.Rows, rows.Len(), rows.Len()/5, h.Seed)
	}
	train = rows.Filter(func(rank, _ int) bool { return !tested.Has(rank) })
	test = rows.Filter(func(rank, _ int) bool { return tested.Has(rank) })
	if opts.Purpose != Training {
		return train, test, nil
	}
	if opts.Encoding == nil {
		if err := s.Fit(rows, train, opts.forTable()); err != nil {
			return nil, nil, err
		}
	}
	b.Encoding, b.InOrder = encodingOf(s.Scheme), h.Rows == TestLast || h.Rows == testFirst
	inputs, labels := s.RowHashes(rows)
	trained := tested.Others()
	b.Untrained = opts.unseen(h, trail.HashesAt(inputs, trained))
	h.Fingerprint, b.Encoding.Holdout = s.Fingerprint(rows), h
	h.Trail = opts.newTrail(inputs, labels, trail.SampleAt(inputs, trained))
	if opts.Encoding == nil && opts.Features {
		b.Columns = s.Scheme.Table.Describe()
	}
	if dates != "" && b.InOrder {
		b.note(`the rows are sorted by the dates of column %s, so the latest fifth is the test split; `+
			`set the test option to "random" if their order means nothing`, message.Quote(dates))
	}
	return train, test, nil
}

// encodeRows returns some of a table's rows as a data set, which is in memory if it fits. Otherwise each task
// encodes and keeps those that it has read.
func encodeRows(s *tabular.Sheet, rows *spill.Set, fields []eager.Spec, fits bool) (Dataset, error) {
	var disk *stored
	room := rows.Len()
	if !fits {
		room, rows, disk = 0, s.Own(rows), newStored(fields, spill.NewStore(0).Share(s.Store.Cluster()))
	}
	encoded := s.NewRows(room)
	sofar := func(length int) Dataset {
		if s.Scheme.Regression {
			return tableRows(length, fields, encoded.Inputs(), slice[float32](encoded.Amounts))
		}
		return tableRows(length, fields, encoded.Inputs(), slice[int32](encoded.Classes))
	}
	for block := range rows.Blocks() {
		err := encoded.Add(block)
		if err == nil && !fits {
			err = disk.addAll(sofar(len(block)))
			encoded.Clear()
		}
		if err != nil {
			return nil, err
		}
	}
	if fits {
		return sofar(rows.Len()), nil
	}
	return disk.finish(), nil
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
