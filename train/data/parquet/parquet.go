// Package parquet lets package data read Parquet files. It is apart from that package so
// that only a program which asks for it links parquet-go and its codecs.
//
//	bundle, err := data.OpenPath("sales.parquet", data.Options{Label: "price", Parquet: parquet.Read})
package parquet

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/train/data"
)

// Read is a data.TableReader. It reads columns of numbers, decimals, bools, strings, UUIDs,
// dates, times and durations. Any other column is an error if it is used. The index of a pandas
// DataFrame comes first, as in its CSV file, so it is never the last column and taken for the label.
func Read(file io.ReaderAt, size int64) (columns []data.FileColumn, err error) {
	defer catch(&err)
	f, err := parquet.OpenFile(file, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true),
		parquet.FileCompressionCodecs(emptyPages{&parquet.Snappy}, emptyPages{&parquet.Gzip}, emptyPages{&parquet.Zstd},
			emptyPages{&parquet.Brotli}, emptyPages{&parquet.Lz4Raw}))
	if err != nil {
		return nil, damaged(err)
	}
	if err := checkGroups(f, file); err != nil {
		return nil, err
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
	for _, c := range append(first, rest...) {
		name := c.Name()
		if isUnnamedIndex(name) {
			if len(columns) > 0 { // only a first column can go without a name
				continue
			}
			name = ""
		}
		convert, err := converterOf(c.Column, c.element, hints[c.Name()])
		runs := runsOf(f, c.Index(), convert)
		if err != nil {
			runs = func(yield func(any, error) bool) { yield([]any{err}, nil) }
		}
		columns = append(columns, data.FileColumn{Name: name, Runs: runs})
	}
	return columns, nil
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
func checkGroups(f *parquet.File, file io.ReaderAt) error {
	limit := device.Memory() / 8
	for _, group := range f.Metadata().RowGroups {
		for _, c := range group.Columns {
			if c.MetaData.Codec == format.LZO {
				return errors.New("the Parquet file is compressed with LZO, which pdev does not read; " +
					"save it with Snappy or zstd")
			}
			if c.MetaData.TotalUncompressedSize <= limit {
				continue
			}
			if size, err := largestPage(&c.MetaData, file); err != nil {
				return damaged(err)
			} else if size > limit {
				return fmt.Errorf("a page of the Parquet file needs %s of memory, and the limit here is %s; "+
					"save it with smaller pages or row groups", message.Bytes(size), message.Bytes(limit))
			}
		}
	}
	return nil
}

// largestPage reads the headers of a column's pages in a row group.
func largestPage(c *format.ColumnMetaData, file io.ReaderAt) (size int64, err error) {
	start := c.DataPageOffset
	if c.DictionaryPageOffset > 0 {
		start = min(start, c.DictionaryPageOffset)
	}
	in := bufio.NewReader(io.NewSectionReader(file, start, c.TotalCompressedSize))
	for {
		if _, err := in.Peek(1); errors.Is(err, io.EOF) {
			return size, nil
		}
		var header format.PageHeader
		if err := thrift.NewDecoder(new(thrift.CompactProtocol).NewReader(in)).Decode(&header); err != nil {
			return 0, err
		}
		size = max(size, int64(header.UncompressedPageSize))
		if _, err := in.Discard(int(header.CompressedPageSize)); err != nil {
			return 0, err
		}
	}
}

// runsOf yields the cells of a column, of which it holds one page at a time.
func runsOf(f *parquet.File, column int, convert converter) iter.Seq2[any, error] {
	return func(yield func(any, error) bool) {
		r := &columnReader{convert: convert, values: make([]parquet.Value, min(max(f.NumRows(), 1), 1024))}
		defer r.close()
		for _, group := range f.RowGroups() {
			r.close()
			for left := group.NumRows(); left > 0; {
				run, n, err := r.next(group, column)
				if left -= int64(n); left < 0 {
					err = damaged(errors.New("its columns differ in length"))
				}
				if !yield(run, err) || err != nil {
					return
				}
			}
		}
	}
}

type columnReader struct {
	convert converter // nil for values that are just what they are stored as
	pages   parquet.Pages
	page    parquet.Page
	inPage  parquet.ValueReader

	values  []parquet.Value
	singles []float32
	doubles []float64
	cells   []any
}

func (r *columnReader) close() {
	if r.page != nil {
		parquet.Release(r.page)
	}
	if r.pages != nil {
		r.pages.Close()
	}
	r.page, r.pages = nil, nil
}

// next returns some more of the cells in a row group, and how many they are.
func (r *columnReader) next(group parquet.RowGroup, column int) (run any, n int, err error) {
	defer catch(&err)
	if r.pages == nil {
		r.pages = group.ColumnChunks()[column].Pages()
	}
	for {
		if r.page != nil {
			n, err := r.inPage.ReadValues(r.values)
			if n > 0 {
				return r.runOf(r.values[:n]), n, nil // any error comes again
			} else if !errors.Is(err, io.EOF) {
				return nil, 0, damaged(errors.Join(err, io.ErrNoProgress))
			}
			parquet.Release(r.page)
			r.page = nil
		}
		page, err := r.pages.ReadPage()
		if err != nil {
			return nil, 0, damaged(err)
		}
		r.page, r.inPage = page, page.Values()
	}
}

// runOf keeps plain numbers as numbers, which is many times as quick as a value of any type for each.
func (r *columnReader) runOf(values []parquet.Value) any {
	kind, convert := r.page.Type().Kind(), r.convert
	if convert == nil && kind == parquet.Float {
		r.singles = r.singles[:0]
		for i := range values {
			v := values[i].Float()
			if values[i].IsNull() {
				v = float32(math.NaN())
			}
			r.singles = append(r.singles, v)
		}
		return r.singles
	}
	if convert == nil {
		r.doubles = r.doubles[:0]
		for i := range values {
			if v, ok := exactly(values[i], kind); ok {
				r.doubles = append(r.doubles, v)
			}
		}
		if len(r.doubles) == len(values) {
			return r.doubles
		}
		convert = physical
	}
	r.cells = r.cells[:0]
	for _, v := range values {
		if r.cells = append(r.cells, nil); !v.IsNull() {
			r.cells[len(r.cells)-1] = convert(v)
		}
	}
	return r.cells
}

// exactly returns a value as a float64, unless it is no number, or that would drop digits of an identifier.
func exactly(v parquet.Value, kind parquet.Kind) (float64, bool) {
	switch {
	case kind != parquet.Double && kind != parquet.Int32 && kind != parquet.Int64:
		return 0, false
	case v.IsNull():
		return math.NaN(), true
	case kind == parquet.Double:
		return v.Double(), true
	}
	n := integer(v)
	return float64(n), -1<<53 < n && n < 1<<53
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
