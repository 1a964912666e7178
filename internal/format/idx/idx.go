// Package idx reads the header of an IDX file, the format of MNIST: two zero
// bytes, a byte for the type, a byte for the rank, and then each dimension as
// four bytes. The elements follow by rows. Everything is big-endian.
package idx

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/pdev/pdev/internal/format/dense"
	"github.com/pdev/pdev/internal/format/source"
)

// Is reports whether a file that begins with head is an IDX file.
func Is(head []byte) bool {
	return len(head) >= 4 && head[0] == 0 && head[1] == 0 && elementType(head[2]).Size > 0
}

func elementType(code byte) dense.Type {
	switch code {
	case 0x08:
		return dense.Type{Kind: dense.Uint, Size: 1}
	case 0x09:
		return dense.Type{Kind: dense.Int, Size: 1}
	case 0x0b:
		return dense.Type{Kind: dense.Int, Size: 2, BigEndian: true}
	case 0x0c:
		return dense.Type{Kind: dense.Int, Size: 4, BigEndian: true}
	case 0x0d:
		return dense.Type{Kind: dense.Float, Size: 4, BigEndian: true}
	case 0x0e:
		return dense.Type{Kind: dense.Float, Size: 8, BigEndian: true}
	}
	return dense.Type{}
}

// ReadHeader reads all that precedes the elements.
func ReadHeader(r io.Reader) (dense.Header, error) {
	magic := make([]byte, 4)
	if err := source.ReadFull(r, magic); err != nil {
		return dense.Header{}, err
	}
	if !Is(magic) {
		return dense.Header{}, errors.New("not an IDX file")
	}
	h := dense.Header{Type: elementType(magic[2]), Shape: make([]int, magic[3])}
	if _, err := h.Size(); err != nil { // the rank
		return dense.Header{}, err
	}
	dims := make([]byte, 4*len(h.Shape))
	if err := source.ReadFull(r, dims); err != nil {
		return dense.Header{}, err
	}
	for i := range h.Shape {
		h.Shape[i] = int(binary.BigEndian.Uint32(dims[4*i:]))
	}
	_, err := h.Size()
	return h, err
}
