package checkpoint

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/internal/format/safetensors"
)

// File is a model, a checkpoint or another program's weights, checked and held in
// memory. It needs no closing.
type File struct {
	Summary
	name    string // for errors; may be empty
	content *safetensors.File
}

// Open reads the store's file. If there is none, the error matches fs.ErrNotExist.
func Open(store Store) (*File, error) {
	if store == nil {
		return nil, errNoStore
	}
	return open(nameOf(store), store.Open)
}

// OpenFS reads a file of any file system, such as an embed.FS.
func OpenFS(fsys fs.FS, name string) (*File, error) {
	if fsys == nil {
		return nil, errors.New("checkpoint: the file system is nil")
	}
	return open(name, func() (io.ReadCloser, error) { return fsys.Open(name) })
}

// Read reads a file of the given size.
func Read(r io.ReaderAt, size int64) (*File, error) {
	if r == nil {
		return nil, errors.New("checkpoint: the reader is nil")
	}
	if _, err := openContent(r, size); err != nil { // before reading what may be huge
		return nil, err
	}
	if size > sizeLimit() {
		return nil, errTooLarge
	}
	// A copy, so that what is loaded is what was checked.
	all := make([]byte, size)
	if _, err := io.ReadFull(io.NewSectionReader(r, 0, size), all); err != nil {
		return nil, err
	}
	summary, content, err := summarize(bytes.NewReader(all), size)
	if err != nil {
		return nil, err
	}
	return &File{Summary: *summary, content: content}, nil
}

// Inspect checks and describes the store's file. For a [Path] it holds no tensor in memory.
func Inspect(store Store) (summary *Summary, err error) {
	if store == nil {
		return nil, errNoStore
	}
	err = access(nameOf(store), store.Open, func(r io.ReaderAt, size int64) (err error) {
		summary, _, err = summarize(r, size)
		return err
	})
	return summary, err
}

func open(name string, source func() (io.ReadCloser, error)) (f *File, err error) {
	err = access(name, source, func(r io.ReaderAt, size int64) (err error) {
		if f, err = Read(r, size); err == nil {
			f.name = name
		}
		return err
	})
	return f, err
}

// access gives use random access to a file, by way of memory if it is only a stream.
func access(name string, source func() (io.ReadCloser, error), use func(io.ReaderAt, int64) error) error {
	r, err := source()
	if err != nil {
		return err
	}
	defer r.Close()
	if file, ok := r.(interface {
		io.ReaderAt
		Stat() (fs.FileInfo, error)
	}); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return named(name, use(file, info.Size()))
		}
	}
	all, err := io.ReadAll(io.LimitReader(r, sizeLimit()+1))
	switch {
	case err != nil:
		return named(name, err)
	case int64(len(all)) > sizeLimit():
		return named(name, errTooLarge)
	}
	return named(name, use(bytes.NewReader(all), int64(len(all))))
}

// sizeLimit leaves room for the file and for the variables that it fills.
func sizeLimit() int64 { return device.Memory() / 2 }

var errTooLarge = errors.New("the file takes more than half of this machine's memory")

func nameOf(store Store) string {
	if s, ok := store.(fmt.Stringer); ok {
		return s.String()
	}
	return ""
}

func named(name string, err error) error {
	if err == nil || name == "" {
		return err
	}
	return fmt.Errorf("%s: %w", name, err)
}
