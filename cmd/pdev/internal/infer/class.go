package infer

import (
	"math"
	"slices"
)

// Finite reports whether no value is infinite or NaN.
func Finite(values []float32) bool {
	return !slices.ContainsFunc(values, func(v float32) bool { return math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) })
}

// Likeliest returns the first class with the greatest of finite logits, and its probability.
func Likeliest(logits []float32) (class int, probability float64) {
	class = slices.Index(logits, slices.Max(logits))
	var total float64
	for _, logit := range logits {
		total += math.Exp(float64(logit) - float64(logits[class]))
	}
	return class, 1 / total
}
