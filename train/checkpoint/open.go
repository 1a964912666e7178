package checkpoint

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/internal/format/safetensors"
	"github.com/pdev/pdev/internal/iface"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/runtime/array"
)

// File is a model, a checkpoint or another program's weights, which has been checked. Unless
// it is from [OpenLazily], it is held in memory and needs no closing.
type File struct {
	Summary
	name     string                       // for errors; may be empty
	contents map[string]*safetensors.File // the one that holds each tensor
	closer   io.Closer                    // set by OpenLazily
}

// Open reads the store's file. If there is none, the error matches fs.ErrNotExist.
//
// A [Path] that ends in .index.json is the index of a model in several files, as Hugging
// Face's libraries write them. It opens as one file.
func Open(store Store) (*File, error) {
	if iface.IsNil(store) {
		return nil, errNoStore
	}
	return open(storeSource(store))
}

// OpenFS reads a file, or an index and its files, of any file system, such as an embed.FS.
func OpenFS(fsys fs.FS, name string) (*File, error) {
	if iface.IsNil(fsys) {
		return nil, errors.New("checkpoint: the file system is nil")
	}
	return open(fsSource(fsys, name))
}

// Read reads a file of the given size.
func Read(r io.ReaderAt, size int64) (*File, error) {
	if iface.IsNil(r) {
		return nil, errors.New("checkpoint: the reader is nil")
	}
	if _, err := openContent(r, size); err != nil { // before reading what may be huge
		return nil, err
	}
	if size > sizeLimit() {
		return nil, tooLarge(size)
	}
	if err := array.Reserve(int(size), "the file"); err != nil {
		return nil, err
	}
	// A copy, so that what is loaded is what was checked.
	all := make([]byte, size)
	if _, err := io.ReadFull(io.NewSectionReader(r, 0, size), all); err != nil {
		return nil, err
	}
	return summarize(bytes.NewReader(all), size)
}

// Inspect checks and describes the store's file. For a [Path] it holds no tensor in memory.
func Inspect(store Store) (*Summary, error) {
	if iface.IsNil(store) {
		return nil, errNoStore
	}
	f, err := readSource(storeSource(store), math.MaxInt64, summarize)
	if err != nil {
		return nil, err
	}
	return &f.Summary, nil
}

func open(s source) (*File, error) { return readSource(s, sizeLimit(), Read) }

func readSource(s source, limit int64, read func(io.ReaderAt, int64) (*File, error)) (f *File, err error) {
	if s.beside != nil {
		return joinShards(s, limit, read)
	}
	err = access(s, func(r io.ReaderAt, size int64) (err error) {
		f, err = read(r, size)
		if err == nil {
			f.name = s.name
		}
		return err
	})
	return f, err
}

// access gives use random access to a file, by way of memory if it is only a stream.
func access(s source, use func(io.ReaderAt, int64) error) error {
	r, err := s.open()
	if err != nil {
		return err
	}
	defer r.Close()
	if file, size, ok := regular(r); ok {
		return named(s.name, use(file, size))
	}
	all, err := io.ReadAll(io.LimitReader(r, sizeLimit()+1))
	switch {
	case err != nil:
		return named(s.name, err)
	case int64(len(all)) > sizeLimit():
		return named(s.name, tooLarge(sizeLimit()+1))
	}
	return named(s.name, use(bytes.NewReader(all), int64(len(all))))
}

// regular returns the size of a regular file.
func regular(r io.Reader) (_ io.ReaderAt, size int64, ok bool) {
	file, ok := r.(interface {
		io.ReaderAt
		Stat() (fs.FileInfo, error)
	})
	if !ok {
		return nil, 0, false
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil, 0, false
	}
	return file, info.Size(), true
}

// sizeLimit leaves memory for the file and for the variables that it fills.
func sizeLimit() int64 { return device.Memory() / 2 }

func tooLarge(size int64) error {
	return fmt.Errorf("%w: a file of %s takes more than half of this process's %s of memory",
		array.ErrTooLarge, message.Bytes(size), message.Bytes(device.Memory()))
}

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
