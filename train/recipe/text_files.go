package recipe

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"go.uber.org/zap"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/pdev/pdev/internal/data/tabular"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/table"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/data/parquet"
)

// TextFiles are texts that are read as they are used, each exactly as it is in its file.
type TextFiles struct {
	// Data has the files, folders of parts or patterns. A file is a table if Text is set, if it is Parquet, or if its
	// name ends in .csv, .tsv, .json, .jsonl or .ndjson. Any other has a text on each line.
	Data []string
	// Text names a table's column, or two for pairs. By default it is the column "text", or the only one with words.
	Text []string
	// Encoding is the character set, such as shift_jis.
	Encoding string
	Logger   *zap.Logger
}

// filesOf returns the file at a path, or else the parts of a folder or a pattern, which it reports.
func filesOf(path string) (files []source.Entry, parted bool, err error) {
	budget, slashed := source.ProcessBudget(), filepath.ToSlash(path)
	info, err := os.Stat(path)
	if err == nil && !info.IsDir() {
		open := func() (*source.File, error) { return source.Open(source.Host{}, path, budget) }
		return []source.Entry{{Name: path, Path: path, Open: open, Size: info.Size()}}, false, nil
	}
	if err == nil || source.IsPattern(source.Host{}, slashed) {
		files, err = source.Parts(source.Host{}, slashed, true, budget)
	}
	if errors.Is(err, source.ErrNoParts) {
		err = errors.New("it is a folder with no parts of a table or a text, and the model takes text")
	}
	return files, true, source.InFile(path, err)
}

// listTexts returns the files of some paths, by what their names say that they are for.
func listTexts(paths []string) (splits source.Splits, err error) {
	for _, path := range paths {
		files, parted, err := filesOf(path)
		switch {
		case err != nil:
			return splits, err
		case !parted:
			splits.Train = append(splits.Train, files...)
		case len(paths) == 1:
			splits.Add("", files)
		default:
			splits.Add(path, files)
		}
	}
	return splits, nil
}

// checkDistinct refuses a file that is given twice, also by a link.
func checkDistinct(lists ...[]source.Entry) error {
	var lone []source.Entry
	files := slices.Concat(lists...)
	for _, file := range files {
		if file.Name != file.Path {
			continue
		}
		if slices.ContainsFunc(lone, func(other source.Entry) bool { return sameExisting(file.Path, other.Path) }) {
			return fmt.Errorf("%s is given twice; give each file once", message.Quote(file.Path))
		}
		lone = append(lone, file)
	}
	return source.Claim(map[string]bool{}, files)
}

// files returns all that Data stands for, in order.
func (t TextFiles) files() (all []source.Entry, err error) {
	for _, path := range t.Data {
		files, _, err := filesOf(path)
		if err != nil {
			return nil, err
		}
		all = append(all, files...)
	}
	return all, nil
}

// check finds a file that is missing before a model is opened, and returns the bytes of all.
func (t TextFiles) check() (bytes int64, err error) {
	if len(t.Data) == 0 {
		return 0, configErrorf("--data is missing")
	}
	if _, err := t.charset(); err != nil {
		return 0, err
	}
	files, err := t.files()
	for _, file := range files {
		bytes += file.Size
	}
	return bytes, err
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
	files, err := t.files()
	if err != nil {
		return err
	}
	for _, file := range files {
		var failure error
		before, size := *read, file.Size
		err := t.eachIn(file, func(texts []string, progress int64) error {
			*read = before + min(progress, size)
			failure = use(texts)
			return failure
		})
		if failure != nil {
			return failure
		} else if err != nil {
			return source.InFile(file.Path, err)
		}
		*read = before + size
	}
	return nil
}

// eachIn also tells use how much of the file has been read.
func (t TextFiles) eachIn(file source.Entry, use func(texts []string, progress int64) error) error {
	f, err := file.Open()
	ending := source.Ending(file.Name)
	if errors.Is(err, source.ErrEmptyPart) || errors.Is(err, source.ErrEmpty) && ending != ".parquet" {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	if tabular.IsParquet(f.Peek(8)) || ending == ".parquet" {
		return t.eachInParquet(f, use)
	}
	charset, _ := t.charset() // which has been checked
	stream, err := table.NewStream(f, charset)
	if err != nil {
		return err
	}
	if t.Logger != nil {
		stream.Note = func(note string) { t.Logger.Info(file.Path + ": " + note) }
	}
	if len(t.Text) > 0 || slices.Contains([]string{".csv", ".tsv", ".json", ".jsonl", ".ndjson"}, ending) {
		return stream.Columns(t.Text, func(texts []string) error { return use(texts, f.Progress()) })
	}
	return stream.Lines(func(line string) error { return use([]string{line}, f.Progress()) })
}

// countedFile counts what is read of a file.
type countedFile struct {
	file  io.ReaderAt
	count atomic.Int64
}

func (f *countedFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.file.ReadAt(p, offset)
	f.count.Add(int64(n))
	return n, err
}

func (t TextFiles) eachInParquet(f *source.File, use func([]string, int64) error) error {
	content, err := f.RandomAccess()
	if err != nil {
		return err
	}
	counted := &countedFile{file: content}
	all, err := parquet.Read(counted, content.Size())
	if err != nil {
		return err
	}
	names, empty := make([]string, len(all)), false
	for j, column := range all {
		names[j] = column.Name
	}
	chosen, err := (&table.Table{Names: names}).TextColumns(t.Text, func(j int) bool {
		for cell := range cellsOf(all[j]) {
			_, isString := cell.(string)
			return isString
		}
		empty = true
		return false
	})
	if err != nil && empty {
		return nil
	} else if err != nil {
		return err
	}
	var columns []func() (any, bool)
	for _, j := range chosen {
		next, stop := iter.Pull(cellsOf(all[j]))
		defer stop()
		columns = append(columns, next)
	}
	for texts := make([]string, len(columns)); ; {
		for i, next := range columns {
			cell, more := next()
			if !more {
				return nil
			} else if err, failed := cell.(error); failed {
				return err
			}
			spelled, err := table.AppendValue(nil, cell)
			if err != nil {
				return err
			}
			texts[i] = string(spelled)
		}
		if err := use(texts, counted.count.Load()); err != nil {
			return err
		}
	}
}

// cellsOf yields a column's cells one by one. A failure to read is a cell too.
func cellsOf(column data.FileColumn) iter.Seq[any] {
	number := func(cell any, v float64) any {
		if math.IsNaN(v) {
			return nil
		}
		return cell
	}
	return func(yield func(any) bool) {
		for run, err := range column.Runs {
			cells, _ := run.([]any)
			singles, _ := run.([]float32)
			doubles, _ := run.([]float64)
			for _, v := range singles {
				cells = append(cells, number(v, float64(v)))
			}
			for _, v := range doubles {
				cells = append(cells, number(v, v))
			}
			if err != nil {
				cells = []any{err}
			}
			if slices.ContainsFunc(cells, func(cell any) bool { return !yield(cell) }) {
				return
			}
		}
	}
}
