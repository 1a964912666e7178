package loop

import (
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// A window is a run of places along one axis of a whole array, and a part is an
// array of a window's shape. The units here are the indices before the axis.

// Extract copies the window of whole that begins at start into part.
func Extract(env *op.Env, part, whole array.Array, axis, start int) {
	size, offset, stride := windowOf(part, whole, axis, start)
	copyWindows(env, part, 0, size, whole, offset, stride, size)
}

// Insert copies part into the window of whole that begins at start.
func Insert(env *op.Env, whole, part array.Array, axis, start int) {
	size, offset, stride := windowOf(part, whole, axis, start)
	copyWindows(env, whole, offset, stride, part, 0, size, size)
}

// copyWindows copies so many elements for each unit, from and to an offset in it.
func copyWindows(env *op.Env, dst array.Array, to, dstStride int, src array.Array, from, srcStride, size int) {
	if lo, hi := op.Range(env); lo < hi && size > 0 {
		width := dst.DType.Size()
		p := plane{rows: hi - lo, cols: size, rowStride: srcStride, colStride: 1, dstStride: dstStride}
		p.copy(env.Kernels, array.Bytes(dst)[(lo*dstStride+to)*width:],
			array.Bytes(src)[(lo*srcStride+from)*width:], width)
	}
}

// Embed is Insert with zeros around the window.
func Embed(env *op.Env, whole, part array.Array, axis, start int) {
	const longWindow = 1024 // which is worth not writing twice
	size, offset, stride := windowOf(part, whole, axis, start)
	lo, hi := op.Range(env)
	cleared := lo * stride
	for unit := lo; unit < hi && size >= longWindow; unit++ {
		clear(array.Bytes(array.Flat(whole, cleared, unit*stride+offset)))
		cleared = unit*stride + offset + size
	}
	clear(array.Bytes(array.Flat(whole, cleared, hi*stride)))
	Insert(env, whole, part, axis, start)
}

// windowOf measures a unit's window in elements.
func windowOf(part, whole array.Array, axis, start int) (size, offset, stride int) {
	_, n, inner := array.Around(whole.Shape, axis)
	_, length, _ := array.Around(part.Shape, axis)
	return length * inner, start * inner, n * inner
}
