package kernels

import "math"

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

// attentionScratch is the part of a Workspace that attention uses.
type attentionScratch[T Float] struct {
	q, k, v, g, kT, vT, dk, dv, weights, slopes buffer[T]
}

// Attention stores softmax(Q·Kᵀ/√depth)·V in out. A query that sees no key gets zeros.
// It holds the weights of only a strip of queries at a time, and with Causal it skips
// the keys that none of them sees.
func Attention[T Float](s *Set, w *Workspace, out Matrix[T], h Head[T]) {
	h.check()
	require(out.is(h.Q.Rows, h.V.Cols), "Attention: out has the wrong shape")
	if h.K.Rows == 0 || out.Rows == 0 || out.Cols == 0 {
		out.clear()
		return
	}
	scratch := &scratchOf[T](w).attention
	q, kT, v := h.scaledQueries(s, &scratch.q), transposed(s, &scratch.kT, &h.K), compact(s, &scratch.v, &h.V)
	for top, height := 0, h.stripHeight(); top < q.Rows; top += height {
		weights := h.weights(s, w, &q, &kT, top, min(top+height, q.Rows))
		multiply(s, w, out.Data[top*out.Stride:], out.Stride, &weights, v.Data, v.Stride, v.Cols, false)
	}
}

// AttentionGrad stores the gradients of [Attention] for Q, K and V, given g for its
// result. It computes the weights again, strip by strip.
func AttentionGrad[T Float](s *Set, w *Workspace, dq, dk, dv, g Matrix[T], h Head[T]) {
	h.check()
	require(dq.is(h.Q.Rows, h.Q.Cols) && dk.is(h.K.Rows, h.K.Cols) && dv.is(h.V.Rows, h.V.Cols) && g.is(h.Q.Rows, h.V.Cols),
		"AttentionGrad: a gradient has the wrong shape")
	if h.K.Rows == 0 || g.Rows == 0 || g.Cols == 0 {
		dq.clear()
		dk.clear()
		dv.clear()
		return
	}
	t, scratch := tableOf[T](s), &scratchOf[T](w).attention
	q, k, up := h.scaledQueries(s, &scratch.q), compact(s, &scratch.k, &h.K), compact(s, &scratch.g, &g)
	kT, vT := transposed(s, &scratch.kT, &k), transposed(s, &scratch.vT, &h.V)
	h.applyScale(s, k.Data)
	keySums, valueSums := zeros(&scratch.dk, dk.Rows, dk.Cols), zeros(&scratch.dv, dv.Rows, dv.Cols)
	for top, height := 0, h.stripHeight(); top < q.Rows; top += height {
		bottom := min(top+height, q.Rows)
		weights, upStrip := h.weights(s, w, &q, &kT, top, bottom), up.SliceRows(top, bottom)
		slopes := Dense(scratch.slopes.take(len(weights.Data)), weights.Rows, weights.Cols)
		multiply(s, w, slopes.Data, slopes.Stride, &upStrip, vT.Data, vT.Stride, slopes.Cols, false)
		SoftmaxGrad(s, w, slopes.Data, slopes.Data, weights.Data, weights.Cols)
		if dq.Cols > 0 {
			multiply(s, w, dq.Data[top*dq.Stride:], dq.Stride, &slopes, k.Data, k.Stride, k.Cols, false)
		}
		weights, slopes = weights.T(), slopes.T()
		multiply(s, w, keySums.Data, keySums.Stride, &slopes, q.Data[top*q.Stride:], q.Stride, q.Cols, true)
		multiply(s, w, valueSums.Data, valueSums.Stride, &weights, upStrip.Data, up.Stride, up.Cols, true)
	}
	t.copyMatrix(&dk, &keySums)
	t.copyMatrix(&dv, &valueSums)
}

func (h *Head[T]) check() {
	queries, keys := h.Q.Rows, h.K.Rows
	require(h.Q.is(queries, h.K.Cols) && h.K.is(keys, h.Q.Cols) && h.V.is(keys, h.V.Cols), "Attention: Q, K and V do not match")
	require(h.Mask == nil || queries == 0 || keys == 0 ||
		room(room(len(h.Mask), queries, h.MaskSteps[0]), keys, h.MaskSteps[1]) > 0, "Attention: the mask is too short")
}

// stripHeight returns how many queries to take at a time. Tall strips read the keys
// less often, but half of a causal strip's last square is wasted.
func (h *Head[T]) stripHeight() int {
	if h.Causal && h.Q.Rows < 384 {
		return 16
	}
	return 48
}

func (h *Head[T]) scaledQueries(s *Set, b *buffer[T]) Matrix[T] {
	q := compact(s, b, &h.Q)
	h.applyScale(s, q.Data)
	return q
}

// applyScale divides x by the root of the depth.
func (h *Head[T]) applyScale(s *Set, x []T) {
	scale, times := T(1/math.Sqrt(float64(h.Q.Cols))), tableOf[T](s).binary[Mul].scalarRight
	for i := 0; i < len(x); i += span {
		part := x[i:min(i+span, len(x))]
		times(part, part, scale)
	}
}

// weights returns the softmax for queries top to bottom-1, over the keys up to the
// last that one of them can see.
func (h *Head[T]) weights(s *Set, w *Workspace, q, kT *Matrix[T], top, bottom int) Matrix[T] {
	rows, keys := bottom-top, kT.Cols
	if h.Causal {
		keys = min(keys, bottom)
	}
	p, strip := Dense(scratchOf[T](w).attention.weights.take(rows*keys), rows, keys), q.SliceRows(top, bottom)
	multiply(s, w, p.Data, keys, &strip, kT.Data, kT.Stride, keys, false)
	for i := range rows {
		h.hide(p.Data[i*keys:][:keys], top+i)
	}
	maskedSoftmax(s, w, p.Data, keys)
	return p
}

// hide sets the scores of the keys that a query does not see to -Inf.
func (h *Head[T]) hide(scores []T, query int) {
	hidden := T(math.Inf(-1))
	if h.Causal {
		for j := query + 1; j < len(scores); j++ {
			scores[j] = hidden
		}
	}
	if h.Mask != nil {
		mask, step := h.Mask[query*h.MaskSteps[0]:], h.MaskSteps[1]
		for j := range scores {
			if !mask[j*step] {
				scores[j] = hidden
			}
		}
	}
}

// maskedSoftmax is Softmax in place, but for a row of -Inf, which becomes zeros.
func maskedSoftmax[T Float](s *Set, w *Workspace, x []T, cols int) {
	t, rows := tableOf[T](s), len(x)/cols
	b, height := startRows[T](w, cols)
	for top := 0; top < rows; top += height {
		lo, hi := b.cover(top, height, rows)
		b.dst, b.x = x[lo:hi], x[lo:hi]
		if cols <= span {
			t.rowMax(b)
		} else {
			b.shift[0] = Max(s, b.x)
		}
		for i, shift := range b.shift[:b.rows] {
			if float64(shift) < -math.MaxFloat64 {
				b.shift[i] = 0
			}
		}
		b.run(t.rowExp)
		for i, sum := range b.first[:b.rows] {
			if b.scale[i] = 0; sum != 0 {
				b.scale[i] = 1 / sum
			}
		}
		b.run(t.rowScale)
	}
	b.release()
}
