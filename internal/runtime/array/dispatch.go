package array

import "fmt"

// These functions choose the instance of a generic function for a dtype. Inference has
// refused any other dtype, so one here is a bug, and they panic rather than compute with
// the wrong type. The runtime turns that into the op's error.

// ByFloat returns the choice for a float dtype.
func ByFloat[F any](d DType, ifFloat32, ifFloat64 F) F {
	if d == Float32 {
		return ifFloat32
	}
	if d != Float64 {
		Refuse(d)
	}
	return ifFloat64
}

// ByInteger returns the choice for an integer dtype.
func ByInteger[F any](d DType, ifInt32, ifInt64, ifUint8 F) F {
	if !d.IsInteger() {
		Refuse(d)
	}
	return [...]F{ifInt32, ifInt64, ifUint8}[d-Int32]
}

// ByNumber returns the choice for a dtype that has arithmetic.
func ByNumber[F any](d DType, ifFloat32, ifFloat64, ifInt32, ifInt64, ifUint8 F) F {
	if d.IsFloat() {
		return ByFloat(d, ifFloat32, ifFloat64)
	}
	return ByInteger(d, ifInt32, ifInt64, ifUint8)
}

// Refuse is the default case of a switch on a dtype.
func Refuse(d DType) { panic(fmt.Errorf("%w: there is no code for %v", ErrDType, d)) }
