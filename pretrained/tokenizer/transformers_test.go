//go:build transformers

package tokenizer_test

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/internal/testing/testenv"
)

func python(t *testing.T, args ...string) *exec.Cmd {
	program := os.Getenv("PDEV_PYTHON")
	if program == "" {
		testenv.Missing(t, "PDEV_PYTHON does not name a Python with transformers")
	}
	command := exec.CommandContext(t.Context(), program, append([]string{"-B"}, args...)...)
	command.Env = append(os.Environ(), "HF_HUB_OFFLINE=1", "TOKENIZERS_PARALLELISM=false")
	command.Stderr = os.Stderr
	return command
}

// compareFolders compares each tokenizer in a folder on PDEV_TEXTS generated texts, or else on the count.
func compareFolders(t *testing.T, parent, count string) {
	folders := expect.Must(filepath.Glob(filepath.Join(parent, "*")))
	args := append([]string{"testdata/results.py", cmp.Or(os.Getenv("PDEV_TEXTS"), count)}, folders...)
	command := python(t, args...)
	results := expect.Must(command.StdoutPipe())
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	compareAll(t, results)
	if err := command.Wait(); err != nil {
		t.Error(err)
	}
}

func TestPublishedTokenizers(t *testing.T) {
	parent := os.Getenv("PDEV_MODELS")
	if parent == "" {
		testenv.Missing(t, "PDEV_MODELS does not name a folder of published models' folders")
	}
	compareFolders(t, parent, "100000")
}

func TestEveryComponent(t *testing.T) {
	parent := t.TempDir()
	if err := python(t, "testdata/make_tokenizers.py", parent).Run(); err != nil {
		t.Fatal(err)
	}
	compareFolders(t, parent, "2000")
}
