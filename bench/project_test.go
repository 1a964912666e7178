package bench

import (
	"testing"
	"time"

	"github.com/pdev/pdev/internal/testing/expect"
)

func TestProjectedLines(t *testing.T) {
	cfg := Config{Project: 8, Batch: 64, Window: time.Millisecond}
	var lines []Line
	report := func(l Line) error { lines = append(lines, l); return nil }
	if err := Run(t.Context(), []string{"train/mlp"}, cfg, report); err != nil {
		t.Fatal(err)
	}
	const weights = 4 * (784*512 + 512*256 + 256*10) // and Adam keeps two moments of each
	l := lines[0]
	if !l.Projected || l.Devices != 8 || l.Phases < 2 || !(l.Speedup > 0) || !(l.PeakBytes >= 3*weights) {
		t.Errorf("%+v", l)
	}
	expect.Error(t, Run(t.Context(), []string{"train/mlp", "fma/one-core"}, cfg, report), "fma/one-core", "train/")
	cfg.Project = -1
	expect.Error(t, Run(t.Context(), []string{"train/mlp"}, cfg, report), "-1 workers")
	if len(lines) != 1 {
		t.Errorf("%d lines were measured before the errors", len(lines)-1)
	}
}
