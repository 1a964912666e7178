package translate

import (
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
)

var (
	_ = define("Slice", 1, "m?ssss", "starts:ints ends:ints axes:ints", slice)
	_ = define("Concat", 4, "m*", "axis:int!", func(n *call) *value { return n.joined(n.integer("axis", 0), n.in...) })
	_ = defineMany("Split", 2, "m?s", "axis:int split:ints num_outputs:int", split)
	_ = define("Pad", 2, "m?sks", "mode:constant|reflect|edge|wrap pads:ints value:float", pad)
)

// sliced returns the places start to end-1 along an axis.
func (n *call) sliced(v *value, axis, start, end int) *value {
	if start == 0 && end == v.shape[axis] {
		return v
	}
	return n.along(v, axis, func(t *eager.Tensor, axis int) *eager.Tensor { return n.Slice(t, axis, start, end) })
}

// picked returns the places that a vector names along an axis.
func (n *call) picked(v *value, axis int, places *eager.Tensor) *value {
	return n.along(v, axis, func(t *eager.Tensor, axis int) *eager.Tensor { return n.Gather(t, places, axis) })
}

// flipped reverses an axis.
func (n *call) flipped(v *value, axis int) *value {
	if v.shape[axis] < 2 {
		return v
	}
	return n.along(v, axis, func(t *eager.Tensor, axis int) *eager.Tensor { return n.Flip(t, axis) })
}

func slice(n *call) *value {
	x, starts, ends, axes, steps := n.in[0], n.list(1, "starts"), n.list(2, "ends"), n.list(3, "axes"), n.list(4, "")
	if axes == nil {
		axes = upTo(len(starts))
	}
	if steps == nil {
		steps = slices.Repeat([]int{1}, len(starts))
	}
	if starts == nil || len(ends) != len(starts) || len(axes) != len(starts) || len(steps) != len(starts) ||
		slices.Contains(steps, 0) {
		failValue("the starts %v, ends %v, axes %v and steps %v do not match", starts, ends, axes, steps)
	}
	for i, axis := range resolveAll(axes, x.rank()) {
		size := x.shape[axis]
		start, end, step := clamped(starts[i], size, 0, size), clamped(ends[i], size, 0, size),
			min(max(steps[i], -size), size)
		if step < 0 {
			start, end = clamped(starts[i], size, 0, size-1), clamped(ends[i], size, -1, size-1)
		}
		switch {
		case step >= 0 && end <= start || step < 0 && end >= start:
			x = n.sliced(x, axis, 0, 0)
		case step == 1:
			x = n.sliced(x, axis, start, end)
		default:
			if end < 0 { // before the first place, and not the last one
				end = math.MinInt
			}
			x = n.along(x, axis, func(t *eager.Tensor, axis int) *eager.Tensor {
				return n.StridedSlice(t, axis, start, end, step)
			})
		}
	}
	return x
}

// joined concatenates values, in the layout of the largest.
func (n *call) joined(axis int, parts ...*value) *value {
	if len(parts) == 1 {
		return parts[0]
	}
	leader := slices.MaxFunc(parts, func(a, b *value) int { return a.size() - b.size() })
	t, perm := n.layout(leader)
	tensors := make([]*eager.Tensor, len(parts))
	for i, part := range parts {
		if part.rank() != leader.rank() {
			failShape("%v and %v cannot be joined", leader.shape, part.shape)
		}
		tensors[i] = t
		if part != leader {
			tensors[i] = n.arranged(part, perm)
		}
	}
	return permuted(n.Concat(perm[resolve(axis, leader.rank())], tensors...), perm)
}

func split(n *call) []*value {
	x, sizes := n.in[0], n.list(1, "split")
	axis, count := resolve(n.integer("axis", 0), x.rank()), len(n.node.Outputs)
	if len(sizes) == 0 && count > 0 {
		each := (x.shape[axis] + count - 1) / count
		for i := range count {
			sizes = append(sizes, max(0, min(each, x.shape[axis]-i*each)))
		}
	}
	if len(sizes) != count || count == 0 || slices.Min(sizes) < 0 || n.integer("num_outputs", count) != count {
		failShape("it has %d outputs, for parts of the sizes %v", count, sizes)
	}
	return n.parts(x, axis, sizes...)
}

func (n *call) parts(v *value, axis int, sizes ...int) []*value {
	t, perm := n.layout(v)
	var parts []*value
	for _, part := range n.Split(t, perm[axis], sizes...) {
		parts = append(parts, permuted(part, perm))
	}
	return parts
}

func pad(n *call) *value {
	x, pads, axes := n.in[0], n.list(1, "pads"), n.list(3, "")
	if axes == nil {
		axes = upTo(x.rank())
	}
	if len(pads) != 2*len(axes) {
		failShape("%v does not have two margins for each of %d axes", pads, len(axes))
	}
	fill := known(like(x.t, n.number("value", 0)))
	if given := n.input(2); given != nil && given.size() > 0 {
		fill = given
	}
	for i, axis := range resolveAll(axes, x.rank()) {
		before, after := pads[i], pads[len(axes)+i]
		if max(before, after) > longestAxis || min(before, after) < -x.shape[axis] {
			failValue("the margins %v are out of range for %v", pads, x.shape)
		}
		x = n.sliced(x, axis, max(-before, 0), x.shape[axis]-max(-after, 0))
		if mode := n.text("mode", "constant"); mode == "constant" {
			x = n.bordered(x, axis, max(before, 0), max(after, 0), fill)
		} else if before > 0 || after > 0 {
			x = n.along(x, axis, func(t *eager.Tensor, axis int) *eager.Tensor {
				return n.PadWith(t, axis, max(before, 0), max(after, 0), padModes[mode])
			})
		}
	}
	return x
}

// bordered adds margins of one element along an axis. A nil fill is zero.
func (n *call) bordered(v *value, axis, before, after int, fill *value) *value {
	if before == 0 && after == 0 {
		return v
	}
	return n.along(v, axis, func(t *eager.Tensor, axis int) *eager.Tensor {
		if fill == nil || fill.is(0) {
			return n.Pad(t, axis, before, after)
		}
		margin := func(size int) *eager.Tensor {
			shape := t.Shape()
			shape[axis] = size
			return n.BroadcastTo(n.plain(fill.reshaped()), shape...)
		}
		return n.Concat(axis, margin(before), t, margin(after))
	})
}

var padModes = map[string]eager.PadMode{
	"reflect": eager.PadReflect, "edge": eager.PadReplicate, "wrap": eager.PadCircular,
}
