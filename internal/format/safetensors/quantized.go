package safetensors

import (
	"fmt"
	"strings"

	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/runtime/array"
)

// These dtypes are pdev's own. In a file such a matrix is a vector of U8, and the metadata has its dtype
// and sides, as in "pdev.quantized.NAME": "QINT4 576 1536". Open and Write translate.
const (
	Q8 DType = "QINT8"
	Q4 DType = "QINT4"
)

const (
	quantizedPrefix = "pdev.quantized."
	quantizedForm   = "%s %d %d"
)

func (d DType) quantized() bool { return d == Q8 || d == Q4 }

// quantizedSize is byteSize for a quantized dtype.
func (d DType) quantizedSize(shape []int) (int64, error) {
	const longestSide = 1 << 28 // Two of these do not overflow.
	if len(shape) != 2 || min(shape[0], shape[1]) < 0 || max(shape[0], shape[1]) > longestSide {
		return 0, fmt.Errorf("%s cannot have the shape %v", d, shape)
	}
	return int64(array.ByteSize(array.Spec{DType: d.Array(), Shape: shape})), nil
}

// findQuantized gives the tensors that the metadata describes their dtypes and shapes.
func (f *File) findQuantized() error {
	for key, text := range f.Metadata {
		name, ok := strings.CutPrefix(key, quantizedPrefix)
		i, exists := f.index[name]
		if !ok || !exists {
			continue
		}
		var dtype DType
		t, shape := &f.Tensors[i], make([]int, 2)
		_, err := fmt.Sscanf(text, quantizedForm, &dtype, &shape[0], &shape[1])
		if err != nil || !dtype.quantized() {
			return fmt.Errorf("tensor %s is quantized as %s, which this pdev does not know",
				message.Quote(name), message.Quote(text))
		}
		size, err := dtype.quantizedSize(shape)
		if err != nil || size != t.Size || t.DType != U8 {
			return fmt.Errorf("damaged header: tensor %s is not the bytes of %s",
				message.Quote(name), message.Quote(text))
		}
		t.DType, t.Shape = dtype, shape
		delete(f.Metadata, key)
	}
	return nil
}
