package eager

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// MaxPoolIndices returns, as int64, the pixel from which [Context.MaxPoolND] takes each element: a window's first
// maximum, or its last NaN. As in PyTorch, the pixels are counted through one image, with its last axis fastest.
func (c *Context) MaxPoolIndices(x *Tensor, o PoolNDOptions) *Tensor {
	slides, err := o.slides(x)
	if err != nil {
		return c.refuse("MaxPoolIndices", err, x)
	}
	indices := poolIndicesOp{CeilMode: o.CeilMode}
	for _, s := range slides {
		indices.Window, indices.Stride = append(indices.Window, s.taps), append(indices.Stride, s.stride)
		indices.Before, indices.After = append(indices.Before, s.before), append(indices.After, s.after)
		indices.Dilation = append(indices.Dilation, s.dilation)
	}
	if array.Size(x.spec().Shape[1:1+len(slides)]) > mostFloat32Pixels {
		x = c.Cast(x, Float64)
	}
	return c.apply(indices, x)
}

// MaxUnpool returns images [batch, size..., channels] of zeros, with each element of x [batch, ..., channels] at the
// pixel that its index names, as from [Context.MaxPoolIndices].
func (c *Context) MaxUnpool(x, indices *Tensor, size ...int) *Tensor {
	shape := x.spec().Shape
	if len(size) == 0 || len(shape) != len(size)+2 || slices.Min(shape[1:]) < 0 ||
		array.CheckKnown(Spec{DType: Uint8, Shape: size}) != nil || !array.Compatible(shape, indices.spec().Shape) {
		return c.refuse("MaxUnpool", fmt.Errorf("%w: it takes [batch, ..., channels], indices of that shape, and "+
			"a size for each axis between, not %v", ErrShape, size), x, indices)
	}
	channels := shape[len(shape)-1]
	flat := []int{shape[0], array.Size(shape[1 : len(shape)-1]), channels}
	pixels := c.Reshape(x, flat...)
	zeros := c.BroadcastTo(c.ZerosLike(c.Pad(c.Slice(pixels, 1, 0, 0), 1, 0, 1)), -1, array.Size(size), channels)
	y := c.PutAlong(zeros, c.Reshape(indices, flat...), pixels, 1, CombineSet)
	return c.Reshape(y, slices.Concat(shape[:1], size, []int{channels})...)
}

// The kernels pick among floats, so a pixel's number has the dtype of x, which must hold it exactly.
const mostFloat32Pixels = 1 << 24

// poolIndicesOp has a number for each axis in each list.
type poolIndicesOp struct {
	Window   []int `json:"window"`
	Stride   []int `json:"stride"`
	Dilation []int `json:"dilation"`
	Before   []int `json:"before"`
	After    []int `json:"after"`
	CeilMode bool  `json:"ceilMode"`
}

var _ = register(poolIndicesOp{})

func (poolIndicesOp) Name() string      { return "MaxPoolIndices" }
func (poolIndicesOp) Traits() op.Traits { return op.Traits{} }

// within returns the taps of a window that lie in the image.
func (s slide) within(window int) (first, end int) {
	start := s.place(window, 0)
	return max(0, (s.dilation-1-start)/s.dilation), min(s.taps, (s.size-start+s.dilation-1)/s.dilation)
}

func (o poolIndicesOp) Infer(in []Spec) ([]Spec, error) {
	if err := floatTypes.checkAll(in, 1); err != nil {
		return nil, err
	}
	shape := slices.Clone(in[0].Shape)
	for i, size := range shape {
		shape[i] = max(size, 0) // for slidesOver, which takes no unknown size
	}
	slides, err := slidesOver(shape, o.Window, o.Stride, o.Dilation, o.Before, o.After)
	if err != nil {
		return nil, err
	}
	if min(len(o.Stride), len(o.Dilation), len(o.Before), len(o.After)) == 0 || slices.Min(o.Stride) < 1 ||
		in[0].DType == Float32 && array.Size(shape[1:len(shape)-1]) > mostFloat32Pixels {
		return nil, fmt.Errorf("%w: an option is missing, or the images need float64", ErrValue)
	}
	copy(shape, in[0].Shape)
	for i, s := range slides {
		if shape[1+i] == array.Unknown {
			continue
		}
		if err := s.count(o.CeilMode); err != nil {
			return nil, err
		}
		for window := range s.out {
			if first, end := s.within(window); first >= end {
				return nil, fmt.Errorf("%w: window %d of axis %d has only padding", ErrShape, window, 1+i)
			}
		}
		shape[1+i] = s.out
	}
	return []Spec{{DType: Int64, Shape: shape}}, nil
}

