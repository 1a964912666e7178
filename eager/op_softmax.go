package eager

import (
	"fmt"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Softmax returns exp(x) divided by its sum along an axis, without overflow.
func (c *Context) Softmax(x *Tensor, axis int) *Tensor {
	return c.apply(softmaxOp{softmaxLanes{Axis: axis}}, x)
}

// LogSoftmax returns the logarithm of [Context.Softmax], without underflow.
func (c *Context) LogSoftmax(x *Tensor, axis int) *Tensor {
	return c.apply(logSoftmaxOp{softmaxLanes{Axis: axis}}, x)
}

// softmaxGrad returns y·(g - Σ g·y). The Jacobian is symmetric, so that serves both modes.
func (c *Context) softmaxGrad(g, y *Tensor, axis int) *Tensor {
	return c.apply(softmaxGradOp{softmaxLanes{Axis: axis}}, g, y)
}

var _ = register(softmaxOp{}, logSoftmaxOp{}, softmaxGradOp{})

// softmaxLanes is what the ops share: each works on the lanes along one axis.
type softmaxLanes struct {
	Axis int `json:"axis"`
}

// softmaxCost is the cost of an element, most of which is its exponential.
const softmaxCost = 6

type softmaxKernel uint8

const (
	softmaxForward softmaxKernel = iota
	softmaxLogarithm
	softmaxBackward
)

func (softmaxLanes) Traits() op.Traits { return op.Traits{} }

func (o softmaxLanes) infer(in []Spec, count int) ([]Spec, error) {
	if err := floatTypes.checkAll(in, count); err != nil {
		return nil, err
	}
	last := in[count-1:]
	if !array.Compatible(in[0].Shape, last[0].Shape) {
		return nil, fmt.Errorf("%w: the gradient is %v, not %v", ErrShape, in[0].Shape, last[0].Shape)
	}
	_, err := array.Axis(o.Axis, len(in[0].Shape))
	return last, err
}

func (o softmaxLanes) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return besideAxis(o.Axis, in, out, input, axis)
}

func (o softmaxLanes) Work(_, out []Spec) op.Work {
	outer, n, inner := array.Around(out[0].Shape, o.Axis)
	return op.Work{Units: outer * inner, Cost: softmaxCost * outer * n * inner, InOrder: linesFollowRows(outer, n)}
}

func (o softmaxLanes) eval(kernel softmaxKernel, env *Env, in, out []Buffer) error {
	array.ByFloat(out[0].DType, evalSoftmax[float32], evalSoftmax[float64])(kernel, o.Axis, env, in, &out[0])
	return nil
}

func evalSoftmax[T kernels.Float](kernel softmaxKernel, axis int, env *Env, in []Buffer, out *Buffer) {
	lo, hi := op.Range(env)
	_, n, inner := array.Around(out.Shape, axis)
	if lo == hi || n == 0 {
		return
	}
	dst, x, y := Data[T](*out), Data[T](in[0]), Data[T](in[len(in)-1])
	if inner == 1 {
		softmaxRows(kernel, env, dst[lo*n:hi*n], x[lo*n:hi*n], y[lo*n:hi*n], n)
		return
	}
	if inner >= wideLanes {
		for most := max(4*wideLanes, 4096/n); lo < hi; {
			lanes := min(most, inner-lo%inner, hi-lo)
			at := lo/inner*n*inner + lo%inner
			columns := kernels.Matrix[T]{Rows: n, Cols: lanes, Stride: inner}
			softmaxColumns(kernel, env, dst[at:], x[at:], y[at:], columns)
			lo += lanes
		}
		return
	}
	// The lanes are narrow columns: turn a few at a time into rows, and back.
	const mostLanes = 32
	scratch := op.ScratchOf[T](env, 2*min(mostLanes, inner)*n)
	for lo < hi {
		lanes := min(mostLanes, inner-lo%inner, hi-lo)
		columns := func(data []T) kernels.Matrix[T] {
			return kernels.Matrix[T]{Data: data[lo/inner*n*inner+lo%inner:], Rows: n, Cols: lanes, Stride: inner}
		}
		xRows, yRows := kernels.Dense(scratch[:lanes*n], lanes, n), kernels.Dense(scratch[lanes*n:][:lanes*n], lanes, n)
		kernels.Transpose(env.Kernels, xRows, columns(x))
		if kernel == softmaxBackward {
			kernels.Transpose(env.Kernels, yRows, columns(y))
		}
		softmaxRows(kernel, env, xRows.Data, xRows.Data, yRows.Data, n)
		kernels.Transpose(env.Kernels, columns(dst), xRows)
		lo += lanes
	}
}

// wideLanes is how many lanes must lie side by side to be worth a kernel call for each of their rows.
const wideLanes = 64

