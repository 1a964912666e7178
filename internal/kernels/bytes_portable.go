package kernels

import (
	"encoding/binary"
	"math"
)

func (r rounding) byteOf(v float32) byte {
	if v /= r.scale; math.IsNaN(float64(v)) {
		return 0
	}
	return byte(int32(float32(min(max(v, r.low), r.high)+rounder) - rounder + r.zero))
}

func roundToBytesGo(dst []byte, x []float32, r rounding) {
	for i, v := range x {
		dst[i] = r.byteOf(v)
	}
}

func scaleBytesGo(dst []float32, x []byte, scale, zero float32) {
	for i, v := range x {
		dst[i] = (float32(v) - zero) * scale
	}
}

func addBytesGo(dst, a, b []byte, s byteSum) {
	for i := range dst {
		x, y := (float32(a[i])-s.zeroA)*s.scaleA, (float32(b[i])-s.zeroB)*s.scaleB
		dst[i] = s.rounding.byteOf(float32(x) + float32(y)) //nolint:unconvert // the conversions forbid an FMA
	}
}

// maxOfBytesGo stores the greatest byte of rows × cols pixels, for each of len(dst) channels.
func maxOfBytesGo(dst, x []byte, rows, cols, rowStride, colStride int) {
	for c := range dst {
		var most byte
		for i := range rows {
			for j := range cols {
				most = max(most, x[i*rowStride+j*colStride+c])
			}
		}
		dst[c] = most
	}
}

// byteTileGo is the micro-kernel for one panel. Sums wrap around, as they do in ONNX.
func byteTileGo(rows int, t *byteTile) {
	for i, row := range t.rows[:rows] {
		sums, w := (*[PanelRows]int32)(t.sums[i*byteCols:]), t.w[cacheLine:]
		copy(sums[:], t.start[:])
		for _, segment := range t.segments[:len(t.segments)-1] {
			for x := t.x[row+segment:][:4*t.steps]; len(x) >= 4; x, w = x[4:], w[cacheLine:] {
				a, b, c, d, line := int32(x[0]), int32(x[1]), int32(x[2]), int32(x[3]), (*[cacheLine]byte)(w)
				for j := range sums {
					sums[j] += a*int32(int8(line[4*j])) + b*int32(int8(line[4*j+1])) +
						c*int32(int8(line[4*j+2])) + d*int32(int8(line[4*j+3]))
				}
			}
		}
	}
}

// depthwiseTileGo is that for depthwise filters, each of which reads a channel of its own. It takes their zero points
// out of the weights.
func depthwiseTileGo(rows int, t *byteTile) {
	for i, row := range t.rows[:rows] {
		sums := (*[PanelRows]int32)(t.sums[i*byteCols:])
		copy(sums[:], t.start[:])
		for tap, segment := range t.segments[:len(t.segments)-1] {
			x, line := (*[PanelRows]byte)(t.x[row+segment:]), (*[cacheLine]byte)(t.w[(1+tap)*cacheLine:])
			for j := range sums {
				sums[j] += int32(x[j]) * (int32(int8(line[4*j])) - t.zeros[j])
			}
		}
	}
}

// subtractRowSumsGo takes the weights' zero points out of the sums.
func subtractRowSumsGo(t *byteTile) {
	for i, rowSum := range t.rowSums[:t.m] {
		for j, zero := range t.zeros[:t.n] {
			t.sums[i*byteCols+j] -= zero * rowSum
		}
	}
}

// scaled rounds the product before it adds, so that every set gives the same bits.
func (t *byteTile) scaled(i, j int) float32 {
	return float32(float32(t.sums[i*byteCols+j])*t.scales[j]) + t.bias[j]
}

func sumFloatsGo(t *byteTile) {
	for i := range t.m {
		for j := range t.n {
			v := t.scaled(i, j)
			if len(t.add) > 0 {
				v += t.add[i*t.stride+j]
			}
			t.floats[i*t.stride+j] = max(v, t.floor)
		}
	}
}

func sumsToBytesGo(t *byteTile) {
	for i := range t.m {
		for j := range t.n {
			t.bytes[i*t.stride+j] = t.rounding.byteOf(max(t.scaled(i, j), t.floor))
		}
	}
}

// decodeBlocksGo stores a row of PanelRows floats for each integer in a word.
func decodeBlocksGo(bits int, r *blockRun) {
	perLine := 32 / bits
	for line := range r.blocks * r.lines {
		block := line / r.lines
		for j := range PanelRows {
			word := binary.LittleEndian.Uint32(r.x[line*cacheLine+4*j:])
			scale, zero := r.scales[block*PanelRows+j], r.zeros[block*r.zeroStride+j]
			for k := range perLine {
				r.dst[(line*perLine+k)*r.dstStride+j] = (float32(word>>(k%4*8+k/4*bits)&(1<<bits-1)) - zero) * scale
			}
		}
	}
}
