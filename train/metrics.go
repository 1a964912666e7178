package train

import (
	"errors"
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
)

// Metrics score a model on a data set. Those that do not apply are zero.
type Metrics struct {
	Examples int     // rows
	Loss     float64 // as if all rows were one batch

	// Classes is positive if the targets are labels and the outputs a score per class.
	Classes int
	// Accuracy is the share of labels whose class has the highest score.
	Accuracy float64
	// Confusion[i][j] counts the labels i that were predicted as j. It is nil for
	// more than 2,048 classes.
	Confusion [][]int

	// For float targets with an output each: the mean absolute error, the root of the
	// mean squared error, and the share of the targets' variance that is explained.
	MAE, RMSE, R2 float64
}

const maxConfusion = 2048

// tally adds up metrics, batch by batch.
type tally struct {
	Metrics
	ignore []int

	targets, correct  int
	absolute, squared float64 // errors
	mean, spread      float64 // of the targets, by Welford's method
}

// add takes a batch's loss and, if there are any, its predictions, its targets and
// the number of classes, which is 0 for regression.
func (t *tally) add(rows int, out []*eager.Tensor) error {
	loss, err := out[0].Item()
	t.Examples += rows
	t.Loss += loss * float64(rows)
	if err != nil || len(out) == 1 {
		return err
	}
	classes, err := out[3].Item()
	if err != nil {
		return err
	}
	if classes > 0 {
		return eachPair(out[1], out[2], func(predicted, label int64) { t.addLabel(int(classes), int(predicted), int(label)) })
	}
	return eachPair(out[1], out[2], t.addValue)
}

// eachPair pairs predictions with targets, unless a custom loss lets their counts differ.
func eachPair[T eager.Element](predictions, targets *eager.Tensor, add func(predicted, target T)) error {
	a, errA := eager.ToSlice[T](predictions)
	b, errB := eager.ToSlice[T](targets)
	if len(a) == len(b) {
		for i := range a {
			add(a[i], b[i])
		}
	}
	return errors.Join(errA, errB)
}

func (t *tally) addLabel(classes, predicted, label int) {
	if t.Classes == 0 && classes <= maxConfusion {
		t.Confusion = slices.Collect(slices.Chunk(make([]int, classes*classes), classes))
	}
	t.Classes = classes
	// A label out of range is an error in the loss, unless the loss ignores it.
	if label < 0 || label >= classes || slices.Contains(t.ignore, label) {
		return
	}
	t.targets++
	if predicted == label {
		t.correct++
	}
	if max(label, predicted) < len(t.Confusion) {
		t.Confusion[label][predicted]++
	}
}

func (t *tally) addValue(predicted, target float64) {
	t.targets++
	t.absolute += math.Abs(predicted - target)
	t.squared += (predicted - target) * (predicted - target)
	before := target - t.mean
	t.mean += before / float64(t.targets)
	t.spread += before * (target - t.mean)
}

func (t *tally) metrics() *Metrics {
	m, targets := t.Metrics, float64(max(t.targets, 1))
	m.Loss /= float64(m.Examples)
	m.Accuracy, m.MAE, m.RMSE = float64(t.correct)/targets, t.absolute/targets, math.Sqrt(t.squared/targets)
	if t.spread > 0 {
		m.R2 = 1 - t.squared/t.spread
	}
	return &m
}