func (poolIndicesOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return eachSample(in, out, input, axis)
}

func (o poolIndicesOp) Work(in, out []Spec) op.Work {
	return op.Work{Units: out[0].Shape[0], Cost: 4*in[0].Size() + costScalar*out[0].Size(), InOrder: true}
}

func (o poolIndicesOp) Eval(env *Env, in, out []Buffer) error {
	if out[0].Size() > 0 {
		array.ByFloat(in[0].DType, evalPoolIndices[float32], evalPoolIndices[float64])(o, env, in[0], out[0])
	}
	return nil
}

// candidates are elements of an image, with the numbers of their pixels.
type candidates[T kernels.Float] struct{ values, pixels []T }

// evalPoolIndices pools one axis after another. It begins with the last, so that the first of equals wins.
func evalPoolIndices[T kernels.Float](o poolIndicesOp, env *Env, x, y Buffer) {
	axes := len(o.Window)
	channels, size, most := x.Shape[1+axes], array.Size(x.Shape[1:]), 1
	for axis := 1; axis < len(x.Shape); axis++ {
		most *= max(x.Shape[axis], y.Shape[axis])
	}
	scratch := op.ScratchOf[T](env, size+4*most)
	numbers, spare := scratch[:size], scratch[size:]
	for pixel := range size / channels {
		for i := pixel * channels; i < (pixel+1)*channels; i++ {
			numbers[i] = T(pixel)
		}
	}
	for image, hi := op.Range(env); image < hi; image++ {
		from, inner := candidates[T]{someImages[T](x, image, image+1), numbers}, channels
		for i := axes - 1; i >= 0; i-- {
			s := slide{
				x.Shape[1+i], o.Window[i], o.Stride[i], cmp.Or(o.Dilation[i], 1), o.Before[i], o.After[i], y.Shape[1+i],
			}
			room, n := spare[i%2*2*most:], len(from.values)/s.size*s.out
			to := candidates[T]{room[:n], room[most:][:n]}
			to.pool(env, from, s, inner)
			from, inner = to, inner*s.out
		}
		indices := Data[int64](y)[image*inner:][:len(from.pixels)]
		for i, pixel := range from.pixels {
			indices[i] = int64(pixel)
		}
	}
}

// pool keeps the best of each window along the middle axis of [lines, s.size, inner].
func (to candidates[T]) pool(env *Env, from candidates[T], s slide, inner int) {
	lines := len(from.values) / (s.size * inner)
	if slack := s.size + 2*s.before - s.taps; s.dilation == 1 && s.before <= s.taps/2 && slack >= 0 &&
		s.out == slack/s.stride+1 {
		g := kernels.Geometry{
			Images: lines, Size: [2]int{1, s.size}, Channels: inner,
			Window: [2]int{1, s.taps}, Stride: [2]int{1, s.stride}, Padding: [2]int{0, s.before},
		}
		kernels.MaxPool(env.Kernels, env.Workspace, to.values, from.values, g)
		kernels.MaxPoolTangent(env.Kernels, env.Workspace, to.pixels, from.pixels, from.values, g)
		return
	}
	for window := range s.out {
		first, end := s.within(window)
		for line := range lines {
			place := (line*s.out + window) * inner
			values, pixels := to.values[place:][:inner], to.pixels[place:][:inner]
			for tap := first; tap < end; tap++ {
				at := (line*s.size + s.place(window, tap)) * inner
				for i, v := range from.values[at:][:inner] {
					if tap == first || v > values[i] || v != v {
						values[i], pixels[i] = v, from.pixels[at+i]
					}
				}
			}
		}
	}
}
