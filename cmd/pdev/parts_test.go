package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pdev/pdev/internal/testing/expect"
)

// partsOf returns a folder with these names and contents.
func partsOf(t *testing.T, files map[string]string) string {
	folder := t.TempDir()
	for name, content := range files {
		expect.Must(0, os.MkdirAll(filepath.Dir(filepath.Join(folder, name)), 0o777))
		expect.Must(0, os.WriteFile(filepath.Join(folder, name), []byte(content), 0o666))
	}
	return folder
}

// classParts has a part for each class.
func classParts(t *testing.T) string {
	files := map[string]string{"_SUCCESS": ""}
	for class := range 3 {
		rows := "a,b\n"
		for i := range 12 {
			rows += fmt.Sprintf("%d.5,%d\n", class+i%2, i*i%7)
		}
		files[fmt.Sprintf("y=%d/part-0.csv", class)] = rows
	}
	return partsOf(t, files)
}

func TestAPartThatChangedSinceTheCheckpointIsNamed(t *testing.T) {
	t.Parallel()
	folder := classParts(t)
	args := []string{"train", "--hidden", "4", "--checkpoint", filepath.Join(t.TempDir(), "state"), "--data"}
	succeed(t, with(args, folder, "--steps", "2")...)
	moved := filepath.Join(t.TempDir(), "moved")
	expect.Must(0, os.Rename(folder, moved))
	succeed(t, with(args, filepath.Join(moved, "*", "*.csv"), "--steps", "3")...)

	part := filepath.Join(moved, "y=1", "part-0.csv")
	expect.Must(0, os.WriteFile(part, append(readFile(t, part), "1,2\n"...), 0o666))
	expectWords(t, pdev(t, with(args, moved, "--steps", "4")...).stderr, `"y=1/part-0.csv" has changed`)
}

func TestTextsInPartsAreThoseOfOneFile(t *testing.T) {
	t.Parallel()
	const model = "bert-classifier"
	c := computedFor(t, model)
	whole := c.reviews(t, 2, "no", "yes", "maybe")
	lines := strings.SplitAfter(string(readFile(t, whole)), "\n")
	folder := partsOf(t, map[string]string{
		"data/train-0.csv": strings.Join(lines[:5], ""), "data/train-1.csv": lines[0] + strings.Join(lines[5:], ""),
		"data/test-0.csv": strings.Join(lines[:4], ""),
	})
	args := []string{"train", "--json", "--model", tinyModels + model, "--steps", "2", "--batch", "4", "--data"}
	expectLosses(t, succeed(t, with(args, folder)...),
		succeed(t, with(args, whole, "--test", filepath.Join(folder, "data/test-0.csv"))...), 2)

	embed := []string{"embed", tinyModels + "bert-embedder", "--text", "review", "--data"}
	if succeed(t, with(embed, filepath.Join(folder, "data/train-*"))...) != succeed(t, with(embed, whole)...) {
		t.Error("the parts' vectors differ")
	}
}
