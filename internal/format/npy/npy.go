// Package npy reads the header of a NumPy .npy file, of versions 1 to 3: a
// magic string, the version, the header's length, and a Python dictionary with
// the keys descr, fortran_order and shape. The elements follow. An .npz file is
// a zip archive of these.
package npy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/pdev/pdev/internal/format/dense"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/message"
)

// MaxHeader is the size of the largest header, in bytes.
const MaxHeader = 1_000_000

const magic = "\x93NUMPY"

// Is reports whether a file that begins with head is an npy file.
func Is(head []byte) bool { return bytes.HasPrefix(head, []byte(magic)) }

// ReadHeader reads all that precedes the elements.
func ReadHeader(r io.Reader) (dense.Header, error) {
	start := make([]byte, len(magic)+2)
	if err := source.ReadFull(r, start); err != nil {
		return dense.Header{}, err
	}
	if !Is(start) {
		return dense.Header{}, errors.New("not an npy file")
	}
	major, minor := start[len(magic)], start[len(magic)+1]
	if major < 1 || major > 3 || minor != 0 {
		return dense.Header{}, fmt.Errorf("npy version %d.%d is not supported, only 1.0, 2.0 and 3.0", major, minor)
	}
	var field [4]byte // version 1 has only two bytes
	if err := source.ReadFull(r, field[:min(2*major, 4)]); err != nil {
		return dense.Header{}, err
	}
	length := binary.LittleEndian.Uint32(field[:])
	if length > MaxHeader {
		return dense.Header{}, fmt.Errorf("the npy header of %d bytes exceeds the limit of 1 MB", length)
	}
	text := make([]byte, length)
	if err := source.ReadFull(r, text); err != nil {
		return dense.Header{}, err
	}
	h, err := parseHeader(string(text))
	if err == nil {
		_, err = h.Size()
	}
	return h, err
}

// aliases maps NumPy's other names for types to a kind and a size. A name of one
// character may follow a byte order. C's long has 64 bits, as on Linux and macOS.
var aliases = func() map[string]string {
	all := map[string]string{}
	for plain, names := range map[string]string{
		"b1": "? bool bool_",
		"i1": "b int8 byte", "i2": "h int16 short", "i4": "i int32 intc",
		"i8": "l q n p int64 int int_ long longlong intp",
		"u1": "B uint8 ubyte", "u2": "H uint16 ushort", "u4": "I uint32 uintc",
		"u8": "L Q N P uint64 uint ulong ulonglong uintp",
		"f2": "e float16 half", "f4": "f float32 single", "f8": "d float64 float double",
		"c8": "F complex64 csingle", "c16": "D complex128 complex cdouble",
		"O": "object object_",
	} {
		for name := range strings.FieldsSeq(names) {
			all[name] = plain
		}
	}
	return all
}()

// parseType reads NumPy's name for a type, such as "<f4", "<f" or "float32".
func parseType(descr string) (dense.Type, error) {
	name := strings.TrimLeft(descr, "<>|=")
	unsupported := fmt.Errorf("dtype %s is not supported; convert the array with astype(\"float32\")",
		message.Quote(descr))
	if len(descr) > len(name)+1 {
		return dense.Type{}, unsupported
	}
	if plain, ok := aliases[name]; ok && (len(name) == 1 || name == descr) {
		name = plain
	}
	if strings.HasPrefix(name, "O") {
		return dense.Type{}, errors.New("it holds pickled Python objects (dtype object), which are refused; " +
			"convert the array with astype(\"float32\") or astype(str)")
	}
	if len(name) < 2 {
		return dense.Type{}, unsupported
	}
	size, err := strconv.ParseUint(name[1:], 10, 24)
	if err != nil {
		return dense.Type{}, unsupported
	}
	t := dense.Type{Kind: dense.Kind(name[0]), Size: int(size)}
	var sizes []int
	switch t.Kind {
	case dense.Bool:
		sizes = []int{1}
	case dense.Int, dense.Uint:
		sizes = []int{1, 2, 4, 8}
	case dense.Float: // what a longer float means depends on the machine that wrote it
		sizes = []int{2, 4, 8}
	case dense.Unicode:
		t.Size *= 4
	case 'c':
		return dense.Type{}, fmt.Errorf("dtype %s holds complex numbers, which are not supported; "+
			"save the real and imaginary parts as floats", message.Quote(descr))
	}
	if t.Size == 0 || !t.IsText() && !slices.Contains(sizes, t.Size) {
		return dense.Type{}, unsupported
	}
	t.BigEndian = descr[0] == '>' && t.Size > 1
	return t, nil
}
