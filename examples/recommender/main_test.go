package main

import (
	"math"
	"testing"
)

func TestItComesNearTheBestAUC(t *testing.T) {
	// A model that knows the kinds ranks 3/4 of the clicks, and 1/28 of the other rows, first.
	const best = (1 + 3.0/4 - 1.0/28) / 2
	result := run()
	if auc := result.Test.Scores["auc"]; !(math.Abs(auc-best) < 0.03) || !result.StoppedEarly {
		t.Errorf("the AUC is %v after %d epochs, and the best possible is %v", auc, result.Epochs, best)
	}
}
