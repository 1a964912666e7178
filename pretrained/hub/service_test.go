//go:build network

package hub_test

import (
	"io/fs"
	"slices"
	"testing"

	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/pretrained/hub"
)

// TestService downloads 90 MB from the hub that the environment names, into a cache of its own.
func TestService(t *testing.T) {
	c := expect.Must(hub.FromEnv())
	c.Cache = t.TempDir()
	name := hub.Name{Repo: "sentence-transformers/all-MiniLM-L6-v2"}
	for _, c.Offline = range []bool{false, true} {
		model, err := c.Open(t.Context(), name)
		if err != nil {
			t.Fatal(err)
		}
		for _, file := range []string{"config.json", "1_Pooling/config.json", large} {
			if _, err := model.Fetch(t.Context(), file); err != nil {
				t.Error(err)
			}
		}
		_, err = model.Fetch(t.Context(), "absent.json")
		expect.ErrorIs(t, err, fs.ErrNotExist)
		if files, err := model.Files(t.Context()); !slices.Contains(files, large) {
			t.Errorf("the files of %v are %q, %v", model.Name(), files, err)
		}
	}
}
