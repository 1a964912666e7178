package bench

import "math/rand/v2"

// newRandom returns the same numbers in every run, and on every task.
func newRandom() *rand.Rand { return rand.New(rand.NewPCG(0, 0)) }

func generate[T any](n int, next func() T) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = next()
	}
	return values
}

func normal(n int) []float32 {
	rng := newRandom()
	return generate(n, func() float32 { return float32(rng.NormFloat64()) })
}
