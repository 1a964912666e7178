package recipe

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.uber.org/zap"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/pdev/pdev/internal/data/tabular"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/table"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/train/data/parquet"
)

// TextFiles are texts that are read as they are used, each exactly as it is in its file.
type TextFiles struct {
	// Data has the files, which may be gzipped. One is a table if Text is set, if it is Parquet, or if its name ends
	// in .csv, .tsv, .json, .jsonl or .ndjson. Any other has a text on each line.
	Data []string
	// Text names a table's column, or two for pairs. By default it is the column "text", or the only one with words.
	Text []string
	// Encoding is the character set, such as shift_jis.
	Encoding string
	Logger   *zap.Logger
}

// check finds a file that is missing before a model is opened, and returns the bytes of all.
func (t TextFiles) check() (bytes int64, err error) {
	if len(t.Data) == 0 {
		return 0, configErrorf("--data is missing")
	}
	if _, err := t.charset(); err != nil {
		return 0, err
	}
	for _, path := range t.Data {
		info, err := os.Stat(path)
		if err != nil {
			return 0, err
		}
		if info.IsDir() {
			return 0, fmt.Errorf("%s is a folder; give --data a table or a file of lines", path)
		}
		bytes += info.Size()
	}
	return bytes, nil
}

func (t TextFiles) charset() (encoding.Encoding, error) {
	if t.Encoding == "" {
		return nil, nil
	}
	charset, err := htmlindex.Get(t.Encoding)
	if err != nil {
		return nil, configErrorf("--encoding %s is no character set", message.Quote(t.Encoding))
	}
	return charset, nil
}

// each calls use with each text or pair, which is valid until the next call, and adds the bytes that it reads to
// a count. An error of use is returned as it is.
func (t TextFiles) each(read *int64, use func(texts []string) error) error {
	for _, path := range t.Data {
		var failure error
		err := t.eachIn(path, read, func(texts []string) error {
			failure = use(texts)
			return failure
		})
		if failure != nil {
			return failure
		} else if err != nil {
			return source.InFile(path, err)
		}
	}
	return nil
}

// countedFile adds what is read of a file to a count.
type countedFile struct {
	file  *os.File
	count *int64
}

func (f countedFile) Read(p []byte) (int, error) {
	n, err := f.file.Read(p)
	*f.count += int64(n)
	return n, err
}

func (f countedFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.file.ReadAt(p, offset)
	*f.count += int64(n)
	return n, err
}

func (t TextFiles) eachIn(path string, read *int64, use func([]string) error) error {
	file, err := os.Open(path)
	if err != nil {
		return errors.Unwrap(err) // the caller names the file
	}
	defer file.Close()
	counted := countedFile{file, read}
	buffered := bufio.NewReader(counted)
	var content io.Reader = buffered
	head, _ := buffered.Peek(8) // an error comes again when the file is read
	if tabular.IsParquet(head) {
		return t.eachInParquet(counted, use)
	} else if bytes.HasPrefix(head, []byte("\x1f\x8b")) {
		content, err = gzip.NewReader(buffered)
		if err != nil {
			return err
		}
	}
	charset, _ := t.charset() // which has been checked
	stream, err := table.NewStream(content, charset)
	if err != nil {
		return err
	}
	if t.Logger != nil {
		stream.Note = func(note string) { t.Logger.Info(path + ": " + note) }
	}
	ending := filepath.Ext(strings.TrimSuffix(strings.ToLower(path), ".gz"))
	if len(t.Text) > 0 || slices.Contains([]string{".csv", ".tsv", ".json", ".jsonl", ".ndjson"}, ending) {
		return stream.Columns(t.Text, use)
	}
	return stream.Lines(func(line string) error { return use([]string{line}) })
}

func (t TextFiles) eachInParquet(f countedFile, use func([]string) error) error {
	info, err := f.file.Stat()
	if err != nil {
		return err
	}
	names, rows, err := parquet.Read(f, info.Size())
	if err != nil {
		return err
	}
	var columns []int
	for row, err := range rows {
		if err == nil && columns == nil {
			columns, err = (&table.Table{Names: names}).TextColumns(t.Text, func(column int) bool {
				_, isString := row[column].(string)
				return isString
			})
		}
		texts := make([]string, len(columns))
		for i := 0; err == nil && i < len(columns); i++ {
			texts[i], err = parquetText(row[columns[i]])
		}
		if err == nil {
			err = use(texts)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func parquetText(value any) (string, error) {
	switch v := value.(type) {
	case error:
		return "", v
	case string:
		return strings.Clone(v), nil
	}
	cell, err := table.AppendValue(nil, value)
	return string(cell), err
}
