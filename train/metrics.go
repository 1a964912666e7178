package train

import (
	"maps"
	"slices"

	"github.com/pdev/pdev/train/metric"
)

// Metrics score a model on a data set. Those that do not apply are zero.
type Metrics struct {
	Examples int     // rows
	Loss     float64 // as if all rows were one batch

	// Classes is positive if the targets are labels and the outputs a score per class. It
	// is 2 for binary cross-entropy, where each logit counts, and predicts 1 if it is positive.
	Classes int
	// Accuracy is the share of labels whose class has the highest score.
	Accuracy float64
	// Confusion[i][j] counts the labels i that were predicted as j. It is nil for
	// more than 2,048 classes.
	Confusion [][]int

	// For float targets with an output each: the mean absolute error and the root of the
	// mean squared error, over all outputs; and the share of a target's variance that is
	// explained, as the mean over a row's outputs.
	MAE, RMSE, R2 float64

	// Scores has the value of each of [Config.Metrics], by its name.
	Scores map[string]float64
}

// The names of the metrics that need no asking for.
const (
	lossName     = "loss"
	accuracyName = "accuracy"
	maeName      = "mae"
	rmseName     = "rmse"
	r2Name       = "r2"
)

// All returns the metrics that apply, by name: "loss"; "accuracy", or "mae", "rmse" and "r2";
// and the Scores.
func (m *Metrics) All() map[string]float64 {
	if m == nil {
		return nil
	}
	all := map[string]float64{lossName: m.Loss}
	if m.Classes > 0 {
		all[accuracyName] = m.Accuracy
	}
	if m.MAE != 0 || m.R2 != 0 { // with no error at all, R2 is 1
		all[maeName], all[rmseName], all[r2Name] = m.MAE, m.RMSE, m.R2
	}
	maps.Copy(all, m.Scores)
	return all
}

// lowerIsBetter gives the direction of a metric, and whether there is one of that name.
func lowerIsBetter(name string, more []metric.Metric) (lower, known bool) {
	switch name {
	case lossName, maeName, rmseName:
		return true, true
	case accuracyName, r2Name:
		return false, true
	}
	i := slices.IndexFunc(more, func(m metric.Metric) bool { return m.Name == name })
	return i >= 0 && more[i].LowerIsBetter, i >= 0
}

func checkMetrics(metrics []metric.Metric) error {
	for i, m := range metrics {
		if m.Name == "" || m.New == nil {
			return invalid("Metrics[%d] needs a Name and New", i)
		}
		if _, taken := lowerIsBetter(m.Name, metrics[:i]); taken {
			return invalid("two metrics are named %q; give Metrics[%d] another Name", m.Name, i)
		}
	}
	return nil
}
