package docs

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pdev/pdev/internal/callsite"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/internal/testing/testenv"
)

// The pages become packages below this folder, which exists only in the build's overlay. They are
// linked into one program, since linking is most of the cost.
const built = "internal/testing/docs/built"

// standard has the packages of Go's own that a fragment may use.
const standard = "bytes cmp context encoding/json errors fmt image image/png io log maps math net/http " +
	"net/http/httptest os path/filepath slices strings time"

// prelude begins each page's fragments.
const prelude = `ctx, init := context.Background(), nn.NewInitializer(1)
dev, err := parallel.New(parallel.Config{})
c := dev.Context()
`

const checkFunction = `
func _check(values ...any) {
	for _, v := range values {
		if t, ok := v.(*eager.Tensor); ok && t != nil {
			v = t.Err()
		}
		if err, ok := v.(error); ok {
			panic(err)
		}
	}
}
`

func TestTheSnippetsCompileAndRun(t *testing.T) {
	testenv.Long(t)
	if _, err := exec.LookPath("go"); err != nil {
		testenv.Missing(t, "the go command is not on the PATH")
	}
	b := builder{t: t, sources: goFiles(), files: map[string]string{}}
	var imports, cases strings.Builder
	var runnable []string
	for i, page := range pages() {
		if pkg := fmt.Sprint("page", i); b.addPage(pkg, page) {
			fmt.Fprintf(&imports, "import %q\n", callsite.Module+path.Join(built, pkg))
			fmt.Fprintf(&cases, "case %q: %s.Run()\n", page, pkg)
			runnable = append(runnable, page)
		}
	}
	if len(runnable) == 0 {
		t.Fatal("no page has any Go")
	}
	b.files["main.go"] = fmt.Sprintf("package main\nimport \"os\"\n%sfunc main() { switch os.Args[1] {\n%s}}\n",
		&imports, &cases)
	program := b.build()
	for _, page := range runnable {
		t.Run(path.Base(page), func(t *testing.T) {
			run := exec.CommandContext(t.Context(), program, page)
			run.Dir, run.Env = t.TempDir(), append(os.Environ(), "MODULE="+expect.Must(filepath.Abs(root)))
			if out, err := run.CombinedOutput(); err != nil {
				t.Errorf("%v:\n%s", err, out)
			}
		})
	}
}

type builder struct {
	t       *testing.T
	sources map[string]string // the module's files
	files   map[string]string // those to add, by their paths below built
}

// block is Go code that begins with a directive, so that errors name the line of its page.
type block struct{ directive, code string }

func blockAt(file string, line int, code string) block {
	return block{fmt.Sprintf("//line %s:%d\n", expect.Must(filepath.Abs(filepath.Join(root, file))), line), code}
}

var (
	fenced      = regexp.MustCompile("(?ms)^```go\n(.*?)^```")
	packageLine = regexp.MustCompile(`^(?://.*\n)*package (\w+)`)
	declaration = regexp.MustCompile(`(?ms)^(?:func|type) (?:[^\n]*\{\n.*?^\}|[^\n]*)$`)
)

// addPage writes the package whose function Run runs a page, unless that has no Go.
func (b *builder) addPage(pkg, page string) bool {
	text := read(page)
	var blocks []block
	for _, at := range fenced.FindAllStringSubmatchIndex(text, -1) {
		blocks = append(blocks, blockAt(page, 1+strings.Count(text[:at[2]], "\n"), text[at[2]:at[3]]))
	}
	if len(blocks) == 0 {
		return false
	}
	scene := "internal/testing/docs/testdata/" + strings.TrimSuffix(path.Base(page), ".md") + ".txt"
	if _, err := os.Stat(filepath.Join(root, scene)); err == nil {
		blocks = slices.Insert(blocks, 0, blockAt(scene, 1, read(scene)))
	}
	known, own := b.importPaths(), map[string]string{}
	declarations, body, depth := checkFunction, b.checked(block{code: prelude}), 0
	for i, bl := range blocks {
		switch name := packageLine.FindStringSubmatch(bl.code); {
		case name != nil && name[1] == "main":
			program := fmt.Sprint("program", i)
			known[program] = b.addFile(pkg, program, bl, own)
			if strings.Contains(bl.code, "ListenAndServe") {
				body += "_ = " + program + ".Main\n"
			} else {
				body += program + ".Main()\n"
			}
		case name != nil:
			own[name[1]] = b.addFile(pkg, name[1], bl, own)
			known[name[1]] = own[name[1]]
		case !b.isExcerpt(bl.code):
			bl.code = declaration.ReplaceAllStringFunc(bl.code, func(d string) string {
				declarations += d + "\n"
				return strings.Repeat("\n", strings.Count(d, "\n"))
			})
			body, depth = body+"{\n"+b.checked(bl), depth+1
		}
	}
	code := declarations + "func Run() {\n" + body + strings.Repeat("}", depth+1) + "\n"
	b.files[pkg+"/page.go"] = "package " + pkg + "\n" + b.importsFor(code, known) + code
	return true
}

