// Package quantized has the ops that ONNX's narrow types need, for [eager.Context.Apply].
//
// A quantized tensor is bytes with a scale and a zero point, which are tensors of their own: a byte q
// stands for scale·(q - zero). A signed integer is held plus half its range, and so is its zero point,
// so no op needs to know of signs. [Conv] multiplies such bytes exactly, and [BlockProduct] multiplies
// floats by weights that stay in 2, 4 or 8 bits. Both take their weights from [Pack].
package quantized

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
)

// checkTypes requires an input for each dtype.
func checkTypes(in []eager.Spec, dtypes ...eager.DType) error {
	if !slices.EqualFunc(in, dtypes, func(s eager.Spec, dtype eager.DType) bool { return s.DType == dtype }) {
		return fmt.Errorf("%w: it takes %v", eager.ErrDType, dtypes)
	}
	return nil
}

// checkScalars requires inputs of rank 0.
func checkScalars(in ...eager.Spec) error {
	if slices.ContainsFunc(in, func(s eager.Spec) bool { return len(s.Shape) > 0 }) {
		return fmt.Errorf("%w: it takes one scale and one zero point for a whole tensor", eager.ErrShape)
	}
	return nil
}

func one(dtype eager.DType, shape ...int) []eager.Spec {
	return []eager.Spec{{DType: dtype, Shape: shape}}
}

// floats and bytes give a buffer's elements, or nil for another dtype. They take a pointer since a chain
// of elementwise ops calls them for every few elements.
func floats(b *eager.Buffer) []float32 { return array.Floats[float32](b) }

func bytes(b *eager.Buffer) []uint8 {
	if b.DType != eager.Uint8 {
		return nil
	}
	return array.Bytes(*b)
}
