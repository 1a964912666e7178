package acceptance

import (
	"slices"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/mesh"
)

// A convolution divides one image by tiles or cells, and not by its rows, so the next op must wait.
func TestAnOpAfterAConvolutionOfOneImageWaitsForIt(t *testing.T) {
	padded, strided := eager.ConvOptions{Padding: [2]int{1, 1}}, eager.ConvOptions{Stride: [2]int{2, 2}}
	step := func(c *eager.Context, in []*tensor) ([]*tensor, error) {
		return list(c.Silu(c.Conv2D(in[0], in[1], padded)), c.Silu(c.ConvTranspose2D(in[0], in[1], strided, [2]int{}))), nil
	}
	for _, dtype := range list(eager.Float32, eager.Float64) {
		for _, side := range list(28, 30, 60) {
			in := list(noise(1, dtype, 1, 1, side, side, 32), noise(2, dtype, 1, 32, 32, 3, 3))
			want, err := traced(step)(eager.NewContext(), in)
			if err != nil {
				t.Fatal(err)
			}
			for _, workers := range list(2, 3, 4, 8) {
				c := newDevice(t, workers).Context()
				mesh.RunnerOf(c).Mesh.Rehearse(workers)
				got, err := traced(step)(c, in)
				if err != nil {
					t.Fatal(err)
				}
				for k := range want {
					a, _ := floats(c, got[k])
					if b, _ := floats(c, want[k]); len(b) == 0 || !slices.Equal(a, b) {
						t.Errorf("%v, side %d, %d workers: output %d differs from one worker's", dtype, side, workers, k)
					}
				}
			}
		}
	}
}
