package imports

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

// order lists the module's folders. A package may import those on earlier lines. A folder stands
// for all the packages in it that are not listed by themselves, and those may import each other.
const order = `
	internal/callsite internal/iface internal/message internal/system internal/runtime/philox
	internal/kernels
	kernels
	device
	internal/runtime/array
	collective
	internal/runtime/op internal/cluster
	internal/runtime/workers internal/runtime/loop internal/runtime/layout internal/format
	internal/runtime/split
	internal/runtime/mesh
	internal/runtime/graph
	internal/runtime/plan
	internal/runtime
	eager
	internal/runtime/placement internal/elements
	tape
	parallel
	internal train/internal
	train/nn train/optim train/metric train/data
	train/checkpoint internal/generate
	train/onnx
	train train/models
	pretrained/internal
	pretrained/hub pretrained/tokenizer
	pretrained
	train/recipe
	bench
	collective/mpi
	cmd examples
	internal/testing
`

// Each of these is imported only from the folders beside it.
var confined = map[string]string{
	"github.com/spf13":             "cmd",
	"github.com/fatih/color":       "cmd",
	"github.com/schollz":           "cmd",
	"gonum.org/v1/plot":            "cmd",
	"github.com/ebitengine/purego": "collective/mpi",
	"github.com/parquet-go":        "train/data/parquet",
	"github.com/dlclark/regexp2":   "pretrained",
	"github.com/rivo/uniseg":       "pretrained cmd",
}

// These use no more of the module than any user can: the folders on the left import none on the right.
var barred = map[string]string{
	"examples": "internal",
	"train":    "internal/runtime/op internal/runtime/mesh internal/runtime/graph internal/runtime/plan",
}

const module = "github.com/pdev/pdev/"

func TestImportsFollowTheOrder(t *testing.T) {
	// Reading the files, and not a build, covers every platform and build tag.
	root, files := os.DirFS("../../.."), 0
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && isForeign(root, name):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		source, err := fs.ReadFile(root, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.ImportsOnly)
		if err != nil {
			return err
		}
		files++
		for _, spec := range file.Imports {
			if !allowed(path.Dir(name), strings.Trim(spec.Path.Value, `"`)) {
				t.Errorf("%s may not import %s", name, spec.Path.Value)
			}
		}
		return nil
	})
	if err != nil || files == 0 {
		t.Fatalf("read %d files: %v", files, err)
	}
}

func TestWrongImportsAreRefused(t *testing.T) {
	for _, pair := range [][2]string{
		{"eager", module + "tape"},
		{"train/nn", module + "train/optim"},
		{"train", module + "pretrained/hub"},
		{"train/models", module + "train"},
		{"train", module + "collective/mpi"},
		{"train/nn", module + "internal/runtime/plan"},
		{"train/data", "github.com/spf13/cobra"},
		{"examples/lora", module + "internal/message"},
		{"cmd/pdev", module + "internal/testing/expect"},
		{"unlisted", module + "kernels"},
	} {
		if allowed(pair[0], pair[1]) {
			t.Errorf("%s may import %s", pair[0], pair[1])
		}
	}
}

// isForeign reports whether a folder is no part of the module's code.
func isForeign(root fs.FS, folder string) bool {
	_, err := fs.Stat(root, folder+"/go.mod")
	return err == nil || path.Base(folder) == "testdata" || path.Base(folder)[0] == '.'
}

func allowed(importer, importPath string) bool {
	imported, ours := strings.CutPrefix(importPath, module)
	if !ours {
		for outside, folders := range confined {
			if within(importPath, outside) && !within(importer, folders) {
				return false
			}
		}
		return true
	}
	for folder, folders := range barred {
		if within(importer, folder) && within(imported, folders) {
			return false
		}
	}
	from, fromLine := place(importer)
	to, toLine := place(imported)
	return from != "" && to != "" && (from == to || toLine < fromLine)
}

// place returns the innermost folder in the order that holds a package, and its line.
func place(pkg string) (folder string, line int) {
	for i, text := range strings.Split(order, "\n") {
		for _, listed := range strings.Fields(text) {
			if within(pkg, listed) && len(listed) > len(folder) {
				folder, line = listed, i
			}
		}
	}
	return folder, line
}

func within(pkg, folders string) bool {
	return slices.ContainsFunc(strings.Fields(folders), func(f string) bool {
		return strings.HasPrefix(pkg+"/", f+"/")
	})
}
