package eager

import (
	"cmp"
	"fmt"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// PoolOptions configures [Context.MaxPool2D] and [Context.AvgPool2D]. Pairs are
// (vertical, horizontal). Along each axis, the result has
// (size + 2·Padding - Window)/Stride + 1 pixels.
type PoolOptions struct {
	Window  [2]int `json:"window"`
	Stride  [2]int `json:"stride"`  // 0 means Window
	Padding [2]int `json:"padding"` // on each side of the image; at most half of Window
}

// MaxPool2D gives the greatest element of each window of images [batch, height, width,
// channels], or NaN if one is. The padding takes no part. Where several elements are
// greatest, the first gets the gradient.
func (c *Context) MaxPool2D(x *Tensor, o PoolOptions) *Tensor { return c.apply(maxPoolOp{o}, x) }

// AvgPool2D gives the mean of each window of images [batch, height, width, channels].
// The padding counts as zeros.
func (c *Context) AvgPool2D(x *Tensor, o PoolOptions) *Tensor { return c.apply(avgPoolOp{o}, x) }

var _ = register(maxPoolOp{}, maxPoolGradOp{}, maxPoolTangentOp{}, avgPoolOp{}, avgPoolGradOp{})

func (o PoolOptions) geometry(x []int) kernels.Geometry {
	stride := [2]int{cmp.Or(o.Stride[0], o.Window[0]), cmp.Or(o.Stride[1], o.Window[1])}
	return imageGeometry(x, o.Window, stride, o.Padding)
}

// result checks the options and count inputs, the last of which is the images, and
// describes their pooling.
func (o PoolOptions) result(in []Spec, count int) ([]Spec, error) {
	if err := floatTypes.checkAll(in, count); err != nil {
		return nil, err
	}
	x := in[count-1]
	if err := checkImages(x); err != nil {
		return nil, err
	}
	g := o.geometry(x.Shape)
	switch {
	case min(o.Window[0], o.Window[1]) < 1:
		return nil, fmt.Errorf("%w: the window is %v, but each side must be at least 1", ErrValue, o.Window)
	case o.Padding[0] > o.Window[0]/2 || o.Padding[1] > o.Window[1]/2:
		return nil, fmt.Errorf("%w: the padding %v is more than half of the window %v", ErrValue, o.Padding, o.Window)
	case g.Size[0] == 0 || g.Size[1] == 0:
		return nil, fmt.Errorf("%w: images of %d × %d pixels have nothing to pool", ErrShape, g.Size[0], g.Size[1])
	}
	sides, err := windowPlaces(g, [2]int{1, 1})
	return []Spec{{DType: x.DType, Shape: []int{g.Images, sides[0], sides[1], g.Channels}}}, err
}

// gradient is result for the inputs (g, x) of a pool's gradient.
func (o PoolOptions) gradient(in []Spec) ([]Spec, error) {
	y, err := o.result(in, 2)
	if err != nil {
		return nil, err
	}
	return in[1:], checkUpstream(in[0], y[0])
}

// work takes the spec of the pooled images.
func (o PoolOptions) work(y Spec) op.Work {
	return op.Work{Units: y.Shape[0], Cost: y.Size() * o.Window[0] * o.Window[1], InOrder: true}
}

// poolPass names one of the pool kernels.
type poolPass uint8

const (
	maxPoolGradPass poolPass = iota
	maxPoolTangentPass
	avgPoolPass
	avgPoolGradPass
)

// eval runs a pass over images of the given shape.
func (o PoolOptions) eval(pass poolPass, images []int, env *Env, in, out []Buffer) error {
	array.ByFloat(out[0].DType, evalPool[float32], evalPool[float64])(pass, o.geometry(images), env, in, out[0])
	return nil
}

func evalPool[T kernels.Float](pass poolPass, g kernels.Geometry, env *Env, in []Buffer, out Buffer) {
	lo, hi := op.Range(env)
	g.Images = hi - lo
	s, w, dst, first := env.Kernels, env.Workspace, someImages[T](out, lo, hi), someImages[T](in[0], lo, hi)
	var mask []T
	if len(in) > 2 {
		mask = someImages[T](in[2], lo, hi)
	}
	switch pass {
	case maxPoolGradPass:
		kernels.MaxPoolGrad(s, w, dst, first, someImages[T](in[1], lo, hi), mask, g)
	case maxPoolTangentPass:
		kernels.MaxPoolTangent(s, w, dst, first, someImages[T](in[1], lo, hi), g)
	case avgPoolPass:
		kernels.AvgPool(s, w, dst, first, g)
	case avgPoolGradPass:
		kernels.AvgPoolGrad(s, w, dst, first, mask, g)
	}
}

type maxPoolOp struct{ PoolOptions }

func (maxPoolOp) Name() string                      { return "MaxPool2D" }
func (maxPoolOp) Traits() op.Traits                 { return op.Traits{} }
func (o maxPoolOp) Infer(in []Spec) ([]Spec, error) { return o.result(in, 1) }

// Work counts the rows of the images, so that cores can share a single one.
func (o maxPoolOp) Work(_, out []Spec) op.Work {
	work := o.work(out[0])
	work.Units *= out[0].Shape[1]
	return work
}

func (maxPoolOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return eachSample(in, out, input, axis)
}

func (o maxPoolOp) Eval(env *Env, in, out []Buffer) error {
	array.ByFloat(out[0].DType, evalMaxPool[float32], evalMaxPool[float64])(o, env, in[0], out[0])
	return nil
}

func evalMaxPool[T kernels.Float](o maxPoolOp, env *Env, x, y Buffer) {
	part := partOf(env, op.Work{Units: y.Shape[0] * y.Shape[1]})
	kernels.MaxPoolPart(env.Kernels, env.Workspace, Data[T](y), Data[T](x), o.geometry(x.Shape), part)
}

func (o maxPoolOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return []*Tensor{c.apply(maxPoolGradOp{PoolOptions: o.PoolOptions}, upstream[0], a.In[0])}
}

func (o maxPoolOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return []*Tensor{c.apply(maxPoolTangentOp(o), tangents[0], a.In[0])}
}

// maxPoolGradOp takes (g, x), and puts g where the windows of x have their maxima. It can also apply
// the gradient of a Relu before the pool. That costs little, since the Relu's mask is x, which is read anyway.
type maxPoolGradOp struct {
	PoolOptions
	masked bool
}

func (maxPoolGradOp) Name() string                      { return "MaxPool2DGrad" }
func (maxPoolGradOp) Traits() op.Traits                 { return op.Traits{} }
func (o maxPoolGradOp) Infer(in []Spec) ([]Spec, error) { return o.gradient(in) }
func (o maxPoolGradOp) Work(in, _ []Spec) op.Work       { return o.work(in[0]) }
func (o maxPoolGradOp) Epilogue() op.Epilogue           { return op.Epilogue{Mask: o.masked} }

func (o maxPoolGradOp) WithEpilogue(e op.Epilogue) (op.Op, bool) {
	return maxPoolGradOp{o.PoolOptions, e.Mask}, e == op.Epilogue{Mask: e.Mask}
}

func (maxPoolGradOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return eachSample(in, out, input, axis)
}

func (o maxPoolGradOp) Eval(env *Env, in, out []Buffer) error {
	return o.eval(maxPoolGradPass, out[0].Shape, env, in, out)
}

func (o maxPoolGradOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return firstGradient(a, func() *Tensor { return c.apply(maxPoolTangentOp{o.PoolOptions}, upstream[0], a.In[1]) })
}

func (o maxPoolGradOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return c.linearJVP(o, a, tangents)
}

// maxPoolTangentOp takes (dx, x), and picks from dx where the windows of x have their maxima.
type maxPoolTangentOp struct{ PoolOptions }

func (maxPoolTangentOp) Name() string                 { return "MaxPool2DTangent" }
func (maxPoolTangentOp) Traits() op.Traits            { return op.Traits{} }
func (o maxPoolTangentOp) Work(_, out []Spec) op.Work { return o.work(out[0]) }

func (o maxPoolTangentOp) Infer(in []Spec) ([]Spec, error) {
	y, err := o.result(in, 2)
	if err != nil {
		return nil, err
	}
	return y, checkUpstream(in[0], in[1])
}

func (maxPoolTangentOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return eachSample(in, out, input, axis)
}

func (o maxPoolTangentOp) Eval(env *Env, in, out []Buffer) error {
	return o.eval(maxPoolTangentPass, in[1].Shape, env, in, out)
}

func (o maxPoolTangentOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return firstGradient(a, func() *Tensor {
		return c.apply(maxPoolGradOp{PoolOptions: o.PoolOptions}, upstream[0], a.In[1])
	})
}

func (o maxPoolTangentOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return c.linearJVP(o, a, tangents)
}

type avgPoolOp struct{ PoolOptions }

func (avgPoolOp) Name() string                      { return "AvgPool2D" }
func (avgPoolOp) Traits() op.Traits                 { return op.Traits{} }
func (o avgPoolOp) Infer(in []Spec) ([]Spec, error) { return o.result(in, 1) }
func (o avgPoolOp) Work(_, out []Spec) op.Work      { return o.work(out[0]) }

func (avgPoolOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return eachSample(in, out, input, axis)
}

func (o avgPoolOp) Eval(env *Env, in, out []Buffer) error {
	return o.eval(avgPoolPass, in[0].Shape, env, in, out)
}

func (o avgPoolOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return []*Tensor{c.apply(avgPoolGradOp{PoolOptions: o.PoolOptions}, upstream[0], a.In[0])}
}

func (o avgPoolOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return c.linearJVP(o, a, tangents)
}

// avgPoolGradOp takes (g, like x), and spreads g over the windows.
type avgPoolGradOp struct {
	PoolOptions
	masked bool
}

func (avgPoolGradOp) Name() string                      { return "AvgPool2DGrad" }
func (avgPoolGradOp) Traits() op.Traits                 { return op.Traits{ShapeOnly: 1 << 1} }
func (o avgPoolGradOp) Infer(in []Spec) ([]Spec, error) { return o.gradient(in) }
func (o avgPoolGradOp) Work(in, _ []Spec) op.Work       { return o.work(in[0]) }
func (o avgPoolGradOp) Epilogue() op.Epilogue           { return op.Epilogue{Mask: o.masked} }

func (o avgPoolGradOp) WithEpilogue(e op.Epilogue) (op.Op, bool) {
	return avgPoolGradOp{o.PoolOptions, e.Mask}, e == op.Epilogue{Mask: e.Mask}
}

func (avgPoolGradOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return eachSample(in, out, input, axis)
}

func (o avgPoolGradOp) Eval(env *Env, in, out []Buffer) error {
	return o.eval(avgPoolGradPass, out[0].Shape, env, in, out)
}

func (o avgPoolGradOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return firstGradient(a, func() *Tensor { return c.apply(avgPoolOp{o.PoolOptions}, upstream[0]) })
}

func (o avgPoolGradOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return c.linearJVP(o, a, tangents)
}
