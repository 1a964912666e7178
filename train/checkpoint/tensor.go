package checkpoint

import (
	"fmt"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/safetensors"
)

func encode(name string, t *eager.Tensor) (safetensors.Tensor, error) {
	switch t.DType() {
	case eager.Float32:
		return encodeAs[float32](name, t)
	case eager.Float64:
		return encodeAs[float64](name, t)
	case eager.Int32:
		return encodeAs[int32](name, t)
	case eager.Int64:
		return encodeAs[int64](name, t)
	case eager.Uint8:
		return encodeAs[uint8](name, t)
	}
	return encodeAs[bool](name, t)
}

func encodeAs[T eager.Element](name string, t *eager.Tensor) (safetensors.Tensor, error) {
	values, err := eager.ToSlice[T](t)
	return safetensors.Adopt(name, values, t.Shape()), err
}

// decode converts between float dtypes. Any other dtype must be the file's.
func decode(t safetensors.Tensor, dtype eager.DType) *eager.Tensor {
	switch {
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
