package format

import (
	"math"

	"github.com/x448/float16"
)

// Float16 returns the value of an IEEE 754 half-precision number.
func Float16(h uint16) float32 { return float16.Frombits(h).Float32() }

// BFloat16 returns the value of a bfloat16, the upper half of a float32.
func BFloat16(h uint16) float32 { return math.Float32frombits(uint32(h) << 16) }
