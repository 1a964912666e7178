package onnxop

import (
	"fmt"
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// MostSamples bounds the Samples of a [RoiAlign].
const MostSamples = 256

// RoiAlign takes images [batch, height, width, channels], boxes [count, 4] as x₁, y₁, x₂, y₂, and the image of
// each box. It gives [count, rows, columns, channels]. It is an op of its own, since a box's size decides how many
// points it reads.
type RoiAlign struct {
	Cells        [2]int
	Samples      int // along each side of a cell, or 0 for about one in each pixel
	Scale        float64
	Centred, Max bool
	// back makes it the gradient for the images, given one for the result as a fourth input.
	back bool
}

// Name implements [eager.Op].
func (o RoiAlign) Name() string {
	if o.back {
		return "RoiAlignGrad"
	}
	return "RoiAlign"
}

// Traits implements [op.Builtin].
func (RoiAlign) Traits() op.Traits { return op.Traits{Fallible: true} }

// Infer implements [eager.Op].
func (o RoiAlign) Infer(in []eager.Spec) ([]eager.Spec, error) {
	images, boxes, owners := in[0], in[1].Shape, in[2].Shape
	if !images.DType.IsFloat() || slices.Contains(images.Shape[1:], 0) || len(owners) != 1 ||
		!slices.Equal(boxes, []int{owners[0], 4}) || min(o.Cells[0], o.Cells[1]) < 1 || o.Samples < 0 {
		return nil, fmt.Errorf("%w: the boxes %v, their images %v and %v cells do not fit the images %v",
			eager.ErrShape, boxes, owners, o.Cells, images)
	}
	if o.back {
		return in[:1], nil
	}
	return []eager.Spec{{DType: images.DType, Shape: []int{boxes[0], o.Cells[0], o.Cells[1], images.Shape[3]}}}, nil
}

// Work has a unit for each box. Boxes overlap, so their gradient is one unit.
func (o RoiAlign) Work(in, out []eager.Spec) op.Work {
	const perElement = 16
	if o.back {
		return op.Work{Units: 1, Cost: perElement * in[3].Size()}
	}
	return op.Work{Units: out[0].Shape[0], Cost: perElement * out[0].Size()}
}

// VJP implements [eager.VJPOp].
func (o RoiAlign) VJP(c *eager.Context, a eager.Application, upstream []*eager.Tensor) []*eager.Tensor {
	grads, other := make([]*eager.Tensor, len(a.In)), o
	other.back = !o.back
	switch {
	case o.Max:
		grads[0] = eager.Fail(fmt.Errorf("%w: RoiAlign has no gradient in the mode max", eager.ErrValue))
	case o.back:
		grads[3] = c.Apply(other, upstream[0], a.In[1], a.In[2])[0]
	default:
		grads[0] = c.Apply(other, a.In[0], a.In[1], a.In[2], upstream[0])[0]
	}
	return grads
}

// Eval implements [eager.Op].
func (o RoiAlign) Eval(env *eager.Env, in, out []eager.Buffer) error {
	return array.ByFloat(out[0].DType, evalRoiAlign[float32], evalRoiAlign[float64])(o, env, in, out[0])
}

func evalRoiAlign[T kernels.Float](o RoiAlign, env *eager.Env, in []eager.Buffer, out eager.Buffer) error {
	shape, boxes, owners := in[0].Shape, eager.Data[T](in[1]), eager.Data[int64](in[2])
	images, cells := eager.Data[T](in[0]), eager.Data[T](out)
	first, end := op.Range(env)
	if o.back {
		images, cells, first, end = cells, eager.Data[T](in[3]), 0, len(owners)
		clear(images)
	}
	channels, size := shape[3], array.Size(shape[1:])
	for i := first; i < end; i++ {
		if owners[i] < 0 || owners[i] >= int64(shape[0]) {
			return fmt.Errorf("%w: box %d is in image %d of %d", eager.ErrValue, i, owners[i], shape[0])
		}
		r := region[T]{RoiAlign: o, set: env.Kernels, image: images[int(owners[i])*size:][:size],
			scratch: op.ScratchOf[T](env, channels)}
		r.rows = newRuler(o, boxes[4*i+1], boxes[4*i+3], o.Cells[0], shape[1])
		r.columns = newRuler(o, boxes[4*i], boxes[4*i+2], o.Cells[1], shape[2])
		for cell := range o.Cells[0] * o.Cells[1] {
			r.pool(cells[(i*o.Cells[0]*o.Cells[1]+cell)*channels:][:channels], cell/o.Cells[1], cell%o.Cells[1])
		}
	}
	return nil
}

// ruler places a box's points along one axis.
type ruler[T kernels.Float] struct {
	start, cell T // where the box starts, and the length of a cell
	points      T // in a cell
	size        int
}

func newRuler[T kernels.Float](o RoiAlign, from, to T, cells, size int) ruler[T] {
	start, end := from*T(o.Scale), to*T(o.Scale)
	length := max(end-start, 1)
	if o.Centred {
		start, end = start-0.5, end-0.5
		length = end - start
	}
	r := ruler[T]{start: start, cell: length / T(cells), points: T(o.Samples), size: size}
	if o.Samples == 0 {
		r.points = max(T(math.Ceil(float64(r.cell))), 0)
	}
	return r
}

// span returns which of a cell's points may lie in the image, so that a huge box takes no longer than the image.
func (r ruler[T]) span(cell int) (first, end int) {
	if r.points <= MostSamples {
		return 0, int(r.points)
	}
	start, step := float64(r.start)+float64(cell)*float64(r.cell), float64(r.cell/r.points)
	lo, hi := max((-1-start)/step-1, 0), min((float64(r.size)-start)/step+1, float64(r.points))
	if !(lo < hi && hi < 1<<53) {
		return 0, 0
	}
	return int(lo), min(int(hi), int(lo)+2*r.size+8)
}

// pixels returns the two pixels around a point with their weights. A point that is far outside has none.
func (r ruler[T]) pixels(cell, point int) (places [2]int, weights [2]T, inside bool) {
	at := r.start + T(cell)*r.cell + (T(point)+0.5)*r.cell/r.points
	inside = at >= -1 && at <= T(r.size)
	if !inside {
		return places, weights, false
	}
	at = min(max(at, 0), T(r.size-1))
	before := int(at)
	return [2]int{before, min(before+1, r.size-1)}, [2]T{1 - (at - T(before)), at - T(before)}, true
}

// region is one box in its image.
type region[T kernels.Float] struct {
	RoiAlign
	set            *kernels.Set
	image, scratch []T
	rows, columns  ruler[T]
}

// pool computes a cell or, going back, adds its gradient to the image's. The mode max takes the greatest of
// the weighted pixels, and not of their sums, as the specification's tests have it.
func (r *region[T]) pool(cell []T, row, column int) {
	combine, share := kernels.Add, 1/max(r.rows.points*r.columns.points, 1)
	if r.Max {
		combine, share = kernels.Maximum, 1
	}
	var weight [1]T
	var read T
	top, bottom := r.rows.span(row)
	left, right := r.columns.span(column)
	for y := top; y < bottom; y++ {
		ys, down, inRows := r.rows.pixels(row, y)
		for x := left; x < right && inRows; x++ {
			xs, across, inside := r.columns.pixels(column, x)
			for corner := 0; corner < 4 && inside; corner++ {
				pixel := r.image[(ys[corner/2]*r.columns.size+xs[corner%2])*len(cell):][:len(cell)]
				weight[0] = down[corner/2] * across[corner%2] * share
				switch {
				case r.back:
					kernels.Binary(r.set, kernels.Mul, r.scratch, cell, weight[:])
					kernels.Binary(r.set, kernels.Add, pixel, pixel, r.scratch)
				case read == 0:
					kernels.Binary(r.set, kernels.Mul, cell, pixel, weight[:])
				default:
					kernels.Binary(r.set, kernels.Mul, r.scratch, pixel, weight[:])
					kernels.Binary(r.set, combine, cell, cell, r.scratch)
				}
				read += 0.25
			}
		}
	}
	if read == 0 && !r.back {
		clear(cell)
	} else if r.Max && read < r.rows.points*r.columns.points { // a point outside counts as zeros
		weight[0] = 0
		kernels.Binary(r.set, combine, cell, cell, weight[:])
	}
}
