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
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/format"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/internal/message"
)

// Read is a data.TableReader. It reads columns of numbers, decimals, bools, strings, UUIDs,
// dates, times and durations. Any other column is an error if it is used. The index of a pandas
// DataFrame comes first, as in its CSV file, so it is never the last column and taken for the label.
func Read(file io.ReaderAt, size int64) (names []string, rows iter.Seq2[[]any, error], err error) {
	defer catch(&err)
	f, err := parquet.OpenFile(file, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true),
		parquet.FileCompressionCodecs(emptyPages{&parquet.Snappy}, emptyPages{&parquet.Gzip}, emptyPages{&parquet.Zstd},
			emptyPages{&parquet.Brotli}, emptyPages{&parquet.Lz4Raw}))
	if err != nil {
		return nil, nil, damaged(err)
	}
	if err := checkGroups(f); err != nil {
		return nil, nil, err
	}
	hints, index := arrowHints(f), pandasIndex(f)
	type column struct {
		*parquet.Column
		element *format.SchemaElement
	}
	var first, rest []column
	elements := f.Metadata().Schema[1:]
	for _, c := range f.Root().Columns() {
		if slices.Contains(index, c.Name()) || isUnnamedIndex(c.Name()) {
			first = append(first, column{c, &elements[0]})
		} else {
			rest = append(rest, column{c, &elements[0]})
		}
		elements = elements[countElements(c):]
	}
	r := &reader{file: f, leaves: map[int]leaf{}}
	for _, c := range append(first, rest...) {
		name := c.Name()
		if isUnnamedIndex(name) {
			if len(names) > 0 { // only a first column can go without a name
				continue
			}
			name = ""
		}
		convert, err := converterOf(c.Column, c.element, hints[c.Name()])
		if err == nil {
			r.leaves[c.Index()] = leaf{len(names), convert}
		}
		names, r.row = append(names, name), append(r.row, err)
	}
	return names, r.rows, nil
}

// emptyPages is a codec that takes no bytes for no values, as some writers leave a page of only nulls.
type emptyPages struct{ compress.Codec }

func (c emptyPages) Decode(dst, src []byte) ([]byte, error) {
	if len(src) == 0 {
		return dst[:0], nil
	}
	return c.Codec.Decode(dst, src)
}

func countElements(c *parquet.Column) int {
	n := 1
	for _, child := range c.Columns() {
		n += countElements(child)
	}
	return n
}

// checkGroups refuses a file that cannot be unpacked, or that could exhaust the memory.
func checkGroups(f *parquet.File) error {
	for _, group := range f.Metadata().RowGroups {
		var bytes float64
		for _, c := range group.Columns {
			bytes += float64(c.MetaData.TotalUncompressedSize)
			if c.MetaData.Codec == format.LZO {
				return errors.New("the Parquet file is compressed with LZO, which pdev does not read; " +
					"save it with Snappy or zstd")
			}
		}
		if limit := float64(device.Memory() / 4); bytes > limit {
			return fmt.Errorf("a row group of the Parquet file needs %.0f MB of memory, "+
				"and the limit here is %.0f MB; use fewer rows", bytes/1e6, limit/1e6)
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
			left--
			if !yield(r.row, nil) {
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
			r.row[l.place], filled = nil, filled+1
			if !v.IsNull() {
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
	text = message.Printable(text)
	if strings.Contains(text, "unsupported") || strings.Contains(text, "not supported") ||
		strings.Contains(text, "crypt") {
		return fmt.Errorf("the Parquet file has something that pdev does not read (%s); "+
			"save it again with the default settings", text)
	}
	return fmt.Errorf("the Parquet file is truncated or damaged (%s); copy or download it again", text)
}

// catch turns parquet-go's panics on a damaged file into errors.
func catch(err *error) {
	if p := recover(); p != nil {
		*err = damaged(fmt.Errorf("%v", p))
	}
}
