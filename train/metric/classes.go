package metric

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
)

// A classifier's prediction has one of two forms. Either it has a score for each class, and
// a label; or it has a logit for each of one or more labels, and for each a target of 0 or 1.

// labelOf returns a prediction's label, or -1 if it has the second form.
func labelOf(output, target []float64) (int, error) {
	switch {
	case len(target) == len(output) && len(target) > 0:
		for _, t := range target {
			if !(t >= 0 && t <= 1) {
				return 0, invalid("the target of a logit is 0 or 1, not %v", t)
			}
		}
		return -1, nil
	case len(target) != 1 || len(output) == 0:
		return 0, invalid("%d outputs need one label, or as many targets, and there are %d", len(output), len(target))
	case !(target[0] >= 0 && target[0] < float64(len(output))) || target[0] != math.Floor(target[0]):
		return 0, invalid("%v is not a label of %d classes", target[0], len(output))
	}
	return int(target[0]), nil
}

// positive rounds a target that is a probability.
func positive(target float64) bool { return target > 0.5 }

var errWidth = invalid("the number of outputs differs between predictions")

// Average says how the classes' precision, recall or F1 become one number.
type Average int

// The averages. A quotient with nothing to count is 0.
const (
	Binary   Average = iota // that of class 1, of two
	Macro                   // the mean over the classes that occur or are predicted
	Weighted                // the mean, weighted by how often each class occurs
	Micro                   // that of all classes' counts together
)

// Precision returns the share of a class's predictions that are right. Its name is
// "precision", or for an average such as [Macro], "macro_precision".
func Precision(a Average) Metric {
	return counted("precision", a, func(c counts) float64 { return ratio(c.right, c.predicted) })
}

// Recall returns the share of a class's rows that are found, named like [Precision].
func Recall(a Average) Metric {
	return counted("recall", a, func(c counts) float64 { return ratio(c.right, c.actual) })
}

// F1 returns the harmonic mean of [Precision] and [Recall], named like them: "f1", "macro_f1".
func F1(a Average) Metric {
	return counted("f1", a, func(c counts) float64 { return ratio(2*c.right, c.predicted+c.actual) })
}

func ratio(a, b float64) float64 {
	if b == 0 {
		return 0
	}
	return a / b
}

func counted(name string, a Average, score func(counts) float64) Metric {
	prefix := map[Average]string{Macro: "macro_", Weighted: "weighted_", Micro: "micro_"}[a]
	return Metric{Name: prefix + name, New: func() Tally { return &classTally{average: a, score: score} }}
}

// counts are of one class.
type counts struct{ actual, predicted, right float64 }

type classTally struct {
	average    Average
	score      func(counts) float64
	classes    []counts
	multilabel bool
}

func (t *classTally) Add(output, target []float64) error {
	label, err := labelOf(output, target)
	if t.classes == nil {
		t.classes, t.multilabel = make([]counts, max(len(output), 2)), len(target) > 1
	}
	switch {
	case err != nil:
		return err
	case len(t.classes) != max(len(output), 2):
		return errWidth
	case t.average < Binary || t.average > Micro:
		return invalid("%d is not an Average", t.average)
	case t.average == Binary && (t.multilabel || len(output) > 2):
		return invalid("Binary is for two classes, and there are %d outputs; choose an average such as Macro",
			len(output))
	case label >= 0:
		t.count(label, floats.MaxIdx(output))
	case !t.multilabel:
		t.count(bit(positive(target[0])), bit(output[0] > 0))
	default:
		for i := range t.classes {
			actual, predicted := float64(bit(positive(target[i]))), float64(bit(output[i] > 0))
			t.classes[i].add(counts{actual, predicted, actual * predicted})
		}
	}
	return nil
}

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}

func (c *counts) add(more counts) {
	*c = counts{c.actual + more.actual, c.predicted + more.predicted, c.right + more.right}
}

func (t *classTally) count(label, predicted int) {
	t.classes[label].add(counts{actual: 1, right: float64(bit(label == predicted))})
	t.classes[predicted].predicted++
}

func (t *classTally) Value() float64 {
	if t.classes == nil {
		return math.NaN()
	}
	var all counts
	var sum, weighted, present float64
	for _, c := range t.classes {
		if t.multilabel || c.actual+c.predicted > 0 {
			all.add(c)
			sum, weighted, present = sum+t.score(c), weighted+c.actual*t.score(c), present+1
		}
	}
	switch t.average {
	case Macro:
		return sum / present
	case Weighted:
		return ratio(weighted, all.actual)
	case Micro:
		return t.score(all)
	}
	return t.score(t.classes[1])
}

// TopK returns the share of labels whose class is among the k with the highest scores. Of
// equal scores the lower class ranks first, as for the accuracy. For k = 5 its name is "top5".
func TopK(k int) Metric {
	return Metric{Name: fmt.Sprint("top", k), New: func() Tally { return &topTally{k: k} }}
}

type topTally struct{ k, hits, count int }

func (t *topTally) Add(output, target []float64) error {
	label, err := labelOf(output, target)
	switch {
	case err != nil:
		return err
	case label < 0 || t.k < 1:
		return invalid("TopK needs a positive k, a score for each class, and a label")
	}
	ahead := 0
	for class, score := range output {
		ahead += bit(score > output[label] || score == output[label] && class < label)
	}
	t.hits += bit(ahead < t.k && !floats.HasNaN(output))
	t.count++
	return nil
}

func (t *topTally) Value() float64 { return float64(t.hits) / float64(t.count) }
