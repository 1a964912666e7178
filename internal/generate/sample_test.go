package generate

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
)

func newTray() *tray { return &tray{kernels: expect.Must(device.Kernels(""))} }

// distribution follows the definitions one by one, with a sort and in float64.
func distribution(logits []float32, s Sampling, seen []int32) []float64 {
	p, order := make([]float64, len(logits)), make([]int, len(logits))
	for i, v := range logits {
		p[i], order[i] = float64(v), i
		if slices.Contains(seen, int32(i)) && s.RepetitionPenalty != 0 {
			p[i] *= math.Pow(s.RepetitionPenalty, -math.Copysign(1, p[i]))
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(p[a], p[b]) })
	top, floor := p[order[len(p)-1]], math.Inf(-1)
	if s.TopK > 0 {
		floor = p[order[max(0, len(p)-s.TopK)]]
	}
	for i, v := range p {
		p[i] = 0
		if v >= floor {
			p[i] = math.Exp((v - top) / s.Temperature)
		}
	}
	normalize(p)
	var tail float64
	for _, i := range order[:len(p)-1] {
		tail += p[i]
		if s.TopP > 0 && tail <= 1-s.TopP || p[i] < s.MinP*p[order[len(p)-1]] {
			p[i] = 0
		}
	}
	return normalize(p)
}

func normalize(p []float64) []float64 {
	var sum float64
	for _, v := range p {
		sum += v
	}
	for i := range p {
		p[i] /= sum
	}
	return p
}

func randomLogits(n int, deviation float64) []float32 {
	random, logits := rand.New(rand.NewPCG(uint64(n), 1)), make([]float32, n)
	for i := range logits {
		logits[i] = float32(random.NormFloat64() * deviation)
	}
	return logits
}

func TestDrawsFollowTheirDistribution(t *testing.T) {
	few, many, never := randomLogits(30, 1.5), randomLogits(1100, 3), float32(math.Inf(-1))
	for name, c := range map[string]struct {
		logits []float32
		Sampling
	}{
		"plain":         {few, Sampling{Temperature: 1}},
		"blocks":        {many, Sampling{Temperature: 1.3}},
		"great logits":  {[]float32{500, 501, never}, Sampling{Temperature: 0.5}},
		"hot":           {few, Sampling{Temperature: 1e9, TopK: 3}},
		"cold":          {few, Sampling{Temperature: 1e-300}},
		"top-k":         {many, Sampling{Temperature: 2, TopK: 7}},
		"top-k ties":    {[]float32{1, 0, 1, 2, 1, 1, 0, 1, 1}, Sampling{Temperature: 1, TopK: 2}},
		"few left":      {[]float32{never, 0, never, never}, Sampling{Temperature: 1, TopK: 2}},
		"top-p":         {many, Sampling{Temperature: 1, TopP: 0.8}},
		"top-p ties":    {make([]float32, 10), Sampling{Temperature: 1, TopP: 0.45}},
		"tiny top-p":    {few, Sampling{Temperature: 1, TopP: 1e-30}},
		"min-p":         {few, Sampling{Temperature: 1.5, MinP: 0.2}},
		"penalty":       {few, Sampling{Temperature: 1, RepetitionPenalty: 2}},
		"all, in order": {few, Sampling{Temperature: 2, TopK: 12, TopP: 0.9, MinP: 0.3, RepetitionPenalty: 1.5}},
	} {
		const draws = 20_000
		prompt := []int32{0, 1, 1, 1, 2}
		s, scratch := newSampler(c.Sampling, prompt), newTray()
		seen, counts, logits := slices.Clone(s.seen), make([]float64, len(c.logits)), slices.Clone(c.logits)
		for range draws {
			s.seen = append(s.seen[:0], seen...)
			copy(logits, c.logits)
			counts[expect.Must(s.next(scratch, logits))]++
		}
		for id, p := range distribution(c.logits, c.Sampling, prompt) {
			// Five deviations, and for a rare token a few draws. One that was cut must never come.
			allowed := 5*math.Sqrt(draws*p*(1-p)) + 3*math.Ceil(p)
			if !(math.Abs(counts[id]-draws*p) <= allowed) {
				t.Errorf("%s: token %d came %v times, want %.1f", name, id, counts[id], draws*p)
			}
		}
	}
}

func TestTopPKeepsExactlyTheNucleusOfALargeVocabulary(t *testing.T) {
	for _, deviation := range []float64{0.001, 4} {
		logits := randomLogits(150_000, deviation)
		weights, top := make([]float32, len(logits)), slices.Max(logits)
		for i, v := range logits {
			weights[i] = float32(math.Exp(float64(v - top)))
		}
		newTray().dropTail(weights, 0.1)
		differ := 0
		for i, p := range distribution(logits, Sampling{Temperature: 1, TopP: 0.9}, nil) {
			if (p == 0) != (weights[i] == 0) {
				differ++
			}
		}
		if differ > 2 { // float32 makes ties of neighbours at the edge
			t.Errorf("deviation %v: %d tokens are on the wrong side", deviation, differ)
		}
	}
}

func TestThePenaltyCountsNewTokensOnce(t *testing.T) {
	s, scratch := newSampler(Sampling{RepetitionPenalty: 2}, []int32{3}), newTray()
	var got []int32
	for range 4 {
		got = append(got, expect.Must(s.next(scratch, []float32{8, 5, 3, 7})))
	}
	if want := []int32{0, 1, 0, 0}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestBadLogitsAndSettingsAreErrors(t *testing.T) {
	for _, bad := range []float64{math.NaN(), math.Inf(1)} {
		s := newSampler(Sampling{}, nil)
		if _, err := s.next(newTray(), []float32{0, float32(bad)}); !errors.Is(err, ErrNotFinite) {
			t.Errorf("%v: got %v", bad, err)
		}
	}
	for word, s := range map[string]Sampling{
		"temperature": {Temperature: math.NaN()}, "top-k": {TopK: -1}, "top-p": {TopP: 1.5}, "min-p": {MinP: -1},
		"penalty": {RepetitionPenalty: -1}, "tokens": {MaxTokens: -1}, "stop": {Stop: []string{""}},
	} {
		expect.ErrorIs(t, s.Check(), eager.ErrValue, word)
	}
}

func BenchmarkSampling(b *testing.B) {
	for name, how := range map[string]Sampling{
		"greedy": {}, "plain": {Temperature: 1}, "top-k": {Temperature: 1, TopK: 50},
		"top-p": {Temperature: 1, TopP: 0.9},
	} {
		b.Run(name, func(b *testing.B) {
			s, scratch, logits, copied := newSampler(how, nil), newTray(), randomLogits(150_000,
				3), make([]float32, 150_000)
			for b.Loop() {
				copy(copied, logits)
				expect.Must(s.next(scratch, copied))
			}
		})
	}
}
