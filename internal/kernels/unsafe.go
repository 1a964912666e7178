package kernels

import "unsafe"

// Float has exactly two types and they differ in size, so the size of T says
// which it is, and each cast below is from a type to itself. The compiler drops
// the other branch, which a type switch would keep.

func sizeOf[T Float]() int { return int(unsafe.Sizeof(T(0))) }

func tableOf[T Float](s *Set) *table[T] {
	if unsafe.Sizeof(T(0)) == 4 {
		return (*table[T])(unsafe.Pointer(&s.f32))
	}
	return (*table[T])(unsafe.Pointer(&s.f64))
}

func scratchOf[T Float](w *Workspace) *scratch[T] {
	p := (**scratch[T])(unsafe.Pointer(&w.f64))
	if unsafe.Sizeof(T(0)) == 4 {
		p = (**scratch[T])(unsafe.Pointer(&w.f32))
	}
	if *p == nil {
		*p = new(scratch[T])
	}
	return *p
}

// address is for alignment and identity only; it never becomes a pointer again.
func address[T Float | byte](x []T) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(x))) }

// bytesOf views bools as the bytes 0 and 1, which is how Go stores them.
func bytesOf(x []bool) []uint8 {
	return unsafe.Slice((*uint8)(unsafe.Pointer(unsafe.SliceData(x))), len(x))
}

// bytesOfFloats views scratch memory as bytes.
func bytesOfFloats[T Float](x []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(x))), len(x)*sizeOf[T]())
}

// onStack hides x from escape analysis, so that it can be given to a routine of a table and
// stay on the stack. That is safe because no routine keeps a slice, and the result is a
// pointer again before any call at which the stack could move.
func onStack[T Float](x []T) []T {
	at := uintptr(unsafe.Pointer(unsafe.SliceData(x)))
	return unsafe.Slice(*(**T)(unsafe.Pointer(&at)), len(x))
}
