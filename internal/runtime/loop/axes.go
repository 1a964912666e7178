package loop

import (
	"fmt"

	"github.com/pdev/pdev/internal/runtime/array"
)

// Axes is a set of axes.
type Axes uint64

// Has reports whether the axis, which is not negative, is in the set.
func (a Axes) Has(axis int) bool { return a>>axis&1 != 0 }

// AxesOf resolves a list of axes. An empty list stands for all.
func AxesOf(list []int, rank int) (Axes, error) {
	if len(list) == 0 {
		return 1<<rank - 1, nil
	}
	var set Axes
	for _, given := range list {
		axis, err := array.Axis(given, rank)
		if err != nil {
			return 0, err
		}
		if set.Has(axis) {
			return 0, fmt.Errorf("%w: axis %d is given twice", array.ErrShape, axis)
		}
		set |= 1 << axis
	}
	return set, nil
}

// Stretched returns the axes of the shape to along which the shape from is
// repeated when it is broadcast.
func Stretched(from, to []int) Axes {
	lead := len(to) - len(from)
	set := Axes(1)<<lead - 1
	for i, n := range from {
		if n == 1 {
			set |= 1 << (lead + i)
		}
	}
	return set
}

// Count returns the product of the shape's sizes on these axes.
func (a Axes) Count(shape []int) int {
	count := 1
	for axis, n := range shape {
		if a.Has(axis) {
			count *= n
		}
	}
	return count
}

// Remove returns the shape without these axes or, to keep them, with size 1 on each.
func (a Axes) Remove(shape []int, keep bool) []int {
	var rest []int
	for axis, n := range shape {
		if !a.Has(axis) {
			rest = append(rest, n)
		} else if keep {
			rest = append(rest, 1)
		}
	}
	return rest
}
