package eager

import (
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
)

// DType is the type of a tensor's elements. It has the methods String, Size (in
// bytes), IsFloat, IsInteger, IsStored and IsQuantized.
type DType = array.DType

// The dtypes.
const (
	Float32 = array.Float32
	Float64 = array.Float64
	Int32   = array.Int32
	Int64   = array.Int64
	Uint8   = array.Uint8
	Bool    = array.Bool
)

// The stored dtypes hold a weight that is not trained in less memory. Only three ops take them, and
// compute in float32: a product, as its right factor; Gather, along axis 0; and Cast, which also makes
// them. No derivative passes through such a tensor.
const (
	Float16  = array.Float16
	Bfloat16 = array.Bfloat16
	Qint8    = array.Qint8 // a matrix of 8 bits, with a scale for each row
	Qint4    = array.Qint4 // a matrix of 4 bits, with a scale for each 32 elements of a row
)

// Element is the Go type of a [DType].
type Element interface {
	float32 | float64 | int32 | int64 | uint8 | bool
}

// Spec describes a tensor without its elements:
//
//	struct {
//		DType DType
//		Shape []int // -1 for a size that is not known
//	}
//
// Its method Size counts the elements. A Shape that the library hands out in a
// Spec or a Buffer is shared, and must not be changed.
type Spec = array.Spec

// Buffer is memory with a [Spec], which it embeds. Ops compute on buffers and
// data sets fill them. [Data] gives the elements, which copies of a Buffer share.
type Buffer = array.Array

// NewBuffer returns a buffer of zeros.
func NewBuffer(spec Spec) (Buffer, error) {
	if err := array.CheckKnown(spec); err != nil {
		return Buffer{}, err
	}
	if err := array.Reserve(array.ByteSize(spec), "the buffer"); err != nil {
		return Buffer{}, err
	}
	return array.New(Spec{DType: spec.DType, Shape: slices.Clone(spec.Shape)}), nil
}

// BufferOf returns a buffer whose memory is data. With no shape it is a vector.
func BufferOf[T Element](data []T, shape ...int) (Buffer, error) {
	if len(shape) == 0 {
		return array.Of(data, []int{len(data)})
	}
	return array.Of(data, slices.Clone(shape))
}

// Data returns a buffer's elements in row-major order, or nil if T is not their type.
func Data[T Element](b Buffer) []T { return array.Data[T](b) }
