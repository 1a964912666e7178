package eager

import (
	"fmt"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/internal/runtime/philox"
)

// DropoutAt zeroes elements of x [..., width] at a rate, to within 2⁻¹⁶, and scales the others to keep the mean.
// Which it drops from a row depends only on the key, as for [Context.RandomUniform], and on the row's number in
// places, int32 [...]. So a token keeps its mask however its batch is packed, rounded up or divided.
func (c *Context) DropoutAt(x, key, places *Tensor, rate float64) *Tensor {
	return c.apply(dropoutOp{rate}, x, key, places)
}

var _ = register(dropoutOp{})

// dropoutOp takes (x, key, places).
type dropoutOp struct {
	Rate float64 `json:"rate"`
}

func (dropoutOp) Name() string      { return "DropoutAt" }
func (dropoutOp) Traits() op.Traits { return op.Traits{} }

func checkDropout(rate float64, key, places Spec, rows []int) error {
	switch {
	case !(rate >= 0 && rate <= 1):
		return fmt.Errorf("%w: a rate of dropout lies between 0 and 1, and %v does not", ErrValue, rate)
	case key.DType != Int64 || !array.Compatible(key.Shape, []int{2}):
		return fmt.Errorf("%w: the key is int64[2], not %v", ErrShape, key)
	case places.DType != Int32 || !array.Compatible(places.Shape, rows):
		return fmt.Errorf("%w: the places are int32%v, not %v", ErrShape, rows, places)
	}
	return nil
}

func (o dropoutOp) Infer(in []Spec) ([]Spec, error) {
	if err := floatTypes.checkFirst(in, 3); err != nil {
		return nil, err
	}
	if len(in[0].Shape) == 0 {
		return nil, fmt.Errorf("%w: it takes rows, not a scalar", ErrShape)
	}
	return in[:1], checkDropout(o.Rate, in[1], in[2], in[0].Shape[:len(in[0].Shape)-1])
}

func (dropoutOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	a, ok := op.SameAxis(in, out, input, axis, 1)
	return a, ok && axis < len(in[2].Shape)
}

func (dropoutOp) Work(in, _ []Spec) op.Work {
	const perElement = 8
	return op.Work{Units: in[2].Size(), Cost: perElement * in[0].Size(), InOrder: true}
}

func (o dropoutOp) Eval(env *Env, in, out []Buffer) error {
	array.ByFloat(out[0].DType, evalDropout[float32], evalDropout[float64])(o, env, in, out[0])
	return nil
}

func evalDropout[T kernels.Float](o dropoutOp, env *Env, in []Buffer, out Buffer) {
	key, width := Data[int64](in[1]), out.Shape[len(out.Shape)-1]
	dropout := philox.NewDropout(philox.Key{uint64(key[0]), uint64(key[1])}, o.Rate)
	for row, end := op.Range(env); row < end && width > 0; row++ {
		dst := Data[T](out)[row*width:][:width]
		philox.Factors(dst, &dropout, [2]uint64{uint64(uint32(Data[int32](in[2])[row]))}, 0)
		kernels.Binary(env.Kernels, kernels.Mul, dst, dst, Data[T](in[0])[row*width:][:width])
	}
}

func (o dropoutOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return []*Tensor{c.apply(o, upstream[0], a.In[1], a.In[2]), nil, nil}
}
