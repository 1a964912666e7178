package kernels

import (
	"fmt"
	"math"
	"slices"
	"testing"
)

// exactNorm is LayerNorm, or RMSNorm, and its gradients, by the chain rule
// through the mean and the variance.
func exactNorm(x, g, gain, bias []float64, eps float64, centre bool) (y, dx, dgain, dbias []float64) {
	cols := len(gain)
	n := float64(cols)
	dgain, dbias = make([]float64, cols), make([]float64, cols)
	for ; len(x) > 0; x, g = x[cols:], g[cols:] {
		var mean, variance, dMean, dVariance float64
		if centre {
			origin := x[0] // moving it changes nothing, and keeps the mean's rounding small
			for j := range cols {
				x[j] -= origin
				mean += x[j]
			}
			mean /= n
		}
		for _, v := range x[:cols] {
			variance += (v - mean) * (v - mean) / n
		}
		deviation := math.Sqrt(variance + eps)
		for j, v := range x[:cols] {
			y = append(y, (v-mean)/deviation*gain[j]+bias[j])
			dgain[j] += g[j] * (v - mean) / deviation
			dbias[j] += g[j]
			dVariance -= g[j] * gain[j] * (v - mean) / (2 * deviation * deviation * deviation)
			if centre {
				dMean -= g[j] * gain[j] / deviation
			}
		}
		for j, v := range x[:cols] {
			dx = append(dx, g[j]*gain[j]/deviation+dVariance*2*(v-mean)/n+dMean/n)
		}
	}
	return y, dx, dgain, dbias
}

func checkNorms[T Float](t *testing.T, s *Set, w *Workspace, x []T, cols int) {
	t.Helper()
	const eps, roundoffs = 1e-5, 100
	r, wide := seeded(), convert[float64, T]
	g, gain, bias := randomSlice[T](r, len(x)), randomSlice[T](r, cols), randomSlice[T](r, cols)
	for _, centre := range []bool{true, false} {
		y, dx, dgain, dbias := dirty[T](len(x)), slices.Clone(g), dirty[T](cols), dirty[T](cols)
		alone := dirty[T](cols)
		if centre {
			LayerNorm(s, w, y, x, gain, bias, eps)
			LayerNormGrad(s, w, dx, dgain, dbias, dx, x, gain, eps)
			LayerNormGrad(s, w, nil, alone, nil, g, x, gain, eps)
		} else {
			clear(bias)
			RMSNorm(s, w, y, x, gain, eps)
			RMSNormGrad(s, w, dx, dgain, dx, x, gain, eps)
			RMSNormGrad(s, w, nil, alone, g, x, gain, eps)
		}
		wantY, wantDx, wantGain, wantBias := exactNorm(wide(x), wide(g), wide(gain), wide(bias), eps, centre)
		what := fmt.Sprintf("%d columns, centred %v: ", cols, centre)
		expectNear(t, what+"y", y, wantY, roundoffs)
		expectNear(t, what+"dgain", dgain, wantGain, roundoffs)
		expectSame(t, what+"dgain alone", alone, dgain)
		if cols > 1 { // with one column, dx is all cancellation
			expectNear(t, what+"dx", dx, wantDx, roundoffs)
		}
		if centre {
			expectNear(t, what+"dbias", dbias, wantBias, roundoffs)
		}
	}
}

func TestNorms(t *testing.T) { eachKind(t, testNorms[float32], testNorms[float64]) }

func testNorms[T Float](t *testing.T, s *Set) {
	var w Workspace
	for _, shape := range rowShapes {
		x := randomSlice[T](seeded(), shape[0]*shape[1]+1)[1:]
		checkNorms(t, s, &w, x, shape[1])
	}
}

func TestLayerNormWithALargeMean(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set) {
		const cols = 19
		x := randomSlice[float32](seeded(), 4*cols)
		for j := range cols {
			x[j], x[cols+j], x[2*cols+j], x[3*cols+j] = float32(4096+j), 7, x[2*cols+j]+1e6, 12345.678
		}
		checkNorms(t, s, new(Workspace), x, cols)
	})
}
