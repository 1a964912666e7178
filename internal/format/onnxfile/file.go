package onnxfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/pdev/pdev/internal/format"
	"github.com/pdev/pdev/internal/message"
)

// File is a model whose tensors can be read.
type File struct {
	*Model
	// External lists the files that hold its external data, by their paths from its folder.
	External []string

	beside func(location string) (fs.File, error)
	data   map[string]*content
	opened []io.Closer
}

// content is an open file.
type content struct {
	io.ReaderAt
	size    int64
	claimed int64 // by tensors
}

var errOutside = errors.New("it lies outside the model's folder")

// Open opens the model at a path. Its external data must lie in the same folder or
// below. If the model is itself a link, as in a cache of downloads, the data may also
// be a link into the folder of the model's target.
func Open(name string) (*File, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	return open(file, func(location string) (fs.File, error) {
		folder, errFolder := resolve(filepath.Dir(name))
		model, errModel := resolve(name)
		target, err := resolve(filepath.Join(folder, filepath.FromSlash(location)))
		if err := cmp.Or(errFolder, errModel, err); err != nil {
			return nil, err
		}
		for _, home := range []string{folder, filepath.Dir(model)} {
			if within, err := filepath.Rel(home, target); err == nil && filepath.IsLocal(within) {
				return openRegular(os.DirFS(home), filepath.ToSlash(within))
			}
		}
		return nil, errOutside
	})
}

func resolve(name string) (string, error) {
	name, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(name)
}

// OpenFS is Open for a file of fsys, where external data may not be behind a link.
func OpenFS(fsys fs.FS, name string) (*File, error) {
	file, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	return open(file, func(location string) (fs.File, error) {
		at := path.Dir(name)
		for part := range strings.SplitSeq(location, "/") {
			at = path.Join(at, part)
			if info, err := fs.Lstat(fsys, at); err == nil && info.Mode()&fs.ModeSymlink != 0 {
				return nil, errors.New("it is behind a link, which could lead outside the model's folder")
			}
		}
		return openRegular(fsys, at)
	})
}

// openRegular looks before it opens, since opening a pipe would wait for a writer.
func openRegular(fsys fs.FS, name string) (fs.File, error) {
	if info, err := fs.Stat(fsys, name); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	return fsys.Open(name)
}

func open(file fs.File, beside func(string) (fs.File, error)) (*File, error) {
	f := &File{beside: beside, data: map[string]*content{}}
	whole, err := f.adopt(file)
	if err != nil {
		f.Close()
		return nil, err
	}
	return f.read(whole)
}

// OpenBytes is Open for a file in memory, which can have no external data.
func OpenBytes(file []byte) (*File, error) {
	f := &File{beside: func(string) (fs.File, error) { return nil, errOutside }}
	return f.read(&content{ReaderAt: bytes.NewReader(file), size: int64(len(file))})
}

