package kernels

// Head is the inputs of one head of attention. Q is queries × depth, K is keys × depth,
// and V has a row per key. No matrix here or in the functions of a Head is Transposed.
type Head[T Float] struct {
	Q, K, V Matrix[T]
	// Unless Mask is nil, query i sees key j only if Mask[i*MaskSteps[0]+j*MaskSteps[1]].
	Mask      []bool
	MaskSteps [2]int
	// Causal hides from query i the keys after key i.
	Causal bool
}

// Attention stores softmax(Q·Kᵀ/√depth)·V in out. A query that sees no key gets zeros.
// It holds the weights of only a strip of queries at a time, and with Causal it skips
// the keys that they do not see.
func Attention[T Float](s *Set, w *Workspace, out Matrix[T], h Head[T]) {
	h.check()
	require(out.is(h.Q.Rows, h.V.Cols), "Attention: out has the wrong shape")
	if h.K.Rows == 0 || out.Cols == 0 {
		out.clearFrom(0)
		return
	}
	var p strip[T]
	for p.start(s, w, &h); p.advance(); {
		p.weigh()
		p.prefetch(&h.V)
		p.sumOverKeys(&out, p.weights, &p.v)
	}
}

// AttentionGrad stores the gradients of [Attention] for Q, K and V, given g for its
// result. It computes the weights again, strip by strip.
func AttentionGrad[T Float](s *Set, w *Workspace, dq, dk, dv, g Matrix[T], h Head[T]) {
	h.check()
	require(dq.is(h.Q.Rows, h.Q.Cols) && dk.is(h.K.Rows, h.K.Cols) && dv.is(h.V.Rows, h.V.Cols) && g.is(h.Q.Rows, h.V.Cols),
		"AttentionGrad: a gradient has the wrong shape")
	var p strip[T]
	if h.K.Rows == 0 || g.Cols == 0 {
		dq.clearFrom(0)
	} else {
		p.start(s, w, &h)
		for slopes := p.scratch.attention.slopes.take(len(p.weights)); p.advance(); {
			p.weigh()
			p.dots(slopes, &p.v, &g, 1)
			p.softmaxGrad(slopes)
			p.prefetch(&h.V)
			p.sumOverKeys(&dq, slopes, &p.k)
			p.prefetch(&g)
			p.sumOverQueries(&dk, slopes, &h.Q)
			p.sumOverQueries(&dv, p.weights, &g)
		}
	}
	dk.clearFrom(p.keys)
	dv.clearFrom(p.keys)
}

func (h *Head[T]) check() {
	queries, keys := h.Q.Rows, h.K.Rows
	require(h.Q.is(queries, h.K.Cols) && h.K.is(keys, h.Q.Cols) && h.V.is(keys, h.V.Cols), "Attention: Q, K and V do not match")
	require(h.Mask == nil || queries == 0 || keys == 0 ||
		remaining(remaining(len(h.Mask), queries, h.MaskSteps[0]), keys, h.MaskSteps[1]) > 0, "Attention: the mask is too short")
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
