package kernels

// pixel returns the channels of x at row i and column j of window n.
func (r *windowRun[T]) pixel(x []T, n, i, j int) []T {
	return x[n*r.step+i*r.rowStride+j*r.colStride:][:r.channels]
}

func (r *windowRun[T]) result(n int) []T { return r.y[n*r.channels:][:r.channels] }

func poolMaxGo[T Float](r *windowRun[T]) {
	for n := range r.count {
		y := r.result(n)
		copy(y, r.pixel(r.x, n, 0, 0))
		for i := range r.rows {
			for j := range r.cols {
				for c, v := range r.pixel(r.x, n, i, j) {
					y[c] = max(y[c], v)
				}
			}
		}
	}
}

// poolMeanGo sums in float64. The assembly sums each row, and then the rows.
func poolMeanGo[T Float](r *windowRun[T]) {
	for n := range r.count {
		y := r.result(n)
		for c := range y {
			var sum float64
			for i := range r.rows {
				for j := range r.cols {
					sum += float64(r.x[n*r.step+i*r.rowStride+j*r.colStride+c])
				}
			}
			y[c] = T(sum) * r.scale
		}
	}
}

// winner returns the index in x of the first maximum or last NaN of channel c in window n.
func (r *windowRun[T]) winner(n, c int) int {
	corner := n*r.step + c
	winner, best := corner, r.x[corner]
	for i := range r.rows {
		for j := range r.cols {
			at := corner + i*r.rowStride + j*r.colStride
			if v := r.x[at]; v > best || v != v {
				winner, best = at, v
			}
		}
	}
	return winner
}

func poolMaxTangentGo[T Float](r *windowRun[T]) {
	for n := range r.count {
		y := r.result(n)
		for c := range y {
			y[c] = r.dx[r.winner(n, c)]
		}
	}
}

// startGradient clears window n of dx, unless the routine is to add to it.
func (r *windowRun[T]) startGradient(n int) {
	for i := 0; i < r.rows && r.add == 0; i++ {
		clear(r.dx[n*r.step+i*r.rowStride:][:r.cols*r.channels])
	}
}

func poolMaxGradGo[T Float](r *windowRun[T]) {
	for n := range r.count {
		r.startGradient(n)
		for c, up := range r.result(n) {
			at := r.winner(n, c)
			if r.rectified != 0 && r.x[at] <= 0 {
				continue
			}
			r.dx[at] += up
		}
	}
}

func poolMeanGradGo[T Float](r *windowRun[T]) {
	for n := range r.count {
		r.startGradient(n)
		for c, up := range r.result(n) {
			share, step := T(up*r.scale), r.colStride //nolint:unconvert // forbids an FMA
			for i := range r.rows {
				dx := r.dx[n*r.step+i*r.rowStride+c:][:(r.cols-1)*step+1]
				for j := 0; j < len(dx); j += step {
					dx[j] += share
				}
			}
		}
	}
}
