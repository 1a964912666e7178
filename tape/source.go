package tape

import (
	"fmt"

	"github.com/pdev/pdev/eager"
)

// Source is what a derivative is taken with respect to: an *[eager.Tensor] or an
// *[eager.Variable]. All reads of a variable are one source.
type Source interface {
	DType() eager.DType
	Shape() []int
	Err() error
}

// Sources converts a list of tensors, or of variables.
func Sources[S Source](list []S) []Source {
	sources := make([]Source, len(list))
	for i, s := range list {
		sources[i] = s
	}
	return sources
}

// checkSource reports a source that cannot have a derivative.
func checkSource(s Source) error {
	switch s.(type) {
	case *eager.Tensor, *eager.Variable:
	default:
		return fmt.Errorf("%w: %T is neither a tensor nor a variable", eager.ErrValue, s)
	}
	if err := s.Err(); err != nil {
		return err
	}
	if !s.DType().IsFloat() {
		return fmt.Errorf("%w: only floats have derivatives, and it is %v", eager.ErrDType, s.DType())
	}
	return nil
}

func checkSources[S Source](sources []S) error {
	if len(sources) == 0 {
		return fmt.Errorf("%w: none was given", ErrNoPath)
	}
	for i, s := range sources {
		if err := checkSource(s); err != nil {
			return fmt.Errorf("%s: %w", describe(s, i), err)
		}
	}
	return nil
}

// describe names source i in an error.
func describe(s Source, i int) string {
	if v, ok := s.(*eager.Variable); ok && v.Err() == nil {
		return fmt.Sprintf("variable %q", v.Name())
	}
	return fmt.Sprintf("source %d", i)
}

// checkResults returns the error of the first tensor that has one.
func checkResults(tensors []*eager.Tensor) error {
	for _, t := range tensors {
		if err := t.Err(); err != nil {
			return err
		}
	}
	return nil
}

func isSet(t *eager.Tensor) bool { return t != nil }
