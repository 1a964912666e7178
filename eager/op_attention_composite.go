package eager

import "math"

// Attention and its gradient in plain ops, for forward mode and for higher derivatives.

func (o attentionOp) Composite(c *Context, in []*Tensor) []*Tensor {
	return []*Tensor{c.MatMul(c.attentionWeights(in[0], in[1], in[3:], o.Causal), in[2])}
}

func (o attentionGradOp) Composite(c *Context, in []*Tensor) []*Tensor {
	g, q, k, v := in[0], in[1], in[2], in[3]
	weights := c.attentionWeights(q, k, in[4:], o.Causal)
	dScores := c.Mul(c.softmaxGrad(c.MatMulT(g, v, false, true), weights, -1), c.scoreScale(q))
	return []*Tensor{c.MatMul(dScores, k), c.MatMulT(dScores, q, true, false), c.MatMulT(weights, g, true, false)}
}

func (o selfAttentionOp) Composite(c *Context, in []*Tensor) []*Tensor {
	return []*Tensor{c.joinHeads(o.result(), attentionOp{o.Causal}.Composite(c, c.splitHeads(o.qkv(), in[0]))...)}
}

func (o selfAttentionGradOp) Composite(c *Context, in []*Tensor) []*Tensor {
	forward := selfAttentionOp(o)
	heads := append(c.splitHeads(forward.result(), in[0]), c.splitHeads(forward.qkv(), in[1])...)
	return []*Tensor{c.joinHeads(forward.qkv(), attentionGradOp{o.Causal}.Composite(c, heads)...)}
}

// scoreScale returns 1/√depth for each query. It finds the depth by adding up ones, since a Shape may hold -1.
func (c *Context) scoreScale(q *Tensor) *Tensor {
	return c.Rsqrt(c.Reduce(c.OnesLike(q), ReduceSum, true, -1))
}

// attentionWeights is the softmax of the scores that no mask hides.
func (c *Context) attentionWeights(q, k *Tensor, masks []*Tensor, causal bool) *Tensor {
	scores := c.MatMulT(c.Mul(q, c.scoreScale(q)), k, false, true)
	added := len(masks) > 0 && masks[0].DType().IsFloat()
	if added {
		visible := c.NotEqual(masks[0], Constant(masks[0].DType(), math.Inf(-1)))
		scores = c.Add(scores, c.Where(visible, masks[0], Constant(masks[0].DType(), 0)))
		masks = []*Tensor{visible}
	}
	if causal {
		ones := c.OnesLike(scores)
		masks = append([]*Tensor{c.LessEqual(c.CumSum(ones, -1), c.CumSum(ones, -2))}, masks...)
	}
	hide := func(x *Tensor, v float64) *Tensor {
		for _, mask := range masks {
			x = c.Where(mask, x, Constant(x.DType(), v))
		}
		return x
	}
	// With -Inf, a row that is all hidden would have NaN in its derivatives.
	lowest := -math.MaxFloat64
	if scores.DType() == Float32 {
		lowest = -math.MaxFloat32
	}
	if added { // which may have made a visible score as low as the hidden ones will be
		scores = c.Sub(scores, c.StopGradient(c.Reduce(hide(scores, lowest), ReduceMax, true, -1)))
	}
	return hide(c.Softmax(hide(scores, lowest), -1), 0)
}
