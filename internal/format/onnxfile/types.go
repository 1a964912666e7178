package onnxfile

import (
	"encoding/binary"
	"math"
	"strconv"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
)

// Type is an element type.
type Type int64

// The types that are narrower than the dtype which stands for them, and that of bytes.
const (
	Uint8    Type = 2
	Int8     Type = 3
	Uint16   Type = 4
	Int16    Type = 5
	Float16  Type = 10
	Bfloat16 Type = 16
	Uint4    Type = 21
	Int4     Type = 22
	Uint2    Type = 25
	Int2     Type = 26
)

var dtypes = map[Type]array.DType{
	1: array.Float32, Uint8: array.Uint8, 6: array.Int32, 7: array.Int64, 9: array.Bool, 11: array.Float64,
}

var narrowBits = map[Type]int{
	Float16: 16, Bfloat16: 16, Uint16: 16, Int16: 16, Int8: 8, Uint4: 4, Int4: 4, Uint2: 2, Int2: 2,
}

// DType returns the dtype that stands for the type, or 0 if there is none. For a narrow one it is Float32 or Int32.
func (t Type) DType() array.DType {
	switch {
	case t.IsHalf():
		return array.Float32
	case t.IsNarrow():
		return array.Int32
	}
	return dtypes[t]
}

// Held returns the dtype that a [Tensor] is read as. An integer of up to 8 bits takes a byte, and has
// [Type.Offset] added.
func (t Type) Held() array.DType {
	if t.IsNarrow() && t.Bits() <= 8 {
		return array.Uint8
	}
	return t.DType()
}

// IsHalf reports float16 and bfloat16.
func (t Type) IsHalf() bool { return t == Float16 || t == Bfloat16 }

// IsNarrow reports a type that has fewer bits than its dtype.
func (t Type) IsNarrow() bool { return narrowBits[t] > 0 }

// Bits returns the size of an element in a file, or 0 if the type has no dtype.
func (t Type) Bits() int {
	if t.IsNarrow() {
		return narrowBits[t]
	}
	return 8 * dtypes[t].Size()
}

// Offset returns minus the least value of a narrow integer type, and 0 for any other.
func (t Type) Offset() int {
	if t == Int2 || t == Int4 || t == Int8 || t == Int16 {
		return 1 << (t.Bits() - 1)
	}
	return 0
}

// Stored returns the dtype that stores weights as a half type does.
func (t Type) Stored() array.DType {
	if t == Bfloat16 {
		return array.Bfloat16
	}
	return array.Float16
}

// bytes returns the size of so many elements in a file.
func (t Type) bytes(elements int) int64 {
	if bits := t.Bits(); bits > 0 && bits < 8 {
		return (int64(elements) + int64(8/bits) - 1) / int64(8/bits)
	}
	return int64(elements) * int64(t.Bits()/8)
}

// TypeOf returns the type of a dtype.
func TypeOf(dtype array.DType) Type {
	for t, d := range dtypes {
		if d == dtype {
			return t
		}
	}
	return 0
}

func (t Type) String() string {
	names := [...]string{
		"undefined", "float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "string", "bool", "float16",
		"float64", "uint32", "uint64", "complex64", "complex128", "bfloat16", "float8e4m3fn", "float8e4m3fnuz",
		"float8e5m2", "float8e5m2fnuz", "uint4", "int4", "float4e2m1", "float8e8m0", "uint2", "int2",
	}
	if t >= 0 && int(t) < len(names) {
		return names[t]
	}
	return "number " + strconv.FormatInt(int64(t), 10)
}

// widen fills dst from the elements of a narrow type as a file has them. They may be the last bytes of dst,
// since no element overwrites a later one's.
func (t Type) widen(dst array.Array, raw []byte) {
	bits, offset := t.Bits(), t.Offset()
	switch dst.DType {
	case array.Float32:
		floats, format := array.Data[float32](dst), array.Format(t.Stored())
		for i := range floats {
			floats[i] = kernels.Half(raw[2*i:], format)
		}
	case array.Int32:
		integers := array.Data[int32](dst)
		for i := range integers {
			integers[i] = int32((int(binary.LittleEndian.Uint16(raw[2*i:])) ^ offset) - offset)
		}
	default:
		held, mask := array.Bytes(dst), byte(1<<bits-1)
		for i := range held {
			held[i] = raw[i*bits>>3]>>(i*bits&7)&mask ^ byte(offset)
		}
	}
}

// narrow undoes widen. It reports false if a finite float is too large for the type.
func (t Type) narrow(x array.Array) (raw []byte, fits bool) {
	raw, bits := make([]byte, t.bytes(x.Size())), t.Bits()
	switch x.DType {
	case array.Float32:
		format := array.Format(t.Stored())
		kernels.ToHalves(raw, array.Data[float32](x), format)
		for i, v := range array.Data[float32](x) {
			if math.IsInf(float64(kernels.Half(raw[2*i:], format)), 0) && !math.IsInf(float64(v), 0) {
				return nil, false
			}
		}
	case array.Int32:
		for i, v := range array.Data[int32](x) {
			binary.LittleEndian.PutUint16(raw[2*i:], uint16(v))
		}
	default:
		for i, v := range array.Bytes(x) {
			raw[i*bits>>3] |= (v ^ byte(t.Offset())) << (i * bits & 7)
		}
	}
	return raw, true
}
