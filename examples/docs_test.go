// Package examples_test keeps the Go in the tutorial and in the table of names true.
package examples_test

import (
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/pdev/pdev/internal/testing/testenv"
)

func page(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("../docs/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

// declare adds a file's names, as package.Name and package.Type.Member.
func declare(names map[string]bool, file *ast.File) {
	prefix := file.Name.Name + "."
	ast.Inspect(file, func(node ast.Node) bool {
		switch n := node.(type) {
		case *ast.FuncDecl:
			owner := ""
			if n.Recv != nil {
				owner = strings.TrimPrefix(types.ExprString(n.Recv.List[0].Type), "*") + "."
			}
			names[prefix+owner+n.Name.Name] = true
			return false
		case *ast.TypeSpec:
			names[prefix+n.Name.Name] = true
			if s, ok := n.Type.(*ast.StructType); ok {
				for _, field := range s.Fields.List {
					for _, name := range field.Names {
						names[prefix+n.Name.Name+"."+name.Name] = true
					}
				}
			}
		}
		return true
	})
}

func TestTheTableOfNamesIsCurrent(t *testing.T) {
	names := map[string]bool{}
	for _, dir := range strings.Fields("eager tape parallel collective/mpi train train/nn train/optim train/data train/checkpoint") {
		paths, _ := filepath.Glob("../" + dir + "/*.go") // the pattern is well formed
		for _, path := range paths {
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			if err != nil {
				t.Fatal(err)
			}
			if !strings.HasSuffix(path, "_test.go") {
				declare(names, file)
			}
		}
	}
	receivers := strings.NewReplacer("`c.", "`eager.Context.", "`t.", "`eager.Tensor.", "`dev.", "`parallel.Device.", "`trainer.", "`train.Trainer.")
	pattern := regexp.MustCompile("`((?:eager|tape|parallel|mpi|train|nn|optim|data|checkpoint)\\.[\\w.]+)`")
	used := pattern.FindAllStringSubmatch(receivers.Replace(page(t, "names.md")), -1)
	if len(used) < 100 {
		t.Fatalf("found only %d names", len(used))
	}
	for _, name := range used {
		if !names[name[1]] {
			t.Errorf("there is no %s", name[1])
		}
	}
}

// The tutorial's three files are laid over this module as packages that exist only for the build.
func TestTheTutorialCompiles(t *testing.T) {
	if _, err := exec.LookPath("go"); err != nil {
		testenv.Missing(t, "the go command is not on the PATH")
	}
	blocks := regexp.MustCompile("(?s)```go\n(package .*?)```").FindAllStringSubmatch(page(t, "tutorial.md"), -1)
	if len(blocks) != 3 {
		t.Fatalf("%d Go files, want 3", len(blocks))
	}
	dir, overlay := t.TempDir(), map[string]string{}
	write := func(name string, content []byte) string {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	for i, name := range []string{"serve", "model", "fit"} {
		source := strings.NewReplacer(`"penguins/`, `"github.com/pdev/pdev/examples/tutorial/`, "//go:embed", "//").Replace(blocks[i][1])
		overlay["tutorial/"+name+"/main.go"] = write(name+".go", []byte(source))
	}
	description, err := json.Marshal(map[string]any{"Replace": overlay})
	if err != nil {
		t.Fatal(err)
	}
	build := exec.Command("go", "build", "-overlay", write("overlay.json", description), "./tutorial/fit", "./tutorial/serve")
	if out, err := build.CombinedOutput(); err != nil {
		t.Errorf("%v:\n%s", err, out)
	}
}
