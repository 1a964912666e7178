package eager

import (
	"fmt"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// LayerNorm returns (x - mean)/sqrt(variance + eps)·gain + bias. The mean and the
// biased variance are over the last axes of x, whose shape gain and bias have.
func (c *Context) LayerNorm(x, gain, bias *Tensor, eps float64) *Tensor {
	return c.apply(normOp{normalizer{Eps: eps, centred: true}}, x, gain, bias)
}

// RMSNorm returns x/sqrt(mean(x²) + eps)·gain. The mean is over the last axes of x,
// whose shape gain has.
func (c *Context) RMSNorm(x, gain *Tensor, eps float64) *Tensor {
	return c.apply(normOp{normalizer{Eps: eps}}, x, gain)
}

var _ = register(normOp{}, normOp{normalizer{centred: true}}, normGradOp{}, normGradOp{normalizer{centred: true}})

// normalizer is what both norms and their gradients share.
type normalizer struct {
	Eps     float64 `json:"eps"`
	centred bool    // LayerNorm: it subtracts the mean, and has a bias
}

func (normalizer) Traits() op.Traits { return op.Traits{} }

// operands returns the number of the norm's inputs, and so of its gradients.
func (o normalizer) operands() int {
	if o.centred {
		return 3
	}
	return 2
}

func (o normalizer) check(x Spec, parameters []Spec) error {
	if !finiteFromZero(o.Eps) {
		return fmt.Errorf("%w: eps is %v, and must be finite and not negative", ErrValue, o.Eps)
	}
	axes := len(parameters[0].Shape)
	for _, p := range parameters {
		if axes == 0 || axes > len(x.Shape) || !array.Compatible(x.Shape[len(x.Shape)-axes:], p.Shape) {
			return fmt.Errorf("%w: the gain and any bias need one shape, that of the last axes of %v, not %v",
				ErrShape, x.Shape, p.Shape)
		}
	}
	return nil
}

// normOp maps (x, gain) or (x, gain, bias) to the norm.
type normOp struct{ normalizer }

func (o normOp) Name() string {
	if o.centred {
		return "LayerNorm"
	}
	return "RMSNorm"
}

func (o normOp) Infer(in []Spec) ([]Spec, error) {
	if err := floatTypes.checkAll(in, o.operands()); err != nil {
		return nil, err
	}
	return in[:1], o.check(in[0], in[1:])
}

func (normOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	a, ok := op.SameAxis(in, out, input, axis, 1, 2)
	return a, ok && axis < len(in[0].Shape)-len(in[1].Shape)
}

func (normOp) Work(in, _ []Spec) op.Work {
	const elementCost, rowCost = 3, 64
	rows := in[0].Size() / max(in[1].Size(), 1)
	return op.Work{Units: rows, Cost: elementCost*in[0].Size() + rowCost*rows, InOrder: true}
}

func (o normOp) Eval(env *Env, in, out []Buffer) error {
	array.ByFloat(out[0].DType, evalNorm[float32], evalNorm[float64])(o, env, in, out)
	return nil
}

func evalNorm[T kernels.Float](o normOp, env *Env, in, out []Buffer) {
	lo, hi := op.Range(env)
	gain := Data[T](in[1])
	lo, hi = lo*len(gain), hi*len(gain)
	switch dst, x := Data[T](out[0])[lo:hi], Data[T](in[0])[lo:hi]; {
	case lo == hi:
	case o.centred:
		kernels.LayerNorm(env.Kernels, env.Workspace, dst, x, gain, Data[T](in[2]), o.Eps)
	default:
		kernels.RMSNorm(env.Kernels, env.Workspace, dst, x, gain, o.Eps)
	}
}

func (o normOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return neededOnly(a, c.applyMany(normGradOp(o), len(a.In), upstream[0], a.In[0], a.In[1]))
}

func (o normOp) Composite(c *Context, in []*Tensor) []*Tensor {
	y := c.Mul(o.standardize(c, in[0], in[1].Rank()).unit, in[1])
	if o.centred {
		y = c.Add(y, in[2])
	}
	return []*Tensor{y}
}

// normGradOp maps (upstream, x, gain) to the gradient of each of the norm's inputs.
// Two of those sum over the rows, so cores share it by groups of rows.
type normGradOp struct{ normalizer }

func (o normGradOp) Name() string {
	if o.centred {
		return "LayerNormGrad"
	}
	return "RMSNormGrad"
}

func (o normGradOp) Infer(in []Spec) ([]Spec, error) {
	if err := floatTypes.checkAll(in, 3); err != nil {
		return nil, err
	}
	if !array.Compatible(in[0].Shape, in[1].Shape) {
		return nil, fmt.Errorf("%w: the gradient is %v, not %v", ErrShape, in[0].Shape, in[1].Shape)
	}
	return []Spec{in[1], in[2], in[2]}[:o.operands()], o.check(in[1], in[2:])
}

func (normGradOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	a := op.Axes(3, axis, axis, op.Whole, axis, op.Whole, op.Whole)
	a.Out = a.Out[:len(out)]
	return a, input < 2 && axis < len(in[1].Shape)-len(in[2].Shape)
}

func (normGradOp) Work(in, _ []Spec) op.Work {
	const elementCost = 6
	return op.Work{Units: 1, Cost: elementCost * in[1].Size()}
}

func (o normGradOp) Eval(env *Env, in, out []Buffer) error {
	array.ByFloat(out[0].DType, evalNormGrad[float32], evalNormGrad[float64])(o, env, in, out)
	return nil
}

func evalNormGrad[T kernels.Float](o normGradOp, env *Env, in, out []Buffer) {
	switch g, x, gain := Data[T](in[0]), Data[T](in[1]), Data[T](in[2]); {
	case len(gain) == 0:
	case o.centred:
		dx, dGain, dBias := Data[T](out[0]), Data[T](out[1]), Data[T](out[2])
		kernels.LayerNormGrad(env.Kernels, env.Workspace, dx, dGain, dBias, g, x, gain, o.Eps)
	default:
		kernels.RMSNormGrad(env.Kernels, env.Workspace, Data[T](out[0]), Data[T](out[1]), g, x, gain, o.Eps)
	}
}

func (o normGradOp) Composite(c *Context, in []*Tensor) []*Tensor {
	g, gain := in[0], in[2]
	rows := o.standardize(c, in[1], gain.Rank())
	return []*Tensor{rows.push(c.Mul(g, gain)), c.SumLike(c.Mul(g, rows.unit), gain), c.SumLike(g, gain)}[:o.operands()]
}

// standardRows is a norm without gain or bias, in plain ops, for the derivatives
// that have no kernel.
type standardRows struct {
	c       *Context
	centred bool
	axes    []int
	scale   *Tensor // 1/sqrt(variance + eps)
	unit    *Tensor // the normalized rows
}

func (o normalizer) standardize(c *Context, x *Tensor, lastAxes int) standardRows {
	var axes []int
	for axis := x.Rank() - lastAxes; axis < x.Rank(); axis++ {
		axes = append(axes, axis)
	}
	return o.standardizeOver(c, x, axes)
}

func (o normalizer) standardizeOver(c *Context, x *Tensor, axes []int) standardRows {
	r := standardRows{c: c, centred: o.centred, axes: axes}
	x = r.centre(r.centre(x)) // the second time removes the rounding error of a large mean
	r.scale = c.Rsqrt(c.AddScalar(r.mean(c.Square(x)), o.Eps))
	r.unit = c.Mul(x, r.scale)
	return r
}

func (r standardRows) mean(x *Tensor) *Tensor {
	return r.c.Reduce(x, ReduceMean, true, r.axes...)
}

func (r standardRows) centre(x *Tensor) *Tensor {
	if !r.centred {
		return x
	}
	return r.c.Sub(x, r.mean(x))
}

// push multiplies v by the Jacobian of unit, which is symmetric.
func (r standardRows) push(v *Tensor) *Tensor {
	c := r.c
	return c.Mul(r.scale, c.Sub(r.centre(v), c.Mul(r.unit, r.mean(c.Mul(v, r.unit)))))
}
