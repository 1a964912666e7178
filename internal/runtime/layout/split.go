package layout

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/internal/runtime/array"
)

// Split says how one axis of a whole tensor is cut over the devices, in order. The zero
// value is a tensor that is not split.
//
// The cuts are those of a batch of Rows rows, scaled to the axis. The axis passes through
// that batch Repeat times, which is more than once after [time, batch] is merged into one.
type Split struct {
	Topology           *Topology // nil: one device
	Axis, Rows, Repeat int
	// ByTask divides the rows evenly over the tasks, whatever their devices. A task's first device has its rows.
	ByTask bool
}

// FirstRow returns the first of a device's rows.
func FirstRow(device, devices, rows int) int { return collective.FirstRow(device, devices, rows) }

// ByTask returns the split of so many rows that gives each task an even share.
func ByTask(devices *Topology, rows int) Split {
	return Split{Topology: devices, Rows: rows, Repeat: 1, ByTask: true}
}

// IsSet reports whether s cuts an axis.
func (s Split) IsSet() bool { return s.Rows > 0 }

func (s Split) firstRow(device int) int {
	if !s.ByTask {
		return FirstRow(device, s.Topology.Len(), s.Rows)
	}
	firsts := s.Topology.PerTask().Devices
	task, _ := slices.BinarySearch(firsts, device)
	return FirstRow(task, len(firsts), s.Rows)
}

// Cut returns where a device's part begins in one pass through an axis of this size.
func (s Split) Cut(device, size int) int { return s.firstRow(device) * (size / s.Repeat) / s.Rows }

// Fits reports whether every cut of an axis of this size falls between two of its places.
func (s Split) Fits(size int) bool {
	if size <= 0 || size%s.Repeat != 0 {
		return false
	}
	pass := size / s.Repeat
	for device := 1; pass%s.Rows != 0 && device < s.Topology.Len(); device++ {
		if s.firstRow(device)*pass%s.Rows != 0 {
			return false
		}
	}
	return true
}

// On returns the same cuts of another axis.
func (s Split) On(axis int) Split {
	if s.Axis = axis; axis < 0 {
		return Split{}
	}
	return s
}

// Equal reports whether two splits cut one axis at the same places.
func (s Split) Equal(other Split) bool {
	if s == other || !s.IsSet() || !other.IsSet() {
		return s == other
	}
	same := s.Topology == other.Topology && s.Axis == other.Axis && s.Repeat == other.Repeat
	for device := 1; same && device < s.Topology.Len(); device++ {
		same = s.firstRow(device)*other.Rows == other.firstRow(device)*s.Rows
	}
	return same
}

// Reshaped returns the split of the shape to that gives each device the elements that s
// gives it of the shape from, if there is one.
func (s Split) Reshaped(from, to []int) (found Split, ok bool) {
	if slices.Equal(from, to) {
		return s, true
	}
	passes := array.Size(from[:s.Axis]) * s.Repeat
	for axis, before := 0, 1; axis < len(to) && before > 0 && passes > 0 && passes%before == 0; axis++ {
		// An axis that holds only whole passes will do if a pass is a single row, but a later
		// axis that holds the rows is better.
		next := Split{s.Topology, axis, s.Rows, passes / before, s.ByTask}
		if next.Fits(to[axis]) && to[axis] > next.Repeat && (!ok || found.Repeat > 1) {
			return next, true
		}
		if next.Fits(to[axis]) && s.Rows == 1 && (!ok || found.Repeat > 1) {
			found, ok = next, true
		}
		before *= to[axis]
	}
	return found, ok
}

// Parts returns the type of a tensor's parts in a layout that has a leaf for each device, or
// for each task.
func (s Split) Parts(whole array.Spec, to *Layout) Value {
	leaves, size := make([]array.Array, to.Leaves()), whole.Shape[s.Axis]
	part := whole
	for leaf := range leaves {
		lo, hi := to.Span(leaf, s.Topology)
		if n := s.Repeat * (s.Cut(hi, size) - s.Cut(lo, size)); n != part.Shape[s.Axis] {
			part.Shape = array.WithDim(whole.Shape, s.Axis, n)
		}
		leaves[leaf].Spec = part
	}
	parts := NewValue(to, leaves)
	parts.parts.passes = array.Size(whole.Shape[:s.Axis]) * s.Repeat
	return parts
}

func (s Split) String() string {
	if s.Repeat > 1 {
		return fmt.Sprintf("split along axis %d, %d times over", s.Axis, s.Repeat)
	}
	return fmt.Sprint("split along axis ", s.Axis)
}

// NewSplit returns the whole tensor of this spec whose elements are stored, which is shared
// in one process and has a leaf for each task in a cluster.
func NewSplit(whole array.Spec, s Split, stored Value) Value {
	if !s.IsSet() {
		return stored
	}
	if stored.Layout() == nil {
		return Value{stored.Array, &parts{split: s}}
	}
	return Value{array.Array{Spec: whole}, &parts{split: s, stored: &stored}}
}

// SplitType is NewSplit for a tensor without elements.
func SplitType(whole array.Spec, s Split) Value {
	if tasks := s.Topology.PerTask(); tasks != nil && s.IsSet() {
		return NewSplit(whole, s, s.Parts(whole, tasks))
	}
	return NewSplit(whole, s, Shared(array.Array{Spec: whole}))
}

// Split returns how v is split. To all else in this package, a split value is shared.
func (v *Value) Split() Split {
	if v.parts == nil {
		return Split{}
	}
	return v.parts.split
}

// Stored returns the arrays that hold v, as a value that is not split.
func (v *Value) Stored() Value {
	switch {
	case !v.Split().IsSet():
		return *v
	case v.parts.stored != nil:
		return *v.parts.stored
	}
	return Shared(v.Array)
}

// Scattered reports whether v is split over tasks, none of which holds all of it.
func (v *Value) Scattered() bool { return v.parts != nil && v.parts.stored != nil }

// Plain reports whether v is shared and not split.
func (v *Value) Plain() bool { return v.parts == nil }
