package tokenizer

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// The merges here are in no sensible order, so that many make a pair which ranks before them.
func TestMergingTakesTheFirstRankFromTheLeft(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for trial := range 200 {
		b := bpe{merges: map[uint64]merge{}, ranks: 30}
		for rank := range int32(b.ranks) {
			b.merges[pairKey(random.Int32N(8), random.Int32N(8))] = merge{rank, random.Int32N(8)}
		}
		var want, got []int32
		var symbols []symbol
		// The longer words have a list for each rank.
		for i := range int32(1 + 3*trial) {
			want = append(want, random.Int32N(8))
			symbols = append(symbols, symbol{want[i], 1, i - 1, i + 1})
		}
		symbols[len(symbols)-1].next = -1
		for {
			at, best := -1, merge{rank: int32(b.ranks)}
			for i := range len(want) - 1 {
				if m, ok := b.merges[pairKey(want[i], want[i+1])]; ok && m.rank < best.rank {
					at, best = i, m
				}
			}
			if at < 0 {
				break
			}
			want = slices.Replace(want, at, at+2, best.id)
		}
		b.mergeAll(symbols, &mergeQueue{})
		for _, s := range symbols {
			if s.size > 0 {
				got = append(got, s.id)
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("trial %d gives %v; want %v", trial, got, want)
		}
	}
}
