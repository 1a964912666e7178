package dense

import (
	"encoding/binary"
	"math"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
)

var (
	// unitScale is x/255 for every byte. Multiplying by 1/255 would round otherwise.
	unitScale = func() (table [256]float32) {
		for x := range table {
			table[x] = float32(x) / 255
		}
		return table
	}()
	byteRange     = []float32{255}
	nativeFloat32 = Type{Kind: Float, Size: 4, BigEndian: binary.NativeEndian.Uint16([]byte{0, 1}) == 1}
)

// inputs converts the elements in src. The common types have loops of their own.
func (a *Array) inputs(dst []float32, src []byte) {
	switch t := a.Type; t {
	case Type{Kind: Uint, Size: 1}:
		// Vectors beat the table once a row repays two calls.
		if len(dst) >= 64 && a.kernels.ISA() != kernels.Portable {
			kernels.Scale(a.kernels, dst, src, 1)
			kernels.Binary(a.kernels, kernels.Div, dst, dst, byteRange)
			return
		}
		for i, b := range src[:len(dst)] {
			dst[i] = unitScale[b]
		}
	case nativeFloat32:
		copy(array.BytesOf(dst), src)
	case Type{Kind: Float, Size: 8}:
		for i := 0; i < len(dst) && len(src) >= 8; i, src = i+1, src[8:] {
			dst[i] = float32(math.Float64frombits(binary.LittleEndian.Uint64(src)))
		}
	default:
		for i := range dst {
			dst[i] = float32(t.number(src[i*t.Size:]))
		}
	}
}
