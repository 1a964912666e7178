package models

import (
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/nn"
)

func TestTheCachedGPTGivesTheLogitsOfAWholePass(t *testing.T) {
	m := newGPT(Description{Input: []int{12}, Outputs: 20, Width: 24, Heads: 3, Blocks: 2}, nn.NewInitializer(1))
	p, text := nn.Evaluation(eager.NewContext()), []int32{3, 19, 0, 7, 7, 2, 11, 5, 1, 8, 4, 6}
	whole, cache := m.Forward(p, eager.FromSlice(text, 1, len(text))), expect.Must(m.NewCache())
	expect.Must(0, cache.Grow(len(text)))
	for _, end := range []int{5, 6, 7, 12} {
		k := nn.NewPacking([]int{end - cache.Len()}, 1)
		s := k.Sequences()
		s.Positions, s.Caches = p.AddScalar(s.Positions,
			float64(cache.Len())), &eager.KVTable{Caches: []*eager.KVCache{cache}}
		got := m.NextLogits(p, nn.PerToken(k, func(_, i int) int32 { return text[cache.Len()+i] }), s)
		expect.Tensor(t, "the logits", got, p.Slice(whole, 1, end-1, end), 1e-5)
		expect.Must(0, cache.SetLen(end))
	}
}
