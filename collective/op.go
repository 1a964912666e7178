package collective

import "fmt"

// Op is how a reduction combines its inputs.
type Op int

// The reductions. Min and Max give NaN if any input is NaN. Integer sums and
// products wrap around; an integer Mean does not, and rounds toward zero.
const (
	Sum Op = iota
	Prod
	Min
	Max
	Mean
)

// String returns the name of the constant.
func (op Op) String() string {
	if !op.known() {
		return fmt.Sprintf("Op(%d)", int(op))
	}
	return [...]string{"Sum", "Prod", "Min", "Max", "Mean"}[op]
}

func (op Op) known() bool { return Sum <= op && op <= Mean }

// Number is the element types that collectives work on.
type Number interface {
	float32 | float64 | int32 | int64 | uint8
}
