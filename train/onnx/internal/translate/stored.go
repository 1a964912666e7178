package translate

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/elements"
	"github.com/pdev/pdev/train/nn"
)

// Stored is a tensor of the file, once it is loaded: a constant or a parameter.
type Stored struct {
	Constant  *eager.Tensor
	Parameter *nn.Parameter
}

// Elements returns a copy of the elements as they are now.
func (s Stored) Elements() (eager.Buffer, error) {
	if s.Parameter != nil {
		return elements.Of(eager.NewContext().Read(s.Parameter.Variable))
	}
	return elements.Of(s.Constant)
}
