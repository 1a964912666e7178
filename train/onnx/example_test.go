package onnx_test

import (
	"bytes"
	"fmt"
	"log"
	"testing/fstest"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx"
)

// A model is exported with one row, and the graph then runs on two.
func Example() {
	model := &nn.Linear{Weight: nn.NewParameter("weight", eager.FromSlice([]float32{1, 10}, 1, 2))}
	var file bytes.Buffer
	names := onnx.ExportOptions{Inputs: []string{"x"}, Outputs: []string{"y"}}
	if err := onnx.ExportModel(&file, model, names, eager.FromSlice([]float32{0, 0}, 1, 2)); err != nil {
		log.Fatal(err)
	}
	graph, err := onnx.LoadFS(fstest.MapFS{"model.onnx": {Data: file.Bytes()}}, "model.onnx")
	if err != nil {
		log.Fatal(err)
	}
	x := eager.FromSlice([]float32{1, 2, 3, 4}, 2, 2)
	out, err := graph.Run(eager.NewContext(), map[string]*eager.Tensor{"x": x})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(eager.ToSlice[float32](out["y"]))
	// Output: [21 43] <nil>
}
