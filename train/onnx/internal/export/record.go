package export

import (
	"errors"
	"fmt"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/message"
)

// recording is a layer that notes where each tensor comes from.
type recording struct {
	inputs, outputs []*eager.Tensor
	makers          map[*eager.Tensor]*step
	variables       map[*eager.Tensor]*eager.Variable
}

// step is one application of an op.
type step struct {
	kind    eager.Op
	in, out []*eager.Tensor
}

// record traces a function, and computes nothing.
func record(f *eager.Function, specs []eager.Spec) (*recording, error) {
	r := &recording{makers: map[*eager.Tensor]*step{}, variables: map[*eager.Tensor]*eager.Variable{}}
	_, err := eager.NewFunction("export", func(c *eager.Context, in []*eager.Tensor) (out []*eager.Tensor, err error) {
		c.With(r, func() { out, err = c.Call(f, in...) })
		r.inputs, r.outputs = in, out
		return out, err
	}).Infer(specs...)
	return r, err
}

func (r *recording) Apply(c *eager.Context, op eager.Op, in []*eager.Tensor) []*eager.Tensor {
	// Only small images get this op, and their graph must be that of large ones.
	if fused, ok := op.(eager.CompositeOp); ok && op.Name() == "GroupNorm" {
		var out []*eager.Tensor
		c.With(r, func() { out = fused.Composite(c, in) })
		return out
	}
	s := &step{op, in, c.Apply(op, in...)}
	for _, t := range s.out {
		r.makers[t] = s
	}
	return s.out
}

func (r *recording) Read(c *eager.Context, v *eager.Variable) *eager.Tensor {
	t := c.Read(v)
	r.variables[t] = v
	return t
}

func (r *recording) Assign(_ *eager.Context, v *eager.Variable, _ *eager.Tensor) error {
	return fmt.Errorf("%w: it assigns the variable %s, and an ONNX graph has no state; use an evaluation pass",
		errors.ErrUnsupported, message.Quote(v.Name()))
}

func (r *recording) Tracks(*eager.Tensor) bool { return false }
