package train_test

import (
	"errors"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/metric"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

// score evaluates the identity on some fields, two rows at a time.
func score(t *testing.T, cfg train.Config, fields ...*eager.Tensor) (*train.Metrics, error) {
	return expect.Must(train.New(newDevice(t, 3), identity, cfg)).Evaluate(t.Context(),
		expect.Must(data.FromTensors(fields...)), 2)
}

// counted is a metric that says how many predictions it was given.
var counted = metric.Metric{Name: "count", New: func() metric.Tally { return new(counter) }}

type counter float64

func (c *counter) Add(_, _ []float64) error { *c++; return nil }
func (c *counter) Value() float64           { return float64(*c) }

func TestR2IsTheMeanOverTheOutputs(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		targets := eager.FromSlice([]float32{1, 101, 2, 103, 3, 102}, 3, 2)
		m := expect.Must(score(t, train.Config{Eager: eagerly},
			eager.FromSlice(slices.Repeat([]float32{2, 102}, 3), 3, 2), targets))
		expect.Near(t, "errors", []float64{m.R2, m.MAE, m.RMSE}, []float64{0, 4.0 / 6, math.Sqrt(4.0 / 6)}, 1e-12)
		constant := eager.FromSlice([]float32{5, 5, 5})
		expect.Near(t, "R² of a constant", []float64{expect.Must(score(t, train.Config{Eager: eagerly},
			constant, constant)).All()["r2"]}, []float64{1}, 0)
	})
}

func TestBinaryCrossEntropyHasAClassifiersMetrics(t *testing.T) {
	wrapped := func(p *nn.Pass, output, target *eager.Tensor) *eager.Tensor {
		return p.Scale(nn.BinaryCrossEntropy(p, p.Squeeze(output, 1), target), 2)
	}
	logits := []float32{9, -9, 9, 9, -9}
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		for _, m := range []*train.Metrics{
			expect.Must(score(t, train.Config{Eager: eagerly, Loss: nn.BinaryCrossEntropy},
				eager.FromSlice(logits), eager.FromSlice([]float32{1, 0, 1, 1, 0}))),
			expect.Must(score(t, train.Config{Eager: eagerly, Loss: wrapped},
				eager.FromSlice(logits, 5, 1), eager.FromSlice([]int32{1, 0, 1, 1, 0}))),
		} {
			if want := (train.Metrics{Examples: 5, Loss: m.Loss, Classes: 2, Accuracy: 1,
				Confusion: [][]int{{2, 0}, {0, 3}}}); !reflect.DeepEqual(*m, want) {
				t.Errorf("got %+v, want %+v", *m, want)
			}
		}
	})
}

func TestAnIgnoredLabelIsInNeitherTheLossNorTheMetrics(t *testing.T) {
	// Rows 0 and 4 count: one is right, and one is wrong.
	logits, labels := eager.FromSlice([]float64{0, 1, 5, 0, 5, 0, 5, 0, 2, 0}, 5,
		2), eager.FromSlice([]int32{1, 0, 0, 0, 1})
	want := []float64{(math.Log1p(math.Exp(-1)) + math.Log1p(math.Exp(2))) / 2, 0.5, 2}
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		verify := func(cfg train.Config, fields ...*eager.Tensor) {
			cfg.Eager, cfg.Metrics = eagerly, []metric.Metric{counted}
			m := expect.Must(score(t, cfg, fields...))
			expect.Near(t, "loss, accuracy and count", []float64{m.Loss, m.Accuracy, m.Scores["count"]}, want, 1e-12)

			unused := nn.NewParameter("w", eager.Scalar(1.0))
			cfg.Accumulate, cfg.Forward = 3, func(p *nn.Pass, in []*eager.Tensor) *eager.Tensor {
				return p.Mul(in[0], unused.Value(p))
			}
			loss := expect.Must(expect.Must(train.New(newDevice(t, 2), unused, cfg)).Step(fields...))
			expect.Near(t, "a step's loss", []float64{loss}, want[:1], 1e-12)
		}
		verify(train.Config{Loss: nn.CrossEntropyWith(nn.CrossEntropyOptions{Ignore: []int{0}})}, logits, labels)
		verify(train.Config{Loss: nn.CrossEntropy, IgnoreLabels: []int{0}}, logits, labels)
		verify(train.Config{Loss: nn.CrossEntropyWith(nn.CrossEntropyOptions{Weights: []float64{3, 2}}),
			IgnoreLabels: []int{0}}, logits, labels)
		verify(train.Config{ClassWeights: []float64{3, 2}, IgnoreLabels: []int{0}}, logits, labels)
		verify(train.Config{Loss: nn.BinaryCrossEntropy, IgnoreLabels: []int{-1}},
			eager.FromSlice([]float64{1, 5, 5, 5, -2}), eager.FromSlice([]float64{1, -1, -1, -1, 1}))

		_, err := score(t, train.Config{Eager: eagerly, Loss: nn.Huber(1), IgnoreLabels: []int{0}}, logits, logits)
		expect.Error(t, err, "IgnoreLabels", "WeightedMean")
	})
}

