package main

import (
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pdev/pdev/kernels"
)

func TestPrecision(t *testing.T) {
	dir, rows := t.TempDir(), fruit(t, 100)
	path := func(name string) string { return filepath.Join(dir, name) }
	train := []string{"train", "--json", "--data", rows, "--hidden", "16", "--batch", "20", "--steps", "6"}
	bf16 := func(args []string, more ...string) []string { return with(with(args, "--precision", "bf16"), more...) }
	expectRefusal(t, pdev(t, with(train, "--precision", "fp16")...), 2, "float32 or bf16")

	t.Run("without the instruction", func(t *testing.T) {
		withISA(t, kernels.Portable, with(train, "--out", path("plain"))...)
		for _, args := range [][]string{
			bf16(train, "--out", path("asked")), bf16([]string{"eval", path("plain"), "--data", rows}),
			bf16([]string{"predict", path("plain"), "--data", rows}),
			bf16([]string{"bench", "gemm/nn-64x", "--brief", "--window", "1ms"}),
		} {
			if r := withISA(t, kernels.Portable, args...); r.status != 0 ||
				strings.Count(r.stderr, "using float32") != 1 {
				t.Errorf("%v gave %+v", args, r)
			}
		}
		expectSameFile(t, path("asked"), path("plain"))
	})

	t.Run("with it", func(t *testing.T) {
		if only(t, objects(t, succeed(t, "devices", "--json")))["bf16"] != true {
			t.Skip("the kernel set does not multiply bfloat16")
		}
		loss := func(args []string) float64 {
			return only(t, events(t, succeed(t, args...), "done")).number(t, "test_loss")
		}
		exact, rounded := loss(train), loss(bf16(train, "--out", path("whole")))
		if rounded == exact || !(math.Abs(rounded/exact-1) < 0.01) {
			t.Errorf("the loss is %v in bfloat16, and %v in float32", rounded, exact)
		}
		if got := only(t, objects(t, succeed(t, bf16([]string{"bench", "gemm/nn-64x", "--brief", "--window", "1ms",
			"--json"})...))); got["precision"] != "bf16" {
			t.Errorf("got %v", got)
		}
		expectWords(t, succeed(t, "doctor"), "twins in bfloat16")
	})
}
