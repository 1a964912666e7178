package eager

import (
	"fmt"
	"math"
	"slices"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// ErrNonFinite is a failed [Context.AssertFinite].
var ErrNonFinite error = message.Kind("not finite")

// AssertFinite is [Context.Assert] that no element of the float tensor x is infinite or
// NaN, at the cost of reading x once. Its error is [ErrNonFinite], and has the name.
func (c *Context) AssertFinite(x *Tensor, name string) error {
	if err := c.apply(finiteOp{Subject: name}, x).Err(); err != nil {
		return c.failStep(err)
	}
	return nil
}

// finiteOp gives true, so that its failure has a tensor to travel in.
type finiteOp struct {
	Subject string `json:"subject"`
}

var _ = register(finiteOp{})

func (finiteOp) Name() string              { return "AssertFinite" }
func (finiteOp) Traits() op.Traits         { return op.Traits{Effect: true, Fallible: true, Checks: true} }
func (finiteOp) Work(in, _ []Spec) op.Work { return elementWork(in[0], 1) }

func (finiteOp) Infer(in []Spec) ([]Spec, error) {
	return []Spec{{DType: Bool}}, floatTypes.checkAll(in, 1)
}

func (o finiteOp) Eval(env *Env, in, out []Buffer) error {
	lo, hi := op.Range(env)
	if lo == 0 { // one core writes the result
		Data[bool](out[0])[0] = true
	}
	if array.ByFloat(in[0].DType, allFinite[float32], allFinite[float64])(env, &in[0], lo, hi) {
		return nil
	}
	return fmt.Errorf("%s is %w", o.Subject, ErrNonFinite)
}

// allFinite looks at each element only if their sum, which is quicker, is not finite.
func allFinite[T kernels.Float](env *Env, elements *Buffer, lo, hi int) bool {
	x := array.Floats[T](elements)[lo:hi]
	notFinite := func(v T) bool { return math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) }
	return !notFinite(kernels.Sum(env.Kernels, x)) || !slices.ContainsFunc(x, notFinite)
}
