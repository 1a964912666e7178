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
	for i, hi := op.Range(env); i < hi && size > 0; i++ {
		copy(array.Bytes(part)[i*size:][:size], array.Bytes(whole)[i*stride+offset:])
	}
}

// Insert copies part into the window of whole that begins at start.
func Insert(env *op.Env, whole, part array.Array, axis, start int) {
	size, offset, stride := windowOf(part, whole, axis, start)
	for i, hi := op.Range(env); i < hi && size > 0; i++ {
		copy(array.Bytes(whole)[i*stride+offset:], array.Bytes(part)[i*size:][:size])
	}
}

// Embed is Insert with zeros around the window.
func Embed(env *op.Env, whole, part array.Array, axis, start int) {
	_, _, stride := windowOf(part, whole, axis, start)
	lo, hi := op.Range(env)
	clear(array.Bytes(whole)[lo*stride : hi*stride])
	Insert(env, whole, part, axis, start)
}

// windowOf measures a unit's window in bytes.
func windowOf(part, whole array.Array, axis, start int) (size, offset, stride int) {
	_, n, inner := array.Around(whole.Shape, axis)
	_, length, _ := array.Around(part.Shape, axis)
	inner *= whole.DType.Size()
	return length * inner, start * inner, n * inner
}
