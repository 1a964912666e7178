package eager

import (
	"errors"
	"fmt"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// SparseSoftmaxCrossEntropy returns a loss per row: -log softmax(logits)[label], for
// logits [..., classes] and integer labels [...]. A label that is not a class is
// [ErrValue], with the label and its row in the whole batch.
func (c *Context) SparseSoftmaxCrossEntropy(logits, labels *Tensor) *Tensor {
	return c.apply(crossEntropyOp{}, logits, labels)
}

// SigmoidCrossEntropy returns a loss per element: -t·log σ(x) - (1-t)·log(1-σ(x)),
// without overflow, for logits x and targets t of one shape and dtype.
func (c *Context) SigmoidCrossEntropy(logits, targets *Tensor) *Tensor {
	return c.apply(sigmoidCrossEntropyOp{}, logits, targets)
}

var _ = register(crossEntropyOp{}, crossEntropyGradOp{}, sigmoidCrossEntropyOp{})

// labelledRows is what the loss and its gradient share. Their last two inputs are
// the logits and the labels.
type labelledRows struct{}

func (labelledRows) Traits() op.Traits { return op.Traits{Fallible: true} }

func (labelledRows) check(logits, labels Spec) error {
	switch rank := len(logits.Shape); {
	case !labels.DType.IsInteger():
		return fmt.Errorf("%w: labels are integers, not %v", ErrDType, labels.DType)
	case rank == 0:
		return fmt.Errorf("%w: the logits need an axis of classes", ErrShape)
	case !array.Compatible(logits.Shape[:rank-1], labels.Shape):
		return fmt.Errorf("%w: logits %v need labels %v, not %v",
			ErrShape, logits.Shape, logits.Shape[:rank-1], labels.Shape)
	}
	return nil
}

func (labelledRows) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	a, _ := op.SameAxis(in, out, input, axis)
	return a, axis < len(in[len(in)-1].Shape)
}

func (labelledRows) Work(in, _ []Spec) op.Work {
	const rowCost = 24 // its logarithm, and the sums across a vector
	rows := in[len(in)-1].Size()
	return op.Work{Units: rows, Cost: softmaxCost*in[len(in)-2].Size() + rowCost*rows, InOrder: true}
}

func (labelledRows) Eval(env *Env, in, out []Buffer) error {
	return array.ByFloat(out[0].DType, evalCrossEntropy[float32], evalCrossEntropy[float64])(env, in, &out[0])
}

func evalCrossEntropy[T kernels.Float](env *Env, in []Buffer, out *Buffer) error {
	eval := array.ByInteger(in[len(in)-1].DType,
		crossEntropyRows[T, int32], crossEntropyRows[T, int64], crossEntropyRows[T, uint8])
	return eval(env, in, out)
}

// crossEntropyRows computes the loss or, given an upstream gradient first, the gradient.
func crossEntropyRows[T kernels.Float, L int32 | int64 | uint8](env *Env, in []Buffer, out *Buffer) error {
	labels := Data[L](in[len(in)-1])
	lo, hi := op.Range(env)
	if lo == hi {
		return nil
	}
	logits := &in[len(in)-2]
	classes := logits.Shape[len(logits.Shape)-1]
	rows, dst := array.Floats[T](logits)[lo*classes:hi*classes], array.Floats[T](out)
	if len(in) == 2 {
		err := kernels.SoftmaxCrossEntropy(env.Kernels, env.Workspace, dst[lo:hi], rows, labels[lo:hi], classes)
		if err != nil {
			return inWholeBatch(err, env, 1, lo)
		}
		return nil
	}
	upstream, grad := array.Floats[T](&in[0])[lo:hi], dst[lo*classes:hi*classes]
	err := kernels.SoftmaxCrossEntropyGrad(env.Kernels, env.Workspace, grad, upstream, rows, labels[lo:hi], classes)
	if err != nil {
		return inWholeBatch(err, env, 2, lo)
	}
	return nil
}

// inWholeBatch makes a kernel's error about a label name its row in the whole batch. The kernel was
// given the labels of that input from row first on.
func inWholeBatch(err error, env *Env, input, first int) error {
	var bad *kernels.LabelError
	if errors.As(err, &bad) {
		bad.Row = op.Place(env, input, first+bad.Row)
	}
	return fmt.Errorf("%w: %w", ErrValue, err)
}

type crossEntropyOp struct{ labelledRows }

func (crossEntropyOp) Name() string { return "SparseSoftmaxCrossEntropy" }

func (o crossEntropyOp) Infer(in []Spec) ([]Spec, error) {
	if err := floatTypes.checkFirst(in, 2); err != nil {
		return nil, err
	}
	if err := o.check(in[0], in[1]); err != nil {
		return nil, err
	}
	return []Spec{{DType: in[0].DType, Shape: in[1].Shape}}, nil
}

