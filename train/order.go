package train

import "github.com/pdev/pdev/eager"

// after returns x, once the tensors before, of which some may be nil, are computed.
// The pieces of a batch are independent, so a plan would otherwise run them side by
// side, and save no memory.
func after(c *eager.Context, x *eager.Tensor, before ...*eager.Tensor) *eager.Tensor {
	in := []*eager.Tensor{x}
	for _, t := range before {
		if t != nil {
			in = append(in, t)
		}
	}
	if len(in) == 1 {
		return x
	}
	return c.Apply(afterOp{}, in...)[0]
}

// afterOp copies its first input. The compiler must assume that it reads the others.
type afterOp struct{}

func (afterOp) Name() string                                { return "After" }
func (afterOp) Infer(in []eager.Spec) ([]eager.Spec, error) { return in[:1], nil }

func (afterOp) Eval(_ *eager.Env, in, out []eager.Buffer) error {
	// Data is nil for every type but one.
	copy(eager.Data[float32](out[0]), eager.Data[float32](in[0]))
	copy(eager.Data[float64](out[0]), eager.Data[float64](in[0]))
	copy(eager.Data[int32](out[0]), eager.Data[int32](in[0]))
	copy(eager.Data[int64](out[0]), eager.Data[int64](in[0]))
	copy(eager.Data[uint8](out[0]), eager.Data[uint8](in[0]))
	copy(eager.Data[bool](out[0]), eager.Data[bool](in[0]))
	return nil
}
