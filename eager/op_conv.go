package eager

import (
	"cmp"
	"fmt"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// ConvOptions configures [Context.Conv2D]. Pairs are (vertical, horizontal).
type ConvOptions struct {
	Stride   [2]int `json:"stride"`   // between the filter's places; 0 means 1
	Padding  [2]int `json:"padding"`  // zeros on each side of the image
	Dilation [2]int `json:"dilation"` // between the filter's taps; 0 means 1
	Groups   int    `json:"groups"`   // of channels and filters that meet only each other; 0 means 1
}

// Conv2D cross-correlates images [batch, height, width, channels] with a filter
// [filters, channels/Groups, rows, columns], and gives [batch, height', width', filters].
// Along each axis, size' = (size + 2·Padding - Dilation·(taps-1) - 1)/Stride + 1.
func (c *Context) Conv2D(x, filter *Tensor, o ConvOptions) *Tensor {
	return c.apply(convOp{ConvOptions: o}, x, filter)
}

// A convolution is linear in each input, and so are its two gradients. The derivatives
// of any of the three ops are therefore made of the other two and itself.
var _ = register(convOp{}, convInputGradOp{}, convFilterGradOp{})

func (c *Context) convInputGrad(o ConvOptions, g, filter, likeX *Tensor) *Tensor {
	return c.apply(convInputGradOp{ConvOptions: o}, g, filter, likeX)
}

func (c *Context) convFilterGrad(o ConvOptions, g, x, likeFilter *Tensor) *Tensor {
	return c.apply(convFilterGradOp{o}, g, x, likeFilter)
}

// shape describes the convolution of arrays of rank 4, with the defaults filled in.
func (o ConvOptions) shape(x, filter []int) kernels.ConvShape {
	orOne := func(pair [2]int) [2]int { return [2]int{cmp.Or(pair[0], 1), cmp.Or(pair[1], 1)} }
	return kernels.ConvShape{
		Geometry: imageGeometry(x, [2]int(filter[2:]), orOne(o.Stride), o.Padding),
		Dilation: orOne(o.Dilation), Filters: filter[0], Groups: cmp.Or(o.Groups, 1),
	}
}

// result checks the options and the inputs, and describes their convolution.
func (o ConvOptions) result(x, filter Spec) (Spec, error) {
	if err := checkImages(x); err != nil {
		return Spec{}, err
	}
	if len(filter.Shape) != 4 || filter.Shape[2] == 0 || filter.Shape[3] == 0 {
		return Spec{}, fmt.Errorf("%w: the filter must be [filters, channels, rows, columns] "+
			"with at least one row and column, not %v", ErrShape, filter.Shape)
	}
	if o.Groups < 0 {
		return Spec{}, fmt.Errorf("%w: the number of groups is %d", ErrValue, o.Groups)
	}
	s := o.shape(x.Shape, filter.Shape)
	if max(s.Channels, 0)%s.Groups != 0 || max(s.Filters, 0)%s.Groups != 0 {
		return Spec{}, fmt.Errorf("%w: %d groups do not divide %d channels and %d filters",
			ErrShape, s.Groups, s.Channels, s.Filters)
	}
	if depth := filter.Shape[1]; min(s.Channels, depth) >= 0 && depth != s.Channels/s.Groups {
		return Spec{}, fmt.Errorf("%w: the filter takes %d channels, but the images, whose channels come last, "+
			"have %d in each of %d groups", ErrShape, depth, s.Channels/s.Groups, s.Groups)
	}
	sides, err := windowPlaces(s.Geometry, s.Dilation)
	if err != nil {
		return Spec{}, err
	}
	return Spec{DType: x.DType, Shape: []int{s.Images, sides[0], sides[1], s.Filters}}, checkPaddedCopies(x.DType, s)
}

// checkPaddedCopies refuses a convolution whose kernels would have no memory for the
// padded copy of an image, or of its result's gradient.
func checkPaddedCopies(dtype DType, s kernels.ConvShape) error {
	var image, gradient [2]int
	for axis, size := range s.Size {
		image[axis] = max(size, 0) + 2*s.Padding[axis]
		gradient[axis] = (max(size, 0)+max(s.Window[axis]-1, 0)*s.Dilation[axis])/s.Stride[axis] + 1
	}
	err := cmp.Or(
		array.Check(Spec{DType: dtype, Shape: []int{image[0], image[1], s.Channels}}),
		array.Check(Spec{DType: dtype, Shape: []int{gradient[0], gradient[1], s.Filters}}))
	if err != nil {
		return fmt.Errorf("a padded image: %w", err)
	}
	return nil
}

// checkGradient checks a convolution's inputs, and g as the gradient of its result.
func (o ConvOptions) checkGradient(g, x, filter Spec) error {
	y, err := o.result(x, filter)
	if err != nil {
		return err
	}
	return checkUpstream(g, y)
}

// convCost is the cost of a convolution, or of either gradient, with the result y.
func convCost(y, filter []int) int {
	// A depthwise convolution is limited by its loads, so each output takes as long as a sum of this many terms.
	const shortest = 32
	return productCost(array.Size(y), max(array.Size(filter[1:]), shortest))
}

// work describes a convolution with the result y, or its input gradient; dst is the shape that the op
// computes. Unless the filter is too large for that, a unit is one row of one of dst's images.
func (o ConvOptions) work(dst, y, filter []int) op.Work {
	work := op.Work{Units: dst[0] * dst[1], Cost: convCost(y, filter), InOrder: true}
	// Winograd's method makes a filter four times as large, and has a row for 16 pixels.
	rows, weights := array.Size(y[:3])/2, array.Size(filter)*3/2
	if o.Groups <= 1 && !sharesRows(rows, weights) {
		work.Units, work.InOrder = blockUnits, false
	}
	return work
}

// convOp takes (x, filter).
type convOp struct {
	ConvOptions
	epilogue op.Epilogue
}

func (convOp) Name() string            { return "Conv2D" }
func (convOp) Traits() op.Traits       { return op.Traits{} }
func (o convOp) Epilogue() op.Epilogue { return o.epilogue }

func (o convOp) WithEpilogue(e op.Epilogue) (op.Op, bool) { return convOp{o.ConvOptions, e}, true }

func (o convOp) Infer(in []Spec) ([]Spec, error) {
	if err := floatTypes.checkAll(in, 2); err != nil {
		return nil, err
	}
	y, err := o.result(in[0], in[1])
	return []Spec{y}, err
}

func (convOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return withEpilogue(op.Axes(2, 0, op.Whole, 0), in, out[0]), input == 0 && axis == 0
}

func (o convOp) Work(in, out []Spec) op.Work { return o.work(out[0].Shape, out[0].Shape, in[1].Shape) }

func (o convOp) Eval(env *Env, in, out []Buffer) error {
	array.ByFloat(out[0].DType, evalConv[float32], evalConv[float64])(o, env, in, out[0])
	return nil
}

func evalConv[T kernels.Float](o convOp, env *Env, in []Buffer, y Buffer) {
	shape := o.shape(in[0].Shape, in[1].Shape)
	part := partOf(env, o.work(y.Shape, y.Shape, in[1].Shape))
	kernels.ConvPart(env.Kernels, env.Workspace, Data[T](y), Data[T](in[0]), Data[T](in[1]), shape,
		gemmEpilogue[T](o.epilogue, in[2:], 0), part)
}

func (o convOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	x, filter, g, grads := a.In[0], a.In[1], upstream[0], make([]*Tensor, 2)
	if a.Needed[0] {
		grads[0] = c.convInputGrad(o.ConvOptions, g, filter, x)
	}
	if a.Needed[1] {
		grads[1] = c.convFilterGrad(o.ConvOptions, g, x, filter)
	}
	return grads
}

func (o convOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return c.productRule(o, a.In, tangents)
}

// productRule is the JVP of an op that is linear in each of its first two inputs, and
// reads only the shapes of the rest.
func (c *Context) productRule(o Op, in, tangents []*Tensor) []*Tensor {
	var terms [2]*Tensor
	for i, tangent := range tangents[:2] {
		if tangent != nil {
			moved := append([]*Tensor(nil), in...)
			moved[i] = tangent
			terms[i] = c.apply(o, moved...)
		}
	}
	return []*Tensor{c.sumOf(terms[:]...)}
}
