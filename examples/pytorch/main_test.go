package main

import (
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/nn"
)

func weights(t *testing.T, path string) map[string][]float32 {
	t.Helper()
	model := newNet()
	file, err := checkpoint.Open(checkpoint.Path(path))
	if err != nil {
		t.Fatal(err)
	}
	if err := file.LoadModel(model); err != nil {
		t.Fatal(err)
	}
	state, err := nn.StateDict(model)
	if err != nil {
		t.Fatal(err)
	}
	values := map[string][]float32{}
	for name, v := range state {
		if values[name], err = eager.ToSlice[float32](eager.NewContext().Read(v)); err != nil {
			t.Fatal(err)
		}
	}
	return values
}

// PyTorch wrote the files in testdata, each with exchange.py's action of that name.
func TestTheStepIsPyTorchs(t *testing.T) {
	out := filepath.Join(t.TempDir(), "after.safetensors")
	if err := exchange("testdata/export.safetensors", out); err != nil {
		t.Fatal(err)
	}
	near := func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-5 }
	before, got, want := weights(t, "testdata/export.safetensors"), weights(t, out), weights(t,
		"testdata/stepped.safetensors")
	if len(want) != 6 {
		t.Fatalf("the model has %d tensors, want 6", len(want))
	}
	for name := range want {
		if !slices.EqualFunc(got[name], want[name], near) || slices.EqualFunc(got[name], before[name], near) {
			t.Errorf("%s went from %v to %v; want %v", name, before[name], got[name], want[name])
		}
	}
}
