package main

import (
	"math"
	"testing"
)

func TestAdaptersLearnTheNewTaskAndMerge(t *testing.T) {
	if before, tuned, merged := run(); !(before < 0.6 && tuned >= 0.92 && math.Abs(merged-tuned) < 0.002) {
		t.Errorf("the accuracy is %v before, %v with adapters and %v merged", before, tuned, merged)
	}
}
