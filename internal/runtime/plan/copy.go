package plan

import (
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// copyOp moves an array to where a plan needs it.
type copyOp struct{}

func (copyOp) Name() string                                { return "Copy" }
func (copyOp) Infer(in []array.Spec) ([]array.Spec, error) { return in, nil }
func (copyOp) Traits() op.Traits                           { return op.Traits{Elementwise: true} }

func (copyOp) Work(_, out []array.Spec) op.Work {
	if out[0].DType.IsQuantized() { // Its bytes do not follow its elements.
		return op.Work{Units: 1, Cost: out[0].Size()}
	}
	return op.Work{Units: out[0].Size(), Grain: array.CacheLine, Cost: out[0].Size(), InOrder: true}
}

func (copyOp) Eval(env *op.Env, in, out []array.Array) error {
	if out[0].DType.IsQuantized() {
		copy(array.Bytes(out[0]), array.Bytes(in[0]))
		return nil
	}
	lo, hi := op.Range(env)
	copy(array.Bytes(array.Flat(out[0], lo, hi)), array.Bytes(array.Flat(in[0], lo, hi)))
	return nil
}

// mark does nothing, under a name that a profile shows.
type mark struct{ name string }

func (m mark) Name() string                                   { return m.name }
func (mark) Infer([]array.Spec) ([]array.Spec, error)         { return nil, nil }
func (mark) Traits() op.Traits                                { return op.Traits{} }
func (mark) Eval(*op.Env, []array.Array, []array.Array) error { return nil }
