package dense

import (
	"encoding/binary"
	"math"
)

// unitScale is x/255 for every byte. Multiplying by 1/255 would round otherwise.
var unitScale = func() (table [256]float32) {
	for x := range table {
		table[x] = float32(x) / 255
	}
	return table
}()

// inputs converts the elements in src. The common types have loops of their own.
func (t Type) inputs(dst []float32, src []byte) {
	switch t {
	case Type{Kind: Uint, Size: 1}:
		scaleBytes(dst, src)
	case Type{Kind: Float, Size: 4}:
		for ; len(dst) >= 4 && len(src) >= 16; dst, src = dst[4:], src[16:] {
			dst[0] = math.Float32frombits(binary.LittleEndian.Uint32(src))
			dst[1] = math.Float32frombits(binary.LittleEndian.Uint32(src[4:]))
			dst[2] = math.Float32frombits(binary.LittleEndian.Uint32(src[8:]))
			dst[3] = math.Float32frombits(binary.LittleEndian.Uint32(src[12:]))
		}
		for i := range dst {
			dst[i] = math.Float32frombits(binary.LittleEndian.Uint32(src[4*i:]))
		}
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

func scaleBytes(dst []float32, src []byte) {
	table := &unitScale
	for ; len(dst) >= 8 && len(src) >= 8; dst, src = dst[8:], src[8:] {
		dst[0], dst[1], dst[2], dst[3] = table[src[0]], table[src[1]], table[src[2]], table[src[3]]
		dst[4], dst[5], dst[6], dst[7] = table[src[4]], table[src[5]], table[src[6]], table[src[7]]
	}
	for i := range dst {
		dst[i] = table[src[i]]
	}
}