// addFile writes a whole file as a package of the given name, and returns its import path.
func (b *builder) addFile(page, name string, bl block, own map[string]string) string {
	code := packageLine.ReplaceAllStringFunc(bl.code, func(head string) string {
		return head[:strings.LastIndex(head, "package ")] + "package " + name
	})
	code = strings.NewReplacer("\nfunc main()", "\nfunc Main()", "//go:embed", "//").Replace(code)
	for imported, importPath := range own {
		code = regexp.MustCompile(`"\w+/`+imported+`"`).ReplaceAllString(code, `"`+importPath+`"`)
	}
	b.files[path.Join(page, name, "file.go")] = bl.directive + code
	return callsite.Module + path.Join(built, page, name)
}

func (b *builder) isExcerpt(code string) bool {
	squeeze := func(s string) string { return strings.Join(strings.Fields(s), " ") }
	first, _, _ := strings.Cut(code, "\n")
	return slices.ContainsFunc(slices.Collect(maps.Values(b.sources)), func(source string) bool {
		return strings.Contains(source, first) && strings.Contains(squeeze(source), squeeze(code))
	})
}

// checked returns a fragment's statements, each followed on its line by a check of what it assigns.
func (b *builder) checked(bl block) string {
	head := "package p; func _() {\n" + bl.directive
	code := head + bl.code
	file := b.parse(code + "}")
	for _, statement := range slices.Backward(file.Decls[0].(*ast.FuncDecl).Body.List) {
		assignment, ok := statement.(*ast.AssignStmt)
		if !ok {
			continue
		}
		var names []string
		for _, target := range assignment.Lhs {
			if name, ok := target.(*ast.Ident); ok && name.Name != "_" {
				names = append(names, name.Name)
			}
		}
		end := statement.End() - file.FileStart
		code = code[:end] + "; _check(" + strings.Join(names, ", ") + ")" + code[end:]
	}
	return bl.directive + code[len(head):]
}

func (b *builder) parse(code string) *ast.File {
	file, err := parser.ParseFile(token.NewFileSet(), "", code, 0)
	if err != nil {
		b.t.Fatal(err)
	}
	return file
}

// importPaths returns the path of each package that a fragment may use, by its name.
func (b *builder) importPaths() map[string]string {
	paths := map[string]string{}
	for _, importPath := range strings.Fields(standard) {
		paths[path.Base(importPath)] = importPath
	}
	for name := range b.sources {
		if folder := path.Dir(name); isPublic(folder) {
			paths[path.Base(folder)] = callsite.Module + folder
		}
	}
	return paths
}

func (b *builder) importsFor(code string, known map[string]string) (imports string) {
	//nolint:staticcheck // it suffices for packages' names
	for _, name := range b.parse("package p\n" + code).Unresolved {
		if importPath, ok := known[name.Name]; ok {
			imports += fmt.Sprintf("import %q\n", importPath)
			delete(known, name.Name)
		}
	}
	return imports
}

// build returns the path of the program.
func (b *builder) build() string {
	folder, overlay := b.t.TempDir(), map[string]string{}
	write := func(name string, content []byte) string {
		name = filepath.Join(folder, strings.ReplaceAll(name, "/", "-"))
		expect.Must(0, os.WriteFile(name, content, 0o600))
		return name
	}
	for name, code := range b.files {
		overlay[path.Join(built, name)] = write(name, []byte(code))
	}
	description := write("overlay.json", expect.Must(json.Marshal(map[string]any{"Replace": overlay})))
	program := filepath.Join(folder, "pages.exe")
	unoptimised := "-gcflags=" + callsite.Module + built + "/...=-N -l -dwarf=false" // which compiles much sooner
	build := exec.Command("go", "build", "-overlay", description, unoptimised, "-ldflags=-w", "-o", program, "./"+built)
	build.Dir = root
	if out, err := build.CombinedOutput(); err != nil {
		b.t.Fatalf("%v:\n%s", err, out)
	}
	return program
}
