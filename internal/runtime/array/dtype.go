// Package array is the bottom of the runtime: a block of row-major elements
// with a dtype and a shape, and the arithmetic of shapes.
package array

import "fmt"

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
}{Float32: {"float32", 4}, Float64: {"float64", 8}, Int32: {"int32", 4}, Int64: {"int64", 8}, Uint8: {"uint8", 1}, Bool: {"bool", 1}}

// String returns the name of the Go type.
func (d DType) String() string {
	if d.Size() == 0 {
		return fmt.Sprintf("dtype(%d)", uint8(d))
	}
	return dtypes[d].name
}

// Size returns the bytes in one element, or 0 if d is no dtype.
func (d DType) Size() int {
	if d > Bool {
		return 0
	}
	return dtypes[d].size
}

// IsFloat reports whether d is Float32 or Float64.
func (d DType) IsFloat() bool { return d == Float32 || d == Float64 }

// IsInteger reports whether d is Int32, Int64 or Uint8.
func (d DType) IsInteger() bool { return d == Int32 || d == Int64 || d == Uint8 }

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
