package metric_test

import (
	"encoding/json"
	"math"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/cluster/localcluster"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/metric"
	"github.com/pdev/pdev/train/nn"
)

func every() []metric.Metric {
	all := []metric.Metric{metric.AUC(), metric.TopK(1), metric.TopK(3)}
	for _, a := range []metric.Average{metric.Binary, metric.Macro, metric.Weighted, metric.Micro} {
		all = append(all, metric.Precision(a), metric.Recall(a), metric.F1(a))
	}
	return all
}

// evaluate scores a model whose outputs are its inputs, on two tasks of unequal devices.
func evaluate(t *testing.T, cfg train.Config, d data.Dataset) []*train.Metrics {
	results := make([]*train.Metrics, 2)
	var group sync.WaitGroup
	for task, cluster := range localcluster.New(len(results)) {
		group.Go(func() {
			dev := expect.Must(parallel.New(parallel.Config{Devices: 1 + 2*task, Cluster: cluster}))
			defer dev.Close()
			results[task] = expect.Must(expect.Must(train.New(dev, nn.Sequential{}, cfg)).Evaluate(t.Context(), d, 20))
		})
	}
	group.Wait()
	return results
}

func TestMetricsAreScikitLearnsOnEveryTask(t *testing.T) {
	var cases map[string]struct {
		Output, Target [][]float64
		Scores         map[string]float64
	}
	expect.Must(0, json.Unmarshal(expect.Must(os.ReadFile("testdata/scores.json")), &cases))
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		for name, k := range cases {
			tensor := func(rows [][]float64) *eager.Tensor {
				return eager.FromSlice(slices.Concat(rows...), len(rows), len(rows[0]))
			}
			cfg, c, target := train.Config{Eager: eagerly}, eager.NewContext(), tensor(k.Target)
			if len(k.Output[0]) > len(k.Target[0]) {
				target = c.Cast(c.Squeeze(target, 1), eager.Int32)
			} else if name != "three values" {
				cfg.Loss = nn.BinaryCrossEntropy
			}
			cfg.Metrics = slices.DeleteFunc(every(), func(m metric.Metric) bool {
				_, has := k.Scores[m.Name]
				return !has
			})
			for _, m := range evaluate(t, cfg, expect.Must(data.FromTensors(tensor(k.Output), target))) {
				got := m.All()
				if len(got) != len(k.Scores)+1 {
					t.Errorf("%s: got %v, want the loss and %v", name, got, k.Scores)
				}
				for score, want := range k.Scores {
					expect.Near(t, name+": "+score, []float64{got[score]}, []float64{want}, 1e-12)
				}
			}
		}
	})
}

func TestWhatThePredictionsDoNotDefineIsNaN(t *testing.T) {
	for _, m := range every() {
		if v := m.New().Value(); !math.IsNaN(v) {
			t.Errorf("%s of nothing is %v", m.Name, v)
		}
	}
	for _, rows := range [][][2]float64{{{1, 1}, {2, 1}}, {{math.NaN(), 0}, {1, 1}}} {
		auc := metric.AUC().New()
		for _, row := range rows {
			expect.Must(0, auc.Add(row[:1], row[1:]))
		}
		if v := auc.Value(); !math.IsNaN(v) {
			t.Errorf("the AUC of %v is %v", rows, v)
		}
	}
}

func TestPredictionsOfNoClassifierAreRefused(t *testing.T) {
	for _, m := range every() {
		for _, bad := range [][2][]float64{
			{nil, nil}, {nil, {0}}, {{1}, {7}}, {{1, 2}, {2}}, {{1, 2}, {0.5}}, {{1, 2, 3}, {0, 1}},
			{{1, 2}, {math.NaN()}},
		} {
			expect.ErrorIs(t, m.New().Add(bad[0], bad[1]), eager.ErrValue)
		}
	}
	expect.Error(t, metric.F1(metric.Binary).New().Add([]float64{1, 2, 3}, []float64{0}), "such as Macro")
	expect.Error(t, metric.TopK(0).New().Add([]float64{1, 2}, []float64{0}), "positive k")
}
