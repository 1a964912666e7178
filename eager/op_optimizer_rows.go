package eager

import (
	"fmt"
	"math"
	"slices"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// The updates in this file leave a row of the weights and of their state as it is if
// the gradient's row is all zero. So they need only an embedding's rows in use.

// LazyAdamStep is [Context.AdamStep] as PyTorch's SparseAdam takes it: a row, along the
// first axis, whose gradient is all zero keeps its weights and moments. Eps is added
// before the bias correction, and the options may have no weight decay.
func (c *Context) LazyAdamStep(w, m, v, g, rate, step *Tensor, o AdamOptions) (w2, m2, v2 *Tensor) {
	out := c.applyMany(lazyAdamOp{o}, 3, w, m, v, g, rate, step)
	return out[0], out[1], out[2]
}

// AdagradStep returns the weights, and the sum of the squared gradients, after one step
// of Adagrad on the gradient g: sum2 = sum + g², w2 = w - rate·g/(√sum2 + eps). The rate is
// a float scalar of either precision, and eps is positive. The op has no gradient.
func (c *Context) AdagradStep(w, sum, g, rate *Tensor, eps float64) (w2, sum2 *Tensor) {
	out := c.applyMany(adagradOp{eps}, 2, w, sum, g, rate)
	return out[0], out[1]
}

var _ = register(lazyAdamOp{}, adagradOp{})

type lazyAdamOp struct{ AdamOptions }

func (lazyAdamOp) Name() string      { return "LazyAdamStep" }
func (lazyAdamOp) Traits() op.Traits { return op.Traits{Updates: 3, SkipsZeros: true} }

func (o lazyAdamOp) Infer(in []Spec) ([]Spec, error) {
	if o.WeightDecay != 0 {
		return nil, fmt.Errorf("%w: WeightDecay would change the rows that are not in use, and must be 0", ErrValue)
	}
	return adamOp(o).Infer(in)
}

// rowsOf counts a scalar as one row.
func rowsOf(s Spec) int {
	if len(s.Shape) == 0 {
		return 1
	}
	return s.Shape[0]
}

func (lazyAdamOp) Work(_, out []Spec) op.Work {
	const cost = 5
	return op.Work{Units: rowsOf(out[0]), Cost: cost * out[0].Size()}
}

func (o lazyAdamOp) Eval(env *Env, in, out []Buffer) error {
	rate, step := array.Float(in[4], 0), max(Data[int64](in[5])[0], 1)
	p := kernels.AdamParams{
		Beta1: o.Beta1, Beta2: o.Beta2, Eps: o.Eps, Correction2: 1,
		StepSize: rate * math.Sqrt(biasCorrection(o.Beta2, step)) / biasCorrection(o.Beta1, step),
	}
	array.ByFloat(out[0].DType, evalLazyAdam[float32], evalLazyAdam[float64])(env, in, out, p)
	return nil
}

func evalLazyAdam[T kernels.Float](env *Env, in, out []Buffer, p kernels.AdamParams) {
	lo, hi := op.Range(env)
	width := out[0].Size() / max(rowsOf(out[0].Spec), 1)
	var state, next [3][]T // weights and moments
	for k := range state {
		state[k], next[k] = Data[T](in[k]), Data[T](out[k])
		carryOver(next[k][lo*width:hi*width], state[k][lo*width:hi*width])
	}
	g := Data[T](in[3])
	for row := lo; row < hi; row++ {
		i, j := row*width, (row+1)*width
		if slices.ContainsFunc(g[i:j], func(x T) bool { return x != 0 }) {
			kernels.Adam(env.Kernels, next[0][i:j], next[1][i:j], next[2][i:j],
				state[0][i:j], state[1][i:j], state[2][i:j], g[i:j], p)
		}
	}
}

// carryOver copies src to dst, unless the update is in place.
func carryOver[T kernels.Float](dst, src []T) {
	if len(dst) > 0 && &dst[0] != &src[0] {
		copy(dst, src)
	}
}

type adagradOp struct {
	Eps float64 `json:"eps"`
}

func (adagradOp) Name() string      { return "AdagradStep" }
func (adagradOp) Traits() op.Traits { return op.Traits{Updates: 2, SkipsZeros: true} }

func (o adagradOp) Infer(in []Spec) ([]Spec, error) {
	if !finiteFromZero(o.Eps) || o.Eps == 0 {
		return nil, fmt.Errorf("%w: eps is %v, and must be finite and positive", ErrValue, o.Eps)
	}
	return inferUpdate(in, 2, 4)
}

func (adagradOp) Work(_, out []Spec) op.Work {
	const cost = 16
	return elementWork(out[0], cost)
}

func (o adagradOp) Eval(env *Env, in, out []Buffer) error {
	array.ByFloat(out[0].DType, evalAdagrad[float32], evalAdagrad[float64])(env, in, out, o.Eps)
	return nil
}

func evalAdagrad[T kernels.Float](env *Env, in, out []Buffer, eps float64) {
	lo, hi := op.Range(env)
	w, sum, rate := Data[T](out[0])[lo:hi], Data[T](out[1])[lo:hi], T(array.Float(in[3], 0))
	carryOver(w, Data[T](in[0])[lo:hi])
	carryOver(sum, Data[T](in[1])[lo:hi])
	for i, g := range Data[T](in[2])[lo:hi] {
		if g != 0 {
			//nolint:unconvert // the conversion forbids a fused multiply-add, so all processors agree
			sum[i] += T(g * g)
			w[i] -= rate * g / (T(math.Sqrt(float64(sum[i]))) + T(eps))
		}
	}
}
