package main

import (
	"fmt"
	"math"
	"path/filepath"
	"testing"

	"github.com/pdev/pdev/device"
)

func TestAModelTooLargeToTrainIsRefusedBeforeItIsBuilt(t *testing.T) {
	// widthFor sizes a square layer so that so many copies of it fill the memory.
	widthFor := func(copies float64) string {
		return fmt.Sprintf("%[1]d,%[1]d", int(math.Sqrt(float64(device.Memory())/4/copies)))
	}
	for _, args := range [][]string{
		{"--hidden", "1000000,1000000"},
		{"--hidden", "1000000000,1000000000,1000000000"},
		{"--hidden", widthFor(4), "--checkpoint", filepath.Join(t.TempDir(), "c")},
	} {
		expectRefusal(t, pdev(t, with([]string{"train"}, args...)...), 1, "memory", "--hidden")
	}
}
