// Package rawbytes views slices of numbers as bytes and back, without copying.
//
// This is safe because the element types hold no pointers and accept every bit
// pattern, a view never reaches past the slice that it came from, and it keeps
// that slice's memory alive.
package rawbytes

import "unsafe"

// Number is the element types that can be viewed.
type Number interface {
	float32 | float64 | int32 | int64 | uint8
}

// Size returns the bytes in one T.
func Size[T Number]() int {
	var v T
	return int(unsafe.Sizeof(v))
}

// Of returns the memory of s.
func Of[T Number](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*Size[T]())
}

// As is the inverse of [Of]. The bytes must be aligned for T, as those from Of[T] are.
func As[T Number](b []byte) []T {
	if len(b) < Size[T]() {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/Size[T]())
}

// Overlap reports whether a and b have memory in common.
func Overlap(a, b []byte) bool {
	if len(a) == 0 || len(b) == 0 {
		return false
	}
	return uintptr(unsafe.Pointer(&a[0])) <= uintptr(unsafe.Pointer(&b[len(b)-1])) &&
		uintptr(unsafe.Pointer(&b[0])) <= uintptr(unsafe.Pointer(&a[len(a)-1]))
}
