package safetensors

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/runtime/array"
)

// MaxHeader is the size of the largest header, in bytes.
const MaxHeader = 100_000_000

const metadataKey = "__metadata__"

// ErrFormat reports a file that does not even begin like a safetensors file.
var ErrFormat = errors.New("not a safetensors file")

// Info describes one tensor of a file.
type Info struct {
	Name   string
	DType  DType
	Shape  []int
	Offset int64 // of its first byte, from the start of the file
	Size   int64 // in bytes
}

// File is a safetensors file whose header has been checked.
type File struct {
	Metadata map[string]string // empty if the file has none
	Tensors  []Info            // in the order of their data

	r      io.ReaderAt
	source func() *array.Source
	index  map[string]int
}

// Open reads the header of a file of the given size.
func Open(r io.ReaderAt, size int64) (*File, error) {
	var start [9]byte
	if size < int64(len(start)) {
		return nil, fmt.Errorf("%w: it has only %d bytes", ErrFormat, size)
	}
	if err := readAt(r, start[:], 0); err != nil {
		return nil, err
	}
	length := binary.LittleEndian.Uint64(start[:])
	opening := start[8] == '{' || bytes.ContainsAny(start[8:], " \t\r\n")
	switch {
	case start[8] != '{' && otherFormat(start[:]) != "":
		return nil, fmt.Errorf("%w, but %w", ErrFormat, otherFormat(start[:]))
	case length > MaxHeader && (start[8] == '{' || opening && length <= uint64(size)):
		return nil, fmt.Errorf("the header of %d bytes exceeds the limit of 100 MB", length)
	case length > MaxHeader:
		return nil, fmt.Errorf("%w: it does not begin with a header of at most 100 MB", ErrFormat)
	case !opening:
		return nil, fmt.Errorf("%w: its header is not a JSON object", ErrFormat)
	case int64(length) > size-8:
		return nil, fmt.Errorf("the file is truncated: its header declares %d bytes, and %d follow", length, size-8)
	}
	header := make([]byte, length)
	if err := readAt(r, header, 8); err != nil {
		return nil, err
	}
	f := &File{Metadata: map[string]string{}, r: r}
	f.source = sync.OnceValue(func() *array.Source { return array.NewSource(r) })
	if err := f.parse(header); err != nil {
		return nil, fmt.Errorf("damaged header: %w", err)
	}
	if err := f.locate(8+int64(length), size); err != nil {
		return nil, err
	}
	if err := f.findQuantized(); err != nil {
		return nil, err
	}
	return f, nil
}

// Lookup returns the description of the tensor with this name.
func (f *File) Lookup(name string) (Info, bool) {
	i, ok := f.index[name]
	if !ok {
		return Info{}, false
	}
	return f.Tensors[i], true
}

// Section returns a reader of a tensor's bytes.
func (f *File) Section(info Info) *io.SectionReader {
	return io.NewSectionReader(f.r, info.Offset, info.Size)
}

// Read returns the tensor with this name.
func (f *File) Read(name string) (Tensor, error) {
	info, ok := f.Lookup(name)
	if !ok {
		return Tensor{}, fmt.Errorf("the file has no tensor %s", message.Quote(name))
	}
	if info.Size > device.Memory()/2 { // the caller converts it, into as much again
		return Tensor{}, fmt.Errorf("tensor %s of %d MB is too large for this machine's memory",
			message.Quote(name), info.Size/1e6)
	}
	if err := array.Reserve(int(info.Size), "a copy of it"); err != nil {
		return Tensor{}, err
	}
	data := make([]byte, info.Size)
	if err := readAt(f.r, data, info.Offset); err != nil {
		return Tensor{}, fmt.Errorf("tensor %s: %w", message.Quote(name), err)
	}
	return Tensor{Name: name, DType: info.DType, Shape: info.Shape, Data: data}, nil
}

func readAt(r io.ReaderAt, p []byte, offset int64) error {
	n, err := r.ReadAt(p, offset)
	switch {
	case n == len(p):
		return nil
	case err == nil || errors.Is(err, io.EOF):
		return fmt.Errorf("the file is truncated: %w", io.ErrUnexpectedEOF)
	}
	return err
}
