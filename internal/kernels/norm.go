package kernels

import "math"

// LayerNorm stores (x - mean)/sqrt(variance + eps)·gain + bias for each row in
// dst, which may be x. A row has len(gain) elements.
func LayerNorm[T Float](s *Set, w *Workspace, dst, x, gain, bias []T, eps float64) {
	normalize(s, w, dst, x, gain, bias, eps, true)
}

// RMSNorm stores x/sqrt(mean(x²) + eps)·gain for each row in dst, which may be
// x. A row has len(gain) elements.
func RMSNorm[T Float](s *Set, w *Workspace, dst, x, gain []T, eps float64) {
	zeros := scratchOf[T](w).row.take(len(gain))
	clear(zeros)
	normalize(s, w, dst, x, gain, zeros, eps, false)
}

// LayerNormGrad stores the gradients of [LayerNorm], given its input x and the
// upstream gradient g. dx may be g or x. Any output may be nil.
func LayerNormGrad[T Float](s *Set, w *Workspace, dx, dgain, dbias, g, x, gain []T, eps float64) {
	normalizeGrad(s, w, dx, dgain, dbias, g, x, gain, eps, true)
}

// RMSNormGrad is [LayerNormGrad] for [RMSNorm].
func RMSNormGrad[T Float](s *Set, w *Workspace, dx, dgain, g, x, gain []T, eps float64) {
	normalizeGrad(s, w, dx, dgain, nil, g, x, gain, eps, false)
}

// measure sets the block so that (x - shift)·scale + offset is x normalized.
// The variance is taken about a first estimate of the mean, and the offset
// removes that estimate's rounding error, so a large mean costs no accuracy.
func (b *rowBlock[T]) measure(t *table[T], eps float64, centre bool) {
	perColumn := 1 / float64(b.cols)
	if centre {
		b.run(t.rowSum)
		for i, sum := range b.first[:b.rows] {
			b.shift[i] = T(float64(sum) * perColumn)
		}
	} else {
		clear(b.shift[:b.rows])
	}
	b.run(t.rowMoments)
	for i := range b.rows {
		var residue float64
		if centre {
			residue = float64(b.first[i]) * perColumn
		}
		scale := 1 / math.Sqrt(max(float64(b.second[i])*perColumn-residue*residue, 0)+eps)
		b.scale[i], b.offset[i] = T(scale), T(-residue*scale)
	}
}

func normalize[T Float](s *Set, w *Workspace, dst, x, gain, bias []T, eps float64, centre bool) {
	require(len(dst) == len(x) && len(bias) == len(gain), "normalization: the lengths differ")
	t, rows := tableOf[T](s), rowCount(len(x), len(gain))
	b, height := startRows[T](w, len(gain))
	b.gain, b.bias = gain, bias
	for top := 0; top < rows; top += height {
		lo, hi := b.cover(top, height, rows)
		b.dst, b.x = dst[lo:hi], x[lo:hi]
		b.measure(t, eps, centre)
		b.run(t.rowNormalize)
	}
	b.release()
}

func normalizeGrad[T Float](s *Set, w *Workspace, dx, dgain, dbias, g, x, gain []T, eps float64, centre bool) {
	cols := len(gain)
	require(len(g) == len(x) && (dx == nil || len(dx) == len(x)) &&
		(dgain == nil || len(dgain) == cols) && (dbias == nil || len(dbias) == cols),
		"normalization gradient: the lengths differ")
	t, ws, rows := tableOf[T](s), scratchOf[T](w), rowCount(len(x), cols)

	// As in SumRows, runs of rows are summed in T, and the runs in float64.
	const run = 256
	sums, totals := ws.row.take(2*cols), ws.totals.take(2*cols)
	clear(totals)
	b, height := startRows[T](w, cols)
	b.gain, b.dgain, b.dbias = gain, sums[:cols], sums[cols:]
	for start := 0; start < rows; start += run {
		clear(sums)
		for top, end := start, min(start+run, rows); top < end; top += height {
			lo, hi := b.cover(top, height, end)
			b.x, b.y = x[lo:hi], g[lo:hi]
			b.measure(t, eps, centre)
			b.run(t.rowNormSums)
			if dx != nil {
				b.dst = dx[lo:hi]
				b.finishGradient(t, centre)
			}
		}
		t.accumulate(totals, sums)
	}
	t.round(dgain, totals[:len(dgain)])
	t.round(dbias, totals[cols:][:len(dbias)])
	b.release()
}

// finishGradient stores the gradient of the block's x in its dst, from the sums of rowNormSums.
func (b *rowBlock[T]) finishGradient(t *table[T], centre bool) {
	perColumn := 1 / T(b.cols)
	for i := range b.rows {
		b.level[i], b.slope[i] = b.first[i]*perColumn, b.second[i]*perColumn
	}
	if !centre {
		clear(b.level[:b.rows])
	}
	b.run(t.rowNormGrad)
}
