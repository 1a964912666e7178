package eager

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// GroupNorm gives each row of x [batch, ..., channels] mean 0 and variance 1 in each of so many groups of
// neighbouring channels, and then scales and shifts each channel. The gain and the bias are [channels].
func (c *Context) GroupNorm(x, gain, bias *Tensor, groups int, eps float64) *Tensor {
	o := groupNormOp{grouping{groups, eps}}
	if _, err := o.Infer([]Spec{x.spec(), gain.spec(), bias.spec()}); err != nil {
		return c.refuse("GroupNorm", err, x, gain, bias)
	}
	switch shape := x.spec().Shape; {
	case shape[len(shape)-1] == array.Unknown:
		return c.refuse("GroupNorm", fmt.Errorf("%w: the number of channels must be known", ErrShape), x, gain, bias)
	case o.hasFewPixels(shape):
		return c.apply(o, x, gain, bias)
	}
	return o.Composite(c, []*Tensor{x, gain, bias})[0]
}

var _ = register(groupNormOp{}, groupNormGradOp{})

// grouping is what GroupNorm and its gradient share.
type grouping struct {
	Groups int     `json:"groups"`
	Eps    float64 `json:"eps"`
}

func (grouping) Traits() op.Traits { return op.Traits{} }

func (o grouping) check(x Spec, parameters []Spec) error {
	last := len(x.Shape) - 1
	if last < 1 || o.Groups < 1 || x.Shape[last] == 0 || max(x.Shape[last], 0)%o.Groups != 0 {
		return fmt.Errorf("%w: it takes [batch, ..., channels] with channels that fill %d groups", ErrShape, o.Groups)
	}
	if slices.ContainsFunc(parameters, func(p Spec) bool { return len(p.Shape) != 1 }) {
		return fmt.Errorf("%w: the gain and the bias must be [channels]", ErrShape)
	}
	return normalizer{Eps: o.Eps}.check(x, parameters)
}

func (o grouping) of(shape []int) kernels.Groups {
	last := len(shape) - 1
	return kernels.Groups{Pixels: array.Size(shape[1:last]), Count: o.Groups, Width: shape[last] / o.Groups}
}

// hasFewPixels reports whether one op is faster than the composite form. The op pays for each group and each of
// its pixels, and that form for each channel and each sample. The costs are in those of a channel.
func (o grouping) hasFewPixels(shape []int) bool {
	const mostPixels, perGroup, perSample = 32, 5, 200
	g := o.of(shape)
	return g.Pixels > 0 && g.Pixels <= mostPixels && g.Count*(g.Pixels+perGroup) <= g.Count*g.Width+perSample
}

// groupNormOp takes (x, gain, bias).
type groupNormOp struct{ grouping }

func (groupNormOp) Name() string { return "GroupNorm" }

func (o groupNormOp) Infer(in []Spec) ([]Spec, error) {
	if err := floatTypes.checkAll(in, 3); err != nil {
		return nil, err
	}
	return in[:1], o.check(in[0], in[1:])
}

func (groupNormOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	a, ok := op.SameAxis(in, out, input, axis, 1, 2)
	return a, ok && axis == 0
}

func (groupNormOp) Work(in, _ []Spec) op.Work {
	const elementCost = 5
	return op.Work{Units: in[0].Shape[0], Cost: elementCost * in[0].Size(), InOrder: true}
}

func (o groupNormOp) Eval(env *Env, in, out []Buffer) error {
	array.ByFloat(out[0].DType, evalGroupNorm[float32], evalGroupNorm[float64])(o, env, in, out[0])
	return nil
}

func evalGroupNorm[T kernels.Float](o groupNormOp, env *Env, in []Buffer, out Buffer) {
	if lo, hi := op.Range(env); lo < hi && array.Len(out) > 0 {
		kernels.GroupNorm(env.Kernels, env.Workspace, someImages[T](out, lo, hi), someImages[T](in[0], lo, hi),
			Data[T](in[1]), Data[T](in[2]), o.of(out.Shape), o.Eps)
	}
}

func (o groupNormOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return neededOnly(a, c.applyMany(groupNormGradOp(o), 3, upstream[0], a.In[0], a.In[1]))
}

