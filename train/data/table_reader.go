package data

import (
	"bytes"
	"io"
	"iter"

	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/table"
)

// TableReader reads a file whose format another package knows. It returns the columns'
// names and the rows, each with a value for every column, as a [Row] has. A value that
// cannot be read is an error, which is reported only if its column is used. A row is
// valid until the next.
type TableReader func(file io.ReaderAt, size int64) (names []string, rows iter.Seq2[[]any, error], err error)

func isParquet(head []byte) bool { return bytes.HasPrefix(head, []byte("PAR1\x15")) }

func readWith(read TableReader, file []byte, budget *source.Budget) (*table.Table, error) {
	names, rows, err := read(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		return nil, err
	}
	grid := table.NewGrid("row", budget)
	for _, name := range names {
		if _, err := grid.AddColumn(name); err != nil {
			return nil, err
		}
	}
	var cell []byte
	place := 0
	for row, err := range rows {
		if err != nil {
			return nil, err
		}
		place++
		for j, value := range row[:min(len(row), len(names))] {
			fault, _ := value.(error)
			if fault == nil {
				cell, fault = table.AppendValue(cell[:0], value)
			}
			if fault != nil {
				grid.Refuse(j, place, fault)
			} else {
				grid.Set(j, cell)
			}
		}
		if err := grid.EndRow(place); err != nil {
			return nil, err
		}
	}
	return grid.Table()
}
