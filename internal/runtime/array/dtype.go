// Package array is the bottom of the runtime: a block of row-major elements
// with a dtype and a shape, and the arithmetic of shapes.
package array

import (
	"fmt"

	"github.com/pdev/pdev/internal/kernels"
)

// DType is the type of a tensor's elements.
type DType uint8

// The dtypes. The zero value is none of them.
const (
	Float32 DType = iota + 1
	Float64
	Int32
	Int64
	Uint8
	Bool
	// The rest are ways to store a weight, in the order of kernels.Format.
	Float16
	Bfloat16
	Qint8
	Qint4
)

// Element is the Go type of some DType.
type Element interface {
	float32 | float64 | int32 | int64 | uint8 | bool
}

// Number is an Element that has arithmetic.
type Number interface {
	float32 | float64 | int32 | int64 | uint8
}

var dtypes = [...]struct {
	name string
	size int
}{
	Float32: {"float32", 4}, Float64: {"float64", 8}, Int32: {"int32", 4}, Int64: {"int64", 8},
	Uint8: {"uint8", 1}, Bool: {"bool", 1},
	Float16: {"float16", 2}, Bfloat16: {"bfloat16", 2}, Qint8: {"qint8", 1}, Qint4: {"qint4", 1},
}

// String returns the name in lower case, which for an Element is that of the Go type.
func (d DType) String() string {
	if d.Size() == 0 {
		return fmt.Sprintf("dtype(%d)", uint8(d))
	}
	return dtypes[d].name
}

// Size returns the bytes in one element, or 0 if d is no dtype. For a quantized one it is 1,
// which is near enough only for a limit.
func (d DType) Size() int {
	if d > Qint4 {
		return 0
	}
	return dtypes[d].size
}

// IsFloat reports whether d is Float32 or Float64.
func (d DType) IsFloat() bool { return d == Float32 || d == Float64 }

// IsInteger reports whether d is Int32, Int64 or Uint8.
func (d DType) IsInteger() bool { return d == Int32 || d == Int64 || d == Uint8 }

// IsStored reports whether d is Float16, Bfloat16, Qint8 or Qint4.
func (d DType) IsStored() bool { return Float16 <= d && d <= Qint4 }

// IsQuantized reports whether d is Qint8 or Qint4. Such a tensor is a matrix in a layout of its own.
func (d DType) IsQuantized() bool { return d == Qint8 || d == Qint4 }

// Format returns the kernels' name for a stored dtype.
func Format(d DType) kernels.Format { return kernels.Format(d - Float16) }

// DTypeOf returns the dtype of the Go type T.
func DTypeOf[T Element]() DType {
	var zero T
	switch any(zero).(type) {
	case float32:
		return Float32
	case float64:
		return Float64
	case int32:
		return Int32
	case int64:
		return Int64
	case uint8:
		return Uint8
	}
	return Bool
}
