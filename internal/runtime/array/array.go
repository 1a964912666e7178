package array

import (
	"fmt"
	"math/bits"
	"runtime"
	"unsafe"

	"github.com/pdev/pdev/internal/kernels"
)

// This file holds all of the runtime's pointer arithmetic. It is safe because
// data always points into a pointer-free Go allocation, or a mapping that the array keeps alive,
// that has as many bytes after it as the array says: each constructor checks that, and an empty
// array has no pointer at all, so none points past the end of its allocation.

// Array is a Spec with its elements. Copying one does not copy the elements.
type Array struct {
	Spec
	data   unsafe.Pointer
	bytes  int   // behind data; 0 in an array that is only described
	sealed *seal // set if the memory is never written
}

// New returns an array of zeros. The spec has passed CheckKnown.
func New(s Spec) Array { return In(Alloc(ByteSize(s)), s) }

// Alloc returns zeroed memory that is aligned for every dtype and, from a cache
// line up, to a cache line, as Go's size classes are for such multiples.
func Alloc(bytes int) []byte {
	if bytes > CacheLine {
		watchSmall(bytes)
		memory := make([]byte, AlignUp(bytes))[:bytes]
		adviseHugePages(memory)
		return memory
	}
	return BytesOf(make([]uint64, (bytes+7)/8))[:bytes]
}

// CacheLine is the alignment that keeps vectors and workers off each other's lines.
const CacheLine = 64

// AlignUp rounds bytes up to whole cache lines.
func AlignUp(bytes int) int { return (bytes + CacheLine - 1) &^ (CacheLine - 1) }

// ByteSize returns the bytes in a tensor of known shape.
func ByteSize(s Spec) int {
	if s.DType.IsQuantized() && len(s.Shape) == 2 && s.Size() > 0 {
		return Format(s.DType).Bytes(s.Shape[0], s.Shape[1])
	}
	return s.Size() * s.DType.Size()
}

// In returns the array of spec s at the start of memory, which is aligned for it.
func In(memory []byte, s Spec) Array {
	bytes := ByteSize(s)
	if bytes == 0 {
		return Array{Spec: s}
	}
	_ = memory[:bytes:len(memory)] // which reads nothing, since a weight's rows may still be arriving
	return Array{s, unsafe.Pointer(unsafe.SliceData(memory)), bytes, nil}
}

// Of returns an array that shares data, which must fill the shape.
func Of[T Element](data []T, shape []int) (Array, error) {
	s := Spec{DTypeOf[T](), shape}
	if err := CheckKnown(s); err != nil {
		return Array{}, err
	}
	if s.Size() != len(data) {
		return Array{}, fmt.Errorf("%w: %d elements do not fill the shape %v", ErrShape, len(data), shape)
	}
	return In(BytesOf(data), s), nil
}

// BytesOf returns the memory of a slice.
func BytesOf[T Element | uint32 | uint64](data []T) []byte {
	var zero T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(data))), len(data)*int(unsafe.Sizeof(zero)))
}

// Data returns the elements, or nil if T is not their type.
func Data[T Element](a Array) []T {
	if a.DType != DTypeOf[T]() {
		return nil
	}
	return SliceOf[T](Bytes(a))
}

// Bytes returns the memory of the elements.
func Bytes(a Array) []byte { return unsafe.Slice((*byte)(a.data), a.bytes) }

// Len returns how many elements the array holds.
func Len(a Array) int { return a.bytes >> (bits.TrailingZeros(uint(a.DType.Size())) & 7) }

// Address identifies the array's memory, for comparisons only.
func Address(a Array) uintptr { return uintptr(a.data) }

// View returns the array of spec s that starts at an element of a.
func View(a Array, offset int, s Spec) Array {
	view := In(Bytes(a)[offset*a.DType.Size():], s)
	view.sealed = a.sealed
	return view
}

// Flat returns elements lo to hi-1, with no shape, for elementwise kernels.
func Flat(a Array, lo, hi int) Array {
	if lo == hi {
		return Array{Spec: Spec{DType: a.DType}}
	}
	_ = Bytes(a)[lo*a.DType.Size() : hi*a.DType.Size()]
	return Array{Spec{DType: a.DType}, unsafe.Add(a.data, lo*a.DType.Size()), (hi - lo) * a.DType.Size(), a.sealed}
}

// Clone returns a copy of a with memory of its own.
func Clone(a Array) Array {
	if a.bytes == 0 {
		return a
	}
	clone := New(a.Spec)
	copy(Bytes(clone), Bytes(a))
	runtime.KeepAlive(a.sealed)
	return clone
}

// SliceOf returns memory, which is aligned for T, as whole elements.
func SliceOf[T Element | uint16 | uint32 | uint64](memory []byte) []T {
	var zero T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(memory))), len(memory)/int(unsafe.Sizeof(zero)))
}

// SizeOf returns the bytes in one T.
func SizeOf[T Element | uint32 | uint64]() int {
	var zero T
	return int(unsafe.Sizeof(zero))
}

// Overlap reports whether a and b have memory in common.
func Overlap(a, b []byte) bool {
	return len(a) > 0 && len(b) > 0 && (Within(Start(a), b) || Within(Start(b), a))
}

// Start returns the Address at which memory begins.
func Start(memory []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(memory))) }

// Within reports whether an Address lies in memory.
func Within(address uintptr, memory []byte) bool { return address-Start(memory) < uintptr(len(memory)) }

// Float returns element i, of any dtype that is not quantized, as a float64.
func Float(a Array, i int) float64 {
	switch a.DType {
	case Float32:
		return float64(Data[float32](a)[i])
	case Float64:
		return Data[float64](a)[i]
	case Int32:
		return float64(Data[int32](a)[i])
	case Int64:
		return float64(Data[int64](a)[i])
	case Float16, Bfloat16:
		return float64(kernels.Half(Bytes(a)[2*i:], Format(a.DType)))
	}
	return float64(Bytes(a)[i])
}

// Stored returns an array of a stored dtype as a matrix, with a row for each index of its first axis.
func Stored(a Array) kernels.Stored {
	return kernels.Stored{Data: Bytes(a), Format: Format(a.DType), Rows: a.Shape[0], Cols: Size(a.Shape[1:])}
}

// Run returns n > 0 elements at the start of aligned memory, with no shape, as Flat does.
func Run(memory []byte, dtype DType, n int) Array {
	memory = memory[:n*dtype.Size()]
	return Array{Spec{DType: dtype}, unsafe.Pointer(&memory[0]), len(memory), nil}
}

// SetLike makes a an array on memory, with the spec of like, which is not empty.
func SetLike(a, like *Array, memory []byte) {
	a.DType, a.Shape, a.data, a.bytes = like.DType, like.Shape, unsafe.Pointer(&memory[0]), len(memory[:like.bytes])
}

// Poison fills memory with NaNs, or with indices of -1, for tests that it is not read.
func Poison(memory []byte) {
	for done := copy(memory, []byte{0xff}); done < len(memory); done *= 2 {
		copy(memory[done:], memory[:done])
	}
}

// Floats is Data for code that knows the dtype to be a float. It is inlined, which shows on small tensors.
func Floats[T float32 | float64](a *Array) []T {
	var zero T
	if a.DType != Float32+DType(unsafe.Sizeof(zero)/8) { // Float64 follows Float32
		return nil
	}
	return unsafe.Slice((*T)(a.data), uintptr(a.bytes)/unsafe.Sizeof(zero))
}
