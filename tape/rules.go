package tape

import (
	"fmt"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/internal/runtime/placement"
	"github.com/pdev/pdev/internal/runtime/split"
)

// sparse is an op whose VJP takes nil for an unused output, in place of zeros.
type sparse interface{ takesNilUpstream() }

// applyVJP calls an op's gradient rule, or the override if there is one, and checks
// the results. It fills the gaps in upstream.
func applyVJP(
	c *eager.Context, o eager.Op, override Rule, a eager.Application, upstream []*eager.Tensor,
) ([]*eager.Tensor, error) {
	_, takesNil := o.(sparse)
	if _, loops := o.(looper); !takesNil && !loops || override != nil {
		fillZeros(c, upstream, a.Out)
	}
	grads, err := callVJP(c, o, override, a, upstream)
	if err == nil {
		err = checkGradients(grads, a)
	}
	if err != nil {
		return nil, fmt.Errorf("the gradient of %s: %w", o.Name(), err)
	}
	return grads, nil
}

// fillZeros gives each float output that has no upstream gradient one of zeros.
func fillZeros(c *eager.Context, upstream, outputs []*eager.Tensor) {
	for k, y := range outputs {
		if upstream[k] == nil && y.DType().IsFloat() {
			upstream[k] = placement.Zeros(c, y)
		}
	}
}

func checkGradients(grads []*eager.Tensor, a eager.Application) error {
	if len(grads) != len(a.In) {
		return wrongCount(grads, len(a.In), "inputs")
	}
	for i, g := range grads {
		if g == nil || !a.Needed[i] {
			continue
		}
		if err := g.Err(); err != nil {
			return err
		}
		if err := checkFit(g, a.In[i]); err != nil {
			return fmt.Errorf("input %d: %w", i, err)
		}
	}
	return nil
}

func callVJP(
	c *eager.Context, o eager.Op, override Rule, a eager.Application, upstream []*eager.Tensor,
) (grads []*eager.Tensor, err error) {
	defer op.Recover(&err)
	if override != nil {
		return override(c, a, upstream), nil
	}
	if rule, ok := o.(eager.VJPOp); ok {
		return rule.VJP(c, a, upstream), nil
	}
	switch special := o.(type) {
	case eager.CompositeOp:
		return pullThrough(c, a.In, a.Needed, upstream, func(in []*eager.Tensor) []*eager.Tensor {
			return special.Composite(c, in)
		})
	case looper:
		return special.LoopVJP(c, a, upstream, pullThrough)
	case split.Move:
		return c.Apply(special.Back(layout.ValueOf(a.In[0])), upstream...), nil
	}
	return nil, ErrNoRule
}

// looper is an op with a body, which it needs a tape to differentiate.
type looper interface {
	LoopVJP(c *eager.Context, a eager.Application, upstream []*eager.Tensor, pull puller) ([]*eager.Tensor, error)
}

type puller = func(c *eager.Context, in []*eager.Tensor, needed []bool, upstream []*eager.Tensor,
	f func(in []*eager.Tensor) []*eager.Tensor) ([]*eager.Tensor, error)

// pullThrough returns the gradients of f for the needed inputs, given one for each of its
// results, or nil.
func pullThrough(
	c *eager.Context, in []*eager.Tensor, needed []bool, upstream []*eager.Tensor,
	f func(in []*eager.Tensor) []*eager.Tensor,
) ([]*eager.Tensor, error) {
	// An input may be given twice. New tensors let each use have a gradient of its own.
	in = c.IdentityN(in...)
	sources := make([]*eager.Tensor, len(in))
	for i, x := range in {
		if needed[i] {
			sources[i] = x
		}
	}
	return pullBack(c, sources, upstream, reduceAll, func() ([]*eager.Tensor, error) {
		results := f(in)
		if len(results) != len(upstream) {
			return nil, wrongCount(results, len(upstream), "outputs")
		}
		return results, checkResults(results)
	})
}

// isLibrarys reports whether an op's derivatives are all the library's own code.
func isLibrarys(o eager.Op) bool {
	_, builtin := o.(op.Builtin)
	_, holdsRule := o.(*attach)
	_, loops := o.(looper)
	return builtin && !holdsRule && !loops
}

// wrongCount explains a list of the wrong length, which is how a failed Apply looks.
func wrongCount(got []*eager.Tensor, want int, of string) error {
	for _, t := range got {
		if t != nil && t.Err() != nil {
			return t.Err()
		}
	}
	return fmt.Errorf("%w: %d results for %d %s", eager.ErrShape, len(got), want, of)
}

// checkFit reports a derivative that lacks its tensor's dtype, or its shape on some device.
func checkFit(derivative, of *eager.Tensor) error {
	if err := derivative.Err(); err != nil {
		return err
	}
	if err := of.Err(); err != nil {
		return err
	}
	have, want := layout.ValueOf(derivative), layout.ValueOf(of)
	if have.DType != want.DType {
		return fmt.Errorf("%w: got %v for %v", eager.ErrDType, have.Spec, want.Spec)
	}
	if !array.Compatible(have.Shape, want.Shape) {
		return fmt.Errorf("%w: got %v for %v", eager.ErrShape, have.Spec, want.Spec)
	}
	if have.Array.Size() >= 0 && want.Array.Size() >= 0 {
		return nil
	}
	// The components differ in size, so compare those that meet.
	if leaves, ok := layout.Spread(have.Layout(), want.Layout()); ok {
		for leaf, from := range leaves {
			if err := checkLeaf(have.Leaf(from).Spec, want.Leaf(leaf).Spec, leaf); err != nil {
				return err
			}
		}
	} else if leaves, ok := layout.Spread(want.Layout(), have.Layout()); ok {
		for leaf, from := range leaves {
			if err := checkLeaf(have.Leaf(leaf).Spec, want.Leaf(from).Spec, leaf); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkLeaf(have, want array.Spec, leaf int) error {
	if !array.Compatible(have.Shape, want.Shape) {
		return fmt.Errorf("%w: got %v for %v in component %d", eager.ErrShape, have, want, leaf)
	}
	return nil
}
