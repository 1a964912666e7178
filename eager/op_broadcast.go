package eager

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/loop"
	"github.com/pdev/pdev/internal/runtime/op"
)

// freeIfSameSize makes a broadcast or a reduction a view when it has nothing to do.
type freeIfSameSize struct{}

func (freeIfSameSize) View(in, out []Spec, _ int) (input, offset int, ok bool) {
	return 0, 0, in[0].Size() >= 0 && in[0].Size() == out[0].Size()
}

// broadcasting is embedded by an op that repeats its first input to fill its output.
type broadcasting struct{ freeIfSameSize }

func (broadcasting) Work(_, out []Spec) op.Work { return elementWork(out[0], costAdd) }

func (broadcasting) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return op.Broadcasting(in, out, input, axis)
}

func (broadcasting) Eval(env *Env, in, out []Buffer) error {
	var v loop.View
	v.Broadcast(in[0].Shape, out[0].Shape)
	first, _ := op.Range(env)
	v.Copy(env.Kernels, loop.Part(env, out[0]), in[0], first)
	return nil
}

func (broadcasting) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return firstGradient(a, func() *Tensor { return c.unbroadcast(upstream[0], a.In[0]) })
}

func (broadcasting) JVP(_ *Context, _ Application, tangents []*Tensor) []*Tensor { return tangents[:1] }

func checkBroadcast(from, to []int) error {
	fits := len(from) <= len(to)
	for i := 1; fits && i <= len(from); i++ {
		_, same := array.MergeDim(from[len(from)-i], to[len(to)-i])
		fits = same || from[len(from)-i] == 1
	}
	if !fits {
		return fmt.Errorf("%w: %v does not broadcast to %v", ErrShape, from, to)
	}
	return nil
}

// BroadcastTo repeats x to fill the shape, by NumPy's rules. A size of -1 keeps
// that of x.
func (c *Context) BroadcastTo(x *Tensor, shape ...int) *Tensor {
	return c.apply(broadcastToOp{Shape: slices.Clone(shape)}, x)
}

type broadcastToOp struct {
	broadcasting
	Shape []int `json:"shape"`
}

var _ = register(broadcastToOp{})

func (broadcastToOp) Name() string      { return "BroadcastTo" }
func (broadcastToOp) Traits() op.Traits { return op.Traits{} }

func (o broadcastToOp) Infer(in []Spec) ([]Spec, error) {
	if err := allTypes.checkAll(in, 1); err != nil {
		return nil, err
	}
	shape, lead := o.Shape, len(o.Shape)-len(in[0].Shape)
	for axis, n := range o.Shape {
		if n == array.Unknown && axis >= lead {
			shape = array.WithDim(shape, axis, in[0].Shape[axis-lead])
		} else if n < 0 {
			return nil, fmt.Errorf("%w: %v has a negative dimension", ErrShape, o.Shape)
		}
	}
	return reshaped(in, shape), checkBroadcast(in[0].Shape, shape)
}

// BroadcastLike is [Context.BroadcastTo] the shape of like, on each device.
func (c *Context) BroadcastLike(x, like *Tensor) *Tensor { return c.apply(broadcastLikeOp{}, x, like) }

type broadcastLikeOp struct{ broadcasting }

var _ = register(broadcastLikeOp{})

func (broadcastLikeOp) Name() string      { return "BroadcastLike" }
func (broadcastLikeOp) Traits() op.Traits { return secondIsShape() }

func (broadcastLikeOp) Infer(in []Spec) ([]Spec, error) {
	if err := allTypes.checkFirst(in, 2); err != nil {
		return nil, err
	}
	return reshaped(in, in[1].Shape), checkBroadcast(in[0].Shape, in[1].Shape)
}

// SumLike sums x down to the shape of like, on each device, over the axes along
// which like broadcasts to x. It is the gradient of broadcasting.
func (c *Context) SumLike(x, like *Tensor) *Tensor { return c.apply(sumLikeOp{}, x, like) }

// unbroadcast is SumLike for a gradient, which may be nil or have the shape already.
func (c *Context) unbroadcast(g, like *Tensor) *Tensor {
	if g == nil || sameShape(g, like) {
		return g
	}
	return c.SumLike(g, like)
}

type sumLikeOp struct{ freeIfSameSize }

var _ = register(sumLikeOp{})

func (sumLikeOp) Name() string                { return "SumLike" }
func (sumLikeOp) Traits() op.Traits           { return secondIsShape() }
func (sumLikeOp) Work(in, out []Spec) op.Work { return reductionWork(in[0], out[0]) }

func (sumLikeOp) Infer(in []Spec) ([]Spec, error) {
	if err := numberTypes.checkFirst(in, 2); err != nil {
		return nil, err
	}
	return reshaped(in, in[1].Shape), checkBroadcast(in[1].Shape, in[0].Shape)
}

func (sumLikeOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return op.Broadcasting(in, out, input, axis)
}

func (sumLikeOp) Eval(env *Env, in, out []Buffer) error {
	loop.Reduce(env, kernels.Add, out[0], in[0], loop.Stretched(out[0].Shape, in[0].Shape))
	return nil
}

func (sumLikeOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return firstGradient(a, func() *Tensor { return c.BroadcastLike(upstream[0], a.In[0]) })
}

func (o sumLikeOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return c.linearJVP(o, a, tangents)
}
