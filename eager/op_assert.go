package eager

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/runtime/op"
)

// Assert returns [ErrAssertion] with the message if any element of the bool tensor
// cond is false, on any device. That fails the enclosing transaction, even if the
// result is ignored. In a function's body the check is made on every call.
func (c *Context) Assert(cond *Tensor, message string) error {
	if err := c.apply(assertOp{Message: message}, cond).Err(); err != nil {
		return c.failStep(err)
	}
	return nil
}

// assertOp gives true, so that its failure has a tensor to travel in.
type assertOp struct {
	Message string `json:"message"`
}

var _ = register(assertOp{})

func (assertOp) Name() string      { return "Assert" }
func (assertOp) Traits() op.Traits { return op.Traits{Effect: true, Fallible: true} }

func (assertOp) Infer(in []Spec) ([]Spec, error) {
	if err := allTypes.checkFirst(in, 1); err != nil {
		return nil, err
	}
	if in[0].DType != Bool {
		return nil, fmt.Errorf("%w: the condition is bool, not %v", ErrDType, in[0].DType)
	}
	return []Spec{{DType: Bool}}, nil
}

func (o assertOp) Eval(_ *Env, in, out []Buffer) error {
	if slices.Contains(Data[bool](in[0]), false) {
		return fmt.Errorf("%w: %s", ErrAssertion, o.Message)
	}
	Data[bool](out[0])[0] = true
	return nil
}
