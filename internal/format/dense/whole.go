package dense

import (
	"errors"
	"fmt"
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
	if len(h.Shape) == 0 {
		h.Shape = []int{1}
	}
	stored, err := Read(f, h, budget)
	if err != nil {
		return array.Array{}, err
	}
	whole, overflows := array.New(spec), false
	for row := 0; row < h.Shape[0] && err == nil; row++ {
		err = stored.runs([]int{row}, func(at, n int, p []byte) {
			for i := range n {
				overflows = !h.Type.store(whole, row*stored.width+at+i, p[i*h.Type.Size:]) || overflows
			}
		})
	}
	if err == nil && overflows {
		err = fmt.Errorf("it holds a number above %d", int64(math.MaxInt64))
	}
	return whole, err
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
