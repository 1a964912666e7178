package generate

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/pdev/pdev/internal/kernels"
)

// ErrNotFinite is the error of a generation for which the model gave NaN or infinity.
var ErrNotFinite = errors.New("the model's output is not finite")

// sampler chooses one generation's tokens.
type sampler struct {
	Sampling
	random *rand.Rand
	seen   []int32 // the tokens so far, sorted and each once, if there is a penalty
}

func newSampler(s Sampling, prompt []int32) sampler {
	made := sampler{Sampling: s, random: rand.New(rand.NewPCG(s.Seed, 0))}
	if made.penalizes() {
		made.seen = slices.Compact(slices.Sorted(slices.Values(prompt)))
	}
	return made
}

func (s *sampler) penalizes() bool { return s.RepetitionPenalty != 0 && s.RepetitionPenalty != 1 }

// next chooses a token by its logits, which it overwrites.
func (s *sampler) next(t *tray, logits []float32) (int32, error) {
	penalty := float32(s.RepetitionPenalty)
	for _, id := range s.seen {
		if logits[id] < 0 {
			logits[id] *= penalty
		} else {
			logits[id] /= penalty
		}
	}
	top := kernels.Max(t.kernels, logits)
	if top-top != 0 {
		return 0, ErrNotFinite
	}
	id := s.choose(t, logits, top)
	if s.penalizes() {
		if at, found := slices.BinarySearch(s.seen, id); !found {
			s.seen = slices.Insert(s.seen, at, id)
		}
	}
	return id, nil
}

func (s *sampler) choose(t *tray, logits []float32, top float32) int32 {
	switch {
	case s.Temperature == 0:
		return int32(slices.Index(logits, top))
	case s.TopK == 0 || s.TopK >= len(logits):
		return int32(s.draw(t, logits, top))
	}
	best := t.greatest(logits, s.TopK)
	for i, c := range best {
		logits[i] = c.value
	}
	return best[s.draw(t, logits[:len(best)], top)].place
}

// draw returns a place by the tempered softmax of the logits, less what top-p and min-p take away.
func (s *sampler) draw(t *tray, logits []float32, top float32) int {
	weights := logits
	t.apply(kernels.Sub, weights, top)
	t.apply(kernels.Mul, weights, float32(min(1/s.Temperature, math.MaxFloat32)))
	kernels.Unary(t.kernels, kernels.Exp, weights, weights)
	if s.TopP > 0 && s.TopP < 1 {
		t.dropTail(weights, 1-s.TopP)
	}
	if least := float32(s.MinP); least > 0 {
		for i, w := range weights {
			if w < least { // the likeliest token's weight is 1
				weights[i] = 0
			}
		}
	}
	return t.pick(weights, s.random.Float64())
}

// tray is the scratch memory of sampling, which the generations of an engine use in turn.
// Nothing here sorts a whole vocabulary, which would take longer than a small model's step.
type tray struct {
	kernels    *kernels.Set
	best, edge []candidate
	sums       []float64
	masses     [weightBands]float64
	number     [1]float32
}

type candidate struct {
	value float32
	place int32
}

func ascending(a, b candidate) int {
	return cmp.Or(cmp.Compare(a.value, b.value), cmp.Compare(a.place, b.place))
}

func (t *tray) apply(op kernels.BinaryOp, x []float32, number float32) {
	t.number[0] = number
	kernels.Binary(t.kernels, op, x, x, t.number[:])
}

// greatest returns the k greatest logits, and those that tie with the last of them.
func (t *tray) greatest(logits []float32, k int) []candidate {
	best, floor, full := t.best[:0], float32(-math.MaxFloat32), 2*k
	thin := func() {
		slices.SortFunc(best, func(a, b candidate) int { return ascending(b, a) })
		kept := min(k, len(best))
		floor = best[kept-1].value
		for kept < len(best) && best[kept].value == floor {
			kept++
		}
		best, full = best[:kept], 2*kept
	}
	for i, v := range logits {
		if v >= floor {
			best = append(best, candidate{v, int32(i)})
			if len(best) == full {
				thin()
			}
		}
	}
	thin()
	t.best = best
	return best
}

// The leading bits of a weight from 0 to 1 put it in one of these bands, of which there are 32 to an octave.
const (
	bandShift   = 18
	weightBands = 0x3f800000>>bandShift + 1
)

func bandOf(weight float32) uint32 { return min(math.Float32bits(weight)>>bandShift, weightBands-1) }

// dropTail zeroes the least weights, as many as have at most a share of the sum, but never the greatest.
// Only the band in which the tail ends needs sorting.
func (t *tray) dropTail(weights []float32, share float64) {
	clear(t.masses[:])
	for _, w := range weights {
		t.masses[bandOf(w)] += float64(w)
	}
	var left float64
	for _, mass := range t.masses[:] {
		left += mass
	}
	left *= share
	var last uint32
	for ; last < weightBands-1 && t.masses[last] <= left; last++ {
		left -= t.masses[last]
	}
	t.edge = t.edge[:0]
	for i, w := range weights {
		if band := bandOf(w); band < last {
			weights[i] = 0
		} else if band == last {
			t.edge = append(t.edge, candidate{w, int32(i)})
		}
	}
	slices.SortFunc(t.edge, ascending)
	for _, c := range t.edge[:len(t.edge)-1] {
		left -= float64(c.value)
		if left < 0 {
			break
		}
		weights[c.place] = 0
	}
}

// pick returns the place at which the running sum of the weights passes a share of their sum.
func (t *tray) pick(weights []float32, share float64) int {
	const block = 512
	t.sums = t.sums[:0]
	var left float64
	for some := range slices.Chunk(weights, block) {
		sum := float64(kernels.Sum(t.kernels, some))
		t.sums, left = append(t.sums, sum), left+sum
	}
	first, left := passing(t.sums, left*share)
	first *= block
	within, _ := passing(weights[first:min(first+block, len(weights))], left)
	return first + within
}

// passing returns the weight that takes the running sum past a limit, and what was left of the limit before it.
// Should rounding keep the sum below the limit, that is the last one which is not zero.
func passing[T float32 | float64](weights []T, limit float64) (place int, left float64) {
	for i, w := range weights {
		if w > 0 {
			place, left = i, limit
			limit -= float64(w)
			if limit < 0 {
				break
			}
		}
	}
	return place, left
}
