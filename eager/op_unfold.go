package eager

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Unfold returns the frames of a size that begin step elements apart along the last axis of floats,
// as [..., frames, size]. Elements after the last whole frame are left out.
func (c *Context) Unfold(x *Tensor, size, step int) *Tensor {
	return c.apply(unfoldOp{framing{size, step}}, x)
}

var _ = register(unfoldOp{}, unfoldGradOp{})

// framing is the attribute of Unfold and its gradient, whose last input is x.
type framing struct {
	Size int `json:"size"`
	Step int `json:"step"`
}

func (o framing) frames(in []Spec, count int) ([]Spec, error) {
	if err := floatTypes.checkAll(in, count); err != nil {
		return nil, err
	}
	x := in[count-1].Shape
	last, err := array.Axis(-1, len(x))
	if err != nil {
		return nil, err
	}
	frames := array.Unknown
	switch {
	case o.Size < 1 || o.Step < 1:
		return nil, fmt.Errorf("%w: the size %d and the step %d must be positive", ErrValue, o.Size, o.Step)
	case x[last] >= o.Size:
		frames = (x[last]-o.Size)/o.Step + 1
	case x[last] != array.Unknown:
		return nil, fmt.Errorf("%w: a frame of %d elements is longer than the last axis", ErrShape, o.Size)
	}
	return reshaped(in, slices.Concat(x[:last], []int{frames, o.Size})), nil
}

func (framing) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	a, _ := op.SameAxis(in, out, input, axis)
	return a, axis < len(in[len(in)-1].Shape)-1
}

type unfoldOp struct{ framing }

func (unfoldOp) Name() string                      { return "Unfold" }
func (unfoldOp) Traits() op.Traits                 { return op.Traits{} }
func (o unfoldOp) Infer(in []Spec) ([]Spec, error) { return o.frames(in, 1) }
func (unfoldOp) Work(_, out []Spec) op.Work        { return sliceWork(out[0], -2, costAdd) }

func (o unfoldOp) Eval(env *Env, in, out []Buffer) error {
	array.ByFloat(out[0].DType, evalUnfold[float32], evalUnfold[float64])(o.framing, env, in[0], out[0])
	return nil
}

func evalUnfold[T kernels.Float](o framing, env *Env, in, out Buffer) {
	last := len(in.Shape) - 1
	x, y, length, frames := Data[T](in), Data[T](out), in.Shape[last], out.Shape[last]
	for i, hi := op.Range(env); i < hi; i++ {
		copy(y[i*o.Size:][:o.Size], x[i/frames*length+i%frames*o.Step:])
	}
}

func (o unfoldOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return []*Tensor{c.apply(unfoldGradOp(o), upstream[0], a.In[0])}
}

func (o unfoldOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return c.linearJVP(o, a, tangents)
}

// unfoldGradOp takes (g, like x), and adds up the frames where they overlap.
type unfoldGradOp struct{ framing }

func (unfoldGradOp) Name() string      { return "UnfoldGrad" }
func (unfoldGradOp) Traits() op.Traits { return op.Traits{ShapeOnly: 1 << 1} }

func (o unfoldGradOp) Infer(in []Spec) ([]Spec, error) {
	y, err := o.frames(in, 2)
	if err != nil {
		return nil, err
	}
	return in[1:], checkUpstream(in[0], y[0])
}

func (unfoldGradOp) Work(in, out []Spec) op.Work {
	signals, _, _ := array.Around(out[0].Shape, -1)
	return op.Work{Units: signals, Cost: in[0].Size() + out[0].Size(), InOrder: true, WritesInOrder: true}
}

func (o unfoldGradOp) Eval(env *Env, in, out []Buffer) error {
	array.ByFloat(out[0].DType, evalUnfoldGrad[float32], evalUnfoldGrad[float64])(o.framing, env, in[0], out[0])
	return nil
}

func evalUnfoldGrad[T kernels.Float](o framing, env *Env, in, out Buffer) {
	last := len(out.Shape) - 1
	length, frames := out.Shape[last], in.Shape[last]
	for i, hi := op.Range(env); i < hi; i++ {
		dx, g := Data[T](out)[i*length:][:length], Data[T](in)[i*frames*o.Size:]
		clear(dx)
		for frame := range frames {
			sum := dx[frame*o.Step:][:o.Size]
			kernels.Binary(env.Kernels, kernels.Add, sum, sum, g[frame*o.Size:][:o.Size])
		}
	}
}

func (o unfoldGradOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return firstGradient(a, func() *Tensor { return c.apply(unfoldOp(o), upstream[0]) })
}

func (o unfoldGradOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return c.linearJVP(o, a, tangents)
}