func TestAValueOfWeightZeroDoesNotCount(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		weighted := func(p *nn.Pass, f []*eager.Tensor) *eager.Tensor { return p.WeightedMean(f[0], f[1]) }
		m := expect.Must(score(t, train.Config{Eager: eagerly, Objective: weighted},
			eager.FromSlice([]float64{1, 2, math.NaN(), math.Inf(1)}), eager.FromSlice([]float64{1, 1, 0, 0})))
		expect.Near(t, "the mean", []float64{m.Loss}, []float64{1.5}, 1e-12)

		// The last class is masked out, and has no weight: the rest are equally likely.
		loss := nn.CrossEntropyWith(nn.CrossEntropyOptions{Weights: []float64{1, 1, 0}, Smoothing: 0.3})
		m = expect.Must(score(t, train.Config{Eager: eagerly, Loss: loss},
			eager.FromSlice([]float64{0, 0, math.Inf(-1), 0, 0, math.Inf(-1)}, 2, 3), eager.FromSlice([]int32{0, 2})))
		expect.Near(t, "the cross-entropy", []float64{m.Loss}, []float64{(0.7 + 4*0.1) * math.Ln2}, 1e-12)
	})
}

func TestMetricsScoreWhatAnObjectiveReports(t *testing.T) {
	scores, labels := eager.FromSlice([]float64{0.1, 0.4, 0.35, 0.8}), eager.FromSlice([]float64{0, 0, 1, 1})
	total := metric.Mean("sum", func(output, target []float64) float64 { return output[0] + target[0] })
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		cfg := train.Config{Eager: eagerly, Metrics: []metric.Metric{metric.AUC(), total}}
		for _, objective := range []func(p *nn.Pass, f []*eager.Tensor) *eager.Tensor{
			func(p *nn.Pass, f []*eager.Tensor) *eager.Tensor { return nn.BinaryCrossEntropy(p, f[1], f[0]) },
			func(p *nn.Pass, f []*eager.Tensor) *eager.Tensor {
				p.Report(nn.Prediction{Output: f[1], Target: f[0], Binary: true})
				return nn.MeanSquaredError(p, f[0], f[0])
			},
		} {
			cfg.Objective = objective
			m := expect.Must(score(t, cfg, labels, scores))
			expect.Near(t, "scores", []float64{m.Scores["auc"], m.Scores["sum"], m.Accuracy},
				[]float64{0.75, 3.65 / 4, 0.5}, 1e-12)
		}
		cfg.Objective = func(p *nn.Pass, f []*eager.Tensor) *eager.Tensor { return parallel.Mean(p.Context, f[0]) }
		_, err := score(t, cfg, labels, scores)
		expect.Error(t, err, "Pass.Report")
	})
}

func TestEachTokenIsAPrediction(t *testing.T) {
	logits := eager.FromSlice([]float32{3, 2, 1, 3, 2, 1, 3, 2, 1, 3, 2, 1, 3, 2, 1, 1, 2, 3}, 3, 2, 3)
	m := expect.Must(score(t, train.Config{Metrics: []metric.Metric{metric.TopK(2)}, IgnoreLabels: []int{-100}},
		logits, eager.FromSlice([]int32{0, 1, 2, -100, 2, 2}, 3, 2)))
	expect.Near(t, "accuracy and top 2", []float64{m.Accuracy, m.Scores["top2"]}, []float64{0.4, 0.6}, 1e-12)
}

