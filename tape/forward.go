package tape

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/internal/runtime/placement"
	"github.com/pdev/pdev/internal/runtime/split"
)

// JVP is forward mode. It runs f, and returns its results with their derivatives
// along the given direction, which has a tangent in the shape of each source. A
// shared tangent will do for a parallel source, but not the reverse.
//
// A result that depends on no source has a nil derivative; if all are nil, that is
// [ErrNoPath]. Like [Gradient], it is a transaction.
func JVP(
	c *eager.Context, sources []Source, direction []*eager.Tensor, f func(c *eager.Context) []*eager.Tensor,
) (results, derivatives []*eager.Tensor, err error) {
	if f == nil {
		return nil, nil, fmt.Errorf("tape.JVP: %w", errNilClosure)
	}
	derivatives, err = transact(c, sources, func() ([]*eager.Tensor, error) {
		layer, err := newForward(c, sources, direction)
		if err != nil {
			return nil, err
		}
		c.With(layer, func() { results = f(c) })
		if err := checkResults(results); err != nil {
			return nil, err
		}
		tangents := make([]*eager.Tensor, len(results))
		for i, y := range results {
			tangents[i] = layer.tensors[y]
			if tangents[i] != nil && tangents[i].Err() != nil {
				return nil, tangents[i].Err()
			}
		}
		return connected(tangents, nil)
	})
	if err != nil {
		return nil, nil, err
	}
	return results, derivatives, nil
}

// forward is the layer that computes a tangent beside each tensor. A failure
// travels in the tangents, so it counts only on the way to a result.
type forward struct {
	tensors   map[*eager.Tensor]*eager.Tensor
	variables map[*eager.Variable]*eager.Tensor
	assigned  assignments
}

func newForward(c *eager.Context, sources []Source, direction []*eager.Tensor) (*forward, error) {
	if len(direction) != len(sources) {
		return nil, fmt.Errorf("%w: %d tangents for %d sources", eager.ErrShape, len(direction), len(sources))
	}
	f := &forward{tensors: map[*eager.Tensor]*eager.Tensor{}, variables: map[*eager.Variable]*eager.Tensor{}}
	for i, s := range sources {
		value, tangent := valueOf(c, s), direction[i]
		if err := checkFit(tangent, value); err != nil {
			return nil, fmt.Errorf("the tangent of %s: %w", describe(s, i), err)
		}
		from, to := placement.LayoutOf(tangent), placement.LayoutOf(value)
		if _, ok := layout.Spread(from, to); !ok {
			return nil, fmt.Errorf("the tangent of %s: %w: it is %v, and its source is %v",
				describe(s, i), eager.ErrPlacement, from, to)
		}
		// A source that is listed twice moves along both tangents.
		tangent = placement.SplitLike(c, placement.Conform(c, tangent, to), placement.SplitOf(value))
		if v, ok := s.(*eager.Variable); ok {
			f.variables[v] = plus(c, f.variables[v], tangent)
		} else {
			f.tensors[value] = plus(c, f.tensors[value], tangent)
		}
	}
	return f, nil
}

func valueOf(c *eager.Context, s Source) *eager.Tensor {
	if v, ok := s.(*eager.Variable); ok {
		return c.Read(v)
	}
	return s.(*eager.Tensor)
}

func (f *forward) Tracks(x *eager.Tensor) bool { return f.tensors[x] != nil }

func (f *forward) Announce(notice func(source any)) {
	for v := range f.variables {
		notice(v)
	}
	for x := range f.tensors {
		notice(x)
	}
}

func (f *forward) Read(c *eager.Context, v *eager.Variable) *eager.Tensor {
	x, tangent := c.Read(v), f.variables[v]
	if value := f.assigned.current(v); value != nil {
		tangent = f.tensors[value]
	}
	if tangent != nil {
		f.tensors[x] = tangent
	}
	return x
}

func (f *forward) Assign(c *eager.Context, v *eager.Variable, value *eager.Tensor) error {
	return f.assigned.assign(c, v, value)
}

func (f *forward) Apply(c *eager.Context, o eager.Op, in []*eager.Tensor) []*eager.Tensor {
	out := c.Apply(o, in...)
	if !anyFloat(out) || stops(o) {
		return out
	}
	traits, _ := op.TraitsOf(o)
	a := eager.Application{In: in, Out: out, Needed: make([]bool, len(in))}
	given := make([]*eager.Tensor, len(in))
	var err error
	for i, x := range in {
		if tangent := f.tensors[x]; tangent != nil && traits.ReadsData(i) {
			given[i], a.Needed[i] = tangent, true
			if err == nil {
				err = tangent.Err()
			}
		}
	}
	if !slices.Contains(a.Needed, true) {
		return out
	}
	var tangents []*eager.Tensor
	if err == nil {
		tangents, err = applyJVP(c, o, a, given)
		if err != nil {
			err = fmt.Errorf("the tangent of %s: %w", o.Name(), err)
		}
	}
	for k, y := range out {
		switch {
		case !y.DType().IsFloat():
		case err != nil:
			f.tensors[y] = eager.Fail(err)
		case tangents[k] != nil:
			f.tensors[y] = tangents[k]
		}
	}
	return out
}

