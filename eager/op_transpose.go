package eager

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/loop"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Transpose reorders the axes of x: axis i of the result is axis perm[i] of x.
// With no perm it reverses them.
func (c *Context) Transpose(x *Tensor, perm ...int) *Tensor {
	perm = slices.Clone(perm)
	if len(perm) == 0 {
		for axis := x.Rank() - 1; axis >= 0; axis-- {
			perm = append(perm, axis)
		}
	}
	return c.apply(transposeOp{perm}, x)
}

type transposeOp struct {
	Perm []int `json:"perm"`
}

var _ = register(transposeOp{})

func (transposeOp) Name() string               { return "Transpose" }
func (transposeOp) Traits() op.Traits          { return op.Traits{} }
func (transposeOp) Work(_, out []Spec) op.Work { return elementWork(out[0], 2*costAdd) }

func (o transposeOp) Infer(in []Spec) ([]Spec, error) {
	if err := allTypes.checkAll(in, 1); err != nil {
		return nil, err
	}
	rank := len(in[0].Shape)
	if len(o.Perm) != rank {
		return nil, fmt.Errorf("%w: %v does not list all %d axes", ErrShape, o.Perm, rank)
	}
	if _, err := loop.AxesOf(o.Perm, rank); err != nil {
		return nil, err
	}
	shape := make([]int, rank)
	for i, axis := range o.Perm {
		_, shape[i], _ = array.Around(in[0].Shape, axis)
	}
	return reshaped(in, shape), nil
}

func (o transposeOp) Along(_, _ []Spec, _, axis int) (op.Along, bool) {
	moved := slices.IndexFunc(o.Perm, func(from int) bool { return from == axis || from+len(o.Perm) == axis })
	return op.Axes(1, axis, moved), true
}

func (o transposeOp) View(in, _ []Spec, _ int) (input, offset int, ok bool) {
	var v loop.View
	v.Permute(in[0].Shape, o.Perm)
	return 0, 0, in[0].Size() >= 0 && v.InOrder()
}

func (o transposeOp) Eval(env *Env, in, out []Buffer) error {
	var v loop.View
	v.Permute(in[0].Shape, o.Perm)
	first, _ := op.Range(env)
	v.Copy(env.Kernels, loop.Part(env, out[0]), in[0], first)
	return nil
}

func (o transposeOp) VJP(c *Context, _ Application, upstream []*Tensor) []*Tensor {
	inverse := make([]int, len(o.Perm))
	for i, axis := range o.Perm {
		inverse[(axis+len(inverse))%len(inverse)] = i
	}
	return []*Tensor{c.apply(transposeOp{inverse}, upstream[0])}
}

func (o transposeOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return c.linearJVP(o, a, tangents)
}
