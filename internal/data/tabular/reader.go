package tabular

import (
	"bytes"
	"io"
	"iter"
	"time"

	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/table"
)

// Reader reads a file whose format another package knows. data.TableReader describes it.
type Reader = func(file io.ReaderAt, size int64) (names []string, rows iter.Seq2[[]any, error], err error)

// IsParquet reports whether a file that begins with head is Parquet.
func IsParquet(head []byte) bool { return bytes.HasPrefix(head, []byte("PAR1\x15")) }

func readWith(read Reader, file []byte, oldReading bool, budget *source.Budget) (*table.Table, error) {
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
				cell, fault = table.AppendValue(cell[:0], cellOf(value, oldReading))
			}
			if fault != nil {
				grid.Refuse(j, place, fault)
			} else {
				_, isString := value.(string)
				grid.Set(j, cell, isString)
			}
		}
		if err := grid.EndRow(place); err != nil {
			return nil, err
		}
	}
	return grid.Table()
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
