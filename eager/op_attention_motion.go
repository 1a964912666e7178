package eager

import "math"

// attentionMotion is attention written with basic ops, as (q, k, v) move in a direction
// (dq, dk, dv). It gives the derivatives that have no fused kernel.
type attentionMotion struct {
	c          *Context
	scale      *Tensor // 1/√depth for each query, which q and dq already include
	q, k, v    *Tensor
	dq, dk, dv *Tensor
	p, dp      *Tensor // the weights, and their derivative
}

// moveAttention takes (q, k, v) and perhaps a mask, and a direction in which nil is zero.
func (c *Context) moveAttention(in, direction []*Tensor, causal bool) attentionMotion {
	direction = c.zeroFilled(direction, in[:3])
	m := attentionMotion{c: c, k: in[1], v: in[2], dk: direction[1], dv: direction[2]}
	m.scale = c.Rsqrt(m.rowSums(c.OnesLike(in[0])))
	m.q, m.dq = c.Mul(in[0], m.scale), c.Mul(direction[0], m.scale)
	m.p = c.attentionWeights(m.dots(m.q, m.k), in[3:], causal)
	m.dp = c.Mul(m.p, m.centred(c.Add(m.dots(m.dq, m.k), m.dots(m.q, m.dk))))
	return m
}

// attentionWeights is the softmax of the scores that no mask hides.
func (c *Context) attentionWeights(scores *Tensor, masks []*Tensor, causal bool) *Tensor {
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
	return hide(c.Softmax(hide(scores, lowest), -1), 0)
}

func (m attentionMotion) rowSums(x *Tensor) *Tensor { return m.c.Reduce(x, ReduceSum, true, -1) }

// dots multiplies each row of a with each row of b.
func (m attentionMotion) dots(a, b *Tensor) *Tensor { return m.c.MatMulT(a, b, false, true) }

// centred subtracts from each row its mean under the weights.
func (m attentionMotion) centred(x *Tensor) *Tensor { return m.c.Sub(x, m.rowSums(m.c.Mul(m.p, x))) }

// result is the derivative of attention's result.
func (m attentionMotion) result() *Tensor {
	return m.c.Add(m.c.MatMul(m.dp, m.v), m.c.MatMul(m.p, m.dv))
}

// gradientVJP is the VJP of attention's gradient, for (g, q, k, v), when the direction is
// what comes from upstream. A Hessian is symmetric, so for q, k and v that is how their
// gradients change along the direction.
func (m attentionMotion) gradientVJP(g *Tensor) []*Tensor {
	c := m.c
	weightGrad := m.dots(g, m.v)
	centred := m.centred(weightGrad)
	dCentred := c.Sub(m.centred(m.dots(g, m.dv)), m.rowSums(c.Mul(m.dp, weightGrad)))
	scoreGrad, dScoreGrad := c.Mul(m.p, centred), c.Add(c.Mul(m.dp, centred), c.Mul(m.p, dCentred))
	return []*Tensor{
		m.result(),
		c.Mul(c.Add(c.MatMul(dScoreGrad, m.k), c.MatMul(scoreGrad, m.dk)), m.scale),
		c.Add(c.MatMulT(dScoreGrad, m.q, true, false), c.MatMulT(scoreGrad, m.dq, true, false)),
		c.MatMulT(m.dp, g, true, false),
	}
}
