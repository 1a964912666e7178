package eager

import (
	"cmp"
	"fmt"
	"math"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/op"
)

func evalRoiAlign[T kernels.Float](o RoiOptions, env *Env, in []Buffer, out Buffer) error {
	for i, hi := op.Range(env); i < hi; i++ {
		r, err := regionOf[T](o, env, in[0], in, i)
		if err != nil {
			return err
		}
		r.pool(someImages[T](out, i, i+1))
	}
	return nil
}

func evalRoiAlignGrad[T kernels.Float](o RoiOptions, env *Env, in []Buffer, out Buffer) error {
	lo, hi := op.Range(env)
	clear(someImages[T](out, lo, hi))
	for i, image := range Data[int64](in[3]) {
		r, err := regionOf[T](o, env, out, in, i)
		if err != nil {
			return err
		}
		if int(image) >= lo && int(image) < hi {
			r.back = true
			r.pool(someImages[T](in[0], i, i+1))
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

func newRuler[T kernels.Float](o RoiOptions, from, to T, cells, size int) ruler[T] {
	start, end := from*T(cmp.Or(o.Scale, 1)), to*T(cmp.Or(o.Scale, 1))
	length := max(end-start, 1)
	if o.Aligned {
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
func (r *ruler[T]) span(cell int) (first, end int) {
	if r.points <= mostRoiSamples {
		return 0, int(r.points)
	}
	start, step := float64(r.start)+float64(cell)*float64(r.cell), float64(r.cell/r.points)
	lo, hi := max((-1-start)/step-1, 0), min((float64(r.size)-start)/step+1, float64(r.points))
	if !(lo < hi && hi < 1<<53) {
		return 0, 0
	}
	return int(lo), min(int(hi), int(lo)+2*r.size+8)
}

// pixels returns the two pixels around a point, and how far it is past the first. One that is far outside has none.
func (r *ruler[T]) pixels(cell, point int) (before, after int, past T, inside bool) {
	at := r.start + T(cell)*r.cell + (T(point)+0.5)*r.cell/r.points
	switch last := r.size - 1; {
	case at >= 0 && at < T(last):
		return int(at), int(at) + 1, at - T(int(at)), true
	case at < 0:
		return 0, min(1, last), 0, at >= -1
	default:
		return last, last, 0, at <= T(r.size)
	}
}

// region is one box in its image.
type region[T kernels.Float] struct {
	max, back      bool // back adds the cells' gradients to the image's
	size           [2]int
	set            *kernels.Set
	image, scratch []T
	weight         []T // one number, for the kernels
	rows, columns  ruler[T]
}

// regionOf returns box i, from inputs that end with the boxes and their images.
func regionOf[T kernels.Float](o RoiOptions, env *Env, x Buffer, in []Buffer, i int) (region[T], error) {
	corners, image := Data[T](in[len(in)-2])[4*i:], Data[int64](in[len(in)-1])[i]
	if image < 0 || image >= int64(x.Shape[0]) {
		return region[T]{}, fmt.Errorf("%w: box %d is in image %d of %d",
			ErrValue, op.Place(env, len(in)-1, i), image, x.Shape[0])
	}
	channels := x.Shape[3]
	scratch := op.ScratchOf[T](env, channels+1)
	return region[T]{
		max: o.Max, size: o.Size, set: env.Kernels, image: someImages[T](x, int(image), int(image)+1),
		scratch: scratch[:channels], weight: scratch[channels:],
		rows:    newRuler(o, corners[1], corners[3], o.Size[0], x.Shape[1]),
		columns: newRuler(o, corners[0], corners[2], o.Size[1], x.Shape[2]),
	}, nil
}

func (r *region[T]) pool(cells []T) {
	channels := len(r.scratch)
	for row := range r.size[0] {
		for column := range r.size[1] {
			r.poolCell(cells[(row*r.size[1]+column)*channels:][:channels], row, column)
		}
	}
}

func (r *region[T]) poolCell(cell []T, row, column int) {
	points := r.rows.points * r.columns.points
	share, read, stride := 1/max(points, 1), 0, r.columns.size*len(cell)
	if r.max {
		share = 1
		kernels.Fill(r.set, cell, T(math.Inf(-1)))
	} else if !r.back {
		clear(cell)
	}
	top, bottom := r.rows.span(row)
	left, right := r.columns.span(column)
	for y := top; y < bottom; y++ {
		y0, y1, down, inRows := r.rows.pixels(row, y)
		above, below := (1-down)*share, down*share
		for x := left; x < right && inRows; x++ {
			x0, x1, past, inside := r.columns.pixels(column, x)
			if !inside {
				continue
			}
			upper, lower := r.image[y0*stride:], r.image[y1*stride:]
			first, second := x0*len(cell), x1*len(cell)
			a, b, c, d := upper[first:][:len(cell)], upper[second:][:len(cell)],
				lower[first:][:len(cell)], lower[second:][:len(cell)]
			wa, wb, wc, wd := above*(1-past), above*past, below*(1-past), below*past
			if len(cell) < fewestForKernels && !r.max && !r.back {
				for i, sum := range cell { // rounded as in combine, so that the channels can be cut anywhere
					cell[i] = sum + T(a[i]*wa) + T(b[i]*wb) + T(c[i]*wc) + T(d[i]*wd) //nolint:unconvert
				}
			} else {
				r.combine(cell, a, wa)
				r.combine(cell, b, wb)
				r.combine(cell, c, wc)
				r.combine(cell, d, wd)
			}
			read++
		}
	}
	if r.max && (read == 0 || T(read) < points) { // a point outside counts as zeros
		r.weight[0] = 0
		kernels.Binary(r.set, kernels.Maximum, cell, cell, r.weight)
	}
}

// fewestForKernels is the number of channels from which two calls of a kernel beat a Go loop.
const fewestForKernels = 24

// combine adds a weighted pixel to a cell, or keeps the greater. Going back, the two change places.
func (r *region[T]) combine(cell, pixel []T, weight T) {
	dst, x := cell, pixel
	if r.back {
		dst, x = pixel, cell
	}
	if len(x) < fewestForKernels && !r.max {
		for i, v := range x {
			dst[i] += T(v * weight) //nolint:unconvert // no processor may fuse it
		}
		return
	}
	how := kernels.Add
	if r.max {
		how = kernels.Maximum
	}
	r.weight[0] = weight
	kernels.Binary(r.set, kernels.Mul, r.scratch, x, r.weight)
	kernels.Binary(r.set, how, dst, dst, r.scratch)
}
