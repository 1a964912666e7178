package models_test

import (
	"context"
	"encoding/json"
	"errors"
	"image"
	"math"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/nn"
)

// linear saves and opens a model with no hidden layer and no bias, whose results follow
// from its weights by hand.
func linear(t *testing.T, e *data.Encoding, weights ...float32) *models.Predictor {
	t.Helper()
	d := models.Description{Kind: models.MLP, Input: e.Shape, Outputs: e.Outputs, Hidden: []int{}}
	model := nn.Sequential{&nn.Linear{
		Weight: nn.NewParameter("weight", eager.FromSlice(weights, e.Outputs, len(weights)/e.Outputs)),
		Bias:   nn.NewParameter("bias", eager.FromSlice(make([]float32, e.Outputs), e.Outputs)),
	}}
	path := filepath.Join(t.TempDir(), "m")
	if err := checkpoint.SaveModel(checkpoint.Path(path), model,
		checkpoint.About{Description: d.JSON(), Encoding: e}); err != nil {
		t.Fatal(err)
	}
	p, err := models.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// prices gives 100 + 10 * ((area-50)/2 + 1 for a flat, or 3 for a house).
func prices(t *testing.T) *models.Predictor {
	e := new(data.Encoding)
	expect.Must(0, json.Unmarshal([]byte(`{"version": 1, "task": "regression", "shape": [3], "outputs": 1, "table": {
		"inputs": [{"name": "Floor area", "mean": 50, "scale": 2}, {"name": "kind", "values": ["flat", "house"]}],
		"label": {"name": "price", "mean": 100, "scale": 10}, "seed": "0"}}`), e))
	return linear(t, e, 1, 1, 3)
}

func TestEveryRowGetsItsOwnResultFromAnyGoroutine(t *testing.T) {
	p := prices(t)
	rows := []data.Row{
		{"Floor area": 52, "kind": "flat", "other": []int{1}},
		{"floor_area": 50.125, "KIND": " House "},
		{"Floor area": nil, "kind": nil},
		{"Floor area": json.Number("48"), "kind": "Total"},
		{"Floor area": new(float32(54)), "kind": (*string)(nil)},
	}
	want := []float64{120, 130.625, 110, 90, 130}
	var group sync.WaitGroup
	for i := range 40 {
		group.Go(func() {
			from := i % len(rows)
			got, err := p.Predict(t.Context(), rows[from:]...)
			if err != nil || len(got) != len(rows)-from {
				t.Errorf("got %v, %v", got, err)
			}
			for j, result := range got {
				if result.Value != want[from+j] {
					t.Errorf("%v: got %v, want %v", rows[from+j], result, want[from+j])
				}
			}
		})
	}
	group.Wait()
	if got, err := p.Predict(t.Context()); err != nil || len(got) != 0 {
		t.Errorf("no rows gave %v, %v", got, err)
	}
}

func TestBadRowsAreNamed(t *testing.T) {
	p := prices(t)
	for want, row := range map[string]data.Row{
		`row 2, column "kind": the row lacks it`:            {"Floor area": 1, "knid": "flat"},
		`row 2, column "Floor area": "big" is not a number`: {"Floor area": "big", "kind": "flat"},
		`row 2, column "kind": a []string is no cell`:       {"Floor area": 1, "kind": []string{"flat"}},
		`"+Inf" is not a finite number`:                     {"Floor area": math.Inf(1), "kind": "flat"},
		`any of "KIND", "Kind"`:                             {"Floor area": 1, "Kind": "flat", "KIND": "house"},
	} {
		got, err := p.Predict(t.Context(), data.Row{"Floor area": 1, "kind": "flat"}, row)
		if got != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, %v; want %s", got, err, want)
		}
	}
	if _, err := p.PredictArrays(t.Context(), []float32{1, 2, 3}); err == nil {
		t.Error("a model of a table took an array")
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := p.Predict(ctx, data.Row{"Floor area": 1, "kind": "flat"}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v after the request was cancelled", err)
	}
}

func TestArraysAndImagesAreScaledAsInTraining(t *testing.T) {
	e := &data.Encoding{Version: 1, Task: data.Classification, Shape: []int{1, 2}, Outputs: 2, Scaled: true}
	p := linear(t, e, 0, 0, 0, float32(math.Log(3))) // odds of 3 to 1 if the right pixel is white
	fromArray, err := p.PredictArrays(t.Context(), []float32{7, 255})
	if err != nil {
		t.Fatal(err)
	}
	fromImage, err := p.PredictImages(t.Context(),
		&image.Gray{Pix: []uint8{7, 255}, Stride: 2, Rect: image.Rect(5, 5, 7, 6)})
	if err != nil {
		t.Fatal(err)
	}
	for _, result := range append(fromArray, fromImage...) {
		if text, _ := json.Marshal(result); string(text) != `{"prediction":1,"probability":0.75}` ||
			result.Probabilities[0] != 0.25 {
			t.Errorf("got %s and %v", text, result.Probabilities)
		}
	}
	if _, err := p.PredictArrays(t.Context(), []float32{1}); err == nil {
		t.Error("a short row was taken")
	}
}

// hooked is a linear layer that calls a function in each pass.
type hooked struct {
	Layer nn.Module
	hook  func(x *eager.Tensor) error
}

func (m *hooked) Forward(p *nn.Pass, x *eager.Tensor) *eager.Tensor {
	if err := m.hook(x); err != nil {
		return eager.Fail(err)
	}
	return m.Layer.Forward(p, x)
}

func times(factor float32) nn.Module {
	return &nn.Linear{Weight: nn.NewParameter("weight", eager.FromSlice([]float32{factor}, 1, 1))}
}

func doubler(hook func(*eager.Tensor) error) (*hooked, *models.Predictor) {
	m := &hooked{times(2), hook}
	e := &data.Encoding{Version: 1, Task: data.Regression, Shape: []int{1}, Outputs: 1}
	return m, expect.Must(models.NewPredictor(m, e))
}

func TestCallsOfEverySizeShareAFewTraces(t *testing.T) {
	shapes := map[int]bool{}
	_, p := doubler(func(x *eager.Tensor) error { shapes[x.Shape()[0]] = true; return nil })
	var rows [][]float32
	for n := range 150 {
		rows = append(rows, []float32{float32(n)})
		results := expect.Must(p.PredictArrays(t.Context(), rows...))
		for i := range rows {
			if len(results) != len(rows) || results[i].Value != float64(2*i) {
				t.Fatalf("%d rows give %v", len(rows), results)
			}
		}
	}
	if len(shapes) > 7 { // the powers of two up to 64
		t.Errorf("the batches' sizes are %v", shapes)
	}
	rows[139] = nil
	_, err := p.PredictArrays(t.Context(), rows...)
	expect.Error(t, err, "row 140")
}

func TestAPredictorFollowsItsModel(t *testing.T) {
	m, p := doubler(func(*eager.Tensor) error { return nil })
	check := func(want float64) {
		t.Helper()
		if got := expect.Must(p.PredictArrays(t.Context(), []float32{1}))[0].Value; got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	check(2)
	expect.Must(0, eager.NewContext().Assign(m.Layer.(*nn.Linear).Weight.Variable, eager.FromSlice([]float32{3}, 1, 1)))
	check(3)
	m.Layer = times(5)
	check(5)
}

func TestCallsWaitTheirTurnUntilTheyAreCancelled(t *testing.T) {
	var inside atomic.Int64
	full, release := make(chan struct{}), make(chan struct{})
	cores := runtime.GOMAXPROCS(0)
	// The model reads its input, so it cannot be traced, and each call runs the hook.
	_, p := doubler(func(x *eager.Tensor) error {
		if _, err := eager.ToSlice[float32](x); err != nil {
			return err
		}
		if inside.Add(1) == int64(cores) {
			close(full)
		}
		<-release
		return nil
	})
	var group sync.WaitGroup
	for range cores + 3 {
		group.Go(func() {
			if got, err := p.PredictArrays(t.Context(), []float32{4}); err != nil || got[0].Value != 8 {
				t.Errorf("got %v, %v", got, err)
			}
		})
	}
	<-full
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := p.PredictArrays(ctx, []float32{1}); !errors.Is(err, context.DeadlineExceeded) ||
		inside.Load() != int64(cores) {
		t.Errorf("got %v, with %d calls running on %d cores", err, inside.Load(), cores)
	}
	close(release)
	group.Wait()
}

func TestAForgottenPredictorLeavesNoWorkers(t *testing.T) {
	t.Setenv("PDEV_WORKERS", "4")
	before := runtime.NumGoroutine()
	for range 5 {
		_, p := doubler(func(*eager.Tensor) error { return nil })
		expect.Must(p.PredictArrays(t.Context(), []float32{1}))
	}
	for deadline := time.Now().Add(10 * time.Second); runtime.NumGoroutine() > before; time.Sleep(time.Millisecond) {
		runtime.GC()
		if time.Now().After(deadline) {
			t.Fatalf("%d goroutines, after %d", runtime.NumGoroutine(), before)
		}
	}
}
