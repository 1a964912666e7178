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
	xs := x.fewFloats()
	if xs == nil || !c.isPlain() {
		return c.apply(o, x)
	}
	t, dst := c.newLike(x, len(xs))
	kernels.Unary(mesh.RunnerOf(c).Kernels, f, dst, xs)
	return t
}

// applyBinary is apply for an op that is the kernel f.
func (c *Context) applyBinary(f kernels.BinaryOp, o Op, a, b *Tensor) *Tensor {
	as, bs := a.fewFloats(), b.fewFloats()
	if as == nil || bs == nil || !c.isPlain() ||
		len(b.value().Shape) > 0 && !slices.Equal(a.value().Shape, b.value().Shape) {
		return c.apply(o, a, b)
	}
	t, dst := c.newLike(a, len(as))
	kernels.Binary(mesh.RunnerOf(c).Kernels, f, dst, as, bs)
	return t
}

// fewFloats returns t's elements if they are a few shared float32s that no layer tracks, and otherwise nil.
// A failed, traced or parallel tensor has no elements of its own.
func (t *Tensor) fewFloats() []float32 {
	if t == nil || t.origin != nil || t.watcher.Load() != nil || !t.value().Plain() {
		return nil
	}
	if floats := array.Floats[float32](&t.value().Array); uint(len(floats)-1) < shortcutSize {
		return floats
	}
	return nil
}

// isPlain reports whether an op would go straight to its Eval.
func (c *Context) isPlain() bool {
	r := mesh.RunnerOf(c)
	return c.top == nil && c.trace == nil && r.Kernels != nil && r.Profile == nil && r.Err() == nil
}

func (c *Context) newLike(x *Tensor, floats int) (*Tensor, []float32) {
	t, memory := c.newResult(), mesh.RunnerOf(c).Pool.Take(4*floats)
	array.SetLike(&t.value().Array, &x.value().Array, memory)
	return t, array.SliceOf[float32](memory)
}
