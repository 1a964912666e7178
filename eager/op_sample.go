package eager

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
)

// GridPadding is what [Context.GridSample] reads outside an image.
type GridPadding uint8

// The paddings, which have PyTorch's names.
const (
	GridZeros GridPadding = iota
	GridBorder
	GridReflection
)

// GridOptions configure [Context.GridSample]. As in [ResizeOptions], the zero Mode takes the nearest pixel.
type GridOptions struct {
	Mode    ResizeMode
	Padding GridPadding
	// AlignCorners puts -1 and 1 at the centres of the outer pixels, and not at their outer edges.
	AlignCorners bool
	// InPixels says that the grid counts pixels from the centre of the first, and not from -1 to 1.
	InPixels bool
}

// GridSample is PyTorch's grid_sample: it reads float images x [batch, ..., channels] at points between their
// pixels. The grid is [batch, ..., axes], with a coordinate from -1 to 1 for each axis, the last axis first.
// The result has the grid's shape, with the channels in place of the coordinates.
func (c *Context) GridSample(x, grid *Tensor, o GridOptions) *Tensor {
	if err := o.check(x.spec(), grid.spec()); err != nil {
		return c.refuse("GridSample", err, x, grid)
	}
	shape, axes := grid.Shape(), x.Rank()-2
	points := c.Reshape(grid, shape[0], array.Size(shape[1:len(shape)-1]), axes)
	var y *Tensor
	switch {
	case axes != 2 || o.Mode != ResizeLinear || x.DType() != grid.DType():
		places, weights := o.tables(c, x, points)
		y = c.WeightedGather(c.mergeRows(x), places, weights, 0)
	case o.Padding == GridZeros:
		y = c.apply(bilinearOp{o.AlignCorners, o.InPixels}, x, points)
	default:
		at := o.inPixels(c, x, points)
		y = c.apply(bilinearOp{InPixels: true}, x,
			c.Stack(2, o.padded(c, at[1], x.Shape()[2]), o.padded(c, at[0], x.Shape()[1])))
	}
	return c.Reshape(y, array.WithDim(shape, len(shape)-1, x.Shape()[axes+1])...)
}

// frame returns what a coordinate is multiplied by, and what is then added, to count an axis's pixels.
func (o GridOptions) frame(size int) (scale, shift float64) {
	switch middle := float64(size-1) / 2; {
	case o.InPixels:
		return 1, 0
	case o.AlignCorners:
		return middle, middle
	default:
		return middle + 0.5, middle
	}
}

// inPixels returns the coordinates [batch, points] along each axis of x.
func (o GridOptions) inPixels(c *Context, x, points *Tensor) (at []*Tensor) {
	for axis, size := range x.Shape()[1 : x.Rank()-1] {
		scale, shift := o.frame(size)
		at = append(at, c.AddScalar(c.Scale(c.Select(points, 2, -1-axis), scale), shift))
	}
	return at
}

// tables returns a row for each point, of the pixels that it reads in the whole batch and of their weights.
func (o GridOptions) tables(c *Context, x, points *Tensor) (places, weights *Tensor) {
	taps := []tap{{c.ExpandDims(c.Range(Int64, 0, float64(x.Shape()[0]), 1), 1), constantLike(points, 1)}}
	for axis, at := range o.inPixels(c, x, points) {
		size := x.Shape()[1+axis]
		var finer []tap
		for _, inner := range o.tapsAlong(c, at, size) {
			for _, outer := range taps {
				place := c.Add(c.Scale(outer.place, float64(size)), inner.place)
				finer = append(finer, tap{place, c.Mul(outer.weight, inner.weight)})
			}
		}
		taps = finer
	}
	var columns [2][]*Tensor
	for _, t := range taps {
		columns = [2][]*Tensor{append(columns[0], t.place), append(columns[1], t.weight)}
	}
	table := func(columns []*Tensor) *Tensor { return c.Transpose(c.Flatten(c.Stack(0, columns...), 1)) }
	return table(columns[0]), c.Cast(table(columns[1]), x.DType())
}

