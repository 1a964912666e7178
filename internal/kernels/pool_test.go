package kernels

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// naiveWindows lists, for each element of a pool's result, the elements that it covers.
func naiveWindows(g Geometry) (windows [][]int) {
	for image := range g.Images {
		for top := -g.Padding[0]; top+g.Window[0] <= g.Size[0]+g.Padding[0]; top += g.Stride[0] {
			for left := -g.Padding[1]; left+g.Window[1] <= g.Size[1]+g.Padding[1]; left += g.Stride[1] {
				for c := range g.Channels {
					var window []int
					for tap := range g.Window[0] * g.Window[1] {
						i, j := top+tap/g.Window[1], left+tap%g.Window[1]
						if i >= 0 && i < g.Size[0] && j >= 0 && j < g.Size[1] {
							window = append(window, ((image*g.Size[0]+i)*g.Size[1]+j)*g.Channels+c)
						}
					}
					windows = append(windows, window)
				}
			}
		}
	}
	return windows
}

func randomPool(r *rand.Rand) Geometry {
	g := Geometry{Images: pick(r, 0, 1, 1, 2, 3), Channels: pick(r, 0, 1, 2, 3, 8, 16, 19, 32, 119)}
	tiled := r.IntN(2) == 0
	for axis := range 2 {
		g.Window[axis], g.Stride[axis] = 1+r.IntN(4), 1+r.IntN(4)
		g.Padding[axis] = r.IntN(g.Window[axis]/2 + 1)
		g.Size[axis] = max(g.Window[axis]-2*g.Padding[axis], 1) + r.IntN(7)
		if tiled {
			g.Stride[axis], g.Size[axis] = g.Window[axis], g.Window[axis]*(1+r.IntN(3))
		}
	}
	return g
}

func masked[T Float](x []float64, mask []T) []float64 {
	x = slices.Clone(x)
	for i, m := range mask {
		if m <= 0 {
			x[i] = 0
		}
	}
	return x
}

func TestPools(t *testing.T) { eachKind(t, testPools[float32], testPools[float64]) }

func testPools[T Float](t *testing.T, s *Set) {
	var w Workspace
	r := seeded()
	for round := range rounds(160) {
		g := randomPool(r)
		if round == 0 { // a row that takes several calls
			g = Geometry{1, 70, [2]int{3, 300}, [2]int{3, 3}, [2]int{1, 1}, [2]int{0, 1}}
		}
		windows, nx := naiveWindows(g), g.Images*g.Size[0]*g.Size[1]*g.Channels
		ny, x, tangent := len(windows), make([]T, nx), randomSlice[T](r, nx)
		// There are few values, so that there are ties.
		values := []float64{-2, -1, 0, 1, 2.5, -inf, -inf, inf, nan}[:pick(r, 3, 5, 7, 9)]
		for i := range x {
			x[i] = T(values[r.IntN(len(values))])
		}
		up, area := randomSlice[T](r, ny), float64(g.Window[0]*g.Window[1])
		best, chosen, mean := make([]float64, ny), make([]float64, ny), make([]float64, ny)
		maxGrad, meanGrad := make([]float64, nx), make([]float64, nx)
		for n, window := range windows {
			winner := window[0]
			for _, i := range window {
				if x[i] > x[winner] || math.IsNaN(float64(x[i])) {
					winner = i
				}
				mean[n] += float64(x[i]) / area
				meanGrad[i] += float64(up[n]) / area
			}
			best[n], chosen[n] = float64(x[winner]), float64(tangent[winner])
			maxGrad[winner] += float64(up[n])
		}
		check := func(name string, want []float64, roundoffs float64, kernel func(dst []T)) {
			expectNear(t, fmt.Sprint(name, g), written(t, len(want), kernel), want, roundoffs)
		}
		check("MaxPool", best, 0, func(y []T) { MaxPool(s, &w, y, x, g) })
		check("MaxPoolTangent", chosen, 0, func(y []T) { MaxPoolTangent(s, &w, y, tangent, x, g) })
		check("AvgPool", mean, 4, func(y []T) { AvgPool(s, &w, y, x, g) })
		for _, mask := range [][]T{nil, x, tangent} {
			check("MaxPoolGrad", masked(maxGrad, mask), 4, func(dx []T) { MaxPoolGrad(s, &w, dx, up, x, mask, g) })
			check("AvgPoolGrad", masked(meanGrad, mask), 4, func(dx []T) { AvgPoolGrad(s, &w, dx, up, mask, g) })
		}
	}
}

func TestMaxPoolPassesOnNaNInAnyLane(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set) {
		var w Workspace
		g := Geometry{Images: 1, Channels: 117, Size: [2]int{2, 2}, Window: [2]int{2, 2}, Stride: [2]int{2, 2}}
		for at := range 4 * g.Channels {
			x, y := randomSlice[float32](seeded(), 4*g.Channels), make([]float32, g.Channels)
			x[at] = float32(nan)
			MaxPool(s, &w, y, x, g)
			for c, v := range y {
				if math.IsNaN(float64(v)) != (c == at%g.Channels) {
					t.Fatalf("with NaN at %d, channel %d is %v", at, c, v)
				}
			}
		}
	})
}

func BenchmarkPool(b *testing.B) {
	benchmarkSets(b, func(b *testing.B, s *Set) {
		var w Workspace
		for _, c := range []ConvShape{
			squareConv(64, 28, 32, 32, 2, 2, 0, 1), squareConv(64, 14, 64, 64, 2, 2, 0, 1),
			squareConv(64, 24, 20, 20, 3, 2, 1, 1),
		} {
			ny, nx, _ := c.sizes()
			g, dx := c.Geometry, make([]float32, nx)
			x, y := randomSlice[float32](seeded(), nx), randomSlice[float32](seeded(), ny)
			run := func(pass string, call func()) {
				b.Run(fmt.Sprintf("%dx%dx%d-k%d/%s", g.Images, g.Size[0], g.Channels, g.Window[0], pass),
					func(b *testing.B) {
						b.ReportMetric(1e6*fastest(b, call), "us")
					})
			}
			run("copy", func() { Unary(s, Neg, dx, x) })
			run("fill", func() { Fill(s, dx, 1) })
			run("max", func() { MaxPool(s, &w, y, x, g) })
			run("max-grad", func() { MaxPoolGrad(s, &w, dx, y, x, x, g) })
			run("mean", func() { AvgPool(s, &w, y, x, g) })
			run("mean-grad", func() { AvgPoolGrad(s, &w, dx, y, nil, g) })
		}
	})
}
