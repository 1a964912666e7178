package eager

import (
	"errors"
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/loop"
	"github.com/pdev/pdev/internal/runtime/op"
)

// ResizeMode is how [Context.Resize] finds the values between pixels.
type ResizeMode uint8

// The modes. On images, the last two are PyTorch's bilinear and bicubic.
const (
	ResizeNearest ResizeMode = iota
	ResizeLinear
	ResizeCubic
)

// ResizeOptions configure [Context.Resize]. The two flags are for the modes that interpolate.
type ResizeOptions struct {
	Mode ResizeMode `json:"mode"`
	// AlignCorners keeps the centres of the corner pixels in place, and not their outer edges.
	AlignCorners bool `json:"alignCorners"`
	// Antialias averages over all the pixels that a smaller result covers, as Pillow does.
	Antialias bool `json:"antialias"`
}

// Resize is PyTorch's interpolate for x [batch, ..., channels], with a size for each axis between those two.
// [ResizeNearest] takes any dtype, and the other modes floats.
func (c *Context) Resize(x *Tensor, o ResizeOptions, size ...int) *Tensor {
	shape := x.Shape()
	if err := o.check(x.DType(), shape, size); err != nil {
		return c.refuse("Resize", err, x)
	}
	// Whole lines are the cheaper to blend, so the first axis is taken while the image is large.
	for i, to := range size {
		if to < shape[1+i] {
			x = o.resize(c, x, 1+i, shape[1+i], to)
		}
	}
	for i, to := range slices.Backward(size) {
		if to >= shape[1+i] {
			x = o.resize(c, x, 1+i, shape[1+i], to)
		}
	}
	return x
}

func (o ResizeOptions) check(dtype DType, shape, size []int) error {
	const longest = 1 << 24 // which bounds the tables of places
	var cause error
	switch {
	case len(size) == 0 || len(shape) != len(size)+2 || slices.Min(shape[1:len(shape)-1]) < 1:
		return fmt.Errorf("%w: for the size %v it takes [batch, ..., channels] with %d axes between, "+
			"each of one size and not empty", ErrShape, size, len(size))
	case slices.Min(size) < 1 || max(slices.Max(size), slices.Max(shape[1:len(shape)-1])) > longest:
		cause = fmt.Errorf("it takes and gives sides from 1 to %d, and was asked for %v", longest, size)
	case o.Mode > ResizeCubic:
		cause = fmt.Errorf("%d is not a ResizeMode", o.Mode)
	case o.Mode == ResizeNearest && (o.AlignCorners || o.Antialias):
		cause = errors.New("AlignCorners and Antialias need ResizeLinear or ResizeCubic")
	case o.AlignCorners && o.Antialias:
		cause = errors.New("set AlignCorners or Antialias, not both")
	case o.Mode != ResizeNearest && !dtype.IsFloat():
		return floatTypes.refuse(dtype)
	default: // before any table is made for a result that could not be held
		return array.Check(Spec{DType: dtype, Shape: slices.Concat(shape[:1], size, shape[len(shape)-1:])})
	}
	return fmt.Errorf("%w: %w", ErrValue, cause)
}

func (o ResizeOptions) resize(c *Context, x *Tensor, axis, from, to int) *Tensor {
	if o.Mode == ResizeNearest {
		places, scale := make([]int64, to), float32(from)/float32(to) // PyTorch chooses in float32
		for i := range places {
			places[i] = min(int64(float32(i)*scale), int64(from-1))
		}
		return c.apply(nearestOp{gatherOp{axis}}, x, FromSlice(places))
	}
	filter := loop.Filter{Cubic: o.Mode == ResizeCubic, A: -0.75, Narrowing: 1}
	if o.Antialias {
		filter.A, filter.Narrowing, filter.Inside = -0.5, min(float64(to)/float64(from), 1), true
	}
	points := make([]float64, to)
	for i := range points {
		points[i] = (float64(i)+0.5)*float64(from)/float64(to) - 0.5
		if o.AlignCorners {
			points[i] = float64(i) * float64(from-1) / float64(max(to-1, 1))
		}
	}
	places, weights := filter.Table(points, from)
	factors := FromSlice(weights, to, filter.Taps())
	return c.apply(resizeOp{blendOp{axis}, o}, x, FromSlice(places, to, filter.Taps()), c.Cast(factors, x.DType()))
}

var _ = register(blendOp{}, blendGradOp{}, resizeOp{}, nearestOp{})

// The ops that resize one axis are given their tables. They differ from the ops that they embed in
// saying what the tables mean, so that an export holds for images of any size.

type nearestOp struct{ gatherOp }

