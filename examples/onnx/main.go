// Onnx takes a CNN that PyTorch trained on five digits, gives it a head for all ten, fine-tunes
// it on every core, and serves the tuned file over HTTP. pretrain.py wrote the first file.
//
//	go run ./examples/onnx &
//	curl -d "[$(yes 0 | head -64 | paste -sd,)]" localhost:8080/logits
package main

import (
	"bytes"
	"context"
	"embed"
	"encoding/json"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx"
)

//go:embed pretrained.onnx
var files embed.FS

func main() {
	dev := must(parallel.New(parallel.Config{}))
	defer dev.Close()
	log.Printf("test accuracy %.3f; wrote tuned.onnx", fineTune(dev, "tuned.onnx"))

	http.Handle("POST /logits", logits(dev, must(onnx.Load("tuned.onnx"))))
	server := http.Server{Addr: "localhost:8080", ReadTimeout: 10 * time.Second}
	log.Print(server.ListenAndServe())
}

func fineTune(dev *parallel.Device, path string) (accuracy float64) {
	// pdev inspect --nodes lists the values. This is the one that the old head takes.
	body := must(must(onnx.LoadFS(files, "pretrained.onnx")).Cut("view"))
	body.Parameters["body.0.weight"].Frozen = true
	model := nn.Sequential{body, nn.NewLinear(nn.NewInitializer(1), body.Outputs()[0].Shape[1], 10)}

	digits := must(data.Digits())
	trainer := must(train.New(dev, model, train.Config{}))
	result := must(trainer.Fit(context.Background(), digits.Train,
		train.FitConfig{Epochs: 10, Batch: 32, Test: digits.Test}))

	var file bytes.Buffer
	names := onnx.ExportOptions{Inputs: []string{"image"}, Outputs: []string{"logits"}}
	must(0, onnx.ExportModel(&file, model, names, eager.FromSlice(make([]float32, 64), 1, 8, 8)))
	must(0, os.WriteFile(path, file.Bytes(), 0o644))
	return result.Test.Accuracy
}

// logits answers a JSON array of an image's 64 pixels. Requests share the model, and each has its own context.
func logits(dev *parallel.Device, model *onnx.Model) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var pixels, result []float32
		var out map[string]*eager.Tensor
		err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<16)).Decode(&pixels)
		if err == nil {
			c := dev.Context(eager.WithCancel(r.Context()))
			out, err = model.Run(c, map[string]*eager.Tensor{"image": eager.FromSlice(pixels, 1, 8, 8)})
		}
		if err == nil {
			result, err = eager.ToSlice[float32](out["logits"])
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(result) // it fails only if the client has left
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
