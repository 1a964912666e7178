package train_test

import (
	"errors"
	"math"
	"reflect"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
)

// identity makes the inputs the outputs, so that a test knows what the metrics must be.
var identity = nn.Sequential{nn.Dropout{Rate: 0.9}}

func TestEveryRowCountsOnce(t *testing.T) {
	const rows = 10_001
	logits, labels := make([]float32, 3*rows), make([]int32, rows)
	confusion, loss := [][]int{{0, 0, 0}, {0, 0, 0}, {0, 0, 0}}, 0.0
	for i := range rows {
		label, predicted := i%3, i%7%3
		labels[i], logits[3*i+predicted] = int32(label), 2
		confusion[label][predicted]++
		loss += (math.Log(math.Exp(2)+2) - float64(logits[3*i+label])) / rows
	}
	d := expect.Must(data.FromTensors(eager.FromSlice(logits, rows, 3), eager.FromSlice(labels)))
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		m, err := expect.Must(train.New(newDevice(t, 3), identity,
			train.Config{Eager: eagerly})).Evaluate(t.Context(), d, 1000)
		check(t, err)
		if m.Examples != rows || m.Classes != 3 || !reflect.DeepEqual(m.Confusion, confusion) {
			t.Errorf("got %+v, want the confusion %v", m, confusion)
		}
		expect.Near(t, "accuracy", []float64{m.Accuracy}, []float64{
			float64(confusion[0][0]+confusion[1][1]+confusion[2][2]) / rows,
		}, 0)
		expect.Near(t, "loss", []float64{m.Loss}, []float64{loss}, 1e-6)
	})
}

func TestIgnoredLabelsCountInNoMetric(t *testing.T) {
	// The batches count 2, 0 and 1 labels, so a mean of their means would differ.
	logits := eager.FromSlice([]float32{0, 1, 0, 0, 2, 0, 5, 0, 0, 5, 0, 0, 0, 0, 3}, 5, 3)
	d := expect.Must(data.FromTensors(logits, eager.FromSlice([]int64{1, 1, 0, -100, 1})))
	want := (math.Log(math.E+2) - 1 + math.Log(math.Exp(2)+2) - 2 + math.Log(math.Exp(3)+2)) / 3
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		trainer := expect.Must(train.New(newDevice(t, 2), identity,
			train.Config{Eager: eagerly, IgnoreLabels: []int{0, -100}}))
		m, err := trainer.Evaluate(t.Context(), d, 2)
		check(t, err)
		expect.Near(t, "loss and accuracy", []float64{m.Loss, m.Accuracy}, []float64{want, 2.0 / 3}, 1e-6)
	})
}

func TestRegressionMetrics(t *testing.T) {
	d := expect.Must(data.FromTensors(eager.FromSlice([]float32{1, 2, 3, 8}, 4, 1),
		eager.FromSlice([]float32{2, 2, 4, 4}, 4, 1)))
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		m, err := expect.Must(train.New(newDevice(t, 2), identity,
			train.Config{Eager: eagerly})).Evaluate(t.Context(), d, 3)
		check(t, err)
		expect.Near(t, "metrics", []float64{m.Loss, m.MAE, m.RMSE, m.R2, float64(m.Classes)},
			[]float64{4.5, 1.5, math.Sqrt(4.5), 1 - 18.0/4, 0}, 1e-6)
	})
}

func TestPredictGivesEveryRowInOrder(t *testing.T) {
	x, y := blobTensors(11, 1)
	model := stateful(1)
	c := eager.NewContext()
	want := expect.Must(eager.ToSlice[float64](c.Cast(model.Forward(nn.Evaluation(c), x), eager.Float64)))
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		trainer := expect.Must(train.New(newDevice(t, 3), model, train.Config{Eager: eagerly}))
		for _, d := range []data.Dataset{expect.Must(data.FromTensors(x)), expect.Must(data.FromTensors(x, y))} {
			got := make([]float64, len(want))
			check(t, trainer.Predict(t.Context(), d, 5, func(first int, outputs *eager.Tensor) error {
				copy(got[3*first:], expect.Must(eager.ToSlice[float64](c.Cast(outputs, eager.Float64))))
				return nil
			}))
			expect.Near(t, "outputs", got, want, 1e-6)
		}
		closed := errors.New("the pipe is closed")
		if err := trainer.Predict(t.Context(), blobs(3, 1), 0,
			func(int, *eager.Tensor) error { return closed }); !errors.Is(err, closed) {
			t.Errorf("got %v, want the callback's error", err)
		}
	})
}
