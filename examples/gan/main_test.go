package main

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/testenv"
	"github.com/pdev/pdev/parallel"
)

func TestItLearnsAllOfTheRing(t *testing.T) {
	testenv.Long(t)
	dev := must(parallel.New(parallel.Config{}))
	defer dev.Close()
	var sectors [8]int
	miss := 0.0
	for point := range slices.Chunk(must(eager.ToSlice[float32](fit(dev, 40, filepath.Join(t.TempDir(), "run")))), 2) {
		x, y := float64(point[0]), float64(point[1])
		miss += math.Abs(math.Hypot(x, y)-radius) / 1000
		sectors[int(math.Atan2(y, x)/math.Pi*4+8)%8]++
	}
	if !(miss < 0.2) || slices.Min(sectors[:]) < 60 {
		t.Errorf("the points are %v from the ring, and its eighths have %v of them", miss, sectors)
	}
}

func TestItResumesBitForBit(t *testing.T) {
	all, three := must(parallel.New(parallel.Config{})), must(parallel.New(parallel.Config{Devices: 3}))
	defer all.Close()
	defer three.Close()
	whole, broken := filepath.Join(t.TempDir(), "whole"), filepath.Join(t.TempDir(), "broken")
	fit(all, 2, whole)
	fit(all, 1, broken)
	fit(three, 2, broken)
	if !bytes.Equal(must(os.ReadFile(whole)), must(os.ReadFile(broken))) {
		t.Error("the resumed run ends with another checkpoint")
	}
}