func (crossEntropyOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return []*Tensor{c.apply(crossEntropyGradOp{}, upstream[0], a.In[0], a.In[1]), nil}
}

func (crossEntropyOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return []*Tensor{c.crossEntropySlope(tangents[0], a.In[0], a.In[1], a.Out[0])}
}

// crossEntropySlope returns each row's derivative of the loss in a direction.
func (c *Context) crossEntropySlope(direction, logits, labels, likeLoss *Tensor) *Tensor {
	return c.Sum(c.Mul(direction, c.apply(crossEntropyGradOp{}, c.OnesLike(likeLoss), logits, labels)), -1)
}

// crossEntropyGradOp maps (upstream, logits, labels) to upstream·(softmax - onehot).
type crossEntropyGradOp struct{ labelledRows }

func (crossEntropyGradOp) Name() string { return "SparseSoftmaxCrossEntropyGrad" }

func (o crossEntropyGradOp) Infer(in []Spec) ([]Spec, error) {
	if err := floatTypes.checkFirst(in, 3); err != nil {
		return nil, err
	}
	if err := floatTypes.checkAll(in[:2], 2); err != nil {
		return nil, err
	}
	if !array.Compatible(in[0].Shape, in[2].Shape) {
		return nil, fmt.Errorf("%w: the gradient is %v, not %v", ErrShape, in[0].Shape, in[2].Shape)
	}
	return in[1:2], o.check(in[1], in[2])
}

func (crossEntropyGradOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	g, logits, labels := a.In[0], a.In[1], a.In[2]
	grads := make([]*Tensor, 3)
	if a.Needed[0] {
		grads[0] = c.crossEntropySlope(upstream[0], logits, labels, g)
	}
	if a.Needed[1] {
		grads[1] = c.softmaxGrad(c.Mul(upstream[0], c.ExpandDims(g, -1)), c.Softmax(logits, -1), -1)
	}
	return grads
}

type sigmoidCrossEntropyOp struct{}

func (sigmoidCrossEntropyOp) Name() string      { return "SigmoidCrossEntropy" }
func (sigmoidCrossEntropyOp) Traits() op.Traits { return op.Traits{} }

func (sigmoidCrossEntropyOp) Infer(in []Spec) ([]Spec, error) {
	if err := floatTypes.checkAll(in, 2); err != nil {
		return nil, err
	}
	if !array.Compatible(in[0].Shape, in[1].Shape) {
		return nil, fmt.Errorf("%w: the logits are %v and the targets %v; they do not broadcast here",
			ErrShape, in[0].Shape, in[1].Shape)
	}
	return in[:1], nil
}

func (sigmoidCrossEntropyOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return op.SameAxis(in, out, input, axis)
}

func (sigmoidCrossEntropyOp) Work(_, out []Spec) op.Work {
	const cost = 20
	return elementWork(out[0], cost)
}

func (sigmoidCrossEntropyOp) Eval(env *Env, in, out []Buffer) error {
	array.ByFloat(out[0].DType, sigmoidCrossEntropy[float32], sigmoidCrossEntropy[float64])(env, in, out)
	return nil
}

// sigmoidCrossEntropy computes softplus(-|x|) + max(x, 0) - x·t, in which nothing cancels.
func sigmoidCrossEntropy[T kernels.Float](env *Env, in, out []Buffer) {
	lo, hi := op.Range(env)
	set, loss, logits, targets := env.Kernels, array.Floats[T](&out[0])[lo:hi],
		array.Floats[T](&in[0])[lo:hi], array.Floats[T](&in[1])[lo:hi]
	kernels.Unary(set, kernels.Abs, loss, logits)
	kernels.Unary(set, kernels.Neg, loss, loss)
	kernels.Unary(set, kernels.Softplus, loss, loss)
	for i, x := range logits {
		slope := -targets[i]
		if x > 0 {
			slope++
		}
		if slope != 0 { // an infinite logit that agrees with its target costs nothing, and 0·Inf would be NaN
			loss[i] += slope * x
		}
	}
}

// partials multiplies a factor for each needed input by the derivative in that input.
func (sigmoidCrossEntropyOp) partials(c *Context, a Application, ofLogits, ofTargets *Tensor) []*Tensor {
	terms := make([]*Tensor, 2)
	if a.Needed[0] {
		terms[0] = c.Mul(ofLogits, c.Sub(c.Sigmoid(a.In[0]), a.In[1]))
	}
	if a.Needed[1] {
		terms[1] = c.Mul(ofTargets, c.Neg(a.In[0]))
	}
	return terms
}

func (o sigmoidCrossEntropyOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return o.partials(c, a, upstream[0], upstream[0])
}

func (o sigmoidCrossEntropyOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return []*Tensor{c.sumOf(o.partials(c, a, tangents[0], tangents[1])...)}
}
