package safetensors

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"

	"github.com/pdev/pdev/internal/format"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/runtime/array"
)

// DType is an element type, as a header spells it.
type DType string

// The dtypes that pdev computes with or converts. A file may hold any other
// dtype of the specification, whose bytes can still be read.
const (
	Bool DType = "BOOL"
	U8   DType = "U8"
	I8   DType = "I8"
	U16  DType = "U16"
	I16  DType = "I16"
	U32  DType = "U32"
	I32  DType = "I32"
	U64  DType = "U64"
	I64  DType = "I64"
	F16  DType = "F16"
	BF16 DType = "BF16"
	F32  DType = "F32"
	F64  DType = "F64"
)

// Bits returns the size of an element, or 0 for an unknown dtype.
func (d DType) Bits() int {
	switch d {
	case "F4":
		return 4
	case "F6_E2M3", "F6_E3M2":
		return 6
	case Bool, U8, I8, "F8_E5M2", "F8_E4M3", "F8_E8M0", "F8_E5M2FNUZ", "F8_E4M3FNUZ":
		return 8
	case U16, I16, F16, BF16:
		return 16
	case U32, I32, F32:
		return 32
	case U64, I64, F64, "C64":
		return 64
	}
	return 0
}

// byteSize returns the bytes that a tensor of this dtype and shape takes.
func (d DType) byteSize(shape []int) (int64, error) {
	bits := int64(d.Bits())
	if bits == 0 {
		return 0, fmt.Errorf("unknown dtype %s", message.Quote(string(d)))
	}
	count, err := format.Elements(shape)
	if err != nil {
		return 0, err
	}
	n := int64(count)
	if n%8*bits%8 != 0 {
		return 0, fmt.Errorf("%d elements of %s do not fill whole bytes", n, d)
	}
	return n/8*bits + n%8*bits/8, nil
}

// Element is a Go type that has a dtype.
type Element interface {
	bool | uint8 | int8 | uint16 | int16 | uint32 | int32 | uint64 | int64 | float32 | float64
}

func dtypeOf[T Element]() DType {
	switch any(*new(T)).(type) {
	case bool:
		return Bool
	case uint8:
		return U8
	case int8:
		return I8
	case uint16:
		return U16
	case int16:
		return I16
	case uint32:
		return U32
	case int32:
		return I32
	case uint64:
		return U64
	case int64:
		return I64
	case float32:
		return F32
	}
	return F64
}

// Tensor is a named tensor with its elements as little-endian bytes.
type Tensor struct {
	Name  string
	DType DType
	Shape []int
	Data  []byte

	holder array.Array           // keeps Data mapped
	write  func(io.Writer) error // if set, it takes the place of Data
}

// New returns a tensor that holds a copy of values. An empty shape is a scalar.
func New[T Element](name string, values []T, shape []int) Tensor {
	data, _ := binary.Append(nil, binary.LittleEndian, values) // cannot fail for an Element
	return Tensor{Name: name, DType: dtypeOf[T](), Shape: shape, Data: data}
}

// Values returns a copy of the elements of t, whose dtype must be that of T.
func Values[T Element](t Tensor) ([]T, error) {
	if want := dtypeOf[T](); t.DType != want {
		return nil, fmt.Errorf("tensor %s is %s, not %s", message.Quote(t.Name), t.DType, want)
	}
	values := make([]T, len(t.Data)/(t.DType.Bits()/8))
	_, err := binary.Decode(t.Data, binary.LittleEndian, values)
	return values, err
}

// Float32 returns the elements of an F32, F64, F16 or BF16 tensor as float32.
func (t Tensor) Float32() ([]float32, error) {
	switch t.DType {
	case F32:
		return Values[float32](t)
	case F64:
		values := make([]float32, len(t.Data)/8)
		for i := range values {
			v := math.Float64frombits(binary.LittleEndian.Uint64(t.Data[8*i:]))
			values[i] = float32(v)
			if math.IsInf(float64(values[i]), 0) && !math.IsInf(v, 0) {
				return nil, fmt.Errorf("tensor %s holds %g, which is too large for float32", message.Quote(t.Name), v)
			}
		}
		return values, nil
	case F16, BF16:
		convert := format.Float16
		if t.DType == BF16 {
			convert = format.BFloat16
		}
		values := make([]float32, len(t.Data)/2)
		for i := range values {
			values[i] = convert(binary.LittleEndian.Uint16(t.Data[2*i:]))
		}
		return values, nil
	}
	return nil, fmt.Errorf("tensor %s is %s, not F32, F64, F16 or BF16", message.Quote(t.Name), t.DType)
}
