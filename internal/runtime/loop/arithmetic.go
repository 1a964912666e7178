package loop

import (
	"fmt"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

type integer interface{ int32 | int64 | uint8 }

// Unary is kernels.Unary for any number. Integers have Neg, Abs, Square, Relu, Sign and Floor.
func Unary(s *kernels.Set, f kernels.UnaryOp, dst, x array.Array) {
	switch dst.DType {
	case array.Float32:
		kernels.Unary(s, f, elements[float32](dst), elements[float32](x))
	case array.Float64:
		kernels.Unary(s, f, elements[float64](dst), elements[float64](x))
	case array.Int32:
		unaryIntegers(f, elements[int32](dst), elements[int32](x))
	case array.Int64:
		unaryIntegers(f, elements[int64](dst), elements[int64](x))
	case array.Uint8:
		unaryIntegers(f, elements[uint8](dst), elements[uint8](x))
	default:
		array.Refuse(dst.DType)
	}
}

func unaryIntegers[T integer](f kernels.UnaryOp, dst, x []T) {
	for i, v := range x {
		switch {
		case f == kernels.Neg, f == kernels.Abs && v < 0:
			v = -v
		case f == kernels.Square:
			v *= v
		case f == kernels.Relu:
			v = max(v, 0)
		case f == kernels.Sign:
			v = T(bit(v > 0)) - T(bit(v < 0))
		}
		dst[i] = v
	}
}

// Binary is kernels.Binary for any number. Integers have Add, Sub, Mul, Maximum
// and Minimum, and wrap around.
func Binary(s *kernels.Set, f kernels.BinaryOp, dst, a, b array.Array) {
	switch dst.DType {
	case array.Float32:
		kernels.Binary(s, f, elements[float32](dst), elements[float32](a), elements[float32](b))
	case array.Float64:
		kernels.Binary(s, f, elements[float64](dst), elements[float64](a), elements[float64](b))
	case array.Int32:
		binaryIntegers(s, f, elements[int32](dst), elements[int32](a), elements[int32](b))
	case array.Int64:
		binaryIntegers(s, f, elements[int64](dst), elements[int64](a), elements[int64](b))
	case array.Uint8, array.Bool:
		binaryIntegers(s, f, elements[uint8](dst), elements[uint8](a), elements[uint8](b))
	default:
		array.Refuse(dst.DType)
	}
}

func binaryIntegers[T integer](_ *kernels.Set, f kernels.BinaryOp, dst, a, b []T) {
	sa, sb := step(a), step(b)
	for i := range dst {
		switch u, v := a[i&sa], b[i&sb]; f {
		case kernels.Add:
			dst[i] = u + v
		case kernels.Sub:
			dst[i] = u - v
		case kernels.Mul:
			dst[i] = u * v
		case kernels.Maximum:
			dst[i] = max(u, v)
		default:
			dst[i] = min(u, v)
		}
	}
}

// Divide divides the floats of x that are in the range of env by d, in place.
func Divide(env *op.Env, x array.Array, d int) {
	divisor := array.Run(op.Scratch(env, 8), x.DType, 1)
	Set(divisor, 0, float64(d))
	x = Part(env, x)
	Binary(env.Kernels, kernels.Div, x, x, divisor)
}

// Partial is a function of two integers that some second operands have no result for.
type Partial uint8

// The partial functions.
const (
	Quotient  Partial = iota // rounded down
	Remainder                // with the divisor's sign
	Power
	TruncatedQuotient  // rounded towards zero
	TruncatedRemainder // with the dividend's sign
)

// Check reports the first second operand that has no result.
func (p Partial) Check(b array.Array) error {
	return array.ByInteger(b.DType, checkPartial[int32], checkPartial[int64], checkPartial[uint8])(p, b)
}

func checkPartial[T integer](p Partial, b array.Array) error {
	for i, v := range elements[T](b) {
		if p == Power && v < 0 {
			return fmt.Errorf("%w: the integer exponent %d at position %d is negative", array.ErrValue, v, i)
		} else if p != Power && v == 0 {
			return fmt.Errorf("%w: integer division by zero, at position %d of the divisor", array.ErrValue, i)
		}
	}
	return nil
}

// Apply computes the function on operands that have passed Check.
func (p Partial) Apply(dst, a, b array.Array) {
	switch dst.DType {
	case array.Int32:
		partial(p, elements[int32](dst), elements[int32](a), elements[int32](b))
	case array.Int64:
		partial(p, elements[int64](dst), elements[int64](a), elements[int64](b))
	case array.Uint8:
		partial(p, elements[uint8](dst), elements[uint8](a), elements[uint8](b))
	default:
		array.Refuse(dst.DType)
	}
}

func partial[T integer](p Partial, dst, a, b []T) {
	sa, sb := step(a), step(b)
	for i := range dst {
		switch u, v := a[i&sa], b[i&sb]; p {
		case Quotient:
			dst[i], _ = divideDown(u, v)
		case Remainder:
			_, dst[i] = divideDown(u, v)
		case TruncatedQuotient:
			dst[i] = u / v
		case TruncatedRemainder:
			dst[i] = u % v
		default:
			dst[i] = power(u, v)
		}
	}
}

func divideDown[T integer](a, b T) (quotient, remainder T) {
	if r := a % b; r != 0 && (r < 0) != (b < 0) {
		return a/b - 1, r + b
	}
	return a / b, a % b
}

func power[T integer](base, exponent T) T {
	result := T(1)
	for ; exponent > 0; exponent, base = exponent/2, base*base {
		if exponent%2 == 1 {
			result *= base
		}
	}
	return result
}
