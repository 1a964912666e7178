package main

import (
	"fmt"
	"path/filepath"

	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/train/checkpoint"
)

// onnxFiles lists a model's file and those of its external data.
func onnxFiles(flag, path string) []flagPath {
	files := []flagPath{{flag, path}}
	if file, err := onnxfile.Open(path); err == nil { // loading reports one that cannot be opened
		defer file.Close()
		for _, name := range file.External {
			files = append(files, flagPath{flag, filepath.Join(filepath.Dir(path), name)})
		}
	}
	return files
}

// checkOutput reports, before any work is done, an --out that cannot be written or is one of the inputs.
func checkOutput(path string, inputs []flagPath) error {
	for _, input := range inputs {
		if input.path != "" && sameFile(path, input.path) {
			return usagef("--out %s would overwrite the file of %s: choose another name", path, input.flag)
		}
	}
	if err := checkpoint.Check(checkpoint.Path(path)); err != nil {
		return fmt.Errorf("--out: %w; name a file in a folder that exists and that you may write to", err)
	}
	return nil
}
