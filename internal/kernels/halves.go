package kernels

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"
)

// FromHalves converts numbers in the format Float16 or Bfloat16, which is exact.
func FromHalves(s *Set, dst []float32, x []byte, f Format) {
	require(len(x) == 2*len(dst) && f <= Bfloat16, "FromHalves: the lengths differ")
	for i := 0; i < len(dst); i += span {
		n := min(span, len(dst)-i)
		s.f32.widenBlock(Dense(dst[i:], 1, n), &Stored{x[2*i:], f, 1, n}, block{interval{0, 1}, interval{0, n}})
	}
}

// ToHalves rounds x to the nearest numbers in the format Float16 or Bfloat16, with ties to even.
func ToHalves(dst []byte, x []float32, f Format) {
	require(len(dst) == 2*len(x) && f <= Bfloat16, "ToHalves: the lengths differ")
	for i, v := range x {
		bits := math.Float32bits(v)
		half := uint16((bits + 0x7fff + bits>>16&1) >> 16)
		if f == Float16 {
			half = float16.Fromfloat32(v).Bits()
		} else if bits<<1 > 0xff<<24 { // A NaN could round to an infinity.
			half = uint16(bits>>16) | 0x40
		}
		binary.LittleEndian.PutUint16(dst[2*i:], half)
	}
}

// Half returns the number that x starts with, in the format Float16 or Bfloat16.
func Half(x []byte, f Format) float32 {
	bits := binary.LittleEndian.Uint16(x)
	if f == Float16 {
		return float16.Frombits(bits).Float32()
	}
	return math.Float32frombits(uint32(bits) << 16)
}

func widenHalvesGo[T Float](f Format, dst []T, x []byte, rows, cols, dstStride, xStride int) {
	for i := range rows {
		for j := range cols {
			dst[i*dstStride+j] = T(Half(x[2*(i*xStride+j):], f))
		}
	}
}

// widenBlock stores a block of b, of up to some 32,000 elements, in dst.
func (t *table[T]) widenBlock(dst Matrix[T], b *Stored, at block) {
	x, whole := b.Data[2*(at.rows.lo*b.Cols+at.cols.lo):], dst.Cols&-t.lanes
	_, _ = dst.Data[(dst.Rows-1)*dst.Stride+dst.Cols-1], x[2*((dst.Rows-1)*b.Cols+dst.Cols)-1]
	if whole > 0 {
		t.widenHalves[b.Format](dst.Data, x, dst.Rows, whole, dst.Stride, b.Cols)
	}
	if whole < dst.Cols {
		widenHalvesGo(b.Format, dst.Data[whole:], x[2*whole:], dst.Rows, dst.Cols-whole, dst.Stride, b.Cols)
	}
}

// widenTransposed stores the transpose of such a block, by way of strips that stay in the L1 cache.
func (t *table[T]) widenTransposed(w *scratch[T], dst Matrix[T], b *Stored, at block) {
	stride := planeSize(dst.Rows)
	strip := view(w.row.take(maxLanes*stride), 0, dst.Rows, stride)
	for j := 0; j < dst.Cols; j += maxLanes {
		strip.Rows = min(maxLanes, dst.Cols-j)
		t.widenBlock(strip, b, block{interval{at.rows.lo + j, at.rows.lo + j + strip.Rows}, at.cols})
		t.transposeBlock(dst.Data[j:], strip.Data, strip.Rows, strip.Cols, dst.Stride, stride)
	}
}

// runHalves multiplies by the transpose of a matrix of halves. With few rows that is bound by memory,
// so it reads each weight once, in place. The micro-kernel transposes them in its registers, and so
// sums in the order of every other product.
func (g *blockedProduct[T]) runHalves(s *Set, w *scratch[T], e *Epilogue[T]) {
	t, m, k := tableOf[T](s), g.c.Rows, g.a.Cols
	kernels := t.halfTiles[g.stored.Format]
	if m > 3*len(kernels) || t.rounds || k%halfStep != 0 {
		g.run(s, w, e)
		return
	}
	// Several tiles have 4 rows or more each, and so the same columns.
	tiles, left := ceilDiv(m, len(kernels)), g.a.Data
	if m > 1 {
		left = w.packedA.take(k * m)
		for i := range tiles {
			top, end := m*i/tiles, m*(i+1)/tiles
			Transpose(s, Dense(left[top*k:], k, end-top), g.a.SliceRows(top, end))
		}
	}
	x, cols, depth, j := &w.storedTile, kernels[m/tiles-1].cols, t.runOf(k), 0
	runs := ceilDiv(k, depth)
	for x.bStride = 2 * k; j+cols <= g.c.Cols; j += cols {
		rows := g.stored.Data[(g.first+j)*2*k:][:cols*2*k]
		for p := 0; p < k; p += depth {
			x.b, x.steps = rows[2*p:], min(depth, k-p)/halfStep
			next := p/depth + 2 // The run after the next is prefetched, which may lie in later rows.
			x.ahead = address(rows) + uintptr(next/runs*len(rows)+next%runs*2*depth)
			for i := range tiles {
				top, end := m*i/tiles, m*(i+1)/tiles
				x.aim(&g.c, e, top, j, p == 0, p+depth >= k)
				x.a = left[top*k+p*(end-top):]
				kernels[end-top-1].run(x)
			}
		}
	}
	x.release()
	if j < g.c.Cols {
		rest := e.from(j, j)
		g.c, g.first = g.c.slice(block{interval{0, m}, interval{j, g.c.Cols}}), g.first+j
		g.run(s, w, &rest)
	}
}
