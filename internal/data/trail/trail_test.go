package trail

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pdev/pdev/internal/testing/expect"
)

func draw(n int, next func() uint32) []uint32 {
	hashes := make([]uint32, n)
	for i := range hashes {
		hashes[i] = next()
	}
	return hashes
}

func count(hashes []uint32, seen func(uint32) bool) int {
	return len(hashes) - len(slices.DeleteFunc(slices.Clone(hashes), seen))
}

func TestEveryTrainedRowOfACopyIsSeenAndFewOthers(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, size := range []struct{ trained, copied, fresh int }{
		{30, 30, 1}, {1000, 1000, 1000}, {100_000, 100, 1000}, {2*mostRows + 5, 1000, 1000},
	} {
		trained, fresh := draw(size.trained, rng.Uint32), draw(size.fresh, rng.Uint32)
		var known Trail
		text := expect.Must(json.Marshal(Trail{}.With(SampleOf(draw(50, rng.Uint32))).With(SampleOf(trained))))
		expect.Must(0, json.Unmarshal(text, &known))
		if len(text) > 300_000 {
			t.Errorf("%v: the trail has %d bytes", size, len(text))
		}
		if known.Overlaps(SampleOf(fresh)) || known.Seen(SampleOf(fresh)) != nil {
			t.Errorf("%v: new rows were taken for a copy", size)
		}
		mixed := SampleOf(slices.Concat(fresh, trained[:size.copied]))
		seen := known.Seen(mixed)
		if seen == nil || !known.Overlaps(mixed) {
			t.Fatalf("%v: the copy was missed", size)
		}
		if n := count(trained, seen); n != size.trained {
			t.Errorf("%v: %d trained rows are seen", size, n)
		}
		// (1 - e^(-4/6))⁴ is 5.6%.
		if n := count(fresh, seen); size.fresh == 1000 && size.trained <= mostRows && (n < 25 || n > 95) {
			t.Errorf("%v: %d new rows are seen", size, n)
		}
	}
}

func TestRowsThatAreEqualByChanceAreNoCopy(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for range 200 {
		values := 1 + rng.Uint32N(1<<rng.IntN(16))
		skewed := func() uint32 { return rng.Uint32N(1+rng.Uint32N(values)) * 2654435761 }
		trained, fresh := draw(1+rng.IntN(500), skewed), draw(1+rng.IntN(2000), skewed)
		if (Trail{}).With(SampleOf(trained)).Seen(SampleOf(fresh)) != nil {
			t.Errorf("%d rows after %d, of %d values, were taken for a copy", len(fresh), len(trained), values)
		}
	}
}

func TestTrainingAgainOnTheSameRowsAddsNothing(t *testing.T) {
	once := Trail{}.With(SampleOf([]uint32{3, 1, 2}))
	if again := once.With(SampleOf([]uint32{1, 2, 3})); len(again) != 1 {
		t.Errorf("%d filters", len(again))
	}
}

func TestADamagedTrailKnowsNoRow(t *testing.T) {
	var known Trail
	const damaged = `[{}, {"bits": "AA==", "rows": -1, "repeated": -5}, {"bits": "/w=="}]`
	expect.Must(0, json.Unmarshal([]byte(damaged), &known))
	rows := SampleOf(draw(100, rand.New(rand.NewPCG(5, 6)).Uint32))
	if known.Overlaps(rows) || known.Seen(rows) != nil {
		t.Error("it found a copy")
	}
}
