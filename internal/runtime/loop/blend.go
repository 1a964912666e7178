package loop

import (
	"math"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Filter is a way to interpolate between the places of an axis.
type Filter struct {
	Cubic     bool    // Keys's cubic convolution, and not a straight line
	A         float64 // the cubic's slope at a distance of 1
	Narrowing float64 // 1, or less for a wider filter, which averages over what a shrinking axis leaves out
	Inside    bool    // places beyond the ends have no weight, where they would stand for the end
}

// Taps returns how many places make one result.
func (f Filter) Taps() int { return 2 * int(math.Ceil(float64(1+bit(f.Cubic))/f.Narrowing)) }

func (f Filter) weight(d float64) float64 {
	switch {
	case !f.Cubic:
		return max(1-d, 0)
	case d <= 1:
		return ((f.A+2)*d-(f.A+3))*d*d + 1
	}
	d = min(d, 2)
	return f.A * (((d-5)*d+8)*d - 4)
}

// Table returns a row of places and of weights for each point on an axis of n places.
func (f Filter) Table(points []float64, n int) (places []int64, weights []float64) {
	taps := f.Taps()
	places, weights = make([]int64, 0, len(points)*taps), make([]float64, 0, len(points)*taps)
	for _, at := range points {
		row, sum := len(weights), 0.0
		for place := int(math.Floor(at)) - taps/2 + 1; len(weights) < row+taps; place++ {
			weight := f.weight(math.Abs(float64(place)-at) * f.Narrowing)
			if f.Inside && (place < 0 || place >= n) {
				weight = 0
			}
			places, weights, sum = append(places, int64(min(max(place, 0), n-1))), append(weights, weight), sum+weight
		}
		for i := row; i < len(weights); i++ {
			weights[i] /= sum
		}
	}
	return places, weights
}

// blending is a table of places along an axis, with their weights. It has a row of taps for each sum.
type blending[T kernels.Float] struct {
	sides
	taps    int
	places  []int64
	weights []T
}

// Blend makes each slice of dst a weighted sum of the slices of x that a row of the indices names. With back
// it is the gradient of that, and x is the sums' gradient. Its units are the slices of dst.
func Blend(env *op.Env, dst, x, indices, weights array.Array, axis int, back bool) error {
	z := sidesOf(x, dst, axis)
	if back {
		z.n, z.m = z.m, z.n
	}
	places, err := Indices(env, indices, 1, 0, array.Len(indices), z.n)
	if err == nil && array.Len(dst) > 0 {
		array.ByFloat(dst.DType, blend[float32], blend[float64])(env, z, dst, x, places, weights, back)
	}
	return err
}

func blend[T kernels.Float](env *op.Env, z sides, to, from array.Array, places []int64, w array.Array, back bool) {
	b, dst, x := blending[T]{z, w.Shape[1], places, elements[T](w)}, elements[T](to), elements[T](from)
	if back {
		eachSpan(env, z.n, z.inner, func(s span) { b.spread(env, dst, x, s) })
	} else {
		eachSpan(env, z.m, z.inner, func(s span) { b.sum(env, dst, x, s) })
	}
}

// termsOf starts a list of terms for the rows of a span. A row of dst and of x has so many slices of a size.
func termsOf[T kernels.Float](env *op.Env, dst, x []T, dstSlices, xSlices, size int, s span) kernels.Terms[T] {
	return kernels.NewTerms(env.Kernels, env.Workspace,
		kernels.Dense(dst[s.row*dstSlices*size:], s.rows, dstSlices*size),
		kernels.Dense(x[s.row*xSlices*size:], s.rows, xSlices*size), size)
}

// sum fills a span of dst with its weighted sums.
func (b *blending[T]) sum(env *op.Env, dst, x []T, s span) {
	if b.inner >= shortRun {
		terms := termsOf(env, dst, x, b.m, b.n, b.inner, s)
		for i := s.first; i < s.end; i++ {
			for t := i * b.taps; t < (i+1)*b.taps; t++ {
				terms.Put(i*b.inner, int(b.places[t])*b.inner, b.weights[t], t > i*b.taps)
			}
		}
		terms.Flush()
		return
	}
	places, weights := b.places[s.first*b.taps:s.end*b.taps], b.weights[s.first*b.taps:]
	for row := s.row; row < s.row+s.rows; row++ {
		if sums, line := dst[(row*b.m+s.first)*b.inner:], x[row*b.n*b.inner:]; b.taps == 2 {
			sumPairs(sums, line, places, weights, b.inner)
		} else {
			sumShort(sums, line, places, weights, b.taps, b.inner)
		}
	}
}

//go:noinline
func sumPairs[T kernels.Float](dst, x []T, places []int64, weights []T, size int) {
	for t := 0; t+1 < len(places); t, dst = t+2, dst[size:] {
		to, u, v := dst[:size], weights[t], weights[t+1]
		a, b := x[int(places[t])*size:][:len(to)], x[int(places[t+1])*size:][:len(to)]
		for k := range to {
			to[k] = u*a[k] + v*b[k]
		}
	}
}

//go:noinline
func sumShort[T kernels.Float](dst, x []T, places []int64, weights []T, taps, size int) {
	for ; len(places) > 0; places, weights, dst = places[taps:], weights[taps:], dst[size:] {
		k, row := 0, weights[:taps]
		for ; k+3 <= size; k += 3 { // three sums at a time, since each waits for its last addition
			var a, b, c T
			for t, place := range places[:len(row)] {
				from := (*[3]T)(x[int(place)*size+k:])
				a, b, c = a+row[t]*from[0], b+row[t]*from[1], c+row[t]*from[2]
			}
			dst[k], dst[k+1], dst[k+2] = a, b, c
		}
		for ; k < size; k++ {
			var sum T
			for t, place := range places[:len(row)] {
				sum += row[t] * x[int(place)*size+k]
			}
			dst[k] = sum
		}
	}
}

// spread fills a span of dst with its shares of g.
func (b *blending[T]) spread(env *op.Env, dst, g []T, s span) {
	clear(dst[(s.row*b.n+s.first)*b.inner : ((s.row+s.rows-1)*b.n+s.end)*b.inner])
	if b.inner < shortRun {
		for row := s.row; row < s.row+s.rows; row++ {
			b.spreadShort(dst[(row*b.n+s.first)*b.inner:(row*b.n+s.end)*b.inner], g[row*b.m*b.inner:], s.first)
		}
		return
	}
	terms := termsOf(env, dst, g, b.n, b.m, b.inner, s)
	for i := range b.m {
		for t := i * b.taps; t < (i+1)*b.taps; t++ {
			if at := int(b.places[t]); at >= s.first && at < s.end {
				terms.Put(at*b.inner, i*b.inner, b.weights[t], true)
			}
		}
	}
	terms.Flush()
}

// spreadShort adds their shares of g to dst, which is the slices of one line from the first on.
func (b *blending[T]) spreadShort(dst, g []T, first int) {
	for i := range b.m {
		from := g[i*b.inner:][:b.inner]
		for t := i * b.taps; t < (i+1)*b.taps; t++ {
			at := (int(b.places[t]) - first) * len(from)
			if uint(at) >= uint(len(dst)) {
				continue
			}
			to, weight := dst[at:][:len(from)], b.weights[t]
			for k, v := range from {
				to[k] += weight * v
			}
		}
	}
}
