package docs

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/pdev/pdev/internal/testing/expect"
)

const root = "../../.."

func read(name string) string {
	return strings.ReplaceAll(string(expect.Must(fs.ReadFile(os.DirFS(root), name))), "\r\n", "\n")
}

func pages() []string { return append(filesIn("docs", ".md"), "README.md") }

func filesIn(folder, suffix string) (names []string) {
	expect.Must(0, fs.WalkDir(os.DirFS(root), folder, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "testdata") {
			return fs.SkipDir
		}
		if strings.HasSuffix(name, suffix) {
			names = append(names, name)
		}
		return err
	}))
	return names
}

// goFiles returns the module's code by file. Reading it also tells Go's cache of tests what these depend on.
func goFiles() map[string]string {
	files := map[string]string{}
	for _, name := range filesIn(".", ".go") {
		if !strings.HasSuffix(name, "_test.go") {
			files[name] = read(name)
		}
	}
	return files
}

var private = regexp.MustCompile(`^(cmd|examples)\b|\binternal\b`)

func isPublic(folder string) bool { return !private.MatchString(folder) }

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
		case *ast.ValueSpec:
			for _, name := range n.Names {
				names[prefix+name.Name] = true
			}
		case *ast.TypeSpec:
			names[prefix+n.Name.Name] = true
			if s, ok := n.Type.(*ast.StructType); ok {
				for _, field := range s.Fields.List {
					for _, name := range field.Names {
						names[prefix+n.Name.Name+"."+name.Name] = true
					}
				}
			} else {
				names[prefix+n.Name.Name+".*"] = true // an alias or an interface, whose members are not looked up
			}
		}
		return true
	})
}

func TestTheNamesInTheTextExist(t *testing.T) {
	names, packages := map[string]bool{}, map[string]bool{}
	for name, source := range goFiles() {
		if isPublic(path.Dir(name)) {
			file := expect.Must(parser.ParseFile(token.NewFileSet(), name, source, parser.SkipObjectResolution))
			declare(names, file)
			packages[file.Name.Name] = true
		}
	}
	receivers := strings.NewReplacer("`c.", "`eager.Context.", "`dev.", "`parallel.Device.",
		"`trainer.", "`train.Trainer.")
	qualified, found := regexp.MustCompile("`(([a-z]+)\\.[A-Z]\\w*)(\\.[A-Z]\\w*)?"), 0
	for _, page := range pages() {
		text := receivers.Replace(read(page))
		if path.Base(page) == "names.md" {
			text = strings.ReplaceAll(text, "`t.", "`eager.Tensor.")
		}
		for _, name := range qualified.FindAllStringSubmatch(text, -1) {
			if !packages[name[2]] {
				continue
			}
			found++
			if !names[name[1]+name[3]] && !names[name[1]+".*"] {
				t.Errorf("%s: there is no %s", page, name[1]+name[3])
			}
		}
	}
	if found < 100 {
		t.Errorf("found only %d names", found)
	}
}
