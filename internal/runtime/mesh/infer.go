package mesh

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/internal/runtime/split"
)

// Infer returns the types of an op's outputs. One that takes a split tensor needs Recipe.
func (r *Runner) Infer(o op.Op, in []*layout.Value) ([]layout.Value, error) {
	if p, ok := o.(Program); ok {
		return p.Outputs(), nil
	}
	out, device, err := r.infer(o, in)
	if err != nil {
		return nil, r.Describe(o.Name(), layout.Specs(in), device, op.Here(), err)
	}
	return out, nil
}

// infer treats a split input as the whole tensor that it stands for.
func (r *Runner) infer(o op.Op, in []*layout.Value) (out []layout.Value, device int, err error) {
	switch special := o.(type) {
	case op.Passer:
		for _, v := range in[:special.Passes(len(in))] {
			out = append(out, v.Type())
		}
	case layout.Router:
		routes, err := special.Route(in)
		if err != nil {
			return nil, -1, err
		}
		for _, route := range routes {
			out = append(out, route.Type())
		}
	case split.Move:
		return nil, -1, r.Accept(in[0])
	case layout.Reducer:
		for _, v := range in {
			if err := r.checkReduction(v); err != nil {
				return nil, -1, err
			}
			out = append(out, layout.Shared(array.Array{Spec: v.Spec}))
		}
	default:
		return r.inferLeaves(o, in)
	}
	return out, -1, nil
}

func (r *Runner) checkReduction(v *layout.Value) error {
	if err := r.Accept(v); err != nil {
		return err
	}
	if v.DType == array.Bool || v.DType.IsStored() {
		return fmt.Errorf("%w: %v has no arithmetic; cast it first", array.ErrDType, v.DType)
	}
	for leaf := range v.Leaves() {
		if first, other := v.Leaf(0).Shape, v.Leaf(leaf).Shape; !slices.Equal(first, other) {
			return fmt.Errorf("%w: components must have one shape, but 0 is %v and %d is %v",
				array.ErrShape, first, leaf, other)
		}
	}
	return nil
}

// layoutOf returns the layout in which an ordinary op runs.
func (r *Runner) layoutOf(in []*layout.Value) (where *layout.Layout, err error) {
	for _, v := range in {
		if err := r.Accept(v); err != nil {
			return nil, err
		}
		where, err = layout.Meet(where, v.Layout())
		if err != nil {
			return nil, err
		}
	}
	return where, nil
}

func (r *Runner) inferLeaves(o op.Op, given []*layout.Value) (out []layout.Value, device int, err error) {
	where, err := r.layoutOf(given)
	if err != nil {
		return nil, -1, err
	}
	in := given
	for i, v := range given {
		if v.Layout() != nil && !v.Layout().Equal(where) {
			route, _ := layout.SpreadRoute(v, i, where) // Meet made sure that it can
			spread := route.Type()
			in = slices.Clone(in)
			in[i] = &spread
		}
	}
	count := where.Leaves()
	r.specs = slices.Grow(r.specs[:0], len(in))
	specs := r.specs[:len(in):len(in)]
	var leaves []array.Array // by output, then by leaf
	var result []array.Spec
	for leaf := range count {
		same := leaf > 0
		for i, v := range in {
			same = same && array.Same(specs[i], v.Leaf(leaf).Spec)
			specs[i] = v.Leaf(leaf).Spec
		}
		if !same {
			result, err = op.Infer(o, specs)
			if err != nil {
				return nil, where.Device(leaf), err
			}
		}
		if leaf == 0 {
			leaves = make([]array.Array, len(result)*count)
		}
		for k, spec := range result {
			if first := leaves[min(k*count, len(leaves)-1)]; len(result)*count != len(leaves) ||
				leaf > 0 && (first.DType != spec.DType || len(first.Shape) != len(spec.Shape)) {
				err := fmt.Errorf("%w: the components' results differ in number, dtype or rank", array.ErrShape)
				return nil, where.Device(leaf), err
			}
			leaves[k*count+leaf].Spec = spec
		}
	}
	out = make([]layout.Value, len(result))
	for k := range out {
		out[k] = layout.NewValue(where, leaves[k*count:(k+1)*count])
	}
	return out, -1, nil
}
