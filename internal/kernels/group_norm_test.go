package kernels

import (
	"fmt"
	"math"
	"testing"
)

func TestGroupNorm(t *testing.T) { eachKind(t, testGroupNorm[float32], testGroupNorm[float64]) }

func testGroupNorm[T Float](t *testing.T, s *Set) {
	const eps = 0.01
	var w Workspace
	r := seeded()
	for samples, g := range map[int]Groups{300: {1, 2, 5}, 70: {4, 3, 17}, 3: {32, 2, 300}, 1: {5, 4, 1}} {
		channels, size := g.Count*g.Width, float64(g.Pixels*g.Width)
		n := samples * g.Pixels * channels
		x, up := randomSlice[T](r, n), randomSlice[T](r, n)
		gain, bias := randomSlice[T](r, channels), randomSlice[T](r, channels)
		// mean gives each element the mean of f over its group.
		mean := func(f func(i int) float64) func(i int) float64 {
			sums := make([]float64, samples*g.Count)
			groupOf := func(i int) int { return i/(g.Pixels*channels)*g.Count + i%channels/g.Width }
			for i := range n {
				sums[groupOf(i)] += f(i)
			}
			return func(i int) float64 { return sums[groupOf(i)] / size }
		}
		centre := mean(func(i int) float64 { return float64(x[i]) })
		variance := mean(func(i int) float64 { return (float64(x[i]) - centre(i)) * (float64(x[i]) - centre(i)) })
		unit := func(i int) float64 { return (float64(x[i]) - centre(i)) / math.Sqrt(variance(i)+eps) }
		scaled := func(i int) float64 { return float64(up[i]) * float64(gain[i%channels]) }
		level, slope := mean(scaled), mean(func(i int) float64 { return scaled(i) * unit(i) })
		y, dx := make([]float64, n), make([]float64, n)
		dgain, dbias := make([]float64, channels), make([]float64, channels)
		for i := range n {
			y[i] = unit(i)*float64(gain[i%channels]) + float64(bias[i%channels])
			dx[i] = (scaled(i) - level(i) - unit(i)*slope(i)) / math.Sqrt(variance(i)+eps)
			dgain[i%channels] += float64(up[i]) * unit(i)
			dbias[i%channels] += float64(up[i])
		}
		got, gotGain, gotBias := dirty[T](n), dirty[T](channels), dirty[T](channels)
		GroupNorm(s, &w, got, x, gain, bias, g, eps)
		expectNear(t, fmt.Sprint("y ", g), got, y, 64)
		GroupNormGrad(s, &w, got, gotGain, gotBias, up, x, gain, g, eps)
		expectNear(t, fmt.Sprint("dx ", g), got, dx, 64)
		expectNear(t, fmt.Sprint("dgain ", g), gotGain, dgain, 64)
		expectNear(t, fmt.Sprint("dbias ", g), gotBias, dbias, 64)
	}
}
