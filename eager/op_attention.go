package eager

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Attention gives softmax(q·kᵀ/√depth)·v for q [..., queries, depth], k [..., keys, depth]
// and v [..., keys, width], whose leading axes are equal and are usually [batch, head].
//
// mask may be nil. Otherwise it broadcasts to [..., queries, keys]. With a bool mask, a query sees only
// the keys where it is true. A mask of q's dtype is added to the scores, and hides a key where it is -Inf.
// If causal is set, query i also sees no key after key i. A query that sees no key gets zeros.
//
// The op and its gradient take memory that is linear in the number of keys. Forward mode,
// higher derivatives and the gradient for a mask hold all the weights.
func (c *Context) Attention(q, k, v, mask *Tensor, causal bool) *Tensor {
	if mask == nil {
		return c.apply(attentionOp{causal}, q, k, v)
	}
	return c.apply(attentionOp{causal}, q, k, v, mask)
}

var _ = register(attentionOp{}, attentionGradOp{})

// attentionResult checks (q, k, v) and perhaps a mask, and describes their attention.
func attentionResult(in []Spec) (Spec, error) {
	if len(in) > 4 {
		return Spec{}, fmt.Errorf("%w: the op takes q, k, v and perhaps a mask, not %d inputs", ErrShape, len(in))
	}
	if err := floatTypes.checkAll(in[:min(len(in), 3)], 3); err != nil {
		return Spec{}, err
	}
	q, k, v := in[0].Shape, in[1].Shape, in[2].Shape
	lead := len(q) - 2
	if lead < 0 || len(k) != len(q) || len(v) != len(q) ||
		!array.Compatible(q[:lead], k[:lead]) || !array.Compatible(q[lead+1:], k[lead+1:]) ||
		!array.Compatible(q[:lead], v[:lead]) || !array.Compatible(k[:lead+1], v[:lead+1]) {
		return Spec{}, fmt.Errorf("%w: q, k and v must be [..., queries, depth], [..., keys, depth] "+
			"and [..., keys, width], not %v, %v and %v", ErrShape, q, k, v)
	}
	if len(in) == 4 {
		if err := checkAttentionMask(in[3], in[0].DType, array.WithDim(q, lead+1, k[lead])); err != nil {
			return Spec{}, err
		}
	}
	return Spec{DType: in[0].DType, Shape: array.WithDim(q, lead+1, v[lead+1])}, nil
}

func checkAttentionMask(mask Spec, dtype DType, scores []int) error {
	if mask.DType != Bool && mask.DType != dtype {
		return fmt.Errorf("%w: the mask must be bool or %v, not %v", ErrDType, dtype, mask.DType)
	}
	fits := func(m, n int) bool { _, same := array.MergeDim(m, n); return same || m == 1 }
	if !slices.EqualFunc(mask.Shape, scores[max(len(scores)-len(mask.Shape), 0):], fits) {
		return fmt.Errorf("%w: the mask %v does not broadcast to the scores %v", ErrShape, mask.Shape, scores)
	}
	return nil
}

// eachHead is the rule for splitting attention and its gradient: only the leading axes can be cut.
// The mask, if there is one, is the input with the given number.
func eachHead(mask int, in, out []Spec, input, axis int) (op.Along, bool) {
	a, ok := op.SameAxis(in, out, input, axis, mask)
	ok = ok && axis < len(in[0].Shape)-2
	if ok && mask < len(in) {
		a.In[mask] = op.AxisFromEnd(in[mask], len(in[0].Shape)-axis, in[0].Shape[axis])
	}
	return a, ok
}

// attentionWork has a unit for each head. Each score costs an exponential, and so many products over
// the depth or the width.
func attentionWork(heads, queries, keys, depth, products int) op.Work {
	return op.Work{Units: heads, Cost: heads * queries * keys * (8 + products*depth/6), InOrder: true}
}

func separateHeadsWork(q, k []int, products int) op.Work {
	lead := len(q) - 2
	return attentionWork(array.Size(q[:lead]), q[lead], k[lead], q[lead+1], products)
}

// headMatrix returns matrix n of a stack of them.
func headMatrix[T kernels.Float](b Buffer, n int) kernels.Matrix[T] {
	rows, cols := b.Shape[len(b.Shape)-2], b.Shape[len(b.Shape)-1]
	return kernels.Dense(Data[T](b)[n*rows*cols:], rows, cols)
}

// separateHead returns head n of (q, k, v) and perhaps a mask.
func separateHead[T kernels.Float](in []Buffer, n int, causal bool) kernels.Head[T] {
	h := kernels.Head[T]{Causal: causal}
	h.Q, h.K, h.V = headMatrix[T](in[0], n), headMatrix[T](in[1], n), headMatrix[T](in[2], n)
	if len(in) == 4 {
		maskHead(&h, in[3], in[0].Shape, n)
	}
	return h
}

