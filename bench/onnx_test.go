package bench

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/pdev/pdev/bench/internal/everyday"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx"
)

// BenchmarkONNX times the files of peers/export_onnx.py against their twins in Go, in alternating pairs:
// inference on one row, and a step on 16. Only the Go step computes BatchNorm's statistics and dropout.
//
//	mkdir /tmp/exported && bench/peers/run python onnx bench/peers/export_onnx.py /tmp/exported
//	PDEV_ONNX_MODELS=/tmp/exported go test ./bench -run NONE -bench ONNX -benchtime 51x
func BenchmarkONNX(b *testing.B) {
	folder := os.Getenv("PDEV_ONNX_MODELS")
	if folder == "" {
		b.Skip("PDEV_ONNX_MODELS does not name a folder that peers/export_onnx.py wrote")
	}
	dev := expect.Must(parallel.New(parallel.Config{}))
	defer dev.Close()
	for _, w := range served(everyday.Workloads()) {
		for _, exporter := range []string{"dynamo", "script"} {
			load := func() *onnx.Model {
				return expect.Must(onnx.Load(filepath.Join(folder, w.Name+"-"+exporter+".onnx")))
			}
			b.Run("infer/"+w.Name+"/"+exporter, func(b *testing.B) {
				graph, twin, row, c := load(), w.New(nn.NewInitializer(0)), w.Rows(newRandom(), 1), dev.Context()
				answer := eager.NewFunction(w.Name,
					func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
						return []*eager.Tensor{twin.Logits(nn.Evaluation(c), in)}, nil
					})
				inputs := map[string]*eager.Tensor{graph.Inputs()[0].Name: asInPyTorch(row[0])}
				alternate(b,
					func() { expect.Must(graph.Run(c, inputs)) },
					func() { expect.Must(c.Call(answer, row[0])) })
			})
			b.Run("train/"+w.Name+"/"+exporter, func(b *testing.B) {
				twin, rows := w.New(nn.NewInitializer(0)), w.Rows(newRandom(), w.Batch)
				ours, x := expect.Must(train.New(dev, twin, w.Config(twin))), asInPyTorch(rows[0])
				theirs := expect.Must(train.New(dev, load(), train.Config{Optimizer: w.Optimizer}))
				alternate(b,
					func() { expect.Must(theirs.Step(x, rows[1])) },
					func() { expect.Must(ours.Step(rows...)) })
			})
		}
	}
}

// asInPyTorch makes images NCHW, and tokens int64.
func asInPyTorch(x *eager.Tensor) *eager.Tensor {
	if x.Rank() == 4 {
		return eager.NewContext().Transpose(x, 0, 3, 1, 2)
	}
	return eager.NewContext().Cast(x, eager.Int64)
}

// alternate reports the graph's speed divided by the twin's. That is a median over pairs of windows, since
// a busy machine slows both windows of a pair alike.
func alternate(b *testing.B, graph, twin func()) {
	window := func(call func()) float64 {
		start, calls := time.Now(), 0.0
		for ; time.Since(start) < 50*time.Millisecond; calls++ {
			call()
		}
		return time.Since(start).Seconds() / calls
	}
	for range 2 {
		graph()
		twin()
	}
	var ratios, seconds []float64
	for b.Loop() {
		took := window(graph)
		ratios, seconds = append(ratios, window(twin)/took), append(seconds, took)
	}
	median := func(list []float64) float64 { return slices.Sorted(slices.Values(list))[len(list)/2] }
	b.ReportMetric(1e9*median(seconds), "ns/op")
	b.ReportMetric(median(ratios), "x-twin")
}
