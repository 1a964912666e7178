package eager

import (
	"fmt"
	"math"

	"github.com/pdev/pdev/internal/runtime/loop"
	"github.com/pdev/pdev/internal/runtime/op"
)

// LeakyRelu returns x above 0, and slope·x elsewhere.
func (c *Context) LeakyRelu(x *Tensor, slope float64) *Tensor {
	if !x.DType().IsFloat() {
		return c.refuse("LeakyRelu", floatTypes.refuse(x.DType()), x)
	}
	return c.PRelu(x, constantLike(x, slope))
}

// PRelu is [Context.LeakyRelu] with slopes that broadcast to x, such as one for each channel.
func (c *Context) PRelu(x, slope *Tensor) *Tensor { return c.apply(leakOp{}, x, x, slope) }

// Elu returns x above 0, and alpha·(eˣ - 1) elsewhere.
func (c *Context) Elu(x *Tensor, alpha float64) *Tensor {
	return c.apply(curveOp{curve{loop.Elu, alpha, 1}}, x)
}

// Celu returns x above 0, and alpha·(exp(x/alpha) - 1) elsewhere.
func (c *Context) Celu(x *Tensor, alpha float64) *Tensor {
	return c.apply(curveOp{curve{loop.Elu, alpha, 1 / alpha}}, x)
}

// Selu is the multiple of [Context.Elu] that keeps a mean of 0 and a variance of 1.
func (c *Context) Selu(x *Tensor) *Tensor {
	return c.apply(curveOp{curve{loop.Selu, 1.6732632423543772, 1}}, x)
}

// HardSigmoid returns x/6 + 1/2, limited to [0, 1].
func (c *Context) HardSigmoid(x *Tensor) *Tensor {
	return c.apply(curveOp{curve{kind: loop.HardSigmoid}}, x)
}

// HardSwish returns x·HardSigmoid(x).
func (c *Context) HardSwish(x *Tensor) *Tensor {
	return c.apply(curveOp{curve{kind: loop.HardSwish}}, x)
}

// Mish returns x·tanh(softplus(x)).
func (c *Context) Mish(x *Tensor) *Tensor { return c.apply(curveOp{curve{kind: loop.Mish}}, x) }

// Softsign returns x/(1 + |x|).
func (c *Context) Softsign(x *Tensor) *Tensor {
	if !x.DType().IsFloat() {
		return c.refuse("Softsign", floatTypes.refuse(x.DType()), x)
	}
	return c.Div(x, c.AddScalar(c.Abs(x), 1))
}

// Ceil rounds up. It has no gradient.
func (c *Context) Ceil(x *Tensor) *Tensor {
	if x.DType().IsInteger() {
		return c.Floor(x)
	}
	return c.apply(curveOp{curve{kind: loop.Ceil}}, x)
}

// curve is the attributes of an elementwise op that takes several kernels.
type curve struct {
	kind  loop.Curve
	Alpha float64 `json:"alpha"`
	Rate  float64 `json:"rate"`
}

var _ = func() struct{} {
	for kind := range loop.Ceil {
		register(curveOp{curve{kind: kind}}, curveGradOp{curve{kind: kind}})
	}
	return register(curveOp{curve{kind: loop.Ceil}}, leakOp{})
}()

var curveNames = [...][2]string{
	loop.Elu: {"Elu", "EluGrad"}, loop.Mish: {"Mish", "MishGrad"}, loop.Ceil: {"Ceil"},
	loop.Selu:        {"Selu", "SeluGrad"},
	loop.HardSigmoid: {"HardSigmoid", "HardSigmoidGrad"}, loop.HardSwish: {"HardSwish", "HardSwishGrad"},
}

func (curve) Traits() op.Traits          { return op.Traits{Elementwise: true} }
func (curve) Work(_, out []Spec) op.Work { return elementWork(out[0], costExp) }

func (o curve) Eval(env *Env, in, out []Buffer) error {
	o.kind.Map(env, o.Alpha, o.Rate, in, out[0])
	return nil
}

type curveOp struct{ curve }

func (o curveOp) Name() string { return curveNames[o.kind][0] }

func (o curveOp) Infer(in []Spec) ([]Spec, error) {
	if product := o.Alpha * o.Rate; math.IsNaN(product) || math.IsInf(product, 0) {
		return nil, fmt.Errorf("%w: alpha cannot be %v", ErrValue, o.Alpha)
	}
	return in, floatTypes.checkAll(in, 1)
}

func (o curveOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	if o.kind == loop.Ceil {
		return []*Tensor{nil}
	}
	return []*Tensor{c.apply(curveGradOp(o), upstream[0], a.In[0])}
}

func (o curveOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return o.VJP(c, a, tangents)
}

// curveGradOp takes (g, x), and gives g times the curve's slope at x.
type curveGradOp struct{ curve }

func (o curveGradOp) Name() string                  { return curveNames[o.kind][1] }
func (curveGradOp) Infer(in []Spec) ([]Spec, error) { return inferPair(in, floatTypes) }

func (o curveGradOp) Composite(c *Context, in []*Tensor) []*Tensor {
	x, zero, one := in[1], constantLike(in[1], 0), constantLike(in[1], 1)
	above := func(limit float64) *Tensor { return c.Greater(x, constantLike(x, limit)) }
	var slope *Tensor
	switch o.kind {
	case loop.Elu, loop.Selu:
		slope = c.Where(above(0), one, c.Scale(c.Exp(c.Scale(c.Clip(x, math.Inf(-1), 0), o.Rate)), o.Alpha*o.Rate))
		if o.kind == loop.Selu {
			slope = c.Scale(slope, loop.SeluScale)
		}
	case loop.HardSigmoid:
		slope = c.Where(c.Less(c.Abs(x), constantLike(x, 3)), constantLike(x, 1.0/6), zero)
	case loop.HardSwish:
		slope = c.Where(c.Less(x, constantLike(x, 3)), c.AddScalar(c.Scale(x, 1.0/3), 0.5), one)
		slope = c.Where(above(-3), slope, zero)
	default:
		t := c.Tanh(c.Softplus(x))
		slope = c.Add(t, c.tanhGrad(c.Silu(x), t))
	}
	return []*Tensor{c.Mul(in[0], slope)}
}

// leakOp takes (v, x, slope), and gives v where x is above 0, and else v·slope. With x for v that is
// PRelu, and with a gradient it is PRelu's gradient.
type leakOp struct{}

func (leakOp) Name() string               { return "PRelu" }
func (leakOp) Traits() op.Traits          { return op.Traits{Elementwise: true} }
func (leakOp) Work(_, out []Spec) op.Work { return elementWork(out[0], 2*costAdd) }

func (leakOp) Infer(in []Spec) ([]Spec, error) {
	if err := floatTypes.checkAll(in, 3); err != nil {
		return nil, err
	}
	if err := checkBroadcast(in[2].Shape, in[1].Shape); err != nil {
		return nil, err
	}
	return in[1:2], checkUpstream(in[0], in[1])
}

func (leakOp) Eval(env *Env, in, out []Buffer) error {
	loop.MapLeak(env, in, out[0])
	return nil
}

func (o leakOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	g, x, slope := upstream[0], a.In[1], a.In[2]
	grads := firstGradient(a, func() *Tensor { return c.apply(o, g, x, slope) })
	if a.Needed[2] {
		zero := constantLike(x, 0)
		grads[2] = c.unbroadcast(c.Where(c.Greater(x, zero), zero, c.Mul(g, a.In[0])), slope)
	}
	return grads
}
