//go:build linux && !nompi

package main

import (
	"path/filepath"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/internal/testing/mpitest"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx"
)

func TestTasksTuneAGraphAsOneProcessDoes(t *testing.T) {
	t.Parallel()
	args, dir := with(graphRun(t), "--devices", "1"), t.TempDir()
	state, alone, together := filepath.Join(dir, "state"), filepath.Join(dir, "alone.onnx"),
		filepath.Join(dir, "together.onnx")
	reference := succeed(t, with(args, "--steps", "8", "--out", alone)...)
	succeed(t, with(args, "--steps", "2", "--checkpoint", state)...)
	expectLosses(t, launch(t, mpitest.MPICH,
		job(3, ":", with(args, "--steps", "8", "--checkpoint", state, "--out", together)...)), reference, 6)
	expect.Near(t, "the weight", storedValues(t, together, "fc.weight"), storedValues(t, alone, "fc.weight"), 1e-5)
}

// Only the first task reads --init, which here has another head and other statistics than the graph.
func TestTasksGetTheHeadAndTheBuffersOfInit(t *testing.T) {
	t.Parallel()
	graph, c := exports+"shortcut-plain.onnx", eager.NewContext()
	state := expect.Must(expect.Must(expect.Must(onnx.Load(graph)).WithHead(nn.NewInitializer(1), 3)).StateDict())
	for _, v := range state {
		expect.Must(0, c.Assign(v, c.Scale(c.Read(v), 1.5)))
	}
	weights := filepath.Join(t.TempDir(), "init.safetensors")
	expect.Must(0, checkpoint.SaveModel(checkpoint.Path(weights), state, checkpoint.About{}))
	args := []string{"train", "--json", "--devices", "1", "--model", graph, "--init", weights, "--steps", "3",
		"--data", swatches(t, map[string]int{"a": 0, "b": 1, "c": 2}), "--normalize", "none"}
	expectLosses(t, launch(t, mpitest.MPICH, job(2, ":", args...)), succeed(t, args...), 3)
}
