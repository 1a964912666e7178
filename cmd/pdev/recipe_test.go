package main

import (
	"path/filepath"
	"testing"

	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/recipe"
)

func TestAGoProgramGetsTheCommandsBits(t *testing.T) {
	table, folder := fruit(t, 60), photos(t, "grass", "sky")
	graph := filepath.Join(t.TempDir(), "graph.onnx")
	succeed(t, "train", "--hidden", "4", "--steps", "1", "--out", graph)
	for name, c := range map[string]struct {
		flags  []string
		config recipe.Config
	}{
		"table.safetensors": {[]string{"--data", table}, recipe.Config{Data: []string{table}}},
		"images.safetensors": {[]string{"--data", folder, "--steps", "2"},
			recipe.Config{Data: []string{folder}, Steps: 2}},
		"tuned.onnx": {[]string{"--model", graph}, recipe.Config{Model: graph}},
	} {
		want := filepath.Join(t.TempDir(), name)
		succeed(t, with([]string{"train", "--out", want}, c.flags...)...)
		c.config.Out = filepath.Join(t.TempDir(), name)
		expect.Must(recipe.Train(t.Context(), c.config))
		expectSameFile(t, c.config.Out, want)
	}
}
