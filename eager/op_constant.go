package eager

import (
	"fmt"
	"math"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/loop"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Constant returns a shared scalar of the dtype. A float is rounded; for other
// dtypes, a v that they cannot hold is an error.
func Constant(dtype DType, v float64) *Tensor {
	err := allTypes.check(dtype)
	if err == nil && !loop.Holds(dtype, v) {
		err = fmt.Errorf("%w: %v cannot hold %v", ErrValue, dtype, v)
	}
	if err != nil {
		return Fail(&op.Error{Op: "Constant", Site: op.Here(), Cause: err})
	}
	return nearest(dtype, v)
}

// nearest returns v as a scalar, converted as by Cast.
func nearest(dtype DType, v float64) *Tensor {
	b := array.New(Spec{DType: dtype})
	loop.Set(b, 0, v)
	return newTensor(layout.Shared(b))
}

// constantLike returns a scalar of x's dtype, or x's error.
func constantLike(x *Tensor, v float64) *Tensor {
	if err := x.Err(); err != nil {
		return Fail(err)
	}
	return Constant(x.DType(), v)
}

// refuse returns the failed tensor for arguments from which a method cannot even make its op. The error
// reads like one from Infer.
func (c *Context) refuse(name string, cause error, in ...*Tensor) *Tensor {
	if err := firstError(in); err != nil {
		return Fail(c.noteFailure(err))
	}
	specs := make([]Spec, len(in))
	for i, t := range in {
		specs[i] = t.spec()
	}
	return Fail(c.noteFailure(c.runner().Describe(name, specs, -1, op.Here(), cause)))
}

// ZerosLike returns zeros with the dtype, shape and placement of x.
func (c *Context) ZerosLike(x *Tensor) *Tensor { return c.BroadcastLike(constantLike(x, 0), x) }

// OnesLike returns ones with the dtype, shape and placement of x.
func (c *Context) OnesLike(x *Tensor) *Tensor { return c.BroadcastLike(constantLike(x, 1), x) }

// Fill returns a shared tensor whose elements are all [Constant](dtype, v).
func (c *Context) Fill(dtype DType, v float64, shape ...int) *Tensor {
	return c.apply(fillOp{broadcastToOp{Shape: slices.Clone(shape)}}, Constant(dtype, v))
}

type fillOp struct{ broadcastToOp }

var _ = register(fillOp{})

func (fillOp) Name() string { return "Fill" }

// Range returns the shared vector start, start + step, … that ends before stop.
// For an integer dtype, start and step must be whole numbers.
func (c *Context) Range(dtype DType, start, stop, step float64) *Tensor {
	return c.apply(rangeOp{dtype, start, stop, step})
}

type rangeOp struct {
	DType DType   `json:"dtype"`
	Start float64 `json:"start"`
	Stop  float64 `json:"stop"`
	Step  float64 `json:"step"`
}

var _ = register(rangeOp{})

func (rangeOp) Name() string               { return "Range" }
func (rangeOp) Traits() op.Traits          { return op.Traits{} }
func (rangeOp) Work(_, out []Spec) op.Work { return elementWork(out[0], costScalar) }

func (o rangeOp) Infer(in []Spec) ([]Spec, error) {
	if len(in) != 0 {
		return nil, fmt.Errorf("%w: it takes no inputs, not %d", ErrShape, len(in))
	}
	if err := numberTypes.check(o.DType); err != nil {
		return nil, err
	}
	count := max(math.Ceil((o.Stop-o.Start)/o.Step), 0)
	switch {
	case o.Step == 0 || math.IsNaN(o.Start*0+o.Stop*0+o.Step*0):
		return nil, fmt.Errorf("%w: %v needs finite numbers and a step other than 0", ErrValue, o)
	case count >= 1<<53:
		return nil, fmt.Errorf("%w: %v has %g elements", ErrTooLarge, o, count)
	case count > 0 && o.DType.IsInteger() &&
		!(loop.Holds(o.DType, o.Start) && loop.Holds(Int64, o.Step) && loop.Holds(o.DType, o.Start+(count-1)*o.Step)):
		return nil, fmt.Errorf("%w: %v cannot hold %v", ErrValue, o.DType, o)
	}
	return []Spec{{DType: o.DType, Shape: []int{int(count)}}}, nil
}

func (o rangeOp) String() string {
	return fmt.Sprintf("the range from %v to %v by %v", o.Start, o.Stop, o.Step)
}

func (o rangeOp) Eval(env *Env, _, out []Buffer) error {
	first, _ := op.Range(env)
	loop.Progression(loop.Part(env, out[0]), first, o.Start, o.Step)
	return nil
}
