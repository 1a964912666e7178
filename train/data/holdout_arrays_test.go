package data

import (
	"slices"
	"testing"

	"github.com/pdev/pdev/internal/testing/expect"
)

func TestALongerCopyOfArraysIsNotScoredOnTrainedRows(t *testing.T) {
	open := func(first, rows int, o Options) *Bundle {
		values := npyOf("<f4", ramp(rows, func(i float32) float32 { return float32(first) + i + 0.5 }), rows, 1)
		return expect.Must(Open(folder(values, values), ".", o))
	}
	run := open(0, 500, Options{Test: TestRandom})
	trained, scoring := contents(run.Train)[0], Options{Purpose: Scoring, Encoding: run.Encoding}
	scored := contents(open(0, 600, scoring).Test)[0]
	if slices.ContainsFunc(scored, func(x float32) bool { return slices.Contains(trained, x) }) || len(scored) < 170 {
		t.Errorf("of 100 test rows and 100 new ones, these are scored: %v", scored)
	}
	wantEqual(t, "new rows", open(1000, 600, scoring).Test.Len(), 600)
	wantEqual(t, "its own test rows", open(0, 500, scoring).Test.Len(), 100)
	scoring.Test = TestNone
	wantEqual(t, "all, on request", open(0, 600, scoring).Test.Len(), 600)
}