func (f *File) read(whole *content) (_ *File, err error) {
	f.Model, err = decode(whole, whole.size)
	if err == nil {
		f.Graph.Tensors(func(t *Tensor) {
			if err == nil {
				err = f.locate(t)
			}
		})
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// adopt makes a file one to close. One that can only be read in order is loaded.
func (f *File) adopt(file fs.File) (*content, error) {
	f.opened = append(f.opened, file)
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, errors.New("it is a folder")
	case info.Mode()&fs.ModeDevice != 0:
		return nil, errors.New("it is a device")
	}
	if random, ok := file.(io.ReaderAt); ok && info.Mode().IsRegular() {
		return &content{ReaderAt: random, size: info.Size()}, nil
	}
	if info.Size() > MaxFileSize {
		return nil, errors.New("it has over 2 GB, which is the limit for a file that can only be read in order")
	}
	all, err := io.ReadAll(io.LimitReader(file, MaxFileSize+1))
	return &content{ReaderAt: bytes.NewReader(all), size: int64(len(all))}, err
}

// locate finds a tensor's elements, and checks that they are all there.
func (f *File) locate(t *Tensor) error {
	if t.source.elsewhere {
		if err := f.locateExternal(t); err != nil {
			location := Lookup(t.source.external, "location")
			return fmt.Errorf("the external data %s of the tensor %s: %w", message.Quote(location),
				message.Quote(t.Name), err)
		}
	}
	if err := t.check(); err != nil {
		return fmt.Errorf("the tensor %s: %w", message.Quote(t.Name), err)
	}
	return nil
}

func (f *File) locateExternal(t *Tensor) error {
	data, err := f.external(Lookup(t.source.external, "location"))
	if err != nil {
		return err
	}
	elements, err := format.Elements(t.Shape)
	if err != nil {
		return err
	}
	numbers := map[string]int64{"offset": 0, "length": t.Type.bytes(elements)}
	for key := range numbers {
		if text := Lookup(t.source.external, key); text != "" {
			numbers[key], err = strconv.ParseInt(text, 10, 64)
			if err != nil || numbers[key] < 0 {
				return fmt.Errorf("its %s is %s", key, message.Quote(text))
			}
		}
	}
	offset, length := numbers["offset"], numbers["length"]
	if length > data.size-offset {
		return fmt.Errorf("the file is truncated: it has %d bytes, and the tensor takes %d from byte %d on", data.size,
			length, offset)
	}
	// Tied weights may share their bytes, but a small file must not fill the memory that way.
	const mostUses = 4
	data.claimed += length
	if data.claimed/mostUses > data.size {
		return fmt.Errorf("the tensors take over %d times the file's size, which is the limit", mostUses)
	}
	t.source.file, t.source.raw = data, span{offset, offset + length}
	return nil
}

func (f *File) external(location string) (*content, error) {
	location = path.Clean(strings.ReplaceAll(location, `\`, "/"))
	if data := f.data[location]; data != nil {
		return data, nil
	}
	if !fs.ValidPath(location) || strings.Contains(location, ":/") {
		return nil, errOutside
	}
	file, err := f.beside(location)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; keep it beside the model", fs.ErrNotExist)
	} else if err != nil {
		return nil, err
	}
	data, err := f.adopt(file)
	if err != nil {
		return nil, err
	}
	head := make([]byte, min(64, data.size))
	if err := readAt(data, head, 0); err != nil {
		return nil, err
	}
	if isPointer(head) {
		return nil, errPointer
	}
	f.data[location], f.External = data, append(f.External, location)
	return data, nil
}

// Close closes the files. The model stays valid, but its tensors can no longer be read.
func (f *File) Close() {
	for _, file := range f.opened {
		file.Close()
	}
	if f.Model != nil {
		f.Graph.Tensors(func(t *Tensor) { t.source = source{} })
	}
	f.opened, f.data = nil, nil
}

// is reports whether a file of this name, which begins with head, is meant as an ONNX model.
// The format has no mark, but its writers put the IR version first.
func is(name string, head []byte) bool {
	if isSafetensors(head) {
		return false
	}
	const newestConceivable = 31
	return strings.EqualFold(path.Ext(name), ".onnx") || strings.EqualFold(path.Ext(name), ".ort") ||
		len(head) > 2 && head[0] == modelIRVersion<<3 && head[1] >= 1 && head[1] <= newestConceivable && head[2]&7 == 2
}

// IsFile reports whether a file of fsys, which need not exist, is meant as an ONNX model. It reads from no pipe.
func IsFile(fsys fs.FS, name string) bool {
	head := make([]byte, 16)
	n := 0
	if file, err := openRegular(fsys, name); err == nil {
		defer file.Close()
		n, _ = io.ReadFull(file, head)
	}
	return is(name, head[:n])
}

// IsPath is IsFile for a path of the operating system.
func IsPath(name string) bool { return IsFile(os.DirFS(filepath.Dir(name)), filepath.Base(name)) }
