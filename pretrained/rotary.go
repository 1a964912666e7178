package pretrained

import (
	"math"

	"github.com/pdev/pdev/train/nn"
)

// Rotary returns the rotary positions of a model with heads of a depth and with so many positions, and the scale of
// attention's scores that goes with them. It reads rope_parameters, or the older rope_scaling and rope_theta.
func (c *Config) Rotary(depth, positions int) (rotary nn.Rotary, scale float64) {
	rope := c.Object("rope_scaling")
	if len(rope.values) == 0 {
		rope = c.Object("rope_parameters")
	}
	c.Require("partial_rotary_factor", "1", "1.0")
	rope.Require("partial_rotary_factor", "1", "1.0")
	rope.requireOff("full_attention", "sliding_attention")
	if depth%2 != 0 {
		c.Fail("the heads have a depth of %d, and rotary positions need an even one; correct head_dim", depth)
	}
	base, factor := rope.Positive("rope_theta", c.Positive("rope_theta", 1e4)), rope.Positive("factor", 1)
	const originalKey = "original_max_position_embeddings"
	original := float64(c.Size(originalKey, rope.Size(originalKey, positions)))

	// A scaling slows each pair by the factor, but for the share of its rate that it keeps.
	kept, gain := func(int, float64) float64 { return 1 }, 1.0
	switch key := rope.alias("type", "rope_type"); rope.Text(key, "default") {
	case "default", "dynamic": // the second differs only past the model's positions
	case "linear":
		kept = func(int, float64) float64 { return 0 }
	case "llama3":
		low, high := rope.Positive("low_freq_factor", 1), rope.Positive("high_freq_factor", 4)
		kept = func(_ int, rate float64) float64 { return ramp(original*rate/(2*math.Pi), low, high) }
	case "yarn":
		factor = rope.Positive("factor", float64(positions)/original)
		rope.requireOff("mscale", "mscale_all_dim")
		gain = rope.Positive("attention_factor", 1+0.1*math.Log(max(factor, 1)))
		pairOf := func(turns float64) float64 {
			return float64(depth) * math.Log(original/(2*math.Pi*turns)) / (2 * math.Log(base))
		}
		low, high := pairOf(rope.Positive("beta_fast", 32)), pairOf(rope.Positive("beta_slow", 1))
		if rope.Bool("truncate", true) {
			low, high = math.Floor(low), math.Ceil(high)
		}
		kept = func(i int, _ float64) float64 { return 1 - ramp(float64(i), max(low, 0), min(high, float64(depth-1))) }
	default:
		rope.Refuse(key)
	}
	for i := range depth / 2 {
		rate := math.Pow(base, -2*float64(i)/float64(depth))
		share := kept(i, rate)
		rotary.Rates = append(rotary.Rates, rate*(share+(1-share)/factor))
	}
	return rotary, gain * gain / math.Sqrt(float64(depth))
}

// ramp rises from 0 at low to 1 at high.
func ramp(x, low, high float64) float64 {
	if low == high {
		high += 0.001
	}
	return min(max((x-low)/(high-low), 0), 1)
}