// scripted is a metric whose value for each epoch is given.
func scripted(epoch *int, lower bool, values ...float64) metric.Metric {
	m := metric.Mean("scripted", func(_, _ []float64) float64 { return values[min(*epoch, len(values)-1)] })
	m.LowerIsBetter = lower
	return m
}

func TestARunStopsAndLowersItsRateOnAnyMetric(t *testing.T) {
	for lower, sign := range map[bool]float64{false: 1, true: -1} {
		var epoch int
		values := []float64{math.NaN(), 1, 2, 2.25, 1, 3, 1, 2, 3, 2.5, 3.25, 9}
		for i := range values {
			values[i] *= sign
		}
		model, rates := classifier(1), make([]float64, len(values))
		var best []float64
		cfg := train.Config{Optimizer: optim.SGD{Rate: 1}, Metrics: []metric.Metric{scripted(&epoch, lower, values...)}}
		run := train.FitConfig{
			Epochs: 20, Validation: blobs(1, 2), Monitor: "scripted", MinDelta: 0.5, Patience: 5,
			LowerAfter: 2, LowerBy: 0.5, Checkpoint: new(memoryStore),
			OnEpoch: func(e train.EpochEvent) error {
				if e.Epoch == 6 {
					best = weights(model)
				}
				return nil
			},
		}
		var result train.Result
		// The run is killed, and resumed, in each epoch after the first.
		for err := errKilled; errors.Is(err, errKilled); {
			first := true
			run.OnStep = func(e train.StepEvent) error {
				if epoch = e.Epoch - 1; !first {
					return errKilled
				}
				rates[epoch], first = e.Rate, false
				return nil
			}
			if _, result, err = fit(t, nil, model, cfg, blobs(8, 1), run); !errors.Is(err, errKilled) {
				check(t, err)
			}
		}
		if !result.StoppedEarly || result.BestEpoch != 6 || result.Epochs != 11 {
			t.Errorf("got %+v, want the best epoch 6 of 11", result)
		}
		expect.Near(t, "rates", rates[:11], []float64{1, 1, 1, 1, 1, 0.5, 0.5, 0.5, 0.25, 0.25, 0.125}, 0)
		expect.Near(t, "weights", weights(model), best, 0)
	}
}

func TestBadMetricsAreErrors(t *testing.T) {
	held := blobs(3, 2)
	for want, c := range map[string]struct {
		metrics []metric.Metric
		run     train.FitConfig
	}{
		"needs a Name":                {[]metric.Metric{{}}, train.FitConfig{}},
		`two metrics are named "auc"`: {[]metric.Metric{metric.AUC(), metric.AUC()}, train.FitConfig{}},
		`the metric "f1"`:             {[]metric.Metric{metric.F1(metric.Binary)}, train.FitConfig{Test: held}},
		`not "auc"`:                   {nil, train.FitConfig{Validation: held, Patience: 1, Monitor: "auc"}},
		"does not apply":              {nil, train.FitConfig{Validation: held, Patience: 1, Monitor: "r2"}},
		"needs Patience":              {nil, train.FitConfig{Validation: held, Monitor: "accuracy"}},
		"LowerAfter needs Validation": {nil, train.FitConfig{LowerAfter: 1}},
		"LowerBy":                     {nil, train.FitConfig{Validation: held, LowerAfter: 1, LowerBy: 2}},
	} {
		_, _, err := fit(t, nil, classifier(1), train.Config{Metrics: c.metrics}, blobs(4, 1), c.run)
		expect.Error(t, err, want)
	}
}

func TestBalancedWeights(t *testing.T) {
	labels := slices.Concat(slices.Repeat([]int32{0}, 450), slices.Repeat([]int32{2}, 150), []int32{-100})
	got := expect.Must(data.BalancedWeights(t.Context(), expect.Must(data.FromTensors(eager.FromSlice(labels))), 3))
	expect.Near(t, "weights", got, []float64{600.0 / (2 * 450), 1, 600.0 / (2 * 150)}, 0)
}
