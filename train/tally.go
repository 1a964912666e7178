package train

import (
	"fmt"
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/iface"
	"github.com/pdev/pdev/train/metric"
)

const maxConfusion = 2048

// tally adds up metrics, batch by batch.
type tally struct {
	Metrics
	asked   []metric.Metric
	tallies []metric.Tally // one for each of them

	targets, correct int
	absolute         float64  // the sum of the errors' sizes
	columns          []column // one for each of a row's outputs
}

// column is the sums for one output's R².
type column struct {
	count, squared float64 // errors
	mean, spread   float64 // of the targets, by Welford's method
}

func newTally(asked []metric.Metric) (*tally, error) {
	t := &tally{asked: asked}
	for _, m := range asked {
		one := m.New()
		if iface.IsNil(one) {
			return nil, invalid("the metric %q gave a nil tally", m.Name)
		}
		t.tallies = append(t.tallies, one)
	}
	return t, nil
}

// add takes a batch's loss, and then what Trainer.gather has returned.
func (t *tally) add(rows int, out []*eager.Tensor) error {
	loss, err := out[0].Item()
	t.Examples += rows
	t.Loss += loss * float64(rows)
	if err != nil || len(out) == 1 {
		return err
	}
	about, err := eager.ToSlice[int64](out[1])
	if err != nil {
		return err
	}
	values := make([][]float64, len(out)-2)
	for i := range values {
		values[i], err = eager.ToSlice[float64](out[2+i])
		if err != nil {
			return err
		}
	}
	f, classes, ignore := form(about[0]), int(about[1]), about[2:]
	targets, predicted, outputs := values[0], values[1], values[len(values)-1]
	if len(predicted) != len(targets) { // which a loss of one's own may allow
		f = formOther
	}
	if f == formPackedValues {
		targets, predicted = withoutSpare(targets, predicted)
		f, outputs, rows = formValues, predicted, max(len(targets)/classes, 1)
	}
	counts := func(label float64) bool {
		// A label out of range is an error in the loss, unless the loss ignores it.
		ignored := slices.ContainsFunc(ignore, func(i int64) bool { return float64(i) == label })
		return f != formLabels && f != formBinary || label >= 0 && label < float64(classes) && !ignored
	}
	switch f {
	case formLabels, formBinary:
		t.addLabels(f, classes, predicted, targets, counts)
	case formValues:
		t.addValues(rows, predicted, targets)
	}
	if f == formLabels || f == formBinary && len(ignore) > 0 {
		rows = len(targets)
	}
	return t.addAsked(rows, outputs, targets, counts)
}

// withoutSpare drops the targets that are NaN, and their outputs.
func withoutSpare(targets, outputs []float64) (keptTargets, keptOutputs []float64) {
	for i, target := range targets {
		if !math.IsNaN(target) {
			keptTargets, keptOutputs = append(keptTargets, target), append(keptOutputs, outputs[i])
		}
	}
	return keptTargets, keptOutputs
}

func (t *tally) addLabels(f form, classes int, predictions, labels []float64, counts func(float64) bool) {
	if t.Classes == 0 && classes <= maxConfusion {
		t.Confusion = slices.Collect(slices.Chunk(make([]int, classes*classes), classes))
	}
	t.Classes = classes
	for i := range labels {
		if !counts(labels[i]) {
			continue
		}
		label, predicted := int(labels[i]), int(predictions[i])
		if f == formBinary {
			label, predicted = bit(labels[i] > 0.5), bit(predictions[i] > 0)
		}
		t.targets++
		t.correct += bit(predicted == label)
		if max(label, predicted) < len(t.Confusion) {
			t.Confusion[label][predicted]++
		}
	}
}

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}

func (t *tally) addValues(rows int, predictions, targets []float64) {
	if t.columns == nil {
		t.columns = make([]column, max(len(targets)/rows, 1))
	}
	t.targets += len(targets)
	for i, target := range targets {
		c, miss := &t.columns[i%len(t.columns)], predictions[i]-target
		t.absolute += math.Abs(miss)
		c.count, c.squared = c.count+1, c.squared+miss*miss
		before := target - c.mean
		c.mean += before / c.count
		c.spread += before * (target - c.mean)
	}
}

// addAsked gives Config.Metrics so many predictions.
func (t *tally) addAsked(predictions int, outputs, targets []float64, counts func(float64) bool) error {
	if len(t.tallies) == 0 || predictions == 0 {
		return nil
	}
	if len(outputs)%predictions != 0 || len(targets)%predictions != 0 {
		return invalid("Metrics need outputs and targets for each of %d rows, and there are %d and %d numbers",
			predictions, len(outputs), len(targets))
	}
	n, m := len(outputs)/predictions, len(targets)/predictions
	for i := range predictions {
		output, target := outputs[i*n:][:n:n], targets[i*m:][:m:m]
		if m == 1 && !counts(target[0]) {
			continue
		}
		for k, tally := range t.tallies {
			if err := tally.Add(output, target); err != nil {
				return fmt.Errorf("the metric %q: %w", t.asked[k].Name, err)
			}
		}
	}
	return nil
}

// r2 is as in scikit-learn for a constant target too: 1 if it is hit, and else 0.
func (c column) r2() float64 {
	if c.spread == 0 && !math.IsNaN(c.squared) {
		return float64(bit(c.squared == 0))
	}
	return 1 - c.squared/c.spread
}

func (t *tally) metrics() *Metrics {
	m, targets := t.Metrics, float64(max(t.targets, 1))
	var squared float64
	for _, c := range t.columns {
		squared, m.R2 = squared+c.squared, m.R2+c.r2()
	}
	m.Loss, m.R2 = m.Loss/float64(m.Examples), m.R2/float64(max(len(t.columns), 1))
	m.Accuracy, m.MAE, m.RMSE = float64(t.correct)/targets, t.absolute/targets, math.Sqrt(squared/targets)
	if len(t.asked) > 0 {
		m.Scores = map[string]float64{}
	}
	for i, asked := range t.asked {
		m.Scores[asked.Name] = t.tallies[i].Value()
	}
	return &m
}
