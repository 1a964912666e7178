package eager_test

import (
	"slices"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
)

func TestShorthandsGiveNumPysResults(t *testing.T) {
	c, x := eager.NewContext(), eager.FromSlice([]float64{1, 2, 4, 5, 8, 10}, 2, 3)
	for name, test := range map[string]struct {
		got   *eager.Tensor
		shape []int
		want  []float64
	}{
		"x[:, -1]":  {c.Select(x, 1, -1), []int{2}, []float64{4, 10}},
		"x[..., 0]": {c.Select(x, -1, 0), []int{2}, []float64{1, 5}},
		"x[-2]":     {c.Select(x, 0, -2), []int{3}, []float64{1, 2, 4}},
		"chunk":     {c.Chunk(x, -1, 3)[1], []int{2, 1}, []float64{2, 8}},
		"swapaxes":  {c.SwapAxes(c.ExpandDims(x, 0), -1, 1), []int{1, 3, 2}, []float64{1, 5, 2, 8, 4, 10}},
		"1 - x":     {c.SubFrom(1, x), []int{2, 3}, []float64{0, -1, -3, -4, -7, -9}},
		"1 / x":     {c.Reciprocal(x), []int{2, 3}, []float64{1, 0.5, 0.25, 0.2, 0.125, 0.1}},
		"maskedfill": {c.MaskedFill(x, eager.FromSlice([]bool{true, false, true}), 7),
			[]int{2, 3}, []float64{7, 2, 7, 7, 8, 7}},
	} {
		expect.Near(t, name, expect.Must(eager.ToSlice[float64](test.got)), test.want, 0)
		if !slices.Equal(test.got.Shape(), test.shape) {
			t.Errorf("%s is %v, want %v", name, test.got.Shape(), test.shape)
		}
	}
	for want, got := range map[string]*eager.Tensor{
		"no index 3":    c.Select(x, 1, 3),
		"no index -4":   c.Select(x, 1, -4),
		"no axis 2":     c.Select(x, 2, 0),
		"2 equal parts": c.Chunk(x, 1, 2)[1],
		"0 equal parts": c.Chunk(x, 1, 0)[0],
		"no axes 0 and": c.SwapAxes(x, 0, -3),
		"takes floats":  c.Reciprocal(eager.Scalar[int32](2)),
	} {
		expect.Error(t, got.Err(), want, "op_shorthand_test.go")
	}
}
