package kernels

// Groups describes samples of so many Pixels, whose channels come last and make Count groups of Width each.
type Groups struct{ Pixels, Count, Width int }

// groupRows copies one group of a few samples at a time into dense rows, for the routines of LayerNorm. That
// suits few pixels, where statistics for each channel would take longer than the copies.
type groupRows[T Float] struct {
	Groups
	t               *table[T]
	b               *rowBlock[T]
	size, channels  int // of a row, and of a pixel
	samples, height int
}

func startGroups[T Float](s *Set, w *Workspace, g Groups, length int) groupRows[T] {
	require(min(g.Pixels, g.Count, g.Width) > 0, "GroupNorm: a group is empty")
	r := groupRows[T]{Groups: g, t: tableOf[T](s), size: g.Pixels * g.Width, channels: g.Count * g.Width}
	r.samples = rowCount(length, r.size*g.Count)
	r.b, r.height = startRows[T](w, r.size)
	return r
}

// spread turns a value per channel into a row for each group.
func (r *groupRows[T]) spread(dst, values []T) {
	for pixel := range r.Pixels {
		r.t.copyMatrix(dst[pixel*r.Width:], values, r.Count, r.Width, r.size, r.Width)
	}
}

// move copies a group of the block's samples, from top on, out of the images into rows, or back.
func (r *groupRows[T]) move(rows, images []T, top, group int, back bool) {
	images = images[top*r.Count*r.size+group*r.Width:]
	type axis struct{ count, inRows, inImages int }
	outer, inner := axis{r.Pixels, r.Width, r.channels}, axis{r.b.rows, r.size, r.Count * r.size}
	if outer.count > inner.count { // for fewer calls
		outer, inner = inner, outer
	}
	for i := range outer.count {
		if row, image := rows[i*outer.inRows:], images[i*outer.inImages:]; back {
			r.t.copyMatrix(image, row, inner.count, r.Width, inner.inImages, inner.inRows)
		} else {
			r.t.copyMatrix(row, image, inner.count, r.Width, inner.inRows, inner.inImages)
		}
	}
}

// GroupNorm is [LayerNorm] over each group of each sample of x. The gain and the bias have a value per channel.
func GroupNorm[T Float](s *Set, w *Workspace, dst, x, gain, bias []T, g Groups, eps float64) {
	r := startGroups[T](s, w, g, len(x))
	require(len(dst) == len(x) && len(gain) == r.channels && len(bias) == r.channels, "GroupNorm: the lengths differ")
	b, sample := r.b, g.Count*r.size
	room := scratchOf[T](w).row.take(2*sample + r.height*r.size)
	gains, biases, rows := room[:sample], room[sample:2*sample], room[2*sample:]
	r.spread(gains, gain)
	r.spread(biases, bias)
	for top := 0; top < r.samples; top += r.height {
		b.cover(top, r.height, r.samples)
		for group := range g.Count {
			b.dst, b.x, b.gain, b.bias = rows, rows, gains[group*r.size:], biases[group*r.size:]
			r.move(rows, x, top, group, false)
			b.measure(r.t, eps, true)
			b.run(r.t.rowNormalize)
			r.move(rows, dst, top, group, true)
		}
	}
	b.release()
}

// GroupNormGrad stores the gradients of [GroupNorm], given its input x and the upstream gradient up.
func GroupNormGrad[T Float](s *Set, w *Workspace, dx, dgain, dbias, up, x, gain []T, g Groups, eps float64) {
	r := startGroups[T](s, w, g, len(x))
	require(len(dx) == len(x) && len(up) == len(x) && len(gain) == r.channels && len(dgain) == r.channels &&
		len(dbias) == r.channels, "GroupNormGrad: the lengths differ")
	b, ws, sample, block := r.b, scratchOf[T](w), g.Count*r.size, r.height*r.size
	room, totals := ws.row.take(3*sample+2*block+g.Width), ws.totals.take(2*r.channels)
	gains, sums, rows, ups := room[:sample], room[sample:3*sample], room[3*sample:][:block], room[3*sample+block:]
	ups, folded := ups[:block], ups[block:]
	r.spread(gains, gain)
	clear(totals)
	const run = 256 // as in SumRows, runs of samples are summed in T, and the runs in float64
	for start := 0; start < r.samples; start += run {
		clear(sums)
		for top, end := start, min(start+run, r.samples); top < end; top += r.height {
			b.cover(top, r.height, end)
			for group := range g.Count {
				at := group * r.size
				b.dst, b.x, b.y, b.gain, b.dgain, b.dbias = rows, rows, ups, gains[at:], sums[at:], sums[sample+at:]
				r.move(rows, x, top, group, false)
				r.move(ups, up, top, group, false)
				b.measure(r.t, eps, true)
				b.run(r.t.rowNormSums)
				b.finishGradient(r.t, true)
				r.move(rows, dx, top, group, true)
			}
		}
		for row := range 2 * g.Count {
			r.t.sumColumns(folded, sums[row*r.size:], g.Pixels, g.Width)
			r.t.accumulate(totals[row*g.Width:], folded)
		}
	}
	r.t.round(dgain, totals[:r.channels])
	r.t.round(dbias, totals[r.channels:])
	b.release()
}
