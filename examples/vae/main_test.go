package main

import (
	"bytes"
	"context"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/testenv"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/data"
)

// lossOfTheMeanImage is the least that a model can have whose code says nothing of the test image.
func lossOfTheMeanImage() (loss float64) {
	rows, c := must(data.Digits()).Test, eager.NewContext()
	loader := must(data.NewLoader(context.Background(), rows, data.LoaderConfig{Batch: rows.Len()}))
	defer loader.Close()
	images := eager.Borrow(must(loader.Next()).Fields[0])
	for _, mean := range must(eager.ToSlice[float32](c.Mean(ink(c, images), 0))) {
		if p := float64(mean); p > 0 {
			loss -= p*math.Log(p) + (1-p)*math.Log1p(-p)
		}
	}
	return loss
}

func TestItLearnsAndResumesBitForBit(t *testing.T) {
	testenv.Long(t)
	all, three := must(parallel.New(parallel.Config{})), must(parallel.New(parallel.Config{Devices: 3}))
	defer all.Close()
	defer three.Close()
	whole, broken := filepath.Join(t.TempDir(), "whole"), filepath.Join(t.TempDir(), "broken")
	if _, loss := fit(all, 15, whole); !(loss < lossOfTheMeanImage()-1) {
		t.Errorf("the loss is %v, and that of the mean image %v", loss, lossOfTheMeanImage())
	}
	fit(all, 4, broken)
	fit(three, 15, broken)
	if !bytes.Equal(must(os.ReadFile(whole)), must(os.ReadFile(broken))) {
		t.Error("the resumed run ends with another checkpoint")
	}
}
