//go:build transformers

package hub_test

import (
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/internal/testing/testenv"
	"github.com/pdev/pdev/pretrained/hub"
)

// python has huggingface_hub fetch the model from the test's server, or from the cache alone.
func python(t *testing.T, c *hub.Client, offline string) {
	t.Helper()
	program := os.Getenv("PDEV_PYTHON")
	if program == "" {
		testenv.Missing(t, "PDEV_PYTHON does not name a Python with huggingface_hub")
	}
	command := exec.CommandContext(t.Context(), program, "testdata/use_cache.py", repo, lfsHash(weights))
	command.Env = []string{
		"HF_HOME=" + t.TempDir(), "HF_HUB_CACHE=" + c.Cache, "HF_ENDPOINT=" + c.Endpoint, "HF_HUB_OFFLINE=" + offline,
		"HF_HUB_DISABLE_TELEMETRY=1",
	}
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func fetchAll(t *testing.T, s *server, c *hub.Client) {
	t.Helper()
	model := open(t, c, "")
	for file, content := range s.commits[first] {
		wantFile(t, model, file, content)
	}
	if files := expect.Must(model.Files(t.Context())); len(files) != len(s.commits[first]) {
		t.Errorf("the files are %q", files)
	}
	_, err := model.Fetch(t.Context(), "absent.json")
	expect.ErrorIs(t, err, fs.ErrNotExist)
}

func TestPythonUsesWhatWasCached(t *testing.T) {
	s, c := setUp(t)
	fetchAll(t, s, c)
	s.take()
	python(t, c, "1")
	python(t, c, "0")
	if n := len(s.downloads()); n > 0 {
		t.Errorf("Python downloaded %d files again", n)
	}
}

func TestUsesWhatPythonCached(t *testing.T) {
	s, c := setUp(t)
	// To Python, another port is not another host.
	s.storage.URL = strings.Replace(s.storage.URL, "127.0.0.1", "localhost", 1)
	python(t, c, "0")
	if len(s.downloads()) == 0 {
		t.Fatal("Python downloaded nothing")
	}
	c.Offline = true
	fetchAll(t, s, c)
	c.Offline = false
	fetchAll(t, s, c)
	// The other commit has the same weights, so it must find Python's blob by its name.
	wantFile(t, open(t, c, second), large, weights)
	if n := len(s.downloads()); n > 0 {
		t.Errorf("%d files were downloaded again", n)
	}
}
