package placement

import (
	"fmt"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/split"
)

// LayoutOf returns where a tensor lives.
func LayoutOf(t *eager.Tensor) *layout.Layout { return layout.ValueOf(t).Layout() }

// Conform gives a gradient or tangent the layout of its tensor. Devices are one
// more broadcast axis: it sums over those that the layout does not keep apart, and
// repeats over those that x lacks.
func Conform(c *eager.Context, x *eager.Tensor, to *layout.Layout) *eager.Tensor {
	if x.Err() != nil {
		return x
	}
	from := LayoutOf(x)
	if from.Equal(to) {
		return x
	}
	if _, ok := layout.Spread(from, to); ok {
		return c.Apply(Spread{To: to}, x)[0]
	}
	if !to.Parallel() && from.Topology == mesh.RunnerOf(c).Topology() {
		return Conform(c, c.Apply(Sum{}, x)[0], to)
	}
	if to.Parallel() && from.Topology != to.Topology {
		err := fmt.Errorf("%w: a gradient belongs to another parallel device than its tensor", eager.ErrPlacement)
		return eager.Fail(err)
	}
	// Nested devices are dealt with a level at a time.
	components := c.Apply(Unpack{}, x)
	if components[0].Err() != nil {
		return components[0]
	}
	if to.Parallel() {
		for i := range components {
			components[i] = Conform(c, components[i], to.Component(i))
		}
		return c.Apply(Pack{Topology: to.Topology}, components...)[0]
	}
	total := Conform(c, components[0], nil)
	for _, component := range components[1:] {
		total = c.Add(total, Conform(c, component, nil))
	}
	return Conform(c, total, to)
}

// SplitLike returns a gradient or tangent split as its tensor is, or whole if that is. It
// leaves alone one that is nil, has failed or is per-device.
func SplitLike(c *eager.Context, x *eager.Tensor, like layout.Split) *eager.Tensor {
	if x.Err() != nil || LayoutOf(x) != nil || SplitOf(x).Equal(like) ||
		like.IsSet() && like.Topology != mesh.RunnerOf(c).Topology() {
		return x
	}
	return c.Apply(split.Move{To: like}, x)[0]
}

// SplitOf returns how a tensor is split.
func SplitOf(t *eager.Tensor) layout.Split { return layout.ValueOf(t).Split() }

// ConformAll is Conform for several tensors, in place, with one all-reduce for all
// that need one. It skips nil tensors.
func ConformAll(c *eager.Context, xs []*eager.Tensor, to []*layout.Layout) {
	var summed []int
	var parts []*eager.Tensor
	for i, x := range xs {
		if x.Err() == nil && x.IsParallel() && !to[i].Parallel() &&
			LayoutOf(x).Topology == mesh.RunnerOf(c).Topology() {
			summed, parts = append(summed, i), append(parts, x)
		}
	}
	if len(parts) > 0 {
		sums := c.Apply(Sum{}, parts...)
		for k, i := range summed {
			xs[i] = sums[min(k, len(sums)-1)] // a failure is one tensor
		}
	}
	for i, x := range xs {
		if x != nil {
			xs[i] = Conform(c, x, to[i])
		}
	}
}

// Zeros is ZerosLike, also for a tensor of a nested device, which c's ops refuse.
func Zeros(c *eager.Context, like *eager.Tensor) *eager.Tensor {
	where := LayoutOf(like)
	if !where.Parallel() || where.Topology == mesh.RunnerOf(c).Topology() {
		return c.ZerosLike(like)
	}
	components := c.Apply(Unpack{}, like)
	for i, component := range components {
		components[i] = Zeros(c, component)
	}
	return c.Apply(Pack{Topology: where.Topology}, components...)[0]
}

// ZerosByTask returns zeros whose rows are split evenly over the tasks. No task holds all of them.
func ZerosByTask(c *eager.Context, spec eager.Spec) *eager.Tensor {
	r := mesh.RunnerOf(c)
	typ := layout.Shared(eager.Buffer{Spec: spec})
	if r.Cluster() != nil && len(spec.Shape) > 0 {
		typ = layout.SplitType(spec, layout.ByTask(r.Topology(), spec.Shape[0]))
	}
	if err := array.Reserve(typ.LocalBytes(), "the tensor"); err != nil {
		return eager.Fail(err)
	}
	x, stored := eager.Scalar(0.0), typ.Stored()
	*layout.ValueOf(x) = typ.Map(func(leaf int, a array.Array) array.Array {
		if stored.Layout().Here(leaf) {
			return array.New(a.Spec)
		}
		return a
	})
	return x
}
