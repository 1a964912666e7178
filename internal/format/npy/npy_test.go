package npy

import (
	"bytes"
	"encoding/binary"
	"reflect"
	"strings"
	"testing"
	"unicode"

	"github.com/pdev/pdev/internal/format/dense"
)

func file(header string) []byte {
	return append(binary.LittleEndian.AppendUint32([]byte(magic+"\x02\x00"), uint32(len(header))), header...)
}

func withShape(shape string) []byte {
	return file("{'descr': '<f4', 'fortran_order': False, 'shape': " + shape + "}")
}

func TestHeaderInAnyStyle(t *testing.T) {
	want := dense.Header{Type: dense.Type{Kind: dense.Int, Size: 2, BigEndian: true}, Shape: []int{3, 4}, Fortran: true}
	for _, header := range []string{
		"{'descr': '>i2', 'fortran_order': True, 'shape': (3, 4), }    \n",
		`{"shape":(3,4,),"fortran_order":True,"descr":">i2"}`,
		"{u'descr': u'>i2', u'fortran_order': True, u'shape': (3L, 4L)}",
	} {
		if got, err := ReadHeader(bytes.NewReader(file(header))); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", header, got, err)
		}
	}
}

// The right sides are what NumPy 2 gives for np.dtype(left).str.
func TestEveryNameOfAType(t *testing.T) {
	for descr, plain := range map[string]string{
		"<f": "<f4", ">d": ">f8", "e": "<f2", "=f4": "<f4", "|f4": "<f4", "float32": "<f4", "float": "<f8",
		"half": "<f2",
		"|?":   "|b1", "bool": "|b1", "b": "|i1", "<B": "|u1", ">h": ">i2", "<I": "<u4", "l": "<i8", ">Q": ">u8",
		"uint8": "|u1", "intc": "<i4", "int": "<i8", "uint": "<u8",
	} {
		want := dense.Type{Kind: dense.Kind(plain[1]), Size: int(plain[2] - '0'), BigEndian: plain[0] == '>'}
		if got, err := parseType(descr); err != nil || got != want {
			t.Errorf("%s: got %+v, %v; want %+v", descr, got, err, want)
		}
	}
	for descr, cause := range map[string]string{
		"<float32": "not supported", "g": "not supported", "<<f": "not supported", "": "not supported",
		"?1":     "not supported",
		"object": "pickled", "complex64": "complex numbers", "<D": "complex numbers",
	} {
		if _, err := parseType(descr); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want %q", descr, err, cause)
		}
	}
}

var refused = map[string][]byte{
	"limit of 1 MB":       []byte(magic + "\x02\x00\xff\xff\xff\xff"),
	"version 4.0":         []byte(magic + "\x04\x00\x00\x00\x00\x00"),
	"truncated":           withShape("(1,)")[:30],
	"limit of 32":         withShape("(" + strings.Repeat("1,", 33) + ")"),
	"size overflows":      withShape("(4294967296, 4294967296)"),
	"dimension overflows": withShape("(99999999999999999999,)"),
	"a dimension":         withShape("(-1,)"),
	"no key twice":        withShape("(1,), 'shape': (2,)"),
	"just descr":          file("{'descr': '<f4'}"),
	`"<M8[s]"`:            file("{'descr': '<M8[s]', 'fortran_order': False, 'shape': (1,)}"),
}

func TestHeadersRefused(t *testing.T) {
	for want, data := range refused {
		if _, err := ReadHeader(bytes.NewReader(data)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzReadHeader(f *testing.F) {
	f.Add(withShape("(2, 3)"))
	for _, data := range refused {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		h, err := ReadHeader(bytes.NewReader(data))
		if err != nil && strings.ContainsFunc(err.Error(), unicode.IsControl) {
			t.Fatalf("a control character in %q", err)
		}
		if size, sizeErr := h.Size(); err == nil && (sizeErr != nil || size < 0 || h.Type.Size < 1) {
			t.Fatalf("accepted %+v", h)
		}
	})
}
