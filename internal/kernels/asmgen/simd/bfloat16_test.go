package simd

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestEncodingsAgreeWithADisassembler(t *testing.T) {
	if help, _ := exec.Command("objdump", "--help").Output(); !strings.Contains(string(help), "x86-64") {
		if os.Getenv("CI") == "true" {
			t.Fatal("there is no objdump for x86-64")
		}
		t.Skip("there is no objdump for x86-64")
	}
	var code []byte
	var want []string
	for _, e := range []evexInstruction{vdpbf16ps, vcvtne2ps2bf16} {
		for n := range 32 {
			dst, a, b := n, (5*n+3)%32, (11*n+17)%32 // each takes every register
			code = append(code, e.encode(dst, a, b)...)
			want = append(want, fmt.Sprintf("%s zmm%d,zmm%d,zmm%d\n", e.name, dst, a, b))
		}
	}
	file := filepath.Join(t.TempDir(), "code")
	if err := os.WriteFile(file, code, 0o600); err != nil {
		t.Fatal(err)
	}
	listing, err := exec.Command("objdump", "-D", "-b", "binary", "-m", "i386:x86-64", "-M", "intel", file).Output()
	if err != nil {
		t.Fatal(err)
	}
	rest := string(listing)
	for _, line := range want {
		var found bool
		_, rest, found = strings.Cut(rest, line)
		if !found {
			t.Fatalf("objdump does not show %q in its place:\n%s", line, listing)
		}
	}
}
