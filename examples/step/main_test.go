package main

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/pdev/pdev/parallel"
)

// The least-squares line has the slope 29.8/14.8, and passes through (0.2, 1.2).
func Example() {
	main()
	// Output: y = 2.014 x + 0.797
}

// Five rows leave the devices unequal shards, and some of seven none.
func TestAnyDeviceCountFindsTheLeastSquaresLine(t *testing.T) {
	wantIntercept, wantSlope := stat.LinearRegression([]float64{0, 1, 2, -1, -3}, []float64{1, 0, 5, -2, 2}, nil, false)
	for _, devices := range []int{1, 2, 3, 7} {
		slope, intercept, err := fit(parallel.Config{Devices: devices}, []float32{0, 1, 2, -1, -3},
			[]float32{1, 0, 5, -2, 2})
		if err != nil || !(math.Hypot(slope-wantSlope, intercept-wantIntercept) < 1e-5) {
			t.Errorf("%d devices: %v x + %v, %v; want %v x + %v", devices, slope, intercept,
				err, wantSlope, wantIntercept)
		}
	}
}
