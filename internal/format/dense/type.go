package dense

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"strings"

	"github.com/pdev/pdev/internal/format"
)

// Kind is a family of element types, by NumPy's letter for it.
type Kind byte

// The kinds of element.
const (
	Bool    Kind = 'b'
	Int     Kind = 'i'
	Uint    Kind = 'u'
	Float   Kind = 'f'
	Bytes   Kind = 'S' // text, padded with zeros
	Unicode Kind = 'U' // text in UTF-32, padded with zeros
)

// Type is how an element is stored.
type Type struct {
	Kind      Kind
	Size      int // in bytes
	BigEndian bool
}

// IsText reports whether elements are strings.
func (t Type) IsText() bool { return t.Kind == Bytes || t.Kind == Unicode }

// IsByte reports whether elements are uint8.
func (t Type) IsByte() bool { return t.Kind == Uint && t.Size == 1 }

// String returns the type's name, such as float32.
func (t Type) String() string {
	switch t.Kind {
	case Bool:
		return "bool"
	case Int:
		return fmt.Sprint("int", 8*t.Size)
	case Uint:
		return fmt.Sprint("uint", 8*t.Size)
	case Float:
		return fmt.Sprint("float", 8*t.Size)
	}
	return "text"
}

// bits returns the first element of p, in the machine's byte order.
func (t Type) bits(p []byte) uint64 {
	switch {
	case t.Size == 1:
		return uint64(p[0])
	case t.Size == 2 && t.BigEndian:
		return uint64(binary.BigEndian.Uint16(p))
	case t.Size == 2:
		return uint64(binary.LittleEndian.Uint16(p))
	case t.Size == 4 && t.BigEndian:
		return uint64(binary.BigEndian.Uint32(p))
	case t.Size == 4:
		return uint64(binary.LittleEndian.Uint32(p))
	case t.BigEndian:
		return binary.BigEndian.Uint64(p)
	}
	return binary.LittleEndian.Uint64(p)
}

// number returns the first element of p.
func (t Type) number(p []byte) float64 {
	bits := t.bits(p)
	switch {
	case t.Kind == Bool:
		return float64(min(bits, 1))
	case t.Kind == Uint:
		return float64(bits)
	case t.Kind == Int:
		unused := 64 - 8*t.Size
		return float64(int64(bits<<unused) >> unused)
	case t.Size == 2:
		return float64(format.Float16(uint16(bits)))
	case t.Size == 4:
		return float64(math.Float32frombits(uint32(bits)))
	}
	return math.Float64frombits(bits)
}

// text returns the element p.
func (t Type) text(p []byte) string {
	if t.Kind == Bytes {
		return string(bytes.TrimRight(p, "\x00"))
	}
	var b strings.Builder
	for unit := (Type{Size: 4, BigEndian: t.BigEndian}); len(p) >= 4; p = p[4:] {
		b.WriteRune(rune(unit.bits(p)))
	}
	return strings.TrimRight(b.String(), "\x00")
}
