package eager

import (
	"fmt"
	"reflect"

	"gonum.org/v1/gonum/mat"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
)

// FromMatrix returns a shared float64 tensor of rank 2 with a copy of m, which may
// be any gonum matrix, such as a transposed, sliced or triangular one.
func FromMatrix(m mat.Matrix) *Tensor {
	b, err := copyMatrix(m)
	if err != nil {
		return Fail(fmt.Errorf("FromMatrix: %w", err))
	}
	return newTensor(layout.Shared(b))
}

// FromVector is [FromMatrix] for a row or column vector, with a result of rank 1.
func FromVector(v mat.Vector) *Tensor {
	b, err := copyMatrix(v)
	if err != nil {
		return Fail(fmt.Errorf("FromVector: %w", err))
	}
	b.Shape = []int{b.Size()}
	return newTensor(layout.Shared(b))
}

func copyMatrix(m mat.Matrix) (Buffer, error) {
	if v := reflect.ValueOf(m); m == nil || v.Kind() == reflect.Pointer && v.IsNil() {
		return Buffer{}, fmt.Errorf("%w: the argument is nil", ErrValue)
	}
	rows, cols := m.Dims()
	b, err := NewBuffer(Spec{DType: Float64, Shape: []int{rows, cols}})
	if err == nil && b.Size() > 0 {
		mat.NewDense(rows, cols, Data[float64](b)).Copy(m)
	}
	return b, err
}

// ToMatrix returns a copy of a float tensor of rank 2. As with [ToSlice], it must
// not be parallel. It must not be empty either, since gonum has no such shapes.
func ToMatrix(t *Tensor) (*mat.Dense, error) {
	data, err := toGonum(t, 2)
	if err != nil {
		return nil, fmt.Errorf("ToMatrix: %w", err)
	}
	shape := t.Shape()
	return mat.NewDense(shape[0], shape[1], data), nil
}

// ToVector is [ToMatrix] for a tensor of rank 1.
func ToVector(t *Tensor) (*mat.VecDense, error) {
	data, err := toGonum(t, 1)
	if err != nil {
		return nil, fmt.Errorf("ToVector: %w", err)
	}
	return mat.NewVecDense(len(data), data), nil
}

func toGonum(t *Tensor, rank int) ([]float64, error) {
	b, err := t.buffer()
	switch {
	case err != nil:
		return nil, err
	case len(b.Shape) != rank || b.Size() == 0:
		return nil, fmt.Errorf("%w: it takes a tensor of rank %d that is not empty, not %v", ErrShape, rank, b.Spec)
	case !b.DType.IsFloat():
		return nil, floatTypes.check(b.DType)
	}
	data := make([]float64, b.Size())
	for i := range data {
		data[i] = array.Float(b, i)
	}
	return data, nil
}
