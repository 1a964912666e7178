package eager

import (
	"fmt"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/loop"
	"github.com/pdev/pdev/internal/runtime/op"
)

// bilinearOp is the usual case of GridSample in one pass. It takes images with zeros around them, and
// a grid [batch, points, 2].
type bilinearOp struct {
	AlignCorners bool `json:"alignCorners"`
	InPixels     bool `json:"inPixels"`
}

var _ = register(bilinearOp{}, bilinearGradOp{})

func (bilinearOp) Name() string      { return "GridSample" }
func (bilinearOp) Traits() op.Traits { return op.Traits{} }

func (o bilinearOp) options() GridOptions {
	return GridOptions{Mode: ResizeLinear, AlignCorners: o.AlignCorners, InPixels: o.InPixels}
}

func (o bilinearOp) frame(x []int) (f loop.Frame) {
	f.Scale[0], f.Shift[0] = o.options().frame(x[2])
	f.Scale[1], f.Shift[1] = o.options().frame(x[1])
	return f
}

func (bilinearOp) Infer(in []Spec) ([]Spec, error) {
	if err := floatTypes.checkAll(in, 2); err != nil {
		return nil, err
	}
	x, grid := in[0].Shape, in[1].Shape
	if len(x) != 4 || !array.Compatible(grid, []int{x[0], array.Unknown, 2}) {
		return nil, fmt.Errorf("%w: it takes images [batch, height, width, channels] and a grid [batch, points, 2]",
			ErrShape)
	}
	return reshaped(in, []int{x[0], grid[1], x[3]}), nil
}

func (bilinearOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	a, _ := op.SameAxis(in, out, input, axis)
	return a, axis == 0
}

func (bilinearOp) Work(in, out []Spec) op.Work {
	work := sliceWork(out[0], 1, costScalar)
	work.Cost += 4 * costScalar * in[1].Size()
	return work
}

func (o bilinearOp) Eval(env *Env, in, out []Buffer) error {
	loop.Bilinear(env, o.frame(in[0].Shape), out[0], in[0], in[1])
	return nil
}

func (o bilinearOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return neededOnly(a, c.applyMany(bilinearGradOp{o}, 2, upstream[0], a.In[0], a.In[1]))
}

// bilinearGradOp takes (g, x, grid), and gives the gradients of the last two.
type bilinearGradOp struct {
	Of bilinearOp `json:"of"`
}

func (bilinearGradOp) Name() string      { return "GridSampleGrad" }
func (bilinearGradOp) Traits() op.Traits { return op.Traits{} }

func (o bilinearGradOp) Infer(in []Spec) ([]Spec, error) {
	if err := floatTypes.checkAll(in, 3); err != nil {
		return nil, err
	}
	y, err := o.Of.Infer(in[1:])
	if err != nil {
		return nil, err
	}
	return in[1:], checkUpstream(in[0], y[0])
}

func (o bilinearGradOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return o.Of.Along(in, out, input, axis)
}

func (o bilinearGradOp) Work(in, _ []Spec) op.Work {
	return op.Work{Units: in[0].Shape[0], Cost: 2 * o.Of.Work(in[1:], in[:1]).Cost, InOrder: true}
}

func (o bilinearGradOp) Eval(env *Env, in, out []Buffer) error {
	loop.BilinearGrad(env, o.Of.frame(in[1].Shape), in, out)
	return nil
}

func (o bilinearGradOp) Composite(c *Context, in []*Tensor) []*Tensor {
	g, x, grid := in[0], in[1], in[2]
	if err := firstError(in); err != nil {
		return []*Tensor{Fail(err), Fail(err)}
	}
	places, weights := o.Of.options().tables(c, x, grid)
	dx := c.ReshapeLike(c.apply(blendGradOp{}, c.mergeRows(g), places, weights, c.mergeRows(x)), x)
	// Between two pixels the image is a straight line, whose slope is their difference.
	at, f, slopes := o.Of.options().inPixels(c, x, grid), o.Of.frame(x.Shape()), make([]*Tensor, 2)
	for i := range slopes {
		read := func(offset float64) *Tensor {
			point := []*Tensor{at[1], at[0]}
			point[i] = c.AddScalar(c.Floor(point[i]), offset)
			return c.apply(bilinearOp{InPixels: true}, x, c.Stack(2, point...))
		}
		slopes[i] = c.Scale(c.Sum(c.Mul(g, c.Sub(read(1), read(0))), 2), f.Scale[i])
	}
	return []*Tensor{dx, c.Stack(2, slopes...)}
}
