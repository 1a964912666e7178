package translate

import (
	"slices"

	"github.com/pdev/pdev/eager"
)

// A sequence exists only while tracing, as a list of values. Exporters use them for lists in Python.
var (
	_ = define("SequenceEmpty", 11, "", "dtype:dtype", func(*call) *value { return sequence(nil) })
	_ = define("SequenceConstruct", 11, "m*", "", func(n *call) *value { return sequence(n.in) })
	_ = define("SequenceLength", 11, "q", "", func(n *call) *value {
		return known(eager.Scalar(int64(len(n.in[0].items))))
	})
	_ = define("SequenceAt", 11, "qs", "", func(n *call) *value {
		return n.in[0].items[n.position(1, len(n.in[0].items)-1)]
	})
	_ = define("SequenceInsert", 11, "qm?s", "", func(n *call) *value {
		return sequence(slices.Insert(slices.Clone(n.in[0].items), n.position(2, len(n.in[0].items)), n.in[1]))
	})
	_ = define("SequenceErase", 11, "q?s", "", func(n *call) *value {
		at := n.position(1, len(n.in[0].items)-1)
		return sequence(slices.Delete(slices.Clone(n.in[0].items), at, at+1))
	})
	_ = define("ConcatFromSequence", 11, "q", "axis:int! new_axis:int", func(n *call) *value {
		return n.gathered(n.in[0].items, n.integer("axis", 0), n.flag("new_axis"))
	})
	_ = define("SplitToSequence", 11, "m?s", "axis:int keepdims:int", splitToSequence)
)

// longestSequence bounds the copying, which is quadratic for a sequence that grows by one.
const longestSequence = 1 << 14

func sequence(items []*value) *value {
	if len(items) > longestSequence {
		failShape("a sequence has over %d tensors, which is the limit", longestSequence)
	}
	isTraced := func(v *value) bool { return !v.known }
	return &value{items: append([]*value{}, items...), known: !slices.ContainsFunc(items, isTraced)}
}

func (v *value) isSequence() bool { return v.items != nil }

// position returns the place in the sequence that input i gives, which is at most last and by default that.
func (n *call) position(i, last int) int {
	at := last
	if n.input(i) != nil {
		at = only(n.ints(n.in[i]))
		if at < 0 {
			at += len(n.in[0].items)
		}
	}
	if at < 0 || at > last {
		failValue("a position is outside a sequence of %d tensors", len(n.in[0].items))
	}
	return at
}

// gathered joins values along one of their axes, or stacks them along a new one.
func (n *call) gathered(items []*value, axis int, stack bool) *value {
	if len(items) == 0 {
		failShape("there is no tensor to join")
	}
	items = slices.Clone(items)
	for i, v := range items {
		if stack {
			items[i] = v.reshaped(slices.Insert(slices.Clone(v.shape), resolve(axis, v.rank()+1), 1)...)
		}
	}
	return n.joined(axis, items...)
}

func splitToSequence(n *call) *value {
	x, given := n.in[0], n.input(1)
	axis, sizes := resolve(n.integer("axis", 0), x.rank()), []int{1}
	if given != nil {
		sizes = n.sizes(given)
	}
	if given == nil || given.rank() == 0 {
		each, left := sizes[0], x.shape[axis]
		for sizes = nil; left > 0 && each > 0 && len(sizes) <= longestSequence; left -= each {
			sizes = append(sizes, min(each, left))
		}
	}
	parts := n.parts(x, axis, sizes...)
	for i, part := range parts {
		if given == nil && n.integer("keepdims", 1) == 0 {
			parts[i] = part.unmerged(axis)
		}
	}
	return sequence(parts)
}
