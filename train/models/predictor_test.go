package models_test

import (
	"context"
	"encoding/json"
	"errors"
	"image"
	"math"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/pdev/pdev/eager"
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
	if err := checkpoint.SaveModel(checkpoint.Path(path), model, checkpoint.About{Description: d.JSON(), Encoding: e}); err != nil {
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
	return linear(t, &data.Encoding{Version: 1, Task: data.Regression, Shape: []int{3}, Outputs: 1, Table: &data.TableEncoding{
		Inputs: []data.Column{{Name: "Floor area", Mean: 50, Scale: 2}, {Name: "kind", Values: []string{"flat", "house"}}},
		Label:  data.Column{Name: "price", Mean: 100, Scale: 10},
	}}, 1, 1, 3)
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
	fromImage, err := p.PredictImages(t.Context(), &image.Gray{Pix: []uint8{7, 255}, Stride: 2, Rect: image.Rect(5, 5, 7, 6)})
	if err != nil {
		t.Fatal(err)
	}
	for _, result := range append(fromArray, fromImage...) {
		if text, _ := json.Marshal(result); string(text) != `{"prediction":1,"probability":0.75}` || result.Probabilities[0] != 0.25 {
			t.Errorf("got %s and %v", text, result.Probabilities)
		}
	}
	if _, err := p.PredictArrays(t.Context(), []float32{1}); err == nil {
		t.Error("a short row was taken")
	}
}
