// Package curve records how a run's loss and accuracy moved, and plots that as PNG or SVG.
package curve

import "math"

// Point is a value at a step. The step of a mean is the mean of the steps.
type Point struct{ Step, Value float64 }

// Series is a sequence of points in bounded memory: once it is full, neighbours
// are merged into their mean. The zero value is empty.
type Series struct {
	points []Point
	merges int   // each point is the mean of 1<<merges
	sum    Point // of those that do not yet fill a point
	count  int
}

// capacity is about the width of a plot in pixels.
const capacity = 1024

// Add appends a value, unless it is not finite and so cannot be drawn.
func (s *Series) Add(step int, value float64) {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return
	}
	s.sum, s.count = Point{s.sum.Step + float64(step), s.sum.Value + value}, s.count+1
	if s.count < 1<<s.merges {
		return
	}
	s.points, s.sum, s.count = s.Points(), Point{}, 0
	if len(s.points) == capacity {
		for i := range capacity / 2 {
			a, b := s.points[2*i], s.points[2*i+1]
			s.points[i] = Point{(a.Step + b.Step) / 2, (a.Value + b.Value) / 2}
		}
		s.points, s.merges = s.points[:capacity/2], s.merges+1
	}
}

// Points returns the points in order. They are valid until the next Add.
func (s *Series) Points() []Point {
	if s.count == 0 {
		return s.points
	}
	return append(s.points, Point{s.sum.Step / float64(s.count), s.sum.Value / float64(s.count)})
}

// History is the curves of one run.
type History struct {
	Batch, Epoch     Series // the training loss of each step, and its mean over each epoch
	Validation, Test Scores
}

// Scores is the scores of held-out rows.
type Scores struct{ Loss, Accuracy Series }