// maskHead gives head n its part of a mask. Of q, which is the queries' shape, only the leading axes count.
func maskHead[T kernels.Float](h *kernels.Head[T], whole Buffer, q []int, n int) {
	mask, offset, step := whole.Shape, 0, 1
	for back := 1; back <= len(mask); back++ {
		size, stride := mask[len(mask)-back], step
		if size == 1 {
			stride = 0
		}
		if back <= 2 {
			h.MaskSteps[2-back] = stride
		} else {
			offset, n = offset+n%q[len(q)-back]*stride, n/q[len(q)-back]
		}
		step *= size
	}
	if whole.DType == Bool {
		h.Mask = Data[bool](whole)[offset:]
	} else {
		h.Added = Data[T](whole)[offset:]
	}
}

// attentionOp takes (q, k, v) and perhaps a mask.
type attentionOp struct {
	Causal bool `json:"causal"`
}

func (attentionOp) Name() string      { return "Attention" }
func (attentionOp) Traits() op.Traits { return op.Traits{} }

func (attentionOp) Infer(in []Spec) ([]Spec, error) {
	out, err := attentionResult(in)
	return []Spec{out}, err
}

func (attentionOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return eachHead(3, in, out, input, axis)
}

func (attentionOp) Work(in, _ []Spec) op.Work { return separateHeadsWork(in[0].Shape, in[1].Shape, 2) }

func (o attentionOp) Eval(env *Env, in, out []Buffer) error {
	array.ByFloat(out[0].DType, evalAttention[float32], evalAttention[float64])(env, in, out[0], o.Causal)
	return nil
}

func evalAttention[T kernels.Float](env *Env, in []Buffer, out Buffer, causal bool) {
	for n, end := op.Range(env); n < end && array.Len(out) > 0; n++ {
		kernels.Attention(env.Kernels, env.Workspace, headMatrix[T](out, n), separateHead[T](in, n, causal))
	}
}

func (o attentionOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	grads := c.applyMany(attentionGradOp(o), 3, slices.Concat(upstream, a.In)...)
	if len(a.In) == 4 && a.Needed[3] && a.In[3].DType() != Bool {
		weights := c.attentionWeights(a.In[0], a.In[1], a.In[3:], o.Causal)
		dScores := c.softmaxGrad(c.MatMulT(upstream[0], a.In[2], false, true), weights, -1)
		grads = append(slices.Clip(grads), c.SumLike(dScores, a.In[3]))
	}
	return neededOnly(a, grads)
}

// neededOnly lists the needed ones among the gradients of an op's first inputs.
func neededOnly(a Application, first []*Tensor) []*Tensor {
	grads := make([]*Tensor, len(a.In))
	for i, g := range first {
		if a.Needed[i] {
			grads[i] = g
		}
	}
	return grads
}

// attentionGradOp takes (g, q, k, v) and perhaps a mask, and gives (dq, dk, dv).
type attentionGradOp struct {
	Causal bool `json:"causal"`
}

func (attentionGradOp) Name() string      { return "AttentionGrad" }
func (attentionGradOp) Traits() op.Traits { return op.Traits{} }

func (attentionGradOp) Infer(in []Spec) ([]Spec, error) {
	if err := floatTypes.checkAll(in[:min(len(in), 4)], 4); err != nil {
		return nil, err
	}
	out, err := attentionResult(in[1:])
	if err != nil {
		return nil, err
	}
	return in[1:4], checkUpstream(in[0], out)
}

func (attentionGradOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return eachHead(4, in, out, input, axis)
}

func (attentionGradOp) Work(in, _ []Spec) op.Work {
	return separateHeadsWork(in[1].Shape, in[2].Shape, 5)
}

func (o attentionGradOp) Eval(env *Env, in, out []Buffer) error {
	array.ByFloat(out[0].DType, evalAttentionGrad[float32], evalAttentionGrad[float64])(env, in, out, o.Causal)
	return nil
}

func evalAttentionGrad[T kernels.Float](env *Env, in, out []Buffer, causal bool) {
	elements := array.Len(out[0]) + array.Len(out[1]) + array.Len(out[2])
	for n, end := op.Range(env); n < end && elements > 0; n++ {
		dq, dk, dv := headMatrix[T](out[0], n), headMatrix[T](out[1], n), headMatrix[T](out[2], n)
		g := headMatrix[T](in[0], n)
		kernels.AttentionGrad(env.Kernels, env.Workspace, dq, dk, dv, g, separateHead[T](in[1:], n, causal))
	}
}
