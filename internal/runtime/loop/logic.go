package loop

import (
	"encoding/binary"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Relation is a function of two elements whose result is a bool.
type Relation uint8

// The relations. The last three are for bools alone.
const (
	Equal Relation = iota
	NotEqual
	Less
	LessEqual
	Greater
	GreaterEqual
	And
	Or
	Xor
)

// bit compiles to no branch, which data would make unpredictable.
func bit(b bool) uint8 {
	if b {
		return 1
	}
	return 0
}

// Compare stores whether the relation holds between the elements of a and b.
func Compare(r Relation, dst, a, b array.Array) {
	switch to := array.Bytes(dst); a.DType {
	case array.Float32:
		compare(r, to, elements[float32](a), elements[float32](b))
	case array.Float64:
		compare(r, to, elements[float64](a), elements[float64](b))
	case array.Int32:
		compare(r, to, elements[int32](a), elements[int32](b))
	case array.Int64:
		compare(r, to, elements[int64](a), elements[int64](b))
	case array.Uint8, array.Bool:
		x, y := array.Bytes(a), array.Bytes(b)
		done := 0
		if r >= And {
			done = combineWords(r, to, x, y)
		}
		compare(r, to[done:], x[done&step(x):], y[done&step(y):])
	default:
		array.Refuse(a.DType)
	}
}

// combineWords combines bools eight at a time, and returns how many that covers.
func combineWords(r Relation, dst, a, b []uint8) (done int) {
	both, one := -uint64(bit(r != Xor)), -uint64(bit(r != And)) // what is true if both are, and if one is
	var single [8]uint8
	if len(a) == 1 {
		a, b = b, a
	}
	along := step(b)
	if along == 0 {
		b = binary.NativeEndian.AppendUint64(single[:0], uint64(b[0])*0x0101010101010101)
	}
	for ; done+8 <= len(dst); done += 8 {
		u, v := binary.NativeEndian.Uint64(a[done:done+8]), binary.NativeEndian.Uint64(b[done&along:][:8])
		binary.NativeEndian.PutUint64(dst[done:done+8], u&v&both|(u^v)&one)
	}
	return done
}

// MapCompare is Map of Compare.
func MapCompare(env *op.Env, r Relation, in []array.Array, out array.Array) {
	Map(env, in, out, func(dst array.Array, x Operands) {
		if x[0].DType != array.Float32 {
			Compare(r, dst, x[0], x[1])
			return
		}
		a, b := elements[float32](x[0]), elements[float32](x[1])
		if r == Greater || r == GreaterEqual {
			a, b = b, a
		}
		kernel := [...]kernels.Relation{
			kernels.Equal, kernels.NotEqual, kernels.Less, kernels.LessEqual, kernels.Less, kernels.LessEqual,
		}[r]
		kernels.Compare(env.Kernels, kernel, array.Bytes(dst), a, b)
	})
}

func compare[T array.Number](r Relation, dst []uint8, a, b []T) {
	if r == Greater || r == GreaterEqual {
		a, b = b, a
	}
	sa, sb := step(a), step(b)
	switch r {
	case Equal:
		for i := range dst {
			dst[i] = bit(a[i&sa] == b[i&sb])
		}
	case NotEqual, Xor:
		for i := range dst {
			dst[i] = bit(a[i&sa] != b[i&sb])
		}
	case Less, Greater:
		for i := range dst {
			dst[i] = bit(a[i&sa] < b[i&sb])
		}
	case LessEqual, GreaterEqual:
		for i := range dst {
			dst[i] = bit(a[i&sa] <= b[i&sb])
		}
	case And:
		for i := range dst {
			dst[i] = bit(a[i&sa]*b[i&sb] != 0)
		}
	case Or:
		for i := range dst {
			dst[i] = bit(a[i&sa]+b[i&sb] != 0)
		}
	}
}

// Not negates bools.
func Not(dst, x array.Array) {
	to := array.Bytes(dst)
	for i, v := range array.Bytes(x) {
		to[i] = bit(v == 0)
	}
}

// IsFinite stores whether each element is neither infinite nor NaN.
func IsFinite(dst, x array.Array) {
	switch to := array.Bytes(dst); x.DType {
	case array.Float32:
		isFinite(to, elements[float32](x))
	case array.Float64:
		isFinite(to, elements[float64](x))
	case array.Int32, array.Int64, array.Uint8, array.Bool:
		to[0] = 1
		repeat(to, 1)
	default:
		array.Refuse(x.DType)
	}
}

func isFinite[T kernels.Float](dst []uint8, x []T) {
	for i, v := range x {
		dst[i] = bit(v*0 == 0)
	}
}

// MapWhere takes each element from the second input where the first is true, and else from the third.
func MapWhere(env *op.Env, in []array.Array, out array.Array) {
	Map(env, in, out, func(dst array.Array, x Operands) {
		switch cond := array.Bytes(x[0]); {
		case len(cond) == 1:
			repeat(array.Bytes(dst), copy(array.Bytes(dst), array.Bytes(x[2-bit(cond[0] != 0)])))
		case dst.DType.Size() == 4:
			kernels.Where(env.Kernels, elements[float32](dst), cond, elements[float32](x[1]), elements[float32](x[2]))
		case dst.DType.Size() == 8:
			where(elements[uint64](dst), cond, elements[uint64](x[1]), elements[uint64](x[2]))
		default:
			where(array.Bytes(dst), cond, array.Bytes(x[1]), array.Bytes(x[2]))
		}
	})
}

func where[T uint8 | uint64](dst []T, cond []uint8, a, b []T) {
	sa, sb := step(a), step(b)
	for i := range dst {
		mask := -T(bit(cond[i] != 0))
		dst[i] = a[i&sa]&mask | b[i&sb]&^mask
	}
}
