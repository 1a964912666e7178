package array

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/internal/message"
)

// MaxRank is the most dimensions that a tensor may have.
const MaxRank = 32

// Unknown stands for a size that is not known, or that differs between devices.
const Unknown = -1

// The kinds of error that package eager exports.
var (
	ErrShape    = errors.New("wrong shape")
	ErrDType    = errors.New("wrong dtype")
	ErrValue    = errors.New("wrong value")
	ErrTooLarge = errors.New("tensor too large")
)

// Spec describes a tensor without its data. Shapes are shared, never changed.
type Spec struct {
	DType DType
	Shape []int
}

// Size returns the number of elements, or -1 if a dimension is unknown.
func (s Spec) Size() int { return Size(s.Shape) }

// String returns the spec in the form float32[2 3].
func (s Spec) String() string { return fmt.Sprint(s.DType.String(), s.Shape) }

// Size returns the product of the dimensions, or Unknown if one is.
func Size(shape []int) int {
	size := 1
	for _, n := range shape {
		if n < 0 {
			return Unknown
		}
		size *= n
	}
	return size
}

// Same reports whether two specs are equal.
func Same(a, b Spec) bool { return a.DType == b.DType && slices.Equal(a.Shape, b.Shape) }

// Check reports a spec that no tensor can have: one with no dtype, too many
// dimensions, or more bytes than an int or this machine's memory holds.
// Unknown dimensions count as 1.
func Check(s Spec) error {
	if s.DType.Size() == 0 {
		return fmt.Errorf("%w: %v is not a dtype", ErrDType, s.DType)
	}
	if len(s.Shape) > MaxRank {
		return fmt.Errorf("%w: rank %d is over the limit of %d", ErrShape, len(s.Shape), MaxRank)
	}
	if s.DType.IsQuantized() && len(s.Shape) != 2 {
		return fmt.Errorf("%w: only a matrix can be %v, and %v is none", ErrShape, s.DType, s.Shape)
	}
	bytes, empty := uint64(s.DType.Size()), false
	for _, n := range s.Shape {
		if n < Unknown {
			return fmt.Errorf("%w: %v has a negative dimension", ErrShape, s.Shape)
		}
		// A zero does not excuse the other dimensions: kernels multiply them.
		high, low := bits.Mul64(bytes, uint64(max(n, 1)))
		if high != 0 || low > math.MaxInt {
			return fmt.Errorf("%w: the size of %v overflows", ErrTooLarge, s)
		}
		bytes, empty = low, empty || n == 0
	}
	if empty {
		return nil
	}
	if s.DType.IsQuantized() && s.Size() > 0 && bytes <= math.MaxInt/1024 { // Padding cannot overflow then.
		bytes = uint64(ByteSize(s))
	}
	return CheckMemory(int(bytes), s)
}

// CheckMemory reports that what, of so many bytes, cannot fit in this machine.
func CheckMemory[T any](bytes int, what T) error {
	const surelyFits = 1 << 20
	if bytes > surelyFits && int64(bytes) > device.Memory() {
		return fmt.Errorf("%w: %v needs %s of memory, and this process may use %s", ErrTooLarge,
			what, message.Bytes(bytes), message.Bytes(process().limit))
	}
	return nil
}

// CheckKnown is Check for a tensor that is to hold data.
func CheckKnown(s Spec) error {
	if slices.Contains(s.Shape, Unknown) {
		return fmt.Errorf("%w: %v has a negative dimension", ErrShape, s.Shape)
	}
	return Check(s)
}

// MergeDim returns the size that a and b both stand for, if they can be equal.
func MergeDim(a, b int) (n int, ok bool) {
	return max(a, b), a == b || a == Unknown || b == Unknown
}

// Compatible reports whether two shapes can be equal.
func Compatible(a, b []int) bool {
	return slices.EqualFunc(a, b, func(m, n int) bool { _, ok := MergeDim(m, n); return ok })
}

// Broadcast returns the shape that a and b broadcast to, by NumPy's rules.
func Broadcast(a, b []int) ([]int, error) {
	long, short := a, b
	if len(long) < len(short) {
		long, short = short, long
	}
	shape, lead, copied := long, len(long)-len(short), false
	for i, n := range short {
		m := long[lead+i]
		switch {
		case n == m || n == 1 || n == Unknown && m != 1:
			continue
		case m != 1 && m != Unknown:
			return nil, fmt.Errorf("%w: %v and %v do not broadcast", ErrShape, a, b)
		}
		if !copied {
			shape, copied = slices.Clone(long), true
		}
		shape[lead+i] = n
	}
	return shape, nil
}

// Axis resolves an axis, which counts from the end if negative.
func Axis(axis, rank int) (int, error) {
	if axis < -rank || axis >= rank {
		return 0, fmt.Errorf("%w: axis %d is out of range for rank %d", ErrShape, axis, rank)
	}
	if axis < 0 {
		axis += rank
	}
	return axis, nil
}

// Around returns the sizes before, at and after an axis that Axis accepts.
func Around(shape []int, axis int) (outer, n, inner int) {
	if axis < 0 {
		axis += len(shape)
	}
	return Size(shape[:axis]), shape[axis], Size(shape[axis+1:])
}

// WithDim returns a copy of shape in which the axis has size n.
func WithDim(shape []int, axis, n int) []int {
	shape = slices.Clone(shape)
	shape[axis] = n
	return shape
}
