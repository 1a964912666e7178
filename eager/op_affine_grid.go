package eager

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
)

// AffineGrid is PyTorch's affine_grid. It maps the pixels of images of a size through matrices theta
// [batch, axes, axes+1], and gives the grid [batch, size..., axes] for a [Context.GridSample] with the same corners.
func (c *Context) AffineGrid(theta *Tensor, alignCorners bool, size ...int) *Tensor {
	axes, shape := len(size), theta.spec().Shape
	if err := floatTypes.check(theta.DType()); err != nil {
		return c.refuse("AffineGrid", err, theta)
	}
	if axes == 0 || len(shape) != 3 || shape[1] != axes || shape[2] != axes+1 || slices.Min(size) < 0 {
		return c.refuse("AffineGrid",
			fmt.Errorf("%w: it takes matrices [batch, axes, axes+1] and a size for each axis, not %v", ErrShape, size),
			theta)
	}
	rows := []*Tensor{c.Fill(theta.DType(), 1, size...)} // of the points, with the last axis first
	for axis, n := range size {
		step, first := 2/float64(max(n, 1)), 1/float64(max(n, 1))-1
		if alignCorners && n > 1 {
			step, first = 2/float64(n-1), -1
		}
		at := c.Cast(c.AddScalar(c.Scale(c.Range(Float64, 0, float64(n), 1), step), first), theta.DType())
		at = c.Reshape(at, array.WithDim(slices.Repeat([]int{1}, axes), axis, n)...)
		rows = slices.Insert(rows, 0, c.BroadcastTo(at, size...))
	}
	grid := c.SwapAxes(c.MatMul(theta, c.Flatten(c.Stack(0, rows...), 1)), 1, 2)
	return c.Reshape(grid, slices.Concat(shape[:1], size, []int{axes})...)
}
