package tape

import (
	"errors"
	"fmt"

	"github.com/pdev/pdev/eager"
)

// The kinds of error, for [errors.Is], beside those of package eager.
var (
	// ErrNoPath is a result that depends on none of the sources.
	ErrNoPath = errors.New("the result depends on none of the sources")
	// ErrNoRule is an op without a derivative, between a source and a result.
	ErrNoRule = errors.New("the op has no gradient rule")
	// ErrSpent is a second use of a tape that is not persistent.
	ErrSpent = errors.New("the tape has been used; set Persistent to use it more than once")
	// ErrMismatch is a derivative that fails [Check].
	ErrMismatch = errors.New("the derivative differs from finite differences")
)

var errNilClosure = fmt.Errorf("%w: the closure is nil", eager.ErrValue)
