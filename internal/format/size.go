package format

import (
	"fmt"
	"math"
)

// MaxRank is the most dimensions that an array in a file may have.
const MaxRank = 32

// Elements returns the number of elements of a shape that a file declares. It
// refuses a shape whose size, at eight bytes an element, would overflow.
func Elements(shape []int) (int, error) {
	if len(shape) > MaxRank {
		return 0, fmt.Errorf("rank %d exceeds the limit of %d", len(shape), MaxRank)
	}
	// Zeros are left out of the product, so that every stride fits too.
	product, empty := 1, false
	for _, d := range shape {
		switch {
		case d < 0:
			return 0, fmt.Errorf("shape %v has a negative dimension", shape)
		case d == 0:
			empty = true
		case product > math.MaxInt/8/d:
			return 0, fmt.Errorf("shape %v is too large: its size overflows", shape)
		default:
			product *= d
		}
	}
	if empty {
		return 0, nil
	}
	return product, nil
}
