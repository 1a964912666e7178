// Package elements copies between tensors and buffers whose dtype is not known beforehand.
package elements

import "github.com/pdev/pdev/eager"

// Of returns a copy of a tensor's elements.
func Of(t *eager.Tensor) (eager.Buffer, error) {
	switch t.DType() {
	case eager.Float64:
		return of[float64](t)
	case eager.Int32:
		return of[int32](t)
	case eager.Int64:
		return of[int64](t)
	case eager.Uint8:
		return of[uint8](t)
	case eager.Bool:
		return of[bool](t)
	}
	return of[float32](t) // which reports a tensor that has failed
}

func of[T eager.Element](t *eager.Tensor) (eager.Buffer, error) {
	data, err := eager.ToSlice[T](t)
	if err != nil {
		return eager.Buffer{}, err
	}
	b, err := eager.BufferOf(data)
	b.Shape = t.Shape()
	return b, err
}

// Tensor returns a tensor with a copy of b. Unlike a borrowed one, a trace can keep it.
func Tensor(b eager.Buffer) *eager.Tensor {
	return eager.NewContext().Read(eager.NewVariable("", eager.Borrow(b)))
}
