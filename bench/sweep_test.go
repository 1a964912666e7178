package bench

import (
	"fmt"
	"testing"

	"github.com/pdev/pdev/internal/testing/testenv"
)

func TestEveryOpOfTheSweepRuns(t *testing.T) {
	testenv.Long(t)
	ran, names := map[string]bool{}, map[string]bool{}
	for _, k := range sweepCases() {
		if names[k.name()] {
			t.Errorf("%s is listed twice", k.name())
		}
		names[k.name()] = true
		if key := fmt.Sprint(k.op, k.gradient); !ran[key] {
			ran[key] = true
			if err := k.call()(); err != nil {
				t.Errorf("%s: %v", k.name(), err)
			}
		}
	}
	lines, err := collect(t, Config{}, "op/Mean-16x32x32x16-1,3")
	if err != nil || len(lines) != 2 || lines[1].Name != "op/Mean-16x32x32x16-1,3-grad" || lines[1].Unit != "us" {
		t.Errorf("got %+v, %v", lines, err)
	}
}
