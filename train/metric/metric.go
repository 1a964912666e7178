package metric

import (
	"fmt"

	"github.com/pdev/pdev/eager"
)

// Metric is a named score of a model on a data set.
type Metric struct {
	Name string
	// LowerIsBetter is for a metric that counts errors. Early stopping needs to know.
	LowerIsBetter bool
	// New returns an empty tally, for one pass over a data set.
	New func() Tally
}

// Tally computes a metric from one prediction after another.
type Tally interface {
	// Add takes a score for each class and a target of one label; or else a row's outputs
	// and its targets. Ignored labels never come. It may keep neither slice.
	Add(output, target []float64) error
	// Value returns the metric, or NaN if the predictions do not define it.
	Value() float64
}

// Mean returns the metric that averages f over the predictions.
func Mean(name string, f func(output, target []float64) float64) Metric {
	return Metric{Name: name, New: func() Tally { return &mean{f: f} }}
}

type mean struct {
	f          func(output, target []float64) float64
	sum, count float64
}

func (m *mean) Add(output, target []float64) error {
	if m.f == nil {
		return invalid("Mean was given a nil function")
	}
	m.sum, m.count = m.sum+m.f(output, target), m.count+1
	return nil
}

func (m *mean) Value() float64 { return m.sum / m.count }

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", eager.ErrValue, fmt.Sprintf(format, args...))
}
