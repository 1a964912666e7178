package dense

import (
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/runtime/array"
)

// DType returns the smallest dtype that holds the type's numbers, or 0 for text.
func (t Type) DType() array.DType {
	switch {
	case t.IsText():
		return 0
	case t.Kind == Bool:
		return array.Bool
	case t.IsByte():
		return array.Uint8
	case t.Kind == Float && t.Size <= 4:
		return array.Float32
	case t.Kind == Float:
		return array.Float64
	case t.Size < 4 || t.Size == 4 && t.Kind == Int:
		return array.Int32
	}
	return array.Int64
}

// ReadWhole returns the array whose elements are the rest of f, unscaled and in memory.
// Unlike [Read], it takes any shape.
func ReadWhole(f *source.File, h Header, budget *source.Budget) (array.Array, error) {
	spec := array.Spec{DType: h.Type.DType(), Shape: h.Shape}
	if spec.DType == 0 {
		return array.Array{}, errors.New("it holds text, and not numbers")
	}
	size, err := h.Size()
	if err == nil {
		err = budget.Take(int64(spec.Size()), int64(spec.DType.Size()))
	}
	if err != nil {
		return array.Array{}, err
	}
	if size == 0 {
		return array.New(spec), nil
	}
	var whole array.Array
	overflows := false
	put := func(at, n int, p []byte) {
		for i := range n {
			overflows = !h.Type.store(whole, at+i, p[i*h.Type.Size:]) || overflows
		}
	}
	if f.Seekable() && !h.Fortran { // which is read and not mapped, so that it is not held twice
		if err := f.Expect(size); err != nil {
			return array.Array{}, err
		}
		whole = array.New(spec)
		err = readRuns(f, spec.Size(), h.Type.Size, put)
	} else {
		if len(h.Shape) == 0 {
			h.Shape = []int{1}
		}
		var stored *Array
		if stored, err = Read(f, h, budget); err != nil {
			return array.Array{}, err
		}
		whole = array.New(spec)
		for row := 0; row < h.Shape[0] && err == nil; row++ {
			err = stored.runs([]int{row}, func(at, n int, p []byte) { put(row*stored.width+at, n, p) })
		}
	}
	if err == nil && overflows {
		err = fmt.Errorf("it holds a number above %d", int64(math.MaxInt64))
	}
	return whole, err
}

// readRuns reads so many elements of a size, and calls use with runs of n, of which the first is element at.
func readRuns(r io.Reader, count, size int, use func(at, n int, p []byte)) error {
	const longest = 8 << 10
	buffer := make([]byte, min(count, longest)*size)
	for at := 0; at < count; at += longest {
		n := min(count-at, longest)
		if _, err := io.ReadFull(r, buffer[:n*size]); err != nil {
			return err
		}
		use(at, n, buffer)
	}
	return nil
}

// store makes the first element of p element i of dst, and reports whether it fits.
func (t Type) store(dst array.Array, i int, p []byte) bool {
	switch dst.DType {
	case array.Float32:
		array.Data[float32](dst)[i] = float32(t.number(p))
	case array.Float64:
		array.Data[float64](dst)[i] = t.number(p)
	case array.Int32:
		array.Data[int32](dst)[i] = int32(t.number(p))
	case array.Int64:
		array.Data[int64](dst)[i] = int64(t.bits(p)) // a float64 would round
		return t.Kind == Int || t.bits(p) <= math.MaxInt64
	case array.Uint8:
		array.Data[uint8](dst)[i] = p[0]
	case array.Bool:
		array.Data[bool](dst)[i] = p[0] != 0
	}
	return true
}
