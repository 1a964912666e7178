package eager

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
)

// The kinds of error, for [errors.Is].
var (
	// ErrShape is a shape, axis or count that does not fit.
	ErrShape = array.ErrShape
	// ErrDType is a dtype that an op does not take, or two that differ.
	ErrDType = array.ErrDType
	// ErrValue is an argument or an element out of range, such as a label.
	ErrValue = array.ErrValue
	// ErrTooLarge is a size that overflows, or exceeds the machine's memory.
	ErrTooLarge = array.ErrTooLarge
	// ErrPlacement is a tensor on the wrong device, or parallel where it must be shared.
	ErrPlacement = layout.ErrPlacement
	// ErrPanic is a panic in an op.
	ErrPanic = op.ErrPanic
	// ErrAssertion is a failed [Context.Assert].
	ErrAssertion = errors.New("assertion failed")
	// ErrTraced is the use of a traced tensor where its elements are needed.
	ErrTraced = errors.New("a traced tensor has no elements")
	// ErrConflict is a [Context.Transaction] that would undo another's assignment. It has changed nothing,
	// and may be run again.
	ErrConflict = errors.New("another step has assigned it since this one read it; " +
		"run this step again, or make it a Function, whose calls take turns")
	// ErrReleased is the use of a tensor after the end of its [Context.Scope].
	ErrReleased = errors.New("the tensor's scope has ended; pass it to Keep to use it afterwards")
)

var (
	errStray = fmt.Errorf("%w: an input was computed from a watched tensor or variable on another context, "+
		"which the tape cannot see", ErrPlacement)
	errNilTensor   = errors.New("the tensor is nil, or was not made by this package")
	errNilVariable = errors.New("the variable is nil, or was not made by NewVariable")
)

// noteFailure returns err, and remembers it for explainPanic if it is the first.
func (c *Context) noteFailure(err error) error {
	if c.failure == nil {
		c.failure = err
	}
	return err
}

// explainPanic runs f. A failed tensor has no Shape, so code that indexes one panics far from
// the cause. If an op has failed in f, a runtime error therefore becomes that op's error.
func (c *Context) explainPanic(f func() error) (err error) {
	earlier := c.failure
	c.failure = nil
	defer func() {
		failure := c.failure
		c.failure = cmp.Or(earlier, failure)
		if failure == nil {
			return
		}
		switch cause := recover().(type) {
		case nil:
		case runtime.Error:
			//nolint:errorlint // only the op's error is the cause
			err = fmt.Errorf("%w (and then a panic: %v)", failure, cause)
		default:
			panic(cause)
		}
	}()
	return f()
}
