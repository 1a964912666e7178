package checkpoint

import (
	"fmt"
	"io"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/elements"
	"github.com/pdev/pdev/internal/format/safetensors"
	"github.com/pdev/pdev/internal/runtime/array"
)

// encode copies nothing. A divided variable is fetched in pieces as it is written.
func encode(name string, now *eager.Snapshot, v *eager.Variable) (safetensors.Tensor, error) {
	a, err := elements.Shared(now.Local(v))
	switch {
	case err != nil:
		return safetensors.Tensor{}, err
	case slices.Equal(a.Shape, v.Shape()):
		return safetensors.FromArray(name, a), nil
	}
	write := func(w io.Writer) error { return now.WriteElements(w, v) }
	return safetensors.Streamed(name, eager.Spec{DType: v.DType(), Shape: v.Shape()}, write), nil
}

// decode converts between float and stored dtypes. Any other dtype must be the file's.
func decode(t safetensors.Tensor, dtype eager.DType) *eager.Tensor {
	switch stored := t.DType.Array(); {
	case stored.IsStored() && (dtype.IsStored() || dtype.IsFloat()):
		file := eager.Borrow(array.In(t.Data, eager.Spec{DType: stored, Shape: t.Shape}))
		return eager.NewContext().Cast(file, dtype)
	case dtype == eager.Int32:
		return decodeAs(t, dtype, safetensors.Values[int32])
	case dtype == eager.Int64:
		return decodeAs(t, dtype, safetensors.Values[int64])
	case dtype == eager.Uint8:
		return decodeAs(t, dtype, safetensors.Values[uint8])
	case dtype == eager.Bool:
		return decodeAs(t, dtype, safetensors.Values[bool])
	case dtype == eager.Float32:
		return decodeAs(t, dtype, safetensors.Tensor.Float32)
	case t.DType == safetensors.F64:
		return decodeAs(t, dtype, safetensors.Values[float64])
	}
	return eager.NewContext().Cast(decodeAs(t, dtype, safetensors.Tensor.Float32), dtype)
}

func decodeAs[T eager.Element](
	t safetensors.Tensor, dtype eager.DType, read func(safetensors.Tensor) ([]T, error),
) *eager.Tensor {
	values, err := read(t)
	switch {
	case err != nil:
		return eager.Fail(fmt.Errorf("it holds %s, and the model %v", t.DType, dtype))
	case len(t.Shape) == 0:
		return eager.Scalar(values[0])
	}
	return eager.FromSlice(values, t.Shape...)
}
