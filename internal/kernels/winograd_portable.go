package kernels

import "slices"

// The one-dimensional transforms of Winograd's method. Each spreads a few values to six
// points, or collects them from there.
const (
	spreadPatch = iota
	spreadTile
	spreadTaps
	spreadTapsReversed
	collectTile
	collectTaps
	transforms
)

// transformWeights returns each transform's matrix, which has a row per result.
//
// The points are 0, ±near, ±far and infinity. Those of the textbook, ±1 and ±2, give about
// four times the error.
func transformWeights() (weights [transforms][][]float64) {
	const n, f = nearPoint, farPoint
	// Row i has the coefficients of the polynomial that is 0 at all finite points but point i.
	weights[spreadPatch] = [][]float64{
		{n * n * f * f, 0, -n*n - f*f, 0, 1, 0},
		{0, -n * f * f, -f * f, n, 1, 0},
		{0, n * f * f, -f * f, -n, 1, 0},
		{0, -f * n * n, -n * n, f, 1, 0},
		{0, f * n * n, -n * n, -f, 1, 0},
		{0, n * n * f * f, 0, -n*n - f*f, 0, 1},
	}
	tile, taps := make([][]float64, patchSide), make([][]float64, patchSide)
	for i, p := range []float64{0, n, -n, f, -f} {
		value := 0.0 // of that polynomial at its own point
		for _, c := range slices.Backward(weights[spreadPatch][i]) {
			value = value*p + c
		}
		tile[i], taps[i] = []float64{1, p, p * p, p * p * p}, []float64{1 / value, p / value, p * p / value}
	}
	tile[5], taps[5] = []float64{0, 0, 0, 1}, []float64{0, 0, 1}
	weights[spreadTile], weights[spreadTaps] = tile, taps
	for _, row := range taps {
		weights[spreadTapsReversed] = append(weights[spreadTapsReversed], []float64{row[2], row[1], row[0]})
	}
	weights[collectTile], weights[collectTaps] = transposed(tile), transposed(taps)
	return weights
}

func transposed(matrix [][]float64) [][]float64 {
	result := make([][]float64, len(matrix[0]))
	for _, row := range matrix {
		for j, v := range row {
			result[j] = append(result[j], v)
		}
	}
	return result
}

func portableMix[T Float]() (routines [transforms]func(*mixing[T])) {
	for i, weights := range transformWeights() {
		routines[i] = func(m *mixing[T]) { mixGo(m, weights) }
	}
	return routines
}

func mixGo[T Float](m *mixing[T], weights [][]float64) {
	read := interval{m.first, m.last}
	if len(weights) < patchSide {
		read, weights = interval{0, patchSide}, weights[:m.last]
	}
	var buffer [winogradWidth]T
	sums := buffer[:m.cols]
	for outer := range m.outer {
		for inner := range m.inner {
			x := m.x[outer*m.xSteps.outer+inner*m.xSteps.inner:]
			for point, row := range weights {
				clear(sums)
				for i, weight := range row[read.lo:read.hi] {
					if weight != 0 {
						for j, v := range x[i*m.xSteps.point:][:len(sums)] {
							sums[j] += T(weight) * v
						}
					}
				}
				at := outer*m.dstSteps.outer + inner*m.dstSteps.inner + point*m.dstSteps.point
				result := panel[T]{
					c: m.dst[at:], bias: m.bias, add: from(m.add, at), mask: from(m.mask, at),
					relu: m.relu, ceiling: m.ceiling,
				}
				for j, sum := range sums {
					result.store(0, j, sum)
				}
			}
		}
	}
}
