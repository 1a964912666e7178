package eager

import (
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/loop"
	"github.com/pdev/pdev/internal/runtime/op"
)

// sameElements is embedded by an op whose output is its first input's elements, in order.
type sameElements struct{}

func (sameElements) Traits() op.Traits { return op.Traits{} }
func (sameElements) Reshapes()         {}

func (sameElements) View(_, _ []Spec, _ int) (input, offset int, ok bool) { return 0, 0, true }

func (sameElements) Eval(_ *Env, in, out []Buffer) error {
	copy(array.Bytes(out[0]), array.Bytes(in[0]))
	return nil
}

// StopGradient returns x as a constant: no derivative passes through it.
func (c *Context) StopGradient(x *Tensor) *Tensor { return c.apply(stopGradientOp{}, x) }

type stopGradientOp struct{ sameElements }

var _ = register(stopGradientOp{})

func (stopGradientOp) Name() string                                   { return "StopGradient" }
func (stopGradientOp) StopsGradient()                                 {}
func (stopGradientOp) Infer(in []Spec) ([]Spec, error)                { return in, allTypes.checkAll(in, 1) }
func (stopGradientOp) VJP(*Context, Application, []*Tensor) []*Tensor { return []*Tensor{nil} }
func (stopGradientOp) JVP(*Context, Application, []*Tensor) []*Tensor { return []*Tensor{nil} }

// IdentityN returns its inputs as the outputs of one op, each with its own
// placement, so that a tape can override their joint gradient.
func (c *Context) IdentityN(xs ...*Tensor) []*Tensor {
	if len(xs) == 0 {
		return nil
	}
	return c.applyMany(identityNOp{}, len(xs), slices.Clone(xs)...)
}

type identityNOp struct{ op.Structural }

var _ = register(identityNOp{})

func (identityNOp) Name() string                                                { return "IdentityN" }
func (identityNOp) Passes(inputs int) int                                       { return inputs }
func (identityNOp) VJP(_ *Context, _ Application, upstream []*Tensor) []*Tensor { return upstream }
func (identityNOp) JVP(_ *Context, _ Application, tangents []*Tensor) []*Tensor { return tangents }

// applyMany is Apply with n results even on failure, so that callers can index them.
func (c *Context) applyMany(o Op, n int, in ...*Tensor) []*Tensor {
	out := c.Apply(o, in...)
	for len(out) < n {
		out = append(out, Fail(out[0].Err()))
	}
	return out
}

// Cast converts x to the dtype. A float becomes an integer by truncation, within
// that dtype's limits and with 0 for NaN. An integer wraps around into a narrower
// one. All but zero is true, and true is 1.
//
// [Float16] and [Bfloat16] round to the nearest, with ties to even. [Qint8] and [Qint4]
// quantize the rows of a matrix, which must be finite.
func (c *Context) Cast(x *Tensor, dtype DType) *Tensor {
	if dtype.IsStored() || x.DType().IsStored() {
		return c.castStored(x, dtype)
	}
	return c.apply(castOp{DType: dtype}, x)
}

type castOp struct {
	scalarLoop
	DType DType `json:"dtype"`
}

var _ = register(castOp{})

func (castOp) Name() string { return "Cast" }

func (o castOp) Infer(in []Spec) ([]Spec, error) {
	if err := allTypes.checkAll(in, 1); err != nil {
		return nil, err
	}
	return []Spec{{DType: o.DType, Shape: in[0].Shape}}, allTypes.check(o.DType)
}

func (o castOp) View(in, _ []Spec, _ int) (input, offset int, ok bool) {
	return 0, 0, in[0].DType == o.DType
}

func (castOp) Eval(env *Env, in, out []Buffer) error {
	loop.Map(env, in, out[0], func(dst Buffer, x loop.Operands) { loop.Cast(env.Kernels, dst, x[0]) })
	return nil
}

func (o castOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	if !o.DType.IsFloat() {
		return []*Tensor{nil}
	}
	return []*Tensor{c.Cast(upstream[0], a.In[0].DType())}
}

func (o castOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	if !o.DType.IsFloat() {
		return []*Tensor{nil}
	}
	return c.linearJVP(o, a, tangents)
}

// linearJVP is the JVP of an op that is linear in its first input, and has no
// derivative in the others.
func (c *Context) linearJVP(o Op, a Application, tangents []*Tensor) []*Tensor {
	if tangents[0] == nil {
		return make([]*Tensor, len(a.Out))
	}
	return c.applyMany(o, len(a.Out), append([]*Tensor{tangents[0]}, a.In[1:]...)...)
}

// firstGradient is the VJP of such an op, given the means to compute its one gradient.
func firstGradient(a Application, compute func() *Tensor) []*Tensor {
	grads := make([]*Tensor, len(a.In))
	if a.Needed[0] {
		grads[0] = compute()
	}
	return grads
}
