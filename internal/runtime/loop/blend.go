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

const (
	// longSlice is the length from which two kernel calls for each tap beat a Go loop.
	longSlice = 48
	// cachedBlock is how many elements pass through several kernels at a time, within the first cache.
	cachedBlock = 1024
)

func blend[T kernels.Float](env *op.Env, z sides, to, from array.Array, places []int64, w array.Array, back bool) {
	b := blending[T]{z, w.Shape[1], places, elements[T](w)}
	dst, x, spare := elements[T](to), elements[T](from), op.ScratchOf[T](env, cachedBlock)
	if back {
		eachSpan(env, z.n, z.inner, func(s span) {
			for row := s.row; row < s.row+s.rows; row++ {
				b.spread(env.Kernels, dst[(row*z.n+s.first)*z.inner:(row*z.n+s.end)*z.inner], x[row*z.m*z.inner:],
					s.first, spare)
			}
		})
		return
	}
	eachSpan(env, z.m, z.inner, func(s span) {
		part := b
		part.places, part.weights = places[s.first*b.taps:s.end*b.taps], b.weights[s.first*b.taps:]
		for row := s.row; row < s.row+s.rows; row++ {
			switch sums, line := dst[(row*z.m+s.first)*z.inner:], x[row*z.n*z.inner:]; {
			case z.inner >= longSlice:
				part.sumLong(env.Kernels, sums, line, spare)
			case b.taps == 2:
				sumPairs(sums, line, part.places, part.weights, z.inner)
			default:
				sumShort(sums, line, part.places, part.weights, b.taps, z.inner)
			}
		}
	})
}

func (b *blending[T]) sumLong(set *kernels.Set, dst, x, spare []T) {
	for i := range len(b.places) / b.taps {
		for lo := 0; lo < b.inner; lo += len(spare) {
			to := dst[i*b.inner+lo:][:min(len(spare), b.inner-lo)]
			for t := i * b.taps; t < (i+1)*b.taps; t++ {
				from := x[int(b.places[t])*b.inner+lo:][:len(to)]
				if t == i*b.taps {
					kernels.Binary(set, kernels.Mul, to, from, b.weights[t:t+1])
				} else {
					addMultiple(set, to, from, b.weights[t:t+1], spare)
				}
			}
		}
	}
}

// addMultiple adds x times a number to dst.
func addMultiple[T kernels.Float](set *kernels.Set, dst, x, number, spare []T) {
	for lo := 0; lo < len(dst); lo += len(spare) {
		n := min(len(spare), len(dst)-lo)
		kernels.Binary(set, kernels.Mul, spare[:n], x[lo:][:n], number)
		kernels.Binary(set, kernels.Add, dst[lo:][:n], dst[lo:][:n], spare[:n])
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

// spread fills dst, which is the slices of one line from the first on, with their shares of g.
func (b *blending[T]) spread(set *kernels.Set, dst, g []T, first int, spare []T) {
	clear(dst)
	for i := range b.m {
		from := g[i*b.inner:][:b.inner]
		for t := i * b.taps; t < (i+1)*b.taps; t++ {
			at := (int(b.places[t]) - first) * len(from)
			if uint(at) >= uint(len(dst)) {
				continue
			}
			to, weight := dst[at:][:len(from)], b.weights[t]
			if len(to) >= longSlice {
				addMultiple(set, to, from, b.weights[t:t+1], spare)
				continue
			}
			for k, v := range from {
				to[k] += weight * v
			}
		}
	}
}
