//go:build linux && !nompi

package main

import (
	"path/filepath"
	"testing"

	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/internal/testing/mpitest"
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
