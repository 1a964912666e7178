package tabular

import (
	"bytes"
	"cmp"
	"io"
	"iter"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/internal/format/table"
)

// Reader reads a file whose format another package knows. data.TableReader describes it.
type Reader = func(file io.ReaderAt, size int64) ([]FileColumn, error)

// FileColumn is a column of such a file.
type FileColumn struct {
	Name string
	// Runs yields the cells from the first row on, some at a time, each run valid until the next. A run is a []float32
	// or a []float64, in which NaN is missing, or else a []any. That has values as a data.Row does, but a string is
	// always text, and an error stands for a cell that cannot be read, which is reported only if the column is used.
	// Several columns may be read at once.
	Runs iter.Seq2[any, error]
}

// IsParquet reports whether a file that begins with head is Parquet, which may have no rows.
func IsParquet(head []byte) bool { return bytes.HasPrefix(head, []byte("PAR1\x15")) }

// readWith reads a few columns at a time, so a row group may be of any size.
func readWith(read Reader, file *io.SectionReader, oldReading bool, grid *table.Grid) (*table.Table, error) {
	columns, err := read(file, file.Size())
	if err != nil {
		return nil, err
	}
	for _, c := range columns {
		if _, err := grid.AddColumn(c.Name); err != nil {
			return nil, err
		}
	}
	err = eachColumn(len(columns), func(j int) error {
		for run, err := range columns[j].Runs {
			if err != nil {
				return err
			}
			values, _ := run.([]any)
			for i, value := range values {
				values[i] = cellOf(value, oldReading)
			}
			grid.Append(j, run)
		}
		grid.EndColumn(j)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return grid.Table()
}

// eachColumn calls do for so many columns on several cores, and returns the error of the first that fails.
func eachColumn(count int, do func(j int) error) error {
	const perWorker = 64 << 20 // of the memory, since a page of a file may be large
	var group errgroup.Group
	group.SetLimit(max(min(device.Cores(), int(device.Memory()/perWorker)), 1))
	failures := make([]error, count)
	for j := range count {
		group.Go(func() error {
			defer spill.Catch(&failures[j])
			failures[j] = do(j)
			return nil
		})
	}
	_ = group.Wait() // the failures are in the list
	return cmp.Or(failures...)
}

func cellOf(value any, oldReading bool) any {
	switch v := value.(type) {
	case time.Time:
		if oldReading {
			return v.UTC()
		}
	case table.Duration:
		if oldReading {
			return v.Count
		}
		return v.Seconds()
	}
	return value
}

// Stream is rows that come one after another. data.Stream describes it.
type Stream interface {
	Columns() ([]string, error)
	Next() bool
	Scan(dest ...any) error
	Err() error
}

// ReadStream is [Read] for a stream.
func ReadStream(stream Stream, opts Options, budget *source.Budget, store *spill.Store) (*Sheet, error) {
	names, err := stream.Columns()
	if err != nil {
		return nil, err
	}
	grid, row, dest := table.NewGrid("row", budget, store), make([]any, len(names)), make([]any, len(names))
	for j, name := range names {
		if _, err := grid.AddColumn(name); err != nil {
			return nil, err
		}
		dest[j] = &row[j]
	}
	for stream.Next() {
		clear(row)
		if err := stream.Scan(dest...); err != nil {
			return nil, err
		}
		for j, value := range row {
			if text, ok := value.([]byte); ok {
				row[j] = string(text)
			}
			grid.Append(j, row[j:j+1])
		}
	}
	if err := stream.Err(); err != nil {
		return nil, err
	}
	t, err := grid.Table()
	if err != nil {
		return nil, err
	}
	t.Untyped = true // drivers give decimals, and often all numbers, as strings or bytes
	return readSheet(&Sheet{Table: t}, opts, budget)
}