func (o GridOptions) check(x, grid Spec) error {
	axes := len(x.Shape) - 2
	switch {
	case !x.DType.IsFloat() || !grid.DType.IsFloat():
		return fmt.Errorf("%w: it takes floats; use Cast", ErrDType)
	case o.Mode > ResizeCubic || o.Padding > GridReflection:
		return fmt.Errorf("%w: there is no mode %d with the padding %d", ErrValue, o.Mode, o.Padding)
	case axes < 1 || len(grid.Shape) < 2 || min(x.Size(), grid.Size()) < 0 || slices.Min(x.Shape[1:axes+1]) < 1 ||
		grid.Shape[0] != x.Shape[0] || grid.Shape[len(grid.Shape)-1] != axes:
		return fmt.Errorf("%w: it takes images [batch, ..., channels] and a grid [batch, ..., axes], "+
			"of one size on all devices", ErrShape)
	case axes*int(o.Mode) > 8:
		return fmt.Errorf("%w: each point would read over 256 pixels, which is the limit", ErrShape)
	}
	return nil
}

// tap is a pixel that each point reads, and its weight. Both have an element for each point.
type tap struct{ place, weight *Tensor }

// tapsAlong returns the taps for coordinates in pixels along an axis.
func (o GridOptions) tapsAlong(c *Context, at *Tensor, size int) (taps []tap) {
	last, zero := float64(size-1), constantLike(at, 0)
	if o.Mode != ResizeCubic { // which pads each of its taps instead
		at = o.padded(c, at, size)
	}
	if o.Padding != GridReflection { // further out nothing changes, and an infinity would give NaN
		at = c.Clip(at, -3, last+3)
	}
	var first *Tensor
	var weights []*Tensor
	if o.Mode == ResizeNearest {
		first, weights = c.Round(at), []*Tensor{c.AddScalar(c.Scale(at, 0), 1)} // so that the grid has a gradient of 0
	} else {
		first = c.Floor(at)
		past := c.Sub(at, first)
		weights = []*Tensor{c.SubFrom(1, past), past}
	}
	first = c.StopGradient(c.Where(c.IsNaN(first), zero, first)) // the weights keep the NaN
	if o.Mode == ResizeCubic {
		first, weights = c.AddScalar(first, -1), cubicWeights(c, weights[1], weights[0])
	}
	for i, weight := range weights {
		place := c.AddScalar(first, float64(i))
		if o.Mode == ResizeCubic {
			place = o.padded(c, place, size)
		}
		inside := c.Clip(place, 0, last)
		if o.Padding == GridZeros {
			weight = c.Where(c.Equal(inside, place), weight, zero)
		}
		taps = append(taps, tap{c.Cast(inside, Int64), weight})
	}
	return taps
}

// padded moves coordinates that lie outside an axis to where its padding reads.
func (o GridOptions) padded(c *Context, at *Tensor, size int) *Tensor {
	if o.Padding == GridZeros {
		return at
	}
	start, length := -0.5, float64(size)
	if o.AlignCorners {
		start, length = 0, float64(size-1)
	}
	if o.Padding == GridReflection && length > 0 {
		within := c.Mod(c.Abs(c.AddScalar(at, -start)), constantLike(at, 2*length))
		at = c.AddScalar(c.Minimum(within, c.SubFrom(2*length, within)), start)
	}
	return c.Clip(at, 0, float64(size-1))
}

// cubicWeights returns Keys's weights of four pixels, given the distances from the inner two.
func cubicWeights(c *Context, before, after *Tensor) []*Tensor {
	const a = -0.75
	inner := func(d *Tensor) *Tensor { return c.AddScalar(c.Mul(c.AddScalar(c.Scale(d, a+2), -a-3), c.Square(d)), 1) }
	outer := func(d, other *Tensor) *Tensor { return c.Scale(c.Mul(d, c.Square(other)), a) }
	return []*Tensor{outer(before, after), inner(before), inner(after), outer(after, before)}
}
