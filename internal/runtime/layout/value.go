package layout

import (
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
)

// Value is a tensor's content on all devices. A leaf on another task, and every
// leaf of a value that is being traced, has a spec and no elements.
type Value struct {
	// Array is the one leaf of a shared value. Otherwise it has only a spec, with
	// array.Unknown where the leaves' sizes differ.
	array.Array
	parts *parts
}

// parts is apart from Value to keep a shared tensor small.
type parts struct {
	layout *Layout
	leaves []array.Array
	passes int // see Passes

	// A split value has no layout and no leaves.
	split  Split
	stored *Value // in a cluster, its part on each task
}

// Shared returns the value that is a on every device.
func Shared(a array.Array) Value { return Value{Array: a} }

// NewValue returns the value with these leaves, which have one dtype and rank.
func NewValue(layout *Layout, leaves []array.Array) Value {
	if layout == nil {
		return Shared(leaves[0])
	}
	spec := leaves[0].Spec
	for _, leaf := range leaves[1:] {
		for axis, n := range leaf.Shape {
			if known := spec.Shape[axis]; n != known && known != array.Unknown {
				spec.Shape = array.WithDim(spec.Shape, axis, array.Unknown)
			}
		}
	}
	return Value{array.Array{Spec: spec}, &parts{layout: layout, leaves: leaves}}
}

// Layout returns where the leaves live.
func (v *Value) Layout() *Layout {
	if v.parts == nil {
		return nil
	}
	return v.parts.layout
}

// Leaf returns leaf i. A shared value is the same in every leaf.
func (v *Value) Leaf(i int) *array.Array {
	if v.Layout() == nil {
		return &v.Array
	}
	return &v.parts.leaves[i]
}

// Passes returns how often the elements of the whole pass through the leaves, in order. That
// is once, unless they are the parts of a tensor that is split along an inner axis.
func (v *Value) Passes() int {
	if v.parts == nil {
		return 1
	}
	return max(v.parts.passes, 1)
}

// Leaves returns the number of leaves.
func (v *Value) Leaves() int { return v.Layout().Leaves() }

// Map returns the value of the same type whose stored leaves are f of v's.
func (v *Value) Map(f func(leaf int, a array.Array) array.Array) Value {
	if v.parts == nil {
		return Shared(f(0, v.Array))
	}
	if v.parts.layout == nil {
		stored := v.Stored()
		if stored = stored.Map(f); !v.Scattered() {
			return Value{stored.Array, v.parts}
		}
		return NewSplit(v.Spec, v.parts.split, stored)
	}
	leaves := slices.Clone(v.parts.leaves)
	for i := range leaves {
		leaves[i] = f(i, leaves[i])
	}
	return v.WithLeaves(leaves)
}

// WithLeaves returns the value of v's type, which is not split, that has these leaves.
func (v *Value) WithLeaves(leaves []array.Array) Value {
	if v.parts == nil {
		return Shared(leaves[0])
	}
	return Value{v.Array, &parts{layout: v.parts.layout, leaves: leaves, passes: v.parts.passes}}
}

// Arrays returns the leaves. The caller does not change them.
func (v *Value) Arrays() []array.Array {
	if v.Layout() == nil {
		return []array.Array{v.Array}
	}
	return v.parts.leaves
}

// Type returns v without its elements.
func (v *Value) Type() Value {
	return v.Map(func(_ int, a array.Array) array.Array { return array.Array{Spec: a.Spec} })
}

// Clone returns a copy of v with memory of its own.
func (v *Value) Clone() Value {
	return v.Map(func(_ int, a array.Array) array.Array { return array.Clone(a) })
}

// Placement describes where v lives, for a listing or an error.
func (v *Value) Placement() string {
	if s := v.Split(); s.IsSet() {
		return s.String()
	}
	return v.Layout().String()
}

// SameType reports whether two values have one layout, and leaves of equal specs.
func SameType(a, b *Value) bool {
	return a.DType == b.DType && a.Layout().Equal(b.Layout()) && a.Split().Equal(b.Split()) && SameShapes(a, b)
}

// SameShapes reports whether each leaf of a has the shape of that leaf of b, which
// is shared or has a's layout.
func SameShapes(a, b *Value) bool {
	for i := range a.Leaves() {
		if !slices.Equal(a.Leaf(i).Shape, b.Leaf(i).Shape) {
			return false
		}
	}
	return true
}

// LocalBytes returns the bytes in this task's leaves, whose sizes are known.
func (v *Value) LocalBytes() (bytes int) {
	if v.Scattered() {
		return v.parts.stored.LocalBytes()
	}
	for i := range v.Leaves() {
		if v.Layout().Here(i) {
			bytes += array.ByteSize(v.Leaf(i).Spec)
		}
	}
	return bytes
}

// Size returns the elements in all leaves, or array.Unknown.
func (v *Value) Size() int {
	total := 0
	for i := range v.Leaves() {
		size := v.Leaf(i).Size()
		if size < 0 {
			return array.Unknown
		}
		total += size
	}
	return total
}

// Specs returns the overall spec of each value.
func Specs(values []*Value) []array.Spec {
	specs := make([]array.Spec, len(values))
	for i, v := range values {
		specs[i] = v.Spec
	}
	return specs
}

// ValueHolder holds the Value of an eager.Tensor, which embeds it. Its method is not
// exported, so the library's packages can reach inside and users cannot.
type ValueHolder struct{ held Value }

func (h *ValueHolder) heldValue() *Value { return &h.held }

// ValueOf returns the content of a tensor.
func ValueOf(tensor interface{ heldValue() *Value }) *Value { return tensor.heldValue() }
