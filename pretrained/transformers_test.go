//go:build transformers

package pretrained_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/internal/testing/testenv"
	"github.com/pdev/pdev/pretrained"
	"github.com/pdev/pdev/pretrained/hub"
)

// reference returns what Python computes with each folder.
func reference(t *testing.T, folders ...string) (all []results) {
	t.Helper()
	program, out := os.Getenv("PDEV_PYTHON"), t.TempDir()
	if program == "" {
		testenv.Missing(t, "PDEV_PYTHON does not name a Python with transformers, sentence-transformers and PEFT")
	}
	command := exec.CommandContext(t.Context(), program,
		append([]string{"-B", "testdata/reference.py", out}, folders...)...)
	command.Env = append(os.Environ(), "HF_HUB_OFFLINE=1")
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("after %d folders: %v\n%s", len(expect.Must(os.ReadDir(out))), err, output)
	}
	for i := range folders {
		all = append(all, readResults(t, filepath.Join(out, fmt.Sprint(i, ".json"))))
	}
	return all
}

func TestPythonOpensWhatIsSaved(t *testing.T) {
	var models []*pretrained.Model
	var folders []string
	for _, c := range tunings() {
		m := c.tune(t, inZoo(c.model), 0.02)
		models, folders = append(models, m), append(folders, mustSave(t, m, t.TempDir()))
	}
	for i, want := range reference(t, folders...) {
		t.Run(fmt.Sprint(i, "/", tunings()[i].model), func(t *testing.T) {
			agree(t, eager.NewContext(), models[i], want)
		})
	}
}

// published returns the names in PDEV_PRETRAINED, which are folders or begin with hf:.
func published(t *testing.T) []string {
	names := strings.Fields(os.Getenv("PDEV_PRETRAINED"))
	if len(names) == 0 {
		testenv.Missing(t, "PDEV_PRETRAINED does not name published models")
	}
	return names
}

func TestPublishedModels(t *testing.T) {
	names := published(t)
	var folders []string
	for _, name := range names {
		folder := mustOpen(t, name, pretrained.Options{}).Name
		if parsed, err := hub.Parse(folder); err == nil {
			folder = expect.Must(expect.Must(hub.FromEnv()).Open(t.Context(), parsed)).Dir()
		}
		folders = append(folders, folder)
	}
	for i, want := range reference(t, folders...) {
		t.Run(filepath.Base(names[i]), func(t *testing.T) {
			c, m := contextOf(t, 0), mustOpen(t, names[i], pretrained.Options{})
			agree(t, c, m, want)
			checkRowsAlone(t, c, m, want.Sentences)
		})
	}
}

// A decoder gets adapters, and any other model a new head.
func TestPublishedModelsRoundTrip(t *testing.T) {
	var models []*pretrained.Model
	var folders []string
	for _, name := range published(t) {
		c := tuning{Options: pretrained.Options{Labels: []string{"b", "a", "c"}}}
		if expect.Must(pretrained.Describe(t.Context(), name, pretrained.Options{})).Causal {
			c.Options = pretrained.Options{LoRA: 8}
		}
		m := c.tune(t, name, 0.01)
		models, folders = append(models, m), append(folders, mustSave(t, m, t.TempDir()))
	}
	for i, want := range reference(t, folders...) {
		t.Run(filepath.Base(models[i].Name), func(t *testing.T) { agree(t, contextOf(t, 0), models[i], want) })
	}
}
