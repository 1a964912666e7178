package data

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/data/tabular"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/internal/iface"
)

// Stream is the rows of a table that come one after another, as from a database. A *sql.Rows is one.
type Stream interface {
	// Columns returns the names.
	Columns() ([]string, error)
	// Next moves to the next row, and reports whether there is one.
	Next() bool
	// Scan is given a *any for each column. It sets each to a value that a [Row] may have, or to bytes of text.
	Scan(dest ...any) error
	// Err returns the error that ended the rows, if any did.
	Err() error
}

// OpenStream is [Open] for a stream, which it reads once, to its end. Strings are read as a CSV file's cells
// are. To resume a run, the stream must give the same rows in the same order, so a query needs an ORDER BY.
func OpenStream(rows Stream, opts Options) (*Bundle, error) {
	if err := opts.settle(); err != nil {
		return nil, err
	}
	switch {
	case iface.IsNil(rows):
		return nil, errors.New("data: the stream is nil")
	case opts.More != nil || opts.testPath() != "":
		return nil, errors.New("a stream takes no paths; open other rows for Scoring, with its bundle's encoding")
	case opts.Task == NextToken || opts.Normalization != nil:
		return nil, errors.New("a stream is a table, and so has no tokens and no normalization")
	case opts.Purpose != Training && opts.Encoding == nil:
		return nil, ErrNoEncoding
	}
	if err := opts.refuseFolderOptions(); err != nil {
		return nil, err
	}
	opts.Cluster = nil // a stream cannot be divided
	b, err := openTable(func(o tabular.Options, budget *source.Budget, store *spill.Store) (*tabular.Sheet, error) {
		return tabular.ReadStream(rows, o, budget, store)
	}, opts, source.ProcessBudget())
	if err != nil {
		return nil, err
	}
	originOf(b.Train).stream, originOf(b.Test).stream = true, true
	return b, nil
}

// FromBatches returns a data set of all rows of some batches, each of which is what [FromBuffers] takes. It reads
// them once, and copies them: to memory, and what does not fit there to a temporary file.
func FromBatches(batches iter.Seq2[[]eager.Buffer, error]) (_ Dataset, err error) {
	defer spill.Catch(&err)
	var all *stored
	for buffers, err := range batches {
		var batch Dataset
		if err == nil {
			batch, err = FromBuffers(buffers...)
		}
		if err != nil {
			return nil, err
		}
		if all == nil {
			all = newStored(batch.Fields(), spill.NewStore(source.ProcessBudget().Left()/8))
		}
		same := func(a, b eager.Spec) bool { return a.DType == b.DType && slices.Equal(a.Shape, b.Shape) }
		if !slices.EqualFunc(batch.Fields(), all.fields, same) {
			return nil, fmt.Errorf("data: a batch has rows of %v, and the first had %v", batch.Fields(), all.fields)
		}
		if err := all.addAll(batch); err != nil {
			return nil, err
		}
	}
	if all == nil {
		return nil, errors.New("data: there are no batches")
	}
	all.stream = true
	return all.finish(), nil
}
