package eager

import (
	"fmt"
	"math"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// AdamOptions are the settings of [Context.AdamStep]. They have no defaults.
type AdamOptions struct {
	// Beta1 and Beta2 are the decay rates of the moments, in [0, 1).
	Beta1 float64 `json:"beta1"`
	Beta2 float64 `json:"beta2"`
	// Eps, which is positive, is added to the root of the second moment.
	Eps float64 `json:"eps"`
	// WeightDecay times the weights is added to the gradient.
	WeightDecay float64 `json:"weightDecay"`
	// Decoupled shrinks the weights by rate·WeightDecay instead, as AdamW does.
	Decoupled bool `json:"decoupled"`
}

// SGDOptions are the settings of [Context.SGDStep]. The zero value is plain descent.
type SGDOptions struct {
	// Momentum is the share of the last velocity that the next one keeps.
	Momentum float64 `json:"momentum"`
	// WeightDecay times the weights is added to the gradient.
	WeightDecay float64 `json:"weightDecay"`
	// Nesterov steps by the gradient plus Momentum times the new velocity.
	Nesterov bool `json:"nesterov"`
}

// AdamStep returns the weights and moments after one step of Adam, as PyTorch takes
// it, on the gradient g. The rate is a float scalar of either precision. The step
// is an int64 scalar counted from 1; a lower one is an error, but counts as 1 where
// it is traced or parallel. The op has no gradient.
func (c *Context) AdamStep(w, m, v, g, rate, step *Tensor, o AdamOptions) (w2, m2, v2 *Tensor) {
	if step.Err() == nil && step.traced() == nil && step.value().Layout() == nil {
		if count := Data[int64](step.value().Array); len(count) == 1 && count[0] < 1 {
			err := fmt.Errorf("%w: the step is %d, and is counted from 1", ErrValue, count[0])
			step = c.refuse("AdamStep", err, w, m, v, g, rate, step)
		}
	}
	out := c.applyMany(adamOp{o}, 3, w, m, v, g, rate, step)
	return out[0], out[1], out[2]
}

// SGDStep returns the weights and velocity after one step of gradient descent, as
// PyTorch takes it, on the gradient g. The rate is a float scalar of either
// precision. Without momentum, m and m2 are nil. The op has no gradient.
func (c *Context) SGDStep(w, m, g, rate *Tensor, o SGDOptions) (w2, m2 *Tensor) {
	switch {
	case (m == nil) != (o.Momentum == 0):
		err := fmt.Errorf("%w: the momentum is %v, and the velocity must be nil exactly if that is 0",
			ErrValue, o.Momentum)
		failure := c.refuse("SGDStep", err, w, g, rate)
		return failure, failure
	case m == nil:
		return c.apply(sgdOp{o}, w, g, rate), nil
	}
	out := c.applyMany(sgdOp{o}, 2, w, m, g, rate)
	return out[0], out[1]
}

var _ = register(adamOp{}, sgdOp{})

// inferUpdate checks the inputs of an optimizer's step: the tensors to update, then their gradient,
// then the rate, with count inputs in all.
func inferUpdate(in []Spec, updates, count int) ([]Spec, error) {
	if err := floatTypes.checkFirst(in, count); err != nil {
		return nil, err
	}
	if err := floatTypes.checkAll(in[:updates+1], updates+1); err != nil {
		return nil, err
	}
	for _, s := range in[1 : updates+1] {
		if !array.Compatible(s.Shape, in[0].Shape) {
			return nil, fmt.Errorf("%w: the gradient and the moments need the weights' shape %v, not %v",
				ErrShape, in[0].Shape, s.Shape)
		}
	}
	switch rate := in[updates+1]; {
	case !rate.DType.IsFloat():
		return nil, fmt.Errorf("%w: the rate is a float, not %v", ErrDType, rate.DType)
	case len(rate.Shape) != 0:
		return nil, fmt.Errorf("%w: the rate is a scalar, not %v", ErrShape, rate.Shape)
	}
	return in[:updates], nil
}

func finiteFromZero(x float64) bool { return x >= 0 && !math.IsInf(x, 1) }

type adamOp struct{ AdamOptions }

func (adamOp) Name() string      { return "AdamStep" }
func (adamOp) Traits() op.Traits { return op.Traits{Updates: 3} }

func (o adamOp) Infer(in []Spec) ([]Spec, error) {
	out, err := inferUpdate(in, 3, 6)
	switch {
	case err != nil:
		return nil, err
	case in[5].DType != Int64:
		return nil, fmt.Errorf("%w: the step is int64, not %v", ErrDType, in[5].DType)
	case len(in[5].Shape) != 0:
		return nil, fmt.Errorf("%w: the step is a scalar, not %v", ErrShape, in[5].Shape)
	case !(o.Beta1 >= 0 && o.Beta1 < 1 && o.Beta2 >= 0 && o.Beta2 < 1):
		return nil, fmt.Errorf("%w: Beta1 is %v and Beta2 is %v, and both must be in [0, 1)",
			ErrValue, o.Beta1, o.Beta2)
	case !finiteFromZero(o.Eps) || o.Eps == 0:
		return nil, fmt.Errorf("%w: Eps is %v, and must be finite and positive", ErrValue, o.Eps)
	case !finiteFromZero(o.WeightDecay):
		return nil, fmt.Errorf("%w: WeightDecay is %v, and must be finite and not negative", ErrValue, o.WeightDecay)
	}
	return out, nil
}

func (adamOp) Work(_, out []Spec) op.Work {
	const cost = 5
	return elementWork(out[0], cost)
}

func (o adamOp) Eval(env *Env, in, out []Buffer) error {
	rate, step := array.Float(in[4], 0), max(Data[int64](in[5])[0], 1)
	p := kernels.AdamParams{
		Beta1: o.Beta1, Beta2: o.Beta2, Eps: o.Eps,
		StepSize: rate / biasCorrection(o.Beta1, step), Correction2: biasCorrection(o.Beta2, step),
	}
	if o.Decoupled {
		p.Decay = rate * o.WeightDecay
	} else {
		p.L2 = o.WeightDecay
	}
	array.ByFloat(out[0].DType, evalAdam[float32], evalAdam[float64])(env, in, out, p)
	return nil
}

// biasCorrection returns 1 - beta^step, by squaring.
func biasCorrection(beta float64, step int64) float64 {
	if float64(step)*(1-beta) > 42 { // the power is below 2⁻⁶⁰
		return 1
	}
	power := 1.0
	for ; step > 0; step >>= 1 {
		if beta < 0x1p-60 { // the power is too small to change the result, and squaring on would reach slow subnormals
			return 1
		}
		if step&1 == 1 {
			power *= beta
		}
		beta *= beta
	}
	return 1 - power
}

func evalAdam[T kernels.Float](env *Env, in, out []Buffer, p kernels.AdamParams) {
	lo, hi := op.Range(env)
	part := func(b *Buffer) []T { return array.Floats[T](b)[lo:hi] }
	kernels.Adam(env.Kernels, part(&out[0]), part(&out[1]), part(&out[2]),
		part(&in[0]), part(&in[1]), part(&in[2]), part(&in[3]), p)
}

// sgdOp takes (w, m, g, rate), or (w, g, rate) without momentum.
type sgdOp struct{ SGDOptions }

func (sgdOp) Name() string { return "SGDStep" }

func (o sgdOp) Traits() op.Traits {
	if o.Momentum == 0 {
		return op.Traits{Updates: 1, SkipsZeros: o.WeightDecay == 0}
	}
	return op.Traits{Updates: 2}
}

func (o sgdOp) Infer(in []Spec) ([]Spec, error) {
	switch {
	case !finiteFromZero(o.Momentum) || !finiteFromZero(o.WeightDecay):
		return nil, fmt.Errorf("%w: Momentum is %v and WeightDecay is %v, and both must be finite and not negative",
			ErrValue, o.Momentum, o.WeightDecay)
	case o.Nesterov && o.Momentum == 0:
		return nil, fmt.Errorf("%w: Nesterov needs a Momentum", ErrValue)
	}
	updates := o.Traits().Updates
	return inferUpdate(in, updates, updates+2)
}

func (sgdOp) Work(in, out []Spec) op.Work {
	return elementWork(out[0], len(in)-2)
}

func (o sgdOp) Eval(env *Env, in, out []Buffer) error {
	rate := array.Float(in[len(in)-1], 0)
	p := kernels.SGDParams{Rate: rate, Momentum: o.Momentum, L2: o.WeightDecay, Nesterov: o.Nesterov}
	array.ByFloat(out[0].DType, evalSGD[float32], evalSGD[float64])(env, in, out, p)
	return nil
}

func evalSGD[T kernels.Float](env *Env, in, out []Buffer, p kernels.SGDParams) {
	lo, hi := op.Range(env)
	var m, mOut []T
	if len(out) == 2 {
		m, mOut = array.Floats[T](&in[1])[lo:hi], array.Floats[T](&out[1])[lo:hi]
	}
	kernels.SGD(env.Kernels, array.Floats[T](&out[0])[lo:hi], mOut, array.Floats[T](&in[0])[lo:hi],
		m, array.Floats[T](&in[len(out)])[lo:hi], p)
}
