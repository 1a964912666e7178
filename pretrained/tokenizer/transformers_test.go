//go:build transformers

package tokenizer_test

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/internal/testing/testenv"
	"github.com/pdev/pdev/pretrained/tokenizer"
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

// compareFolders compares each tokenizer on PDEV_TEXTS generated texts, or else on the count.
func compareFolders(t *testing.T, folders []string, count string) {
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

func published(t testing.TB) []string {
	parent := os.Getenv("PDEV_MODELS")
	if parent == "" {
		testenv.Missing(t, "PDEV_MODELS does not name a folder of published models' folders")
	}
	// Models of images have no tokenizer.
	return slices.DeleteFunc(inside(parent), func(folder string) bool {
		return expect.Must(filepath.Glob(filepath.Join(folder, "tokenizer*.json"))) == nil
	})
}

func inside(parent string) []string { return expect.Must(filepath.Glob(filepath.Join(parent, "*"))) }

func TestPublishedTokenizers(t *testing.T) { compareFolders(t, published(t), "100000") }

func TestPublishedOnTenMBWithNoSpace(t *testing.T) {
	for _, folder := range published(t) {
		checkLongWords(t, filepath.Base(folder), expect.Must(tokenizer.Open(os.DirFS(folder))), 10_000_000)
	}
}

func TestEveryComponent(t *testing.T) {
	parent := t.TempDir()
	if err := python(t, "testdata/make_tokenizers.py", parent).Run(); err != nil {
		t.Fatal(err)
	}
	compareFolders(t, inside(parent), "2000")
}

func BenchmarkPublished(b *testing.B) {
	root := strings.TrimSpace(string(expect.Must(exec.Command("go", "env", "GOROOT").Output())))
	book := string(expect.Must(os.ReadFile(filepath.Join(root, "src/testdata/Isaac.Newton-Opticks.txt"))))
	for _, folder := range published(b) {
		b.Run("open/"+filepath.Base(folder), func(b *testing.B) {
			for b.Loop() {
				expect.Must(tokenizer.Open(os.DirFS(folder)))
			}
		})
		b.Run("encode/"+filepath.Base(folder), func(b *testing.B) {
			tok := expect.Must(tokenizer.Open(os.DirFS(folder)))
			b.SetBytes(int64(len(book)))
			for b.Loop() {
				for paragraph := range strings.SplitSeq(book, "\n\n") {
					expect.Must(tok.Encode(paragraph, tokenizer.Options{}))
				}
			}
		})
	}
}