func (nearestOp) Name() string             { return "ResizeNearest" }
func (nearestOp) Selects(Application) bool { return false }

type resizeOp struct {
	blendOp
	ResizeOptions
}

func (resizeOp) Name() string { return "Resize" }

func (resizeOp) View(in, out []Spec, output int) (input, offset int, ok bool) {
	return 0, 0, in[0].Size() >= 0 && slices.Equal(in[0].Shape, out[output].Shape)
}

// WeightedGather replaces the axis with weighted sums of the slices of x. The indices and the weights are
// matrices, and slice i of the result is the sum over j of weights[i, j] times the slice indices[i, j].
func (c *Context) WeightedGather(x, indices, weights *Tensor, axis int) *Tensor {
	return c.apply(blendOp{axis}, x, c.widened(indices), weights)
}

// blendOp takes (x, indices, weights).
type blendOp struct {
	Axis int `json:"axis"`
}

func (blendOp) Name() string      { return "WeightedGather" }
func (blendOp) Traits() op.Traits { return op.Traits{Fallible: true} }

func (o blendOp) Infer(in []Spec) ([]Spec, error) {
	axis, err := inferAxis(in, 3, floatTypes, o.Axis)
	switch {
	case err != nil:
		return nil, err
	case in[1].DType != Int64 || in[2].DType != in[0].DType:
		return nil, fmt.Errorf("%w: it takes integer indices, and weights of %v", ErrDType, in[0].DType)
	case len(in[1].Shape) != 2 || in[1].Shape[1] == 0 || !array.Compatible(in[1].Shape, in[2].Shape):
		return nil, fmt.Errorf("%w: the indices and the weights must be matrices of one shape, with a column or more",
			ErrShape)
	}
	return reshaped(in, array.WithDim(in[0].Shape, axis, in[1].Shape[0])), nil
}

func (o blendOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	a, ok := op.SameAxis(in, out, input, axis, 1, 2)
	return a, ok && axis != o.Axis && axis != o.Axis+len(in[0].Shape)
}

func (o blendOp) Work(in, out []Spec) op.Work {
	return sliceWork(out[0], o.Axis, 2*costAdd*in[1].Shape[1])
}

func (o blendOp) Eval(env *Env, in, out []Buffer) error {
	return loop.Blend(env, out[0], in[0], in[1], in[2], o.Axis, false)
}

func (o blendOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	grads := firstGradient(a, func() *Tensor { return c.apply(blendGradOp{o}, upstream[0], a.In[1], a.In[2], a.In[0]) })
	if a.Needed[2] {
		grads[2] = o.weightGradient(c, upstream[0], a.In[0], a.In[1])
	}
	return grads
}

func (o blendOp) weightGradient(c *Context, g, x, indices *Tensor) *Tensor {
	axis, _ := array.Axis(o.Axis, x.Rank())
	terms := c.Mul(c.ExpandDims(g, axis+1), c.Gather(x, indices, axis))
	var others []int
	for i := range terms.Rank() {
		if i != axis && i != axis+1 {
			others = append(others, i)
		}
	}
	if others == nil {
		return terms
	}
	return c.Sum(terms, others...)
}

// blendGradOp takes (g, indices, weights, x), and adds each slice of g, times each of its weights,
// to the places in x that it was made of.
type blendGradOp struct{ blendOp }

func (blendGradOp) Name() string      { return "WeightedGatherGrad" }
func (blendGradOp) Traits() op.Traits { return op.Traits{Fallible: true, ShapeOnly: 1 << 3} }

func (o blendGradOp) Infer(in []Spec) ([]Spec, error) {
	if err := floatTypes.checkFirst(in, 4); err != nil {
		return nil, err
	}
	if err := floatTypes.checkAll([]Spec{in[0], in[3]}, 2); err != nil {
		return nil, err
	}
	y, err := o.blendOp.Infer([]Spec{in[3], in[1], in[2]})
	if err != nil {
		return nil, err
	}
	return in[3:], checkUpstream(in[0], y[0])
}

func (o blendGradOp) Work(in, out []Spec) op.Work {
	work := sliceWork(out[0], o.Axis, costAdd)
	work.Cost += 2 * costAdd * in[1].Shape[1] * in[0].Size()
	return work
}

func (o blendGradOp) Eval(env *Env, in, out []Buffer) error {
	return loop.Blend(env, out[0], in[0], in[1], in[2], o.Axis, true)
}

func (o blendGradOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	grads := firstGradient(a, func() *Tensor { return c.apply(o.blendOp, upstream[0], a.In[1], a.In[2]) })
	if a.Needed[2] {
		grads[2] = o.weightGradient(c, a.In[0], upstream[0], a.In[1])
	}
	return grads
}
