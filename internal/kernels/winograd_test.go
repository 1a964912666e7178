package kernels

import (
	"fmt"
	"math"
	"testing"
)

// winogradCases has ragged tiles and vectors, every padding, and several of each kind of block.
func winogradCases() []ConvShape {
	oblong := squareConv(1, 7, 17, 24, 3, 1, 1, 1)
	oblong.Size[1], oblong.Padding[1] = 75, 0
	cases := []ConvShape{
		oblong, squareConv(3, 15, 16, 19, 3, 1, 1, 1), squareConv(2, 9, 20, 33, 3, 1, 0, 1),
		squareConv(4, 6, 33, 16, 3, 1, 2, 1), squareConv(1, 2, 16, 16, 3, 1, 7, 1),
		squareConv(9, 11, 16, 16, 3, 1, 1, 1),
	}
	if !testing.Short() {
		cases = append(cases, squareConv(9, 4, 70, 81, 3, 1, 1, 1), squareConv(5, 4, 300, 16, 3, 1, 1, 1),
			squareConv(5, 4, 16, 270, 3, 1, 1, 1))
	}
	return cases
}

// The bound is half of that for convolutions in general.
func TestWinograd(t *testing.T) {
	for _, c := range append(winogradCases(), squareConv(66, 4, 50, rounds(68), 3, 1, 1, 1)) {
		if methodOf[float32](&c, c.Images, false) != winograd {
			t.Fatalf("%v does not use Winograd's method", c)
		}
		r := seeded()
		ny, nx, nf := c.sizes()
		x, filter, g := randomSlice[float32](r, nx), randomSlice[float32](r, nf), randomSlice[float32](r, ny)
		y, dx, df := naiveConv(c, x, filter, g)
		forward, backward := randomEpilogue[float32](r, y, c.Filters), randomEpilogue[float32](r, dx, c.Channels)
		eachSet(t, func(t *testing.T, s *Set) {
			w := new(Workspace)
			expectNear(t, fmt.Sprint("Conv ", c), written(t, ny, func(y []float32) {
				ConvPart(s, w, y, x, filter, c, forward, Part{})
			}), y, 32)
			expectNear(t, fmt.Sprint("input ", c), written(t, nx, func(dx []float32) {
				ConvInputGradPart(s, w, dx, g, filter, c, backward, Part{})
			}), dx, 32)
			expectNear(t, fmt.Sprint("filter ", c), written(t, nf, func(df []float32) {
				ConvFilterGradPart(s, w, df, g, x, c, Part{})
			}), df, 32)
		})
	}
}

func TestWinogradKeepsNaNsWithinTheirImage(t *testing.T) {
	c := squareConv(2, 8, 16, 16, 3, 1, 1, 1)
	ny, nx, nf := c.sizes()
	eachSet(t, func(t *testing.T, s *Set) {
		w, r := new(Workspace), seeded()
		for pixel := 0; pixel < 64; pixel += 3 {
			x, filter, g := randomSlice[float32](r, nx), randomSlice[float32](r, nf), randomSlice[float32](r, ny)
			x[pixel*16+5], g[pixel*16+9] = float32(nan), float32(nan)
			y, dx, df := dirty[float32](ny), dirty[float32](nx), dirty[float32](nf)
			ConvPart(s, w, y, x, filter, c, Epilogue[float32]{Relu: true}, Part{})
			ConvInputGradPart(s, w, dx, g, filter, c, Epilogue[float32]{}, Part{})
			ConvFilterGradPart(s, w, df, g, x, c, Part{})
			wantY, wantDX, wantDF := naiveConv(c, x, filter, g)
			for pass, want := range [][]float64{wantY, wantDX, wantDF} {
				for i, got := range [][]float32{y, dx, df}[pass] {
					if isNaN := got != got; math.IsNaN(want[i]) && !isNaN || isNaN && pass < 2 && i >= ny/2 {
						t.Fatalf("with NaN in pixel %d, element %d of pass %d is %v, want %v",
							pixel, i, pass, got, want[i])
					}
				}
			}
		}
	})
}
