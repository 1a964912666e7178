package order

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/pdev/pdev/internal/format/spill"
)

func TestOrdersOnDiskAreThoseInMemory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, seed := rapid.IntRange(1, 700).Draw(t, "n"), rapid.Uint64().Draw(t, "seed")
		store := spill.NewStore(0)
		defer store.Close()
		want, got := make([]int, n), make([]int, n)
		Permute(want, seed, 3)
		pairs(store, n, rapid.IntRange(1, 800).Draw(t, "block"), seed, 3, func(row, place int) { got[place] = row })
		if !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
		place := Places(store, n, seed, 3)
		for row := range n {
			if want[place(row)] != row {
				t.Fatalf("row %d is not at %d", row, place(row))
			}
		}
		_, chosen := Choose(n, n/5, seed, 3)
		if got := slices.Collect(Chosen(store, n, n/5, seed, 3).All()); !slices.Equal(got, chosen) {
			t.Fatalf("chose %v, want %v", got, chosen)
		}
	})
}