// applyJVP returns tangents with the shapes and layouts of an op's outputs.
func applyJVP(c *eager.Context, o eager.Op, a eager.Application, given []*eager.Tensor) (_ []*eager.Tensor, err error) {
	defer op.Recover(&err)
	var tangents []*eager.Tensor
	switch rule := o.(type) {
	case eager.JVPOp:
		tangents = slices.Clone(rule.JVP(c, a, given))
	case eager.CompositeOp:
		tangents, err = pushThrough(c, rule, a, given)
	case split.Move:
		tangents = c.Apply(o, given...)
	default:
		tangents, err = transposeVJP(c, o, a, given)
	}
	if err != nil {
		return nil, err
	}
	if len(tangents) != len(a.Out) {
		return nil, wrongCount(tangents, len(a.Out), "outputs")
	}
	for k, y := range a.Out {
		if tangents[k] == nil || !y.DType().IsFloat() {
			continue
		}
		if tangents[k].Err() == nil && !surelySameShape(tangents[k], y) {
			tangents[k] = c.BroadcastLike(tangents[k], y)
		}
		if err := checkFit(tangents[k], y); err != nil {
			return nil, fmt.Errorf("output %d: %w", k, err)
		}
		tangents[k] = placement.SplitLike(c, placement.Conform(c, tangents[k], placement.LayoutOf(y)),
			placement.SplitOf(y))
	}
	return tangents, nil
}

func surelySameShape(a, b *eager.Tensor) bool {
	x, y := layout.ValueOf(a), layout.ValueOf(b)
	if x.Array.Size() >= 0 {
		return slices.Equal(x.Shape, y.Shape)
	}
	return x.Size() >= 0 && x.Layout().Equal(y.Layout()) && layout.SameShapes(x, y)
}

// pushThrough returns the tangents of an op's composite form.
func pushThrough(
	c *eager.Context, o eager.CompositeOp, a eager.Application, given []*eager.Tensor,
) ([]*eager.Tensor, error) {
	in, layer := c.IdentityN(a.In...), &forward{tensors: map[*eager.Tensor]*eager.Tensor{}}
	for i, tangent := range given {
		if tangent != nil {
			layer.tensors[in[i]] = tangent
		}
	}
	var results []*eager.Tensor
	c.With(layer, func() { results = o.Composite(c, in) })
	tangents := make([]*eager.Tensor, len(results))
	for k, y := range results {
		tangents[k] = layer.tensors[y]
	}
	return tangents, checkResults(results)
}

// transposeVJP derives a JVP. The VJP is linear in its upstream gradient, so
// differentiating it with respect to that, at any point, gives its transpose.
func transposeVJP(c *eager.Context, o eager.Op, a eager.Application, given []*eager.Tensor) ([]*eager.Tensor, error) {
	switch o.(type) {
	case eager.VJPOp, looper:
	default:
		return nil, ErrNoRule
	}
	upstream := make([]*eager.Tensor, len(a.Out))
	fillZeros(c, upstream, a.Out)
	return pullBack(c, upstream, given, reduceAll, func() ([]*eager.Tensor, error) {
		return applyVJP(c, o, nil, a, slices.Clone(upstream))
	})
}

// pullBack differentiates f on a tape of its own. Any source or upstream gradient may be nil.
func pullBack(
	c *eager.Context, sources, upstream []*eager.Tensor, finish finisher, f func() ([]*eager.Tensor, error),
) ([]*eager.Tensor, error) {
	var t Tape
	var watched []Source
	for _, x := range sources {
		if x == nil {
			continue
		}
		if err := x.Err(); err != nil {
			return nil, err
		}
		watched = append(watched, x)
	}
	t.Watch(watched...)
	var targets []*eager.Tensor
	var err error
	t.Record(c, func() { targets, err = f() })
	if err != nil {
		return nil, err
	}
	found, err := t.backward(c, targets, upstream, watched, finish)
	if err != nil {
		return nil, err
	}
	grads := make([]*eager.Tensor, len(sources))
	for i, x := range sources {
		if x != nil {
			grads[i], found = found[0], found[1:]
		}
	}
	return grads, nil
}
