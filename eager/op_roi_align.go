package eager

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// RoiOptions configure [Context.RoiAlign]. The zero values are torchvision's defaults.
type RoiOptions struct {
	// Size is the rows and the columns of cells into which each box is cut.
	Size [2]int `json:"size"`
	// Scale turns the boxes' coordinates into pixels; 0 means 1.
	Scale float64 `json:"scale"`
	// Samples is how many points, up to 256, a cell reads along each side; 0 means about one for each pixel.
	Samples int `json:"samples"`
	// Aligned puts the centre of the first pixel at 0.5, and not at 0.
	Aligned bool `json:"aligned"`
	// Max is ONNX's mode max: the greatest of the weighted pixels, in place of the mean. It has no gradient.
	Max bool `json:"max"`
}

const mostRoiSamples = 256

// RoiAlign is torchvision's roi_align. It takes images x [batch, height, width, channels], boxes [count, 4] as
// x₁, y₁, x₂, y₂, and for each box the integer that says which image it is in. Each cell of the result
// [count, rows, columns, channels] is the mean of points that are read between pixels. The boxes get no gradient.
func (c *Context) RoiAlign(x, boxes, images *Tensor, o RoiOptions) *Tensor {
	return c.apply(roiAlignOp{o}, x, c.StopGradient(boxes), c.widened(images))
}

var _ = register(roiAlignOp{}, roiAlignGradOp{})

// cells checks (x, boxes, images), and describes the result.
func (o RoiOptions) cells(in []Spec) ([]Spec, error) {
	if err := floatTypes.checkFirst(in, 3); err != nil {
		return nil, err
	}
	x, boxes, images := in[0].Shape, in[1].Shape, in[2].Shape
	switch err := cmp.Or(floatTypes.checkAll(in[:2], 2), checkImages(in[0])); {
	case err != nil:
		return nil, err
	case in[2].DType != Int64:
		return nil, fmt.Errorf("%w: the boxes' images must be integers, not %v", ErrDType, in[2].DType)
	case slices.Contains(x[1:], 0) || len(images) != 1 || !array.Compatible(boxes, []int{images[0], 4}):
		return nil, fmt.Errorf("%w: it takes images that are not empty, boxes [count, 4] and their images [count]",
			ErrShape)
	case min(o.Size[0], o.Size[1]) < 1 || o.Samples < 0 || o.Samples > mostRoiSamples ||
		math.IsNaN(o.Scale) || math.IsInf(o.Scale, 0):
		return nil, fmt.Errorf("%w: the size %v must be positive, the samples %d from 0 to %d, and the scale %v finite",
			ErrValue, o.Size, o.Samples, mostRoiSamples, o.Scale)
	}
	return reshaped(in, []int{boxes[0], o.Size[0], o.Size[1], x[3]}), nil
}

// costOfRoiCell is for each channel of a cell with four points.
const costOfRoiCell = 16

type roiAlignOp struct{ RoiOptions }

func (roiAlignOp) Name() string                      { return "RoiAlign" }
func (roiAlignOp) Traits() op.Traits                 { return op.Traits{Fallible: true} }
func (o roiAlignOp) Infer(in []Spec) ([]Spec, error) { return o.cells(in) }

// Along cuts the boxes or the channels. Any box may be in any image, so the batch stays whole.
func (roiAlignOp) Along(_, _ []Spec, input, axis int) (op.Along, bool) {
	if input == 0 {
		return op.Axes(3, 3, op.Whole, op.Whole, 3), axis == 3
	}
	return op.Axes(3, op.Whole, 0, 0, 0), axis == 0
}

func (roiAlignOp) Work(_, out []Spec) op.Work {
	return op.Work{Units: out[0].Shape[0], Cost: costOfRoiCell * out[0].Size(), InOrder: true, WritesInOrder: true}
}

func (o roiAlignOp) Eval(env *Env, in, out []Buffer) error {
	return array.ByFloat(out[0].DType, evalRoiAlign[float32], evalRoiAlign[float64])(o.RoiOptions, env, in, out[0])
}

func (o roiAlignOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return firstGradient(a, func() *Tensor {
		return c.apply(roiAlignGradOp(o), upstream[0], a.In[0], a.In[1], a.In[2])
	})
}

// roiAlignGradOp takes (g, like x, boxes, images).
type roiAlignGradOp struct{ RoiOptions }

func (roiAlignGradOp) Name() string      { return "RoiAlignGrad" }
func (roiAlignGradOp) Traits() op.Traits { return op.Traits{Fallible: true, ShapeOnly: 1 << 1} }

func (o roiAlignGradOp) Infer(in []Spec) ([]Spec, error) {
	if o.Max {
		return nil, fmt.Errorf("%w: RoiAlign has no gradient in the mode max", ErrValue)
	}
	y, err := o.cells(in[min(1, len(in)):])
	if err != nil {
		return nil, err
	}
	return in[1:2], cmp.Or(floatTypes.checkAll(in[:2], 2), checkUpstream(in[0], y[0]))
}

func (roiAlignGradOp) Along(_, _ []Spec, input, axis int) (op.Along, bool) {
	if axis == 3 {
		return op.Axes(4, 3, 3, op.Whole, op.Whole, 3), true
	}
	return op.Axes(4, 0, op.Whole, 0, 0, op.Whole), axis == 0 && input != 1
}

// Work counts the images, since the boxes of one overlap.
func (roiAlignGradOp) Work(in, out []Spec) op.Work {
	return op.Work{Units: out[0].Shape[0], Cost: out[0].Size() + costOfRoiCell*in[0].Size(), WritesInOrder: true}
}

func (o roiAlignGradOp) Eval(env *Env, in, out []Buffer) error {
	eval := array.ByFloat(out[0].DType, evalRoiAlignGrad[float32], evalRoiAlignGrad[float64])
	return eval(o.RoiOptions, env, in, out[0])
}

func (o roiAlignGradOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return firstGradient(a, func() *Tensor { return c.apply(roiAlignOp(o), upstream[0], a.In[2], a.In[3]) })
}

func (o roiAlignGradOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return c.linearJVP(o, a, tangents)
}