// Composite takes the statistics of the channels in one pass over x, and those of a group follow from them.
func (o groupNormOp) Composite(c *Context, in []*Tensor) []*Tensor {
	x, gain, bias, last := in[0], in[1], in[2], in[0].Rank()-1
	if last == 1 {
		return []*Tensor{c.Squeeze(o.Composite(c, []*Tensor{c.ExpandDims(x, 1), gain, bias})[0], 1)}
	}
	mean, variance, _ := c.Moments(x, 1, last)
	mean, variance = o.inGroups(c, mean), o.inGroups(c, variance)
	ofGroup := func(t *Tensor) *Tensor { return c.Reduce(t, ReduceMean, true, 2) }
	centre := c.BroadcastLike(ofGroup(mean), mean)
	variance = c.Add(ofGroup(variance), ofGroup(c.Square(c.Sub(mean, centre))))
	scale := c.Mul(gain, c.Flatten(c.BroadcastLike(c.Rsqrt(c.AddScalar(variance, o.Eps)), mean), 1))
	return []*Tensor{c.Normalize(x, c.Flatten(centre, 1), scale, c.BroadcastLike(bias, scale), 1, last)}
}

// inGroups cuts the last axis of x in two: the groups, and the channels of each.
func (o grouping) inGroups(c *Context, x *Tensor) *Tensor {
	if x.Err() != nil {
		return x
	}
	shape, last := x.Shape(), x.Rank()-1
	return c.Reshape(x, slices.Concat([]int{-1}, shape[1:last], []int{o.Groups, shape[last] / o.Groups})...)
}

// groupNormGradOp maps (upstream, x, gain) to the gradient of each of the norm's inputs.
// Two of those sum over the samples, so cores share it by groups of samples.
type groupNormGradOp struct{ grouping }

func (groupNormGradOp) Name() string { return "GroupNormGrad" }

func (o groupNormGradOp) Infer(in []Spec) ([]Spec, error) {
	if err := floatTypes.checkAll(in, 3); err != nil {
		return nil, err
	}
	if err := o.check(in[1], in[2:]); err != nil {
		return nil, err
	}
	return []Spec{in[1], in[2], in[2]}, checkUpstream(in[0], in[1])
}

func (groupNormGradOp) Along(_, _ []Spec, input, axis int) (op.Along, bool) {
	return op.Axes(3, 0, 0, op.Whole, 0, op.Whole, op.Whole), input < 2 && axis == 0
}

func (groupNormGradOp) Work(in, _ []Spec) op.Work {
	const elementCost = 9
	return op.Work{Units: 1, Cost: elementCost * in[1].Size()}
}

func (o groupNormGradOp) Eval(env *Env, in, out []Buffer) error {
	array.ByFloat(out[0].DType, evalGroupNormGrad[float32], evalGroupNormGrad[float64])(o, env, in, out)
	return nil
}

func evalGroupNormGrad[T kernels.Float](o groupNormGradOp, env *Env, in, out []Buffer) {
	dx, dGain, dBias := Data[T](out[0]), Data[T](out[1]), Data[T](out[2])
	if len(dx) == 0 {
		clear(dGain)
		clear(dBias)
		return
	}
	kernels.GroupNormGrad(env.Kernels, env.Workspace, dx, dGain, dBias, Data[T](in[0]), Data[T](in[1]), Data[T](in[2]),
		o.of(in[1].Shape), o.Eps)
}

func (o groupNormGradOp) Composite(c *Context, in []*Tensor) []*Tensor {
	g, x, gain := in[0], in[1], in[2]
	axes := []int{x.Rank()}
	for axis := 1; axis < x.Rank()-1; axis++ {
		axes = append(axes, axis)
	}
	rows := normalizer{Eps: o.Eps, centred: true}.standardizeOver(c, o.inGroups(c, x), axes)
	return []*Tensor{
		c.ReshapeLike(rows.push(o.inGroups(c, c.Mul(g, gain))), x),
		c.SumLike(c.Mul(g, c.ReshapeLike(rows.unit, x)), gain), c.SumLike(g, gain),
	}
}
