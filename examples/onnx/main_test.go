package main

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/onnx"
)

func TestTheTunedModelServesDigitsThatPyTorchNeverSaw(t *testing.T) {
	dev, path := must(parallel.New(parallel.Config{Devices: 2})), filepath.Join(t.TempDir(), "tuned.onnx")
	defer dev.Close()
	if accuracy := fineTune(dev, path); !(accuracy >= 0.96) {
		t.Errorf("the test accuracy is %v", accuracy)
	}
	serve := logits(dev, must(onnx.Load(path)))
	post := func(pixels []float32) *httptest.ResponseRecorder {
		answer := httptest.NewRecorder()
		serve(answer, httptest.NewRequest(http.MethodPost, "/logits", bytes.NewReader(must(json.Marshal(pixels)))))
		return answer
	}
	const row = 6 // of the training rows, which start by counting and lack every fifth: a 7
	pixels := make([]float32, 64)
	must(0, must(data.Digits()).Train.Read([]int{row},
		[]eager.Buffer{must(eager.BufferOf(pixels, 1, 8, 8)), must(eager.BufferOf([]int32{0}))}))
	var scores []float32
	if err := json.Unmarshal(post(pixels).Body.Bytes(), &scores); err != nil || len(scores) != 10 ||
		scores[7] != slices.Max(scores) {
		t.Errorf("a 7 gets %v: %v", scores, err)
	}
	if code := post(pixels[1:]).Code; code != http.StatusBadRequest {
		t.Errorf("63 pixels get the status %d", code)
	}
}
