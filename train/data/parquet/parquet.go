// Package parquet lets package data read Parquet files. It is apart from that package so
// that only a program which asks for it links parquet-go and its codecs.
//
//	bundle, err := data.OpenPath("sales.parquet", data.Options{Label: "price", Parquet: parquet.Read})
package parquet

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/parquet-go/parquet-go"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/internal/message"
)

// Read is a data.TableReader. It reads columns of numbers, decimals, bools, strings, UUIDs,
// dates and times. Any other column is an error if it is used.
func Read(file io.ReaderAt, size int64) (names []string, rows iter.Seq2[[]any, error], err error) {
	defer catch(&err)
	f, err := parquet.OpenFile(file, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return nil, nil, damaged(err)
	}
	if err := checkSize(f); err != nil {
		return nil, nil, err
	}
	r := &reader{file: f, leaves: map[int]leaf{}}
	for i, elements := 0, f.Metadata().Schema[1:]; i < len(f.Root().Columns()); i++ {
		c, element := f.Root().Columns()[i], &elements[0]
		elements = elements[countElements(c):]
		if strings.HasPrefix(c.Name(), "__index_level_") { // the rows' numbers, which pandas puts last
			continue
		}
		convert, err := converterOf(c, element)
		if err == nil {
			r.leaves[c.Index()] = leaf{len(names), convert}
		}
		names, r.row = append(names, c.Name()), append(r.row, err)
	}
	return names, r.rows, nil
}

func countElements(c *parquet.Column) int {
	n := 1
	for _, child := range c.Columns() {
		n += countElements(child)
	}
	return n
}

// checkSize refuses a file that could exhaust the memory as its pages are unpacked.
func checkSize(f *parquet.File) error {
	for _, group := range f.Metadata().RowGroups {
		var bytes float64
		for _, c := range group.Columns {
			bytes += float64(c.MetaData.TotalUncompressedSize)
		}
		if limit := float64(device.Memory() / 4); bytes > limit {
			return fmt.Errorf("a row group of the Parquet file needs %.0f MB of memory, and the limit here is %.0f MB; use fewer rows", bytes/1e6, limit/1e6)
		}
	}
	return nil
}

type reader struct {
	file   *parquet.File
	leaves map[int]leaf // the columns that can be read, by their index in the file
	row    []any        // in which the others keep their errors
}

type leaf struct {
	place   int // in a row
	convert converter
}

func (r *reader) rows(yield func([]any, error) bool) {
	batch := make([]parquet.Row, 128)
	for _, group := range r.file.RowGroups() {
		if !r.yieldGroup(group, batch, yield) {
			return
		}
	}
}

func (r *reader) yieldGroup(group parquet.RowGroup, batch []parquet.Row, yield func([]any, error) bool) bool {
	var rows parquet.Rows
	read := func() (n int, err error) {
		defer catch(&err)
		if rows == nil {
			rows = group.Rows()
		}
		if n, err = rows.ReadRows(batch); n > 0 {
			return n, nil // any error comes again
		}
		return 0, damaged(errors.Join(err, io.ErrUnexpectedEOF))
	}
	defer func() {
		if rows != nil {
			rows.Close()
		}
	}()
	for left := group.NumRows(); left > 0; {
		n, err := read()
		for _, values := range batch[:n] {
			if err = r.fill(values); err != nil {
				break
			}
			if left--; !yield(r.row, nil) {
				return false
			}
		}
		if err != nil {
			yield(nil, err)
			return false
		}
	}
	return true
}

func (r *reader) fill(values parquet.Row) (err error) {
	defer catch(&err)
	filled := 0
	for _, v := range values {
		if l, ok := r.leaves[v.Column()]; ok {
			if r.row[l.place], filled = nil, filled+1; !v.IsNull() {
				r.row[l.place] = l.convert(v)
			}
		}
	}
	if filled != len(r.leaves) {
		return damaged(errors.New("its columns differ in length"))
	}
	return nil
}

func damaged(cause error) error {
	text, _, _ := strings.Cut(cause.Error(), "\n")
	return fmt.Errorf("the Parquet file is truncated, damaged or encrypted (%s); copy or download it again", message.Printable(text))
}

// catch turns parquet-go's panics on a damaged file into errors.
func catch(err *error) {
	if p := recover(); p != nil {
		*err = damaged(fmt.Errorf("%v", p))
	}
}
