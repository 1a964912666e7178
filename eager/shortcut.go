package eager

import (
	"slices"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/mesh"
)

// On a small tensor, an op that is one kernel call takes far longer to dispatch than
// to compute. Where nothing could intercept, split, broadcast or fail it, these
// functions call the kernel directly. They give the bits that Eval gives.

// shortcutSize is the most elements that a shortcut takes. So few are never worth a second core.
const shortcutSize = 2048

// applyUnary is apply for an op that is the kernel f.
func (c *Context) applyUnary(f kernels.UnaryOp, o Op, x *Tensor) *Tensor {
	if !x.isSmallAndPlain() || !c.isPlain() {
		return c.apply(o, x)
	}
	t, dst := c.newLike(x)
	kernels.Unary(mesh.RunnerOf(c).Kernels, f, dst, array.Floats[float32](&x.value().Array))
	return t
}

// applyBinary is apply for an op that is the kernel f.
func (c *Context) applyBinary(f kernels.BinaryOp, o Op, a, b *Tensor) *Tensor {
	if !a.isSmallAndPlain() || !b.isSmallAndPlain() || !c.isPlain() ||
		len(b.value().Shape) > 0 && !slices.Equal(a.value().Shape, b.value().Shape) {
		return c.apply(o, a, b)
	}
	t, dst := c.newLike(a)
	kernels.Binary(mesh.RunnerOf(c).Kernels, f, dst, array.Floats[float32](&a.value().Array),
		array.Floats[float32](&b.value().Array))
	return t
}

// isSmallAndPlain reports whether t is a few shared float32s that no layer tracks.
// A failed, traced or parallel tensor has no elements of its own.
func (t *Tensor) isSmallAndPlain() bool {
	return t != nil && t.origin == nil && t.watcher.Load() == nil && t.value().Plain() &&
		uint(len(array.Floats[float32](&t.value().Array))-1) < shortcutSize
}

// isPlain reports whether an op would go straight to its Eval.
func (c *Context) isPlain() bool {
	r := mesh.RunnerOf(c)
	return c.top == nil && c.trace == nil && r.Kernels != nil && r.Profile == nil && r.Err() == nil
}

func (c *Context) newLike(x *Tensor) (*Tensor, []float32) {
	t, like := c.newResult(), &x.value().Array
	array.SetLike(&t.value().Array, like, mesh.RunnerOf(c).Pool.Take(4*len(array.Floats[float32](like))))
	return t, array.Floats[float32](&t.value().Array)
}
