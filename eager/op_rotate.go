package eager

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Rotate turns pairs of elements in each head of x [..., heads, depth], as rotary positions do: element i is paired
// with element i+depth/2, and turned by the angle whose cosine and sine are element i of cos and sin [..., depth/2].
// Those have no gradient.
func (c *Context) Rotate(x, cos, sin *Tensor) *Tensor {
	return c.apply(rotateOp{}, x, c.StopGradient(cos), c.StopGradient(sin))
}

var _ = register(rotateOp{})

// rotateOp takes (x, cos, sin).
type rotateOp struct {
	Back bool `json:"back"`
}

func (rotateOp) Name() string      { return "Rotate" }
func (rotateOp) Traits() op.Traits { return op.Traits{} }

func (rotateOp) Infer(in []Spec) ([]Spec, error) {
	if err := floatTypes.checkAll(in, 3); err != nil {
		return nil, err
	}
	x := in[0].Shape
	if len(x) < 2 || x[len(x)-1] > 0 && x[len(x)-1]%2 != 0 {
		return nil, fmt.Errorf("%w: it takes [..., heads, depth] with an even depth, not %v", ErrShape, x)
	}
	angles := append(slices.Clone(x[:len(x)-2]), x[len(x)-1]>>1) // an unknown depth stays -1
	if !array.Compatible(in[1].Shape, angles) || !array.Compatible(in[2].Shape, angles) {
		return nil, fmt.Errorf("%w: the cosines and sines must be %v", ErrShape, angles)
	}
	return in[:1], nil
}

func (rotateOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	a, _ := op.SameAxis(in, out, input, axis)
	return a, axis < len(in[0].Shape)-2
}

func (rotateOp) Work(in, _ []Spec) op.Work {
	const perElement = 2
	return op.Work{Units: array.Size(batchAxes(in[0].Shape)), Cost: perElement * in[0].Size(), InOrder: true}
}

func (o rotateOp) Eval(env *Env, in, out []Buffer) error {
	array.ByFloat(out[0].DType, evalRotate[float32], evalRotate[float64])(o, env, in, out[0])
	return nil
}

func evalRotate[T kernels.Float](o rotateOp, env *Env, in []Buffer, out Buffer) {
	heads, depth := matrixSides(out.Shape, false)
	xs, ys, half, size := Data[T](in[0]), Data[T](out), depth/2, heads*depth
	for row, end := op.Range(env); row < end; row++ {
		cos, sin := Data[T](in[1])[row*half:][:half], Data[T](in[2])[row*half:][:half]
		kernels.Rotate(env.Kernels, ys[row*size:][:size], xs[row*size:][:size], cos, sin, o.Back)
	}
}

func (o rotateOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return []*Tensor{c.apply(rotateOp{!o.Back}, upstream[0], a.In[1], a.In[2]), nil, nil}
}