// softmaxColumns works on the columns of matrices that are laid out as m is.
func softmaxColumns[T kernels.Float](kernel softmaxKernel, env *Env, dst, x, y []T, m kernels.Matrix[T]) {
	s, folded := env.Kernels, op.ScratchOf[T](env, m.Cols)
	fold := func(f kernels.BinaryOp, data []T) {
		m.Data = data
		kernels.FoldRows(s, env.Workspace, f, folded, m)
	}
	row := func(data []T, i int) []T { return data[i*m.Stride:][:m.Cols] }
	withFolded := func(f kernels.BinaryOp, from []T) {
		for i := range m.Rows {
			kernels.Binary(s, f, row(dst, i), row(from, i), folded)
		}
	}
	multiply := func(from []T) {
		for i := range m.Rows {
			kernels.Binary(s, kernels.Mul, row(dst, i), row(from, i), row(y, i))
		}
	}
	if kernel == softmaxBackward {
		multiply(x)
		fold(kernels.Add, dst)
		withFolded(kernels.Sub, x)
		multiply(dst)
		return
	}
	fold(kernels.Maximum, x)
	withFolded(kernels.Sub, x)
	for i := range m.Rows {
		kernels.Unary(s, kernels.Exp, row(dst, i), row(dst, i))
	}
	if kernel == softmaxForward {
		fold(kernels.Add, dst)
		withFolded(kernels.Div, dst)
		return
	}
	// Subtract the greatest element and then the logarithm. In their sum, a large one would swallow the other.
	inner, _ := op.Inner(env, 0)
	greatest := folded
	folded = op.ScratchOf[T](inner, m.Cols)
	fold(kernels.Add, dst)
	kernels.Unary(s, kernels.Log, folded, folded)
	for i := range m.Rows {
		kernels.Binary(s, kernels.Sub, row(dst, i), row(x, i), greatest)
	}
	withFolded(kernels.Sub, dst)
}

func softmaxRows[T kernels.Float](kernel softmaxKernel, env *Env, dst, x, y []T, cols int) {
	switch kernel {
	case softmaxForward:
		kernels.Softmax(env.Kernels, env.Workspace, dst, x, cols)
	case softmaxLogarithm:
		kernels.LogSoftmax(env.Kernels, env.Workspace, dst, x, cols)
	case softmaxBackward:
		kernels.SoftmaxGrad(env.Kernels, env.Workspace, dst, x, y, cols)
	}
}

// total returns the sum of each lane, in a shape that broadcasts against x.
func (o softmaxLanes) total(c *Context, x *Tensor) *Tensor {
	return c.Reduce(x, ReduceSum, true, o.Axis)
}

type softmaxOp struct{ softmaxLanes }

func (softmaxOp) Name() string                      { return "Softmax" }
func (o softmaxOp) Infer(in []Spec) ([]Spec, error) { return o.infer(in, 1) }

func (o softmaxOp) Eval(env *Env, in, out []Buffer) error {
	return o.eval(softmaxForward, env, in, out)
}

func (o softmaxOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return []*Tensor{c.softmaxGrad(upstream[0], a.Out[0], o.Axis)}
}

func (o softmaxOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return o.VJP(c, a, tangents)
}

type logSoftmaxOp struct{ softmaxLanes }

func (logSoftmaxOp) Name() string                      { return "LogSoftmax" }
func (o logSoftmaxOp) Infer(in []Spec) ([]Spec, error) { return o.infer(in, 1) }

func (o logSoftmaxOp) Eval(env *Env, in, out []Buffer) error {
	return o.eval(softmaxLogarithm, env, in, out)
}

func (o logSoftmaxOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return []*Tensor{c.Sub(upstream[0], c.Mul(c.Exp(a.Out[0]), o.total(c, upstream[0])))}
}

func (o logSoftmaxOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return []*Tensor{c.Sub(tangents[0], o.total(c, c.Mul(c.Exp(a.Out[0]), tangents[0])))}
}

type softmaxGradOp struct{ softmaxLanes }

func (softmaxGradOp) Name() string                      { return "SoftmaxGrad" }
func (o softmaxGradOp) Infer(in []Spec) ([]Spec, error) { return o.infer(in, 2) }

func (o softmaxGradOp) Eval(env *Env, in, out []Buffer) error {
	return o.eval(softmaxBackward, env, in, out)
}

func (o softmaxGradOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	g, y, u := a.In[0], a.In[1], upstream[0]
	grads := make([]*Tensor, 2)
	if a.Needed[0] {
		grads[0] = c.softmaxGrad(u, y, o.Axis)
	}
	if a.Needed[1] {
		grads[1] = c.Sub(c.Mul(u, c.Sub(g, o.total(c, c.Mul(g, y)))), c.Mul(g, o.total(c, c.Mul(u, y))))
	}
	return grads
}
