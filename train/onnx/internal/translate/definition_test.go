package translate

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pdev/pdev/internal/testing/expect"
)

func TestTheManualListsTheOps(t *testing.T) {
	_, manual, _ := strings.Cut(string(expect.Must(os.ReadFile("../../../../docs/onnx.md"))), "| Kind | Ops |")
	table, _, _ := strings.Cut(manual, "\n\n")
	var listed []string
	for _, row := range regexp.MustCompile(`(?m)\| (\w[\w, ]*) \|$`).FindAllStringSubmatch(table, -1) {
		listed = append(listed, strings.Split(row[1], ", ")...)
	}
	var defined []string
	for name := range definitions {
		defined = append(defined, name[strings.LastIndex(name, ".")+1:])
	}
	slices.Sort(listed)
	slices.Sort(defined)
	if !slices.Equal(listed, defined) {
		t.Errorf("docs/onnx.md lists %v, and there are %v", listed, defined)
	}
}
