package recipe

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestDrawsFollowTheTemperedSoftmax(t *testing.T) {
	logits := []float32{500, 500 + float32(math.Log(3))} // odds of 3 to 1, beyond exp's float32 range
	random := rand.New(rand.NewPCG(1, 1))
	for temperature, want := range map[float64]float64{0: 1, 0.5: 0.9, 1: 0.75, 1e9: 0.5} {
		const draws = 20_000 // so the deviation is at most 0.0036
		var ones int
		for range draws {
			ones += draw(logits, temperature, random)
		}
		if got := float64(ones) / draws; !(math.Abs(got-want) <= 0.015) {
			t.Errorf("temperature %v: %v, want %v", temperature, got, want)
		}
	}
}
