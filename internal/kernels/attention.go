package kernels

// Head is the inputs of one head of attention. Q is queries × depth, K is keys × depth,
// and V has a row per key. No matrix here or in the functions of a Head is Transposed.
type Head[T Float] struct {
	Q, K, V Matrix[T]
	// Unless Mask is nil, query i sees key j only if Mask[i*MaskSteps[0]+j*MaskSteps[1]].
	Mask      []bool
	MaskSteps [2]int
	// Unless Added is nil, Added[i*MaskSteps[0]+j*MaskSteps[1]] is added to the score of query i for key j.
	// The second step is then 0 or 1.
	Added []T
	// Causal hides from query i the keys after key i.
	Causal bool
	// Window, unless it is 0, hides from a query the keys that are so many places away, or more.
	Window int
	// Scale multiplies the scores. 0 stands for 1/√depth.
	Scale T
	// Unless Bias is nil, Bias[len(Bias)/2+i-j] is added to the score of query i for key j.
	Bias    []T
	Dropout Dropout
}

// HeadGrad is where [AttentionGradOf] puts the gradients of a [Head].
type HeadGrad[T Float] struct {
	Q, K, V Matrix[T]
	// SharesKeys has the gradients for K and V added to what is there, from another head with the same keys.
	SharesKeys bool
	Bias       []T // is added to, unless it is nil
}

// Attention stores softmax(Q·Kᵀ/√depth)·V in out. A query that sees no key gets zeros.
// It holds the weights of only a strip of queries at a time, and with Causal it skips
// the keys that they do not see.
func Attention[T Float](s *Set, w *Workspace, out Matrix[T], h Head[T]) {
	AttentionPart(s, w, out, h, 0, h.Q.Rows)
}

// AttentionPart is [Attention] for the strips whose first query is one of lo to hi-1. Ranges that adjoin
// store each row once, with the bits that one call gives it.
func AttentionPart[T Float](s *Set, w *Workspace, out Matrix[T], h Head[T], lo, hi int) {
	h.check()
	require(out.is(h.Q.Rows, h.V.Cols) && 0 <= lo && lo <= hi && hi <= out.Rows, "Attention: out has the wrong shape")
	if h.K.Rows == 0 || out.Cols == 0 || lo == hi {
		out = out.SliceRows(lo, hi)
		out.clearFrom(0)
		return
	}
	var p strip[T]
	p.start(s, w, &h)
	for p.top = roundUp(lo, p.width); p.top+p.count < hi && p.advance(); {
		p.weigh()
		if h.Dropout.Rate > 0 {
			p.multiply(p.weights, p.drawFactors())
		}
		p.prefetch(&h.V)
		p.sumOverKeys(&out, p.weights, &p.v)
	}
}

// AttentionGrad stores the gradients of [Attention] for Q, K and V, given g for its
// result. It computes the weights again, strip by strip.
func AttentionGrad[T Float](s *Set, w *Workspace, dq, dk, dv, g Matrix[T], h Head[T]) {
	AttentionGradOf(s, w, HeadGrad[T]{Q: dq, K: dk, V: dv}, g, h)
}

// AttentionGradOf is [AttentionGrad] for a head that has a bias, or shares its keys.
func AttentionGradOf[T Float](s *Set, w *Workspace, d HeadGrad[T], g Matrix[T], h Head[T]) {
	h.check()
	dq, dk, dv := d.Q, d.K, d.V
	require(d.Bias == nil || len(d.Bias) == len(h.Bias),
		"AttentionGrad: the gradient for the bias has the wrong length")
	require(dq.is(h.Q.Rows, h.Q.Cols) && dk.is(h.K.Rows, h.K.Cols) && dv.is(h.V.Rows, h.V.Cols) &&
		g.is(h.Q.Rows, h.V.Cols),
		"AttentionGrad: a gradient has the wrong shape")
	var p strip[T]
	if h.K.Rows == 0 || g.Cols == 0 {
		dq.clearFrom(0)
	} else {
		p.start(s, w, &h)
		for slopes := p.scratch.attention.slopes.take(len(p.weights)); p.advance(); {
			p.weigh()
			p.dots(slopes, &p.v, &g, 1)
			var factors []T
			if h.Dropout.Rate > 0 {
				factors = p.drawFactors()
				p.multiply(slopes, factors)
			}
			p.softmaxGrad(slopes)
			if factors != nil {
				p.multiply(p.weights, factors)
			}
			if d.Bias != nil {
				p.addBiasGrad(d.Bias, slopes)
			}
			p.prefetch(&h.V)
			p.sumOverKeys(&dq, slopes, &p.k)
			p.prefetch(&g)
			p.sumOverQueries(&dk, slopes, &h.Q, d.SharesKeys)
			p.sumOverQueries(&dv, p.weights, &g, d.SharesKeys)
		}
	}
	if !d.SharesKeys {
		dk.clearFrom(p.keys)
		dv.clearFrom(p.keys)
	}
}

func (h *Head[T]) check() {
	queries, keys := h.Q.Rows, h.K.Rows
	require(h.Q.is(queries, h.K.Cols) && h.K.is(keys, h.Q.Cols) && h.V.is(keys, h.V.Cols),
		"Attention: Q, K and V do not match")
	require(h.Mask == nil || queries == 0 || keys == 0 ||
		remaining(remaining(len(h.Mask), queries, h.MaskSteps[0]), keys, h.MaskSteps[1]) > 0,
		"Attention: the mask is too short")
	require(h.Added == nil || queries == 0 || keys == 0 || h.MaskSteps[1] <= 1 &&
		remaining(remaining(len(h.Added), queries, h.MaskSteps[0]), keys, h.MaskSteps[1]) > 0,
		"Attention: the added mask does not fit its steps")
	require(h.Bias == nil || len(h.Bias)%2 == 1 && max(queries, keys) <= len(h.Bias)/2+1,
		"Attention: the bias is too short")
}

// is reports whether m is a valid matrix of that shape, and not Transposed.
func (m *Matrix[T]) is(rows, cols int) bool {
	return m.Rows == rows && m.Cols == cols && !m.Transposed && m.valid()
}

// clearFrom clears the rows from top on.
func (m *Matrix[T]) clearFrom(top int) {
	for i := top; i < m.Rows && m.Cols > 0; i++ {
		clear(m.Data[i*m.Stride:][:m.Cols])
	}
}
