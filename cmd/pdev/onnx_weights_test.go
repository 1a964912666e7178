package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/onnx"
)

func TestAGraphsAdaptersResumeAndAreMerged(t *testing.T) {
	t.Parallel()
	args, dir := with(graphRun(t), "--lora", "2", "--weights", "int8", "--log-level", "error"), t.TempDir()
	state, whole, resumed := filepath.Join(dir, "state"), filepath.Join(dir, "a.onnx"), filepath.Join(dir, "b.onnx")
	succeed(t, with(args, "--steps", "8", "--out", whole)...)
	succeed(t, with(args, "--steps", "3", "--checkpoint", state)...)
	expectRefusal(t, pdev(t, with(args, "--lora", "3", "--steps", "8", "--checkpoint", state)...), 1, "cannot resume")
	succeed(t, with(args, "--steps", "8", "--checkpoint", state, "--out", resumed)...)
	expectSameFile(t, resumed, whole)
	// The class is 1 where the input is positive, and both weights began as zeros.
	if w := storedValues(t, whole, "fc.weight"); !(w[1] > w[0]) || len(expect.Must(onnx.Load(whole)).Parameters) != 2 {
		t.Errorf("the merged weights are %v", w)
	}
	expect.Near(t, "the frozen bias", storedValues(t, whole, "fc.bias"), []float64{0, 0}, 0)
	expectWords(t, succeed(t, "eval", whole, "--data", signs(t), "--weights", "int4"), "66.67")
	expectRefusal(t, pdev(t, with(graphRun(t), "--weights", "int8")...), 2, "add --lora")
}

func TestAQuantizedGraphIsRunAndNotTrained(t *testing.T) {
	t.Parallel()
	const folder = "../../train/onnx/testdata/quantized/exact/"
	out := filepath.Join(t.TempDir(), "out.npz")
	succeed(t, "run", folder+"model.onnx", "--inputs", folder+"inputs.npz", "--out", out)
	for _, dtype := range []string{"'|i1'", "'<i2'", "'<u2'"} {
		if !strings.Contains(string(readFile(t, out)), dtype) {
			t.Errorf("no output is written as %s", dtype)
		}
	}
	expectRefusal(t, pdev(t, "train", "--model", folder+"model.onnx", "--data", signs(t)), 1, "quantize the result")
}
